"""A model's distribution over the next token, and the little that the sampler asks of it."""

import math
from array import array
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from banister.engine.masks import logits
from banister.engine.masks.token_sets import TokenSet
from banister.engine.runtime import jit

NEVER = -math.inf

# Tokens outside top-k or top-p lose this many nats rather than everything, so they are drawn only
# where the constraint leaves nothing else.
CUT_OFF = 200.0
# Of many allowed tokens, none is listed that lies this many nats below the likeliest.
_LISTED_RANGE = 10.0
# A smaller scale could round to zero in float32, which would turn minus infinity into NaN.
_LEAST_SCALE = 1e-30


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


class Row:
    """Log-probabilities. NaN counts as impossible.

    Many rows are guesses that nobody asks about, so `fetch` is called only at the first question.
    The row takes its result over, and may change it in place.
    """

    __slots__ = ("_fetch", "_likeliest", "_log_total", "_scale", "_scores", "_shaping", "_words")

    def __init__(self, fetch: Callable[[], NDArray[np.float32]], shaping: Shaping) -> None:
        self._fetch: Callable[[], NDArray[np.float32]] | None = fetch
        self._shaping = shaping

    @property
    def likeliest(self) -> int:
        """The token that free greedy decoding takes."""
        self._load()
        return self._likeliest

    def logprobs(self, tokens: Sequence[int]) -> list[float]:
        self._load()
        scores, scale, log_total = self._scores, self._scale, self._log_total
        if (peak := scores[self._likeliest]) == NEVER:
            return [NEVER] * len(tokens)
        return [(scores[token] - peak) * scale - log_total for token in tokens]

    def top(self, allowed: TokenSet, count: int) -> Listing:
        """The likeliest allowed tokens in order, up to `count`. Impossible ones are left out."""
        tokens = self._best(allowed, count + 1)
        logprobs = self.logprobs(tokens)
        if len(tokens) <= count:
            return Listing(tokens, logprobs, NEVER)
        floor = logprobs[0] - _LISTED_RANGE
        count = max(1, sum(logprob > floor for logprob in logprobs[:count]))
        others = allowed.copy()
        others.remove(tokens[:count])
        rest = logprobs[count] + math.log(self._mass(others, tokens[count]))
        return Listing(tokens[:count], logprobs[:count], rest)

    def draw(self, allowed: TokenSet, uniform: float) -> Listing:
        """One allowed token, drawn by a number in [0, 1); none if all are impossible."""
        best = self._best(allowed, 2)
        if len(best) < 2:
            return Listing(best, self.logprobs(best), NEVER)
        words, mass = allowed.words, uniform * self._mass(allowed, best[0])
        token = logits.token_at(self._words, words, len(words), best[0], self._scale, mass)
        others, peak = allowed.copy(), best[token == best[0]]
        others.remove([token])
        own, highest = self.logprobs([token, peak])
        return Listing([token], [own], highest + math.log(self._mass(others, peak)))

    def _best(self, allowed: TokenSet, count: int) -> list[int]:
        self._load()
        assert allowed.size == self._shaping.size, "the kernels check no index"
        best = array("i", bytes(4 * count))
        found = logits.top(self._words, allowed.words, len(allowed.words), best, count)
        return best[:found].tolist()

    def _mass(self, tokens: TokenSet, peak: int) -> float:
        """The probability of the tokens, as a multiple of that of the likeliest of them."""
        return logits.total_mass(self._words, tokens.words, len(tokens.words), peak, self._scale)

    def _load(self) -> None:
        if self._fetch is None:
            return
        shaping, every_token = self._shaping, _every_token(self._shaping.size)
        scores, blocks = np.ascontiguousarray(self._fetch()[: shaping.size]), len(every_token.words)
        if len(scores) < 32 * blocks:
            scores = np.concatenate([scores, np.full(32 * blocks - len(scores), NEVER, np.float32)])
        self._scores: Any = scores.data
        self._words = self._scores.cast("B").cast("i")
        self._likeliest: int = logits.likeliest(self._words, blocks)
        if self._likeliest == logits.UNCLEAN:
            np.nan_to_num(scores, copy=False, nan=NEVER, posinf=1e30, neginf=NEVER)
            self._likeliest = logits.likeliest(self._words, blocks)
        self._scale, self._log_total = max(1 / shaping.temperature, _LEAST_SCALE), 0.0
        if self._scores[self._likeliest] > NEVER:
            if shaping.truncates:
                self._truncate(scores)
            self._log_total = math.log(self._mass(every_token, self._likeliest))
        self._fetch = None

    def _truncate(self, scores: NDArray[np.float32]) -> None:
        with np.errstate(over="ignore"):
            scores -= scores[self._likeliest]
            scores *= np.float32(self._scale)
        self._scale, shaping = 1.0, self._shaping
        ranked = np.sort(scores)[::-1][: shaping.top_k]
        mass = np.cumsum(np.exp(ranked), dtype=np.float64)
        least = ranked[np.searchsorted(mass, shaping.top_p * mass[-1])]
        scores[scores < least] -= CUT_OFF


@cache
def _every_token(size: int) -> TokenSet:
    jit.prepare()
    return TokenSet.from_flags(np.ones(size, np.bool_))


def log_sum(logs: Sequence[float]) -> float:
    peak = max(logs) if logs else NEVER
    if peak == NEVER:
        return NEVER
    return peak + math.log(sum([math.exp(log - peak) for log in logs]))
