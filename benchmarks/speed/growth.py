"""What ten times the size costs, in processor time and memory, for each way that a text can grow.

python -m benchmarks.speed.growth [--case NAME ...] [--way NAME ...] [--scale 0.2]

Each figure comes from a process of its own, which has first done a small job of the same kind.
It needs Linux.
"""

import argparse
import ctypes
import gc
import json
import multiprocessing
import re
import resource
import time
from functools import cache
from pathlib import Path

import numpy as np

from banister import Grammar, Model, Vocabulary
from banister.decoding.causal.backend import Backend
from banister.decoding.causal.rows import DenseRow

MOST_RATIO = 15
# Below these, a figure is mostly noise, so a ratio is taken to them instead.
LEAST_SECONDS, LEAST_MB = 0.002, 2.0

RECORD = {
    "type": "object",
    "properties": {"id": {"type": "integer"}, "name": {"type": "string"}},
    "required": ["id", "name"],
}
_PIECE = re.compile(r" ?[A-Za-z]+|\s+|[^\sA-Za-z0-9]{1,2}|.", re.DOTALL)


def array(items, make, **keywords):
    def case(size):
        schema = {"type": "array", "items": items, "minItems": size, **keywords}
        return Grammar.from_json_schema(schema), json.dumps([make(n) for n in range(size)])

    return case


def free_keys(size):
    text = json.dumps({f"key{n}": n for n in range(size)})
    return Grammar.from_json_schema({"type": "object"}), text


def string(**keywords):
    def case(size):
        text = ("internationalisation accomplishments " * (size // 37 + 1))[:size]
        bounds = {keyword: int(share * size) for keyword, share in keywords.items()}
        return Grammar.from_json_schema({"type": "string", **bounds}), json.dumps(text)

    return case


def language(name, line, before="", after=""):
    def case(size):
        lines = size // len(_PIECE.findall(line.replace("#", "100")))
        text = "".join(line.replace("#", str(100 + n % 900)) for n in range(lines))
        return Grammar.builtin(name), before + text + after

    return case


def record(n):
    return {"id": n, "name": "Ana"}


# For each case, its full size and what makes a grammar and a valid text of a given size.
CASES = {
    "counted items": (5_000, array(RECORD, record)),
    "distinct strings": (5_000, array({"type": "string"}, "tag{}".format, uniqueItems=True)),
    "distinct objects": (5_000, array(RECORD, record, uniqueItems=True)),
    "undeclared keys": (5_000, free_keys),
    "maxLength": (1_000_000, string(maxLength=2)),
    "minLength": (1_000_000, string(minLength=0.9)),
    "json": (20_000, language("json", '{"a": [#, "b"]}, ', "[", "0]")),
    "python": (20_000, language("python", "def f#(x):\n    return g(x) + #\n")),
    "cpp": (20_000, language("cpp", "int f#(int x) {\n  return x + #;\n}\n")),
    "rust": (20_000, language("rust", "fn f#(x: i32) -> i32 {\n    x + #\n}\n")),
    "typescript": (20_000, language("typescript", "function f#(x: number) {\n  return x;\n}\n")),
    "sql": (20_000, language("sql", "a + #, ", "SELECT ", "1 FROM t")),
    "smiles": (20_000, language("smiles", "C(=O)c1ccccc1[#C]")),
}


@cache
def real_tokens():
    from benchmarks.speed.inputs import encode_small, small_vocabulary

    return small_vocabulary()[0], encode_small


def accepts(grammar, text):
    return lambda: grammar.accepts(text)


def matcher(grammar, text):
    """A mask and a step for each of SmolLM2's tokens."""
    vocabulary, encode = real_tokens()
    tokens, mask = [*encode(text), vocabulary.end_tokens[0]], np.zeros(vocabulary.mask_words, "i4")

    def run():
        own = grammar.matcher(vocabulary)
        return all(own.fill_mask(mask) or own.advance(token) for token in tokens)

    return run


class Script(Backend):
    """Wants the next of `tokens`. Unlike a function of the text so far, it costs a constant."""

    def __init__(self, tokens, size):
        self.tokens, self.size = tokens, size

    def rows(self, queries):
        return [[self.row(query, context) for context in query.wanted] for query in queries]

    def row(self, query, context):
        logits = np.full(self.size, -25, np.float32)
        logits[self.tokens[min(query.contexts.lengths[context], len(self.tokens) - 1)]] = 0
        return DenseRow(lambda: logits, self.size, query.sampling)


def generate(grammar, text):
    """Default options. The vocabulary is just the text's pieces, so that rows hide no growth."""
    pieces = [piece.encode() for piece in _PIECE.findall(text)]
    spellings = list(dict.fromkeys([*(bytes([byte]) for byte in range(256)), *pieces]))
    numbers = {spelling: token for token, spelling in enumerate(spellings)}
    vocabulary = Vocabulary([*spellings, None], [len(spellings)])
    tokens = [*map(numbers.get, pieces), len(spellings)]
    model = Model.from_backend(Script(tokens, len(vocabulary)), vocabulary)
    return lambda: model.generate([], grammar, max_tokens=2 * len(tokens)).text == text


WAYS = {"accepts": accepts, "matcher": matcher, "generate": generate}
# A decoder must first find a closing, and one of so many characters passes the memory limit.
BEYOND_REACH = {("minLength", "generate")}


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(case, way, size):
    """Seconds, and megabytes added to the peak."""
    full, make = CASES[case]
    WAYS[way](*make(full // 400))()
    job = WAYS[way](*make(size))
    gc.freeze()  # One full collection would else be charged with all that has been imported.
    ctypes.CDLL(None).malloc_trim(0)  # Else a small job fits in what was freed, and costs nothing.
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    before, started = peak_mb(), time.process_time()
    assert job(), f"{case}: the text did not come through {way}"
    return time.process_time() - started, peak_mb() - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES)
    parser.add_argument("--way", action="append", choices=WAYS)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    options = parser.parse_args()
    Grammar.from_regex("a").accepts("a")
    if "matcher" in (options.way or WAYS):
        Grammar.from_regex("a").matcher(real_tokens()[0])
    print("| Case | Size | Through | Seconds | Ratio | MB | Ratio |\n" + "| --- " * 7 + "|")
    misses = 0
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for case in options.case or CASES:
            size = int(CASES[case][0] * options.scale)
            for way in options.way or WAYS:
                if (case, way) in BEYOND_REACH:
                    continue
                small, large = (pool.apply(measure, (case, way, n)) for n in (size // 10, size))
                slower = large[0] / max(small[0], LEAST_SECONDS)
                larger = large[1] / max(small[1], LEAST_MB)
                misses += max(slower, larger) > MOST_RATIO
                figures = f"{large[0]:.3f} | {slower:.1f} | {large[1]:.0f} | {larger:.1f}"
                print(f"| {case} | {size:,} | {way} | {figures} |", flush=True)
    raise SystemExit(f"{misses} rows grew more than {MOST_RATIO} times" if misses else 0)


if __name__ == "__main__":
    main()
