"""The logits of one pass, and drawing from them where they lie.

Copying a canvas of logits from a GPU takes several times as long as the pass that made them, so
only a few numbers a row cross to the host, and a whole row only after a refusal.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ids = NDArray[np.intp]

# The logit of what the model rules out. It is finite, so the constraint can still choose it last.
FLOOR = -1e4
_FIRST_CUT = 256


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_k: int | None
    top_p: float
    order: str
    special: Ids
    """Tokens that spell nothing and end nothing, such as the mask. They are never drawn."""

    @property
    def cuts(self) -> bool:
        return self.temperature > 0 and (self.top_k is not None or self.top_p < 1)


class Draw(NamedTuple):
    position: int
    token: int
    chance: float


class Rows:
    """Logits, one row a slot. A subclass replaces the operations where torch differs from NumPy."""

    def __init__(self, logits: Any) -> None:
        self._logits = logits

    def draw(
        self, sampling: Sampling, random: np.random.Generator
    ) -> tuple[list[int], list[float], Floats]:
        """For each row a token, its probability, and a priority: the highest is committed first."""
        self.prepare(sampling)
        count = len(self._logits)
        index = self._from_host(np.arange(count))
        if sampling.temperature == 0:
            tokens = self._likeliest(self._logits)
        else:
            tokens = self._invert(self._weights, self._from_host(random.random(count)))
        chances = self._to_host(self._weights[index, tokens])
        if sampling.order == "confidence" and sampling.temperature not in (0, 1):
            priorities = self._to_host(self._softmax(self._logits, 1)[index, tokens])
        elif sampling.order == "margin" and self._weights.shape[1] > 1:
            best = self._largest(self._weights, 2)
            priorities = self._to_host(best[:, 0] - best[:, 1])
        elif sampling.order == "entropy":
            priorities = -self.entropies()
        elif sampling.order == "random":
            priorities = random.random(count)
        elif sampling.order == "left":
            priorities = -np.arange(count, dtype=np.float64)
        else:
            priorities = chances
        return tokens.tolist(), chances.tolist(), priorities

    def bar(self, row: int, tokens: Ids) -> None:
        self._logits[row, self._from_host(tokens)] = -np.inf

    def prepare(self, sampling: Sampling) -> None:
        """Turns the logits into the distribution to draw from."""
        self._sampling = sampling
        special = self._from_host(sampling.special)
        self._logits[:, special] = -np.inf
        self._weights = self._softmax(self._logits, sampling.temperature or 1)
        # A softmax that meets NaN, +inf or nothing finite is NaN throughout its row.
        if np.isnan(self._to_host(self._weights[:, 0])).any():
            self._logits = self._finite(self._logits)
            self._logits[:, special] = -np.inf
            self._weights = self._softmax(self._logits, sampling.temperature or 1)
        if sampling.cuts:
            self._weights *= self._weights >= self._least_kept(sampling)[:, None]
            self._weights /= self._weights.sum(-1)[:, None]

    def entropies(self) -> Floats:
        return self._to_host(self._entropies(self._weights))

    def logs(self, rows: Sequence[int]) -> Floats:
        """Log-probabilities on the host, at the temperature."""
        logs = np.array([self.scores(row, slice(None)) for row in rows])
        logs -= np.log(np.exp(logs).sum(-1, keepdims=True))
        return logs

    def scores(self, row: int, tokens: Ids | slice) -> Floats:
        """Like `logs`, but relative to the row's likeliest token. What was cut comes last."""
        logits = self._line(self._logits, row)
        scores: Floats = np.maximum(logits[tokens] - logits.max(), FLOOR, dtype=np.float64)
        scores /= self._sampling.temperature or 1
        if self._sampling.cuts:
            scores[self._line(self._weights, row)[tokens] == 0] += FLOOR
        return scores

    def _least_kept(self, sampling: Sampling) -> Any:
        """The smallest probability in each row that top-k and top-p keep."""
        limit = min(sampling.top_k or self._weights.shape[1], self._weights.shape[1])
        count = limit if sampling.top_k else min(limit, _FIRST_CUT)
        while True:
            best = self._largest(self._weights, count)
            sums = best.cumsum(-1)
            goal = sampling.top_p * (sums[:, -1:] if sampling.top_k else 1)
            last = (sums < goal).sum(-1)
            if count == limit or int(last.max()) < count:
                return best[self._from_host(np.arange(len(best))), last.clip(max=count - 1)]
            count = min(limit, count * 16)

    def _from_host(self, values: NDArray[Any]) -> Any:
        return values

    def _to_host(self, values: Any) -> Floats:
        return np.array(values, dtype=np.float64)

    def _line(self, values: Any, row: int) -> NDArray[Any]:
        return np.asarray(values[row])

    def _likeliest(self, logits: Any) -> Any:
        return logits.argmax(-1)

    def _softmax(self, logits: Any, temperature: float) -> Any:
        with np.errstate(invalid="ignore", over="ignore"):
            weights = np.exp((logits - logits.max(-1, keepdims=True)) / temperature)
        return weights / weights.sum(-1, keepdims=True)

    def _finite(self, logits: Any) -> Any:
        return np.nan_to_num(logits, nan=FLOOR, neginf=FLOOR, posinf=-FLOOR)

    def _largest(self, values: Any, count: int) -> Any:
        return -np.sort(np.partition(-values, count - 1)[:, :count])

    def _entropies(self, weights: Any) -> Any:
        return -(weights * np.log(np.maximum(weights, 1e-300))).sum(-1)

    def _invert(self, weights: Any, uniforms: Any) -> Any:
        sums = weights.cumsum(-1)
        return (sums <= uniforms[:, None] * sums[:, -1:]).sum(-1)


