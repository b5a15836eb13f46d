"""Scripted, random and hostile denoisers."""

import zlib
from collections.abc import Callable, Sequence

import numpy as np

from banister import Model, Vocabulary

_PUNCTUATION = '{" ": ", "} "] [" (( )) {{ }} [[ ]] /* */ // ); () =" == ->'
_NAMES = "[C @@ H] Cl Br c1 C( (= %1 true false null name tags age int return if def else for class"
WORDS = [*_PUNCTUATION.split(), *_NAMES.split()]
WORDS += [" " * 4, "\n    ", "):\n", ";\n", " =", " x", " {", "é", "🐍"]
PIECES = Vocabulary(
    [*(bytes([byte]) for byte in range(256)), *map(str.encode, WORDS), None, None, None],
    [256 + len(WORDS), 257 + len(WORDS)],
)
HOSTILE_KINDS = "noise", "ends", "brackets", "closers", "blanks", "quotes", "nan"


def denoiser(vocabulary: Vocabulary, rows: Callable[[list], np.ndarray]) -> Model:
    """A model that also lists its inputs, in `seen`."""
    seen = []

    def logprobs(slots):
        seen.append(slots)
        return rows(slots)

    model = Model.from_denoiser(logprobs, vocabulary)
    model.seen = seen
    return model


def fixed(table, vocabulary: Vocabulary) -> Model:
    """Row i holds position i's probabilities, whatever the canvas holds."""
    with np.errstate(divide="ignore"):
        logs = np.log(np.asarray(table, dtype=float))
    return denoiser(vocabulary, lambda slots: logs[: len(slots)])


def wishing(vocabulary: Vocabulary, wishes: Sequence[dict], length: int = 64) -> Model:
    """Position i wants the pieces of `wishes[i]`; "" is the end token, as at later positions."""
    table = np.full((length, len(vocabulary)), 1e-7)
    for row, wish in zip(table, [*wishes, *[{"": 0.9}] * length], strict=False):
        for piece, chance in wish.items():
            row[token_of(vocabulary, piece)] = chance
        row[row == 1e-7] = max(1 - sum(wish.values()), 1e-7) / len(row)
    return fixed(table, vocabulary)


def reciting(text: str, vocabulary: Vocabulary = PIECES, length: int = 128) -> Model:
    """Is sure of `text`, a character a slot, and then of the end."""
    return wishing(vocabulary, [{character: 0.99} for character in text], length)


def token_of(vocabulary: Vocabulary, piece: str) -> int:
    return vocabulary.tokens.index(piece.encode()) if piece else vocabulary.end_tokens[0]


def canvas_random(slots: list, seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(repr(slots).encode())])


def hostile(kind: str, vocabulary: Vocabulary, seed: int) -> Model:
    """Noise that changes with the canvas, on top of a liking for what does the most harm."""
    liked = {"brackets": b"([{", "closers": b")]}", "blanks": b" \t\n", "quotes": b"\"'\\/*#"}
    bias = np.zeros(len(vocabulary), dtype=np.float32)
    if kind == "ends":
        bias[list(vocabulary.end_tokens)] = 20
    elif kind in liked:
        bias[[bool(data) and not data.strip(liked[kind]) for data in vocabulary.tokens]] = 20
    noise = (
        np.random.default_rng(seed).standard_normal((61, len(vocabulary)), np.float32) * 3 + bias
    )
    if kind == "nan":
        noise[noise > 0] = np.nan
        noise[noise < -1] = -np.inf
        noise[::3] = -np.inf

    def rows(slots):
        return noise[canvas_random(slots, seed).integers(len(noise), size=len(slots))]

    return Model.from_denoiser(rows, vocabulary)
