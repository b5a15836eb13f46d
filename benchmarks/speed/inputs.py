"""The data, vocabularies and clock that the speed benchmarks share."""

import base64
import json
import time
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from transformers import AutoTokenizer

from banister import Vocabulary

SMALL_TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass
class Settings:
    """`half` is 0 for the rows that the engine was tuned on and 1 for those that are reported."""

    data: Path
    half: int = 1
    most: int | None = None
    cpu_time: bool = False

    def rows(self, name):
        lines = (self.data / name).read_text(encoding="utf-8").splitlines()
        return [json.loads(line) for line in lines[self.half :: 2]]

    @cached_property
    def cpp_programs(self):
        """HumanEval-X's solutions without their comments, but for one whose braces do not close."""
        texts = [
            r["declaration"] + r["canonical_solution"] for r in self.rows("humaneval_x_cpp.jsonl")
        ]
        return [text for text in texts if "decode_cyclic" not in text]

    @property
    def clock(self):
        return time.thread_time if self.cpu_time else time.perf_counter


@dataclass
class Table:
    title: str
    columns: list[str]
    rows: list[list]

    def __str__(self):
        def line(cells):
            shown = (f"{float(f'{c:.3g}'):,g}" if isinstance(c, float) else str(c) for c in cells)
            return f"| {' | '.join(shown)} |"

        rule = ["---"] * len(self.columns)
        return "\n".join([f"### {self.title}", "", *map(line, [self.columns, rule, *self.rows])])


def summary(seconds, unit):
    """The median, mean and 99th percentile, in units of `unit` seconds."""
    values = np.array(seconds) / unit
    return [float(np.median(values)), float(values.mean()), float(np.percentile(values, 99))]


@cache
def small_vocabulary():
    """SmolLM2's 49,152 tokens, and its text encoder."""
    tokenizer = AutoTokenizer.from_pretrained(SMALL_TOKENIZER)
    return Vocabulary.from_tokenizer(tokenizer), tokenizer.backend_tokenizer.encode


def encode_small(text):
    return small_vocabulary()[1](text, add_special_tokens=False).ids


@cache
def large_vocabulary():
    """Mistral's 131,072 Tekken tokens, and its text encoder."""
    import tiktoken

    path = distribution("mistral-common").locate_file("mistral_common/data/tekken_240911.json")
    source = json.loads(path.read_text(encoding="utf-8"))
    config = source["config"]
    specials = config["default_num_special_tokens"]
    entries = source["vocab"][: config["default_vocab_size"] - specials]
    tokens = [None] * specials + [base64.b64decode(entry["token_bytes"]) for entry in entries]
    ranks = {token: index for index, token in enumerate(tokens) if token}
    encoding = tiktoken.Encoding(
        "tekken", pat_str=config["pattern"], mergeable_ranks=ranks, special_tokens={}
    )
    return Vocabulary(tokens, [2]), encoding.encode_ordinary