class Prediction:
    """One step's rows and draws, by canvas position."""

    def __init__(
        self, rows: Rows, positions: list[int], sampling: Sampling, random: np.random.Generator
    ) -> None:
        self.rows = rows
        self.positions = positions
        self.greedy = sampling.temperature == 0
        tokens, chances, priorities = rows.draw(sampling, random)
        self.draws = dict(zip(positions, map(Draw, positions, tokens, chances), strict=True))
        self.priorities = priorities

    def ranked(self) -> list[Draw]:
        """The draws in the order to commit them. Ties go to the left."""
        order = np.argsort(-self.priorities, kind="stable").tolist()
        return [self.draws[self.positions[index]] for index in order]

    def logs(self, position: int) -> Floats:
        row: Floats = self.rows.logs([self.positions.index(position)])[0]
        return row

    def scores(self, position: int, tokens: Ids) -> Floats:
        return self.rows.scores(self.positions.index(position), tokens)

    def keys(self, logs: Floats, random: np.random.Generator) -> Floats:
        """Scores whose descending order is a draw without replacement."""
        return logs.copy() if self.greedy else logs + random.gumbel(size=len(logs))


class Candidates:
    """Draws indices of `scores` without replacement, each with its share of what was left."""

    def __init__(self, scores: Floats, prediction: Prediction, random: np.random.Generator) -> None:
        self._scores = scores
        self._prediction = prediction
        self._random = random
        self._weights = np.exp(scores - scores.max())
        self._mass = float(self._weights.sum())
        self._left = np.ones(len(scores), dtype=bool)

    def __iter__(self) -> Iterator[tuple[int, float]]:
        # The first one nearly always fits, and needs neither a sort nor noise for every token.
        if self._prediction.greedy:
            first = self._scores.argmax()
        else:
            sums = self._weights.cumsum()
            first = sums.searchsorted(self._random.random() * sums[-1], side="right")
        yield self._take(int(first))
        rest = np.flatnonzero(self._left)
        rest = rest[np.argsort(-self._prediction.keys(self._scores[rest], self._random))]
        while len(rest):
            if self._left[rest[0]]:
                yield self._take(int(rest[0]))
                rest = rest[1:]
            else:
                rest = rest[self._left[rest]]

    def drop(self, which: NDArray[np.bool_]) -> None:
        self._left &= ~which
        self._mass = float(self._weights @ self._left)

    def _take(self, index: int) -> tuple[int, float]:
        weight = float(self._weights[index])
        share = weight / max(self._mass, weight, 1e-300)
        self._left[index] = False
        self._mass -= weight
        return index, share
