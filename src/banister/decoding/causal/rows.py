"""A model's distribution over the next token, and the little that the sampler asks of it."""

import math
from abc import abstractmethod
from array import array
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from banister.decoding.causal.course import Course
from banister.decoding.sampling import CUT_OFF, NEVER, Sampling, log_sum
from banister.engine.masks import logits
from banister.engine.masks.token_sets import TokenSet
from banister.engine.runtime import jit

# Of many allowed tokens, none is listed that lies this many nats below the likeliest.
LISTED_RANGE = 10.0
# A smaller scale could round to zero in float32, which would turn minus infinity into NaN.
LEAST_SCALE = 1e-30


class Listing(NamedTuple):
    """Some of the allowed tokens, and the log-probability of all the other allowed ones."""

    tokens: list[int]
    logprobs: list[float]
    rest: float


class Row(Protocol):
    """Log-probabilities after the query's `Sampling`, normalised over all `size` tokens.

    A subclass needs only `top`, so it may hold just the likeliest valid tokens and the mass of the
    rest, and fetch more when it is asked again with those left out.
    """

    size: int

    @abstractmethod
    def top(self, allowed: TokenSet, count: int) -> Listing:
        """From one to `count` of the likeliest allowed tokens, in order. None is impossible."""

    @property
    def likeliest(self) -> int:
        """The token that free greedy decoding takes."""
        return next(iter(self.top(every_token(self.size), 1).tokens), 0)

    def logprobs(self, tokens: Sequence[int]) -> list[float]:
        found: dict[int, float] = {}
        unknown = TokenSet(self.size)
        unknown.add(tokens)
        while (listing := self.top(unknown, len(tokens) or 1)).tokens:
            found.update(zip(listing.tokens, listing.logprobs, strict=True))
            unknown.remove(listing.tokens)
        return [found.get(token, NEVER) for token in tokens]

    def draw(self, allowed: TokenSet, uniform: float) -> Listing:
        """One allowed token, drawn by a number in [0, 1); none if all are impossible."""
        unseen, passed = allowed.copy(), NEVER
        while (listing := self.top(unseen, 256)).tokens:
            weights = [*listing.logprobs, listing.rest]
            total = log_sum([passed, *weights])
            for index, token in enumerate(listing.tokens):
                through, later = log_sum([passed, weights[index]]), weights[index + 1 :]
                if math.exp(through - total) > uniform or max(later) == NEVER:
                    return Listing([token], [weights[index]], log_sum([passed, *later]))
                passed = through
            unseen.remove(listing.tokens)
        return listing

    def scores(self) -> NDArray[np.float32]:
        """A new array of all logits, or else log-probabilities. Asked only under `Sampling()`."""
        return np.array(self.logprobs(range(self.size)), np.float32)

    def most_likely(self, count: int) -> list[int]:
        """The `count` likeliest tokens in order, or all that are possible."""
        tokens, unseen = list[int](), every_token(self.size).copy()
        while len(tokens) < count and (more := self.top(unseen, count - len(tokens)).tokens):
            tokens += more
            unseen.remove(more)
        return tokens

    def arrives(self, course: Course | None, seconds: float) -> bool:
        """For a row that comes from afar: waits a while, and says whether it is here."""
        return True

    def take_uniforms(self) -> list[float]:
        """The numbers by which the back end drew its own next token here. Each is given once."""
        return []


