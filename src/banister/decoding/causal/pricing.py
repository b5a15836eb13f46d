"""What a pass costs, and which guesses are worth their place in it."""

from collections import deque
from collections.abc import Callable, Sequence
from itertools import accumulate

# Kernels work on blocks of rows, so a pass is cheapest at round sizes; 16 can cost less than 9.
_ROUND_SIZES = 1, 2, 3, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256
# A size has this many timings, of which the best counts, and none older than so many passes.
_TIMINGS = 4
_MEMORY = 2048
# A round size that has hardly been tried is taken to cost a share of what its neighbours suggest.
_OPTIMISM = 0.8


def worthwhile(
    chances: Sequence[Sequence[float]], needed: int, cost: Callable[[int], float], most: int = 256
) -> list[int]:
    """How many of each query's guesses, `most` in all, to add to a pass of `needed` tokens."""
    offers = [
        (chance, query) for query, own in enumerate(chances) for chance in accumulate(own, min)
    ]
    offers = sorted(offers, key=lambda offer: -offer[0])[:most]
    counts, queries = [0] * len(chances), len(chances)
    if offers:
        used = list(accumulate((chance for chance, _ in offers), initial=queries))
        # A row that is used saves the time that a row takes in the best pass without a prompt.
        saved = min(cost(queries + extra) / rows for extra, rows in enumerate(used))
        gains = [rows * saved - cost(needed + extra) for extra, rows in enumerate(used)]
        for _, query in offers[: gains.index(max(gains))]:
            counts[query] += 1
    return counts


class PassTimes:
    """A back end's cost by the number of tokens in a pass, learned from the passes that it runs."""

    def __init__(self) -> None:
        self._timings: dict[int, deque[float]] = {}
        self._latest: dict[int, int] = {}
        self._passes = 0

    def record(self, tokens: int, seconds: float) -> None:
        self._passes += 1
        self._timings.setdefault(tokens, deque(maxlen=_TIMINGS)).append(seconds)
        self._latest.pop(tokens, None)
        self._latest[tokens] = self._passes
        if self._latest[stalest := next(iter(self._latest))] < self._passes - _MEMORY:
            del self._timings[stalest], self._latest[stalest]

    def cost(self, tokens: int) -> float:
        timings = self._timings.get(tokens, ())
        if len(timings) > 1:
            return min(timings)
        size = next((size for size in _ROUND_SIZES if size >= tokens), tokens)
        if size > tokens:
            return min(timings, default=self.cost(size))
        return min([*timings, _OPTIMISM * self._suggested(size)])

    def _suggested(self, size: int) -> float:
        """By a line between the nearest timed sizes, or else by the usual curve of a CPU."""
        below = max((each for each in self._timings if each < size), default=None)
        above = min((each for each in self._timings if each > size), default=None)
        if below is None or above is None:
            known = below or above
            return (size + 3) * (min(self._timings[known]) / (known + 3) if known else 1.0)
        low, high = min(self._timings[below]), min(self._timings[above])
        return low + (high - low) * (size - below) / (above - below)
