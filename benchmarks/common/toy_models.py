"""Small left-to-right models whose answers are known by enumeration."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache

import numpy as np

from banister import Model, Vocabulary

NextLogprobs = Callable[[Sequence[int]], np.ndarray]
BYTES = Vocabulary([bytes([byte]) for byte in range(256)] + [None], [256])


def vocabulary_of(pieces: Iterable[str]) -> Vocabulary:
    """The pieces, and last an end token."""
    tokens = [piece.encode() for piece in pieces]
    return Vocabulary([*tokens, None], [len(tokens)])


def logs(probabilities) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(probabilities, float) / np.sum(probabilities))


def random_rows(size: int, seed: int, spread: float = 1.0) -> NextLogprobs:
    """A different, fixed distribution after every context."""

    @cache
    def row(context: tuple[int, ...]) -> np.ndarray:
        rng = np.random.default_rng([seed, len(context), *context])
        return logs(np.exp(spread * rng.standard_normal(size)))

    return lambda context: row(tuple(context))


def scripted(paths: Mapping[str, float], extra: Iterable[str] = (), floor: float = 0.0) -> Model:
    """A model that writes each `|`-separated token path with the given probability, then ends."""
    split = {tuple(path.split("|")): weight for path, weight in paths.items()}
    pieces = list(dict.fromkeys([*(piece for path in split for piece in path), *extra]))

    @cache
    def row(context: tuple[int, ...]) -> np.ndarray:
        written = tuple(pieces[token] for token in context)
        mass = np.zeros(len(pieces) + 1)
        for path, weight in split.items():
            if path[: len(written)] == written:
                mass[pieces.index(path[len(written)]) if path != written else -1] += weight
        return logs(mass / mass.sum() + floor if mass.any() else mass + 1)

    return Model.from_causal(lambda context: row(tuple(context)), vocabulary_of(pieces))


def reciting(text: str, vocabulary: Vocabulary = BYTES, skip: int = 0) -> Model:
    """A model that, past `skip` tokens, writes `text` byte by byte if it can, and then ends."""
    data = text.encode()

    def next_logprobs(context: Sequence[int]) -> np.ndarray:
        position = len(context) - skip
        row = np.full(len(vocabulary), -20.0)
        row[data[position] if 0 <= position < len(data) else vocabulary.end_tokens[0]] = 0.0
        return row

    return Model.from_causal(next_logprobs, vocabulary)


def conditional(
    rows: NextLogprobs, vocabulary: Vocabulary, pattern: str, max_tokens: int
) -> dict[str, float]:
    """P(text | it matches `pattern` within `max_tokens`), by trying every token sequence."""
    masses: Counter[str] = Counter()
    stack: list[tuple[tuple[int, ...], float]] = [((), 1.0)]
    while stack:
        context, mass = stack.pop()
        row = np.exp(rows(context))
        text = vocabulary.spell(context).decode()
        if re.fullmatch(pattern, text):
            masses[text] += mass * row[list(vocabulary.end_tokens)].sum()
        if len(context) < max_tokens:
            stack += [
                ((*context, token), mass * row[token])
                for token, data in enumerate(vocabulary.tokens)
                if data and row[token]
            ]
    total = sum(masses.values())
    return {text: mass / total for text, mass in masses.items()}


def frequencies(values: Iterable[str]) -> dict[str, float]:
    counts = Counter(values)
    return {value: count / counts.total() for value, count in counts.items()}


def distance(first: Mapping[str, float], second: Mapping[str, float]) -> float:
    """Total variation."""
    return sum(abs(first.get(key, 0) - second.get(key, 0)) for key in {*first, *second}) / 2


def noise(target: Mapping[str, float], draws: int, quantile: float = 0.999) -> float:
    """The total variation that `draws` perfect samples stay under, with that probability."""
    shares = np.array(list(target.values()))
    samples = np.random.default_rng(0).multinomial(draws, shares / math.fsum(shares), size=4000)
    return float(np.quantile(np.abs(samples / draws - shares).sum(axis=1) / 2, quantile))


def fresh_draws(model: Model, constraint, draws: int, **options) -> list:
    """Results of separate calls, which share no tree."""
    options = {"temperature": 1, **options}
    return [model.generate([], constraint, seed=seed, **options) for seed in range(draws)]


def story(length: int, slip: float) -> tuple[Model, dict, dict[str, float]]:
    """JSON with free text around a misleading enum: the model, the schema and the field's odds.

    At each step of free text the model gives `slip` to an invalid token, and it would rather use
    other keys: losses that no branch escapes.
    """
    opening, middle, closing = '{"before":"', '","kind":"', '","after":"'
    pieces = [opening, middle, closing, '"}', '","other":"', "x", "y", "\n"]
    pieces += ["pan", "da", "el", "bear"]

    def next_logprobs(context: Sequence[int]) -> np.ndarray:
        last = pieces[context[-1]] if context else ""
        words = next((back for back, token in enumerate(reversed(context)) if token < 3), 0)
        if not context:
            mass = {opening: 1.0}
        elif last == middle:
            mass = {"pan": 0.9, "bear": 0.1}
        elif last == "pan":
            mass = {"da": 0.95, "el": 0.05}
        elif last in ("el", "bear"):
            mass = {closing: 0.05, '","other":"': 0.95}
        elif last == '"}':
            return logs([0] * len(pieces) + [1])
        elif words < length:
            mass = {"x": (1 - slip) / 2, "y": (1 - slip) / 2, "\n": slip}
        else:
            mass = {'"}' if 2 in context else middle: 0.05, '","other":"': 0.95}
        return logs([mass.get(piece, 0) for piece in pieces] + [0])

    text = {"type": "string"}
    schema = {
        "type": "object",
        "properties": {"before": text, "kind": {"enum": ["panel", "bear"]}, "after": text},
        "required": ["before", "kind", "after"],
        "additionalProperties": False,
    }
    model = Model.from_causal(next_logprobs, vocabulary_of(pieces))
    return model, schema, {"panel": 0.045 / 0.145, "bear": 0.1 / 0.145}


def hostile(kind: str, vocabulary: Vocabulary, seed: int) -> Model:
    """A model that does its best not to write a valid text."""
    size = len(vocabulary)
    rng = np.random.default_rng(seed)

    def only(data: bytes, others: float) -> np.ndarray:
        return np.array([0.0 if token == data else others for token in vocabulary.tokens])

    fixed = {
        "blanks": only(b" ", -15.0),
        "letters": only(b"a", -15.0),
        "brackets": only(b"[", -15.0),
        "only letters": only(b"a", -np.inf),
        "ends": only(None, -15.0),
        "impossible": np.full(size, -np.inf),
        "nan": np.full(size, np.nan),
    }

    def next_logprobs(context: Sequence[int]) -> np.ndarray:
        if kind in fixed:
            return fixed[kind]
        row = 3 * rng.standard_normal(size)
        if kind == "some nan":
            row[rng.random(size) < 0.5] = rng.choice([np.nan, np.inf, -np.inf])
        return row

    return Model.from_causal(next_logprobs, vocabulary)


HOSTILE_KINDS = (
    *("blanks", "letters", "brackets", "only letters", "ends"),
    *("impossible", "nan", "some nan", "noise"),
)
