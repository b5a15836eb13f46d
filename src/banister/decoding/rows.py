"""A model's distribution over the next token, and the little that the sampler asks of it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
NEVER = -math.inf

# Tokens outside top-k or top-p lose this many nats rather than everything, so they are drawn only
# where the constraint leaves nothing else.
CUT_OFF = 200.0


class Shaping(NamedTuple):
    """How logits become probabilities. Columns from `size` on are padding."""

    size: int
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0

    @property
    def truncates(self) -> bool:
        return self.top_k is not None or self.top_p < 1


class Listing(NamedTuple):
    """Some of the allowed tokens, and the log-probability of all the other allowed ones."""

    tokens: list[int]
    logprobs: list[float]
    rest: float


class Row(ABC):
    """Log-probabilities, wherever they are stored. NaN counts as impossible."""

    @property
    @abstractmethod
    def likeliest(self) -> int:
        """The token that free greedy decoding takes."""

    @abstractmethod
    def logprobs(self, tokens: Sequence[int]) -> list[float]: ...

    @abstractmethod
    def top(self, allowed: Mask, count: int) -> Listing:
        """The likeliest allowed tokens in order, up to `count`. Impossible ones are left out."""

    @abstractmethod
    def draw(self, allowed: Mask, uniform: float) -> Listing:
        """One allowed token, drawn by a number in [0, 1); none if all are impossible."""


class ArrayRow(Row):
    """Takes `logits` over, and changes them in place."""

    def __init__(self, logits: NDArray[np.float32], shaping: Shaping) -> None:
        self._shaping = shaping
        self._scores = logits[: shaping.size]
        if len(logits) < shaping.size:
            self._scores = np.pad(logits, (0, shaping.size - len(logits)), constant_values=NEVER)

    @cached_property
    def likeliest(self) -> int:
        best = int(self._scores.argmax())
        if not math.isfinite(self._scores[best]):
            np.nan_to_num(self._scores, copy=False, nan=NEVER, posinf=1e30, neginf=NEVER)
            best = int(self._scores.argmax())
        return best

    @cached_property
    def _log_total(self) -> float:
        """Shapes the scores in place, and returns what normalises them."""
        scores, shaping = self._scores, self._shaping
        peak = scores[self.likeliest]
        if peak == NEVER:
            return 0.0
        with np.errstate(over="ignore"):
            scores -= peak
            if shaping.temperature != 1:
                scores *= np.float32(1 / shaping.temperature)
        if shaping.truncates:
            self._truncate()
        return math.log(np.exp(scores).sum())

    def _truncate(self) -> None:
        scores, shaping = self._scores, self._shaping
        ranked = np.sort(scores)[::-1][: shaping.top_k]
        mass = np.cumsum(np.exp(ranked), dtype=np.float64)
        least = ranked[np.searchsorted(mass, shaping.top_p * mass[-1])]
        scores[scores < least] -= CUT_OFF

    def logprobs(self, tokens: Sequence[int]) -> list[float]:
        total = self._log_total
        return [score - total for score in self._scores[list(tokens)].tolist()]

    def top(self, allowed: Mask, count: int) -> Listing:
        tokens, scores, peak = self._restrict(allowed)
        if peak == NEVER:
            return Listing([], [], NEVER)
        # Sorting a whole vocabulary is slow, and what lies far below the peak is seldom wanted.
        near = np.flatnonzero(scores > (NEVER if len(tokens) <= count else peak - 10.0))
        if not len(near):
            near = np.flatnonzero(scores == peak)
        if len(near) > 8 * count:
            values = scores[near]
            near = near[values >= np.partition(values, -count)[-count]]
        chosen = near[np.argsort(-scores[near], kind="stable")[:count]]
        return self._listing(tokens, scores, chosen)

    def draw(self, allowed: Mask, uniform: float) -> Listing:
        tokens, scores, peak = self._restrict(allowed)
        if peak == NEVER:
            return Listing([], [], NEVER)
        mass = np.cumsum(np.exp(scores - peak), dtype=np.float64)
        return self._listing(tokens, scores, mass.searchsorted([uniform * mass[-1]], "right"))

    def _restrict(self, allowed: Mask) -> tuple[NDArray[np.intp], NDArray[np.float32], float]:
        _ = self._log_total
        tokens = allowed.nonzero()[0]
        scores = self._scores.take(tokens)
        return tokens, scores, float(scores.max()) if len(tokens) else NEVER

    def _listing(
        self, tokens: NDArray[np.intp], scores: NDArray[np.float32], chosen: NDArray[np.intp]
    ) -> Listing:
        logprobs = [score - self._log_total for score in scores[chosen].tolist()]
        scores[chosen] = NEVER
        rest = float(scores.max())
        if rest > NEVER:
            scores -= rest
            rest += math.log(np.exp(scores, out=scores).sum()) - self._log_total
        return Listing(tokens[chosen].tolist(), logprobs, rest)


def log_sum(logs: Iterable[float]) -> float:
    values = list(logs)
    peak = max(values, default=NEVER)
    if peak == NEVER:
        return NEVER
    return peak + math.log(sum([math.exp(value - peak) for value in values]))
