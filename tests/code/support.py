"""A scripted model, and what the tests of outside tools share."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from banister import Model, Vocabulary

ROOT = Path(__file__).parents[2]
needs_typescript = pytest.mark.skipif(
    not (shutil.which("node") and (ROOT / "node_modules/typescript").exists()),
    reason="needs Node.js and the typescript package",
)


def scripted(answers: dict[str, float]) -> Model:
    """A model that gives these answers with these weights. A ¦ separates two tokens."""
    paths = {tuple(answer.encode().split("¦".encode())): p for answer, p in answers.items()}
    pieces = {piece for path in paths for piece in path} | {bytes([byte]) for byte in range(128)}
    tokens = [None, *sorted(pieces)]

    def next_logprobs(ids):
        written = tuple(tokens[token] for token in ids)
        weights = np.zeros(len(tokens))
        for path, weight in paths.items():
            if path[: len(written)] == written:
                weights[tokens.index((*path, None)[len(written)])] += weight
        weights += 1e-12
        return np.log(weights / weights.sum())

    return Model.from_causal(next_logprobs, Vocabulary(tokens, [0]))


def first_cut(rule, text: str, start: int = 0) -> str | None:
    """The shortest prefix of `text` that `rule` cuts off."""
    prefixes = (text[:end] for end in range(start, len(text) + 1))
    return next((prefix for prefix in prefixes if not rule.can_continue(prefix)), None)