class DenseRow(Row):
    """A row made from the logits of all tokens. NaN counts as impossible.

    Many rows are speculation that nobody asks about, so `fetch` is called only at the first
    question. The row takes its result over, and may change it in place. Columns from `size` on are
    padding.
    """

    def __init__(
        self, fetch: Callable[[], NDArray[np.float32]], size: int, sampling: Sampling
    ) -> None:
        self._fetch: Callable[[], NDArray[np.float32]] | None = fetch
        self.size = size
        self._sampling = sampling

    @property
    def likeliest(self) -> int:
        self._load()
        return self._likeliest

    def logprobs(self, tokens: Sequence[int]) -> list[float]:
        self._load()
        scores, scale, log_total = self._scores, self._scale, self._log_total
        if (peak := scores[self._likeliest]) == NEVER:
            return [NEVER] * len(tokens)
        return [(scores[token] - peak) * scale - log_total for token in tokens]

    def top(self, allowed: TokenSet, count: int) -> Listing:
        tokens = self._best(allowed, count + 1)
        logprobs = self.logprobs(tokens)
        if len(tokens) <= count:
            return Listing(tokens, logprobs, NEVER)
        floor = logprobs[0] - LISTED_RANGE
        count = max(1, sum(logprob > floor for logprob in logprobs[:count]))
        others = allowed.copy()
        others.remove(tokens[:count])
        rest = logprobs[count] + math.log(self._mass(others, tokens[count]))
        return Listing(tokens[:count], logprobs[:count], rest)

    def draw(self, allowed: TokenSet, uniform: float) -> Listing:
        best = self._best(allowed, 2)
        if len(best) < 2:
            return Listing(best, self.logprobs(best), NEVER)
        words, mass = allowed.words, uniform * self._mass(allowed, best[0])
        token = logits.token_at(self._words, words, len(words), best[0], self._scale, mass)
        others, peak = allowed.copy(), best[token == best[0]]
        others.remove([token])
        own, highest = self.logprobs([token, peak])
        return Listing([token], [own], highest + math.log(self._mass(others, peak)))

    def scores(self) -> NDArray[np.float32]:
        self._load()
        return np.array(self._scores[: self.size], np.float32)

    def most_likely(self, count: int) -> list[int]:
        return self._best(every_token(self.size), count) if count else []

    def _best(self, allowed: TokenSet, count: int) -> list[int]:
        self._load()
        assert allowed.size == self.size, "the kernels check no index"
        best = array("i", bytes(4 * count))
        found = logits.top(self._words, allowed.words, len(allowed.words), best, count)
        return best[:found].tolist()

    def _mass(self, tokens: TokenSet, peak: int) -> float:
        """The probability of the tokens, as a multiple of that of the likeliest of them."""
        return logits.total_mass(self._words, tokens.words, len(tokens.words), peak, self._scale)

    def _load(self) -> None:
        if self._fetch is None:
            return
        sampling, every = self._sampling, every_token(self.size)
        scores, blocks = np.ascontiguousarray(self._fetch()[: self.size]), len(every.words)
        if len(scores) < 32 * blocks:
            scores = np.concatenate([scores, np.full(32 * blocks - len(scores), NEVER, np.float32)])
        self._scores: Any = scores.data
        self._words = self._scores.cast("B").cast("i")
        self._likeliest: int = logits.likeliest(self._words, blocks)
        if self._likeliest == logits.UNCLEAN:
            np.nan_to_num(scores, copy=False, nan=NEVER, posinf=1e30, neginf=NEVER)
            self._likeliest = logits.likeliest(self._words, blocks)
        self._scale, self._log_total = max(1 / sampling.temperature, LEAST_SCALE), 0.0
        if self._scores[self._likeliest] > NEVER:
            if sampling.truncates:
                self._truncate(scores)
            self._log_total = math.log(self._mass(every, self._likeliest))
        self._fetch = None

    def _truncate(self, scores: NDArray[np.float32]) -> None:
        with np.errstate(over="ignore"):
            scores -= scores[self._likeliest]
            scores *= np.float32(self._scale)
        self._scale, sampling = 1.0, self._sampling
        least = math.log(sampling.min_p) if sampling.min_p else NEVER
        if sampling.ranks:
            ranked = np.sort(scores)[::-1]
            sums = np.cumsum(np.exp(ranked), dtype=np.float64)
            least = max(least, ranked[sampling.last_kept(sums / sums[-1])])
        scores[scores < least] -= CUT_OFF


@cache
def every_token(size: int) -> TokenSet:
    jit.prepare()
    return TokenSet.from_flags(np.ones(size, np.bool_))
