"""The logits of one pass, and drawing from them where they lie.

Copying a canvas of logits from a GPU takes several times as long as the pass that made them, so
only a few numbers a row cross to the host, and a whole row only after a refusal.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from banister.decoding.sampling import CUT_OFF, Sampling

Floats = NDArray[np.float64]
Ids = NDArray[np.intp]

# The logit of what the model rules out. It is finite, so the constraint can still choose it last.
FLOOR = -1e4
# Top-p sorts this many tokens of each row, and more only where they hold too little.
_FIRST_SORTED = 256


class Draw(NamedTuple):
    position: int
    token: int
    probability: float
    made_up: bool = False
    """The grammar chose the token, not the model."""


class SlotLogits:
    """A float array with a row for each slot and a column for each token, which this may change.

    For another kind of array, a subclass replaces the methods from `_from_host` on.
    """

    def __init__(self, logits: Any) -> None:
        self._logits = logits

    def draw(
        self, order: str, random: np.random.Generator, greedy: bool
    ) -> tuple[list[int], list[float], Floats]:
        """For each row a token, its probability, and a priority: the highest is committed first."""
        count = len(self._logits)
        index = self._from_host(np.arange(count))
        if greedy:
            tokens = self._likeliest(self._logits)
        else:
            tokens = self._invert(self._weights, self._from_host(random.random(count)))
        priorities = probabilities = self._weights[index, tokens]
        if order == "confidence" and self._sampling.temperature != 1:
            priorities = self._softmax(self._logits, 1)[index, tokens]
        elif order == "margin" and self._weights.shape[1] > 1:
            best = self._largest(self._weights, 2)
            priorities = best[:, 0] - best[:, 1]
        elif order == "entropy":
            priorities = -self._entropies(self._weights)
        tokens, probabilities, priorities = self._to_host(tokens, probabilities, priorities)
        if order == "random":
            priorities = random.random(count)
        elif order == "left":
            priorities = -np.arange(count, dtype=np.float64)
        return tokens.astype(np.intp).tolist(), probabilities.tolist(), priorities

    def bar(self, row: int, tokens: Ids) -> None:
        self._logits[row, self._from_host(tokens)] = -np.inf

    def shift(self, tokens: Ids, biases: Floats) -> None:
        """Adds to the logits of `tokens` in every row."""
        self._logits[:, self._from_host(tokens)] += self._from_host(biases)

    def prepare(self, sampling: Sampling, special: Ids) -> None:
        """Turns the logits into the distribution to draw from, which has no `special` token."""
        self._sampling = sampling
        special = self._from_host(special)
        self._logits[:, special] = -np.inf
        self._weights = self._softmax(self._logits, sampling.temperature)
        # A softmax that meets NaN, +inf or nothing finite is NaN throughout its row.
        if np.isnan(self._to_host(self._weights[:, 0])).any():
            self._logits = self._finite(self._logits)
            self._logits[:, special] = -np.inf
            self._weights = self._softmax(self._logits, sampling.temperature)
        if sampling.ranks:
            self._weights *= self._weights >= self._least_kept(sampling)[:, None]
        if sampling.min_p:
            self._weights *= self._weights >= sampling.min_p * self._largest(self._weights, 1)
        if sampling.truncates:
            self._weights /= self._weights.sum(-1)[:, None]

    def entropies(self) -> Floats:
        return self._to_host(self._entropies(self._weights))[0]

    def logs(self, rows: Sequence[int]) -> Floats:
        """Log-probabilities on the host, at the temperature."""
        logs = np.array([self.scores(row, slice(None)) for row in rows])
        logs -= np.log(np.exp(logs).sum(-1, keepdims=True))
        return logs

    def scores(self, row: int, tokens: Ids | slice) -> Floats:
        """Like `logs`, but relative to the row's likeliest token. What was cut comes last."""
        logits = self._line(self._logits, row)
        scores: Floats = np.maximum(logits[tokens] - logits.max(), FLOOR, dtype=np.float64)
        scores /= self._sampling.temperature
        if self._sampling.truncates:
            scores[self._line(self._weights, row)[tokens] == 0] -= CUT_OFF
        return scores

    def _least_kept(self, sampling: Sampling) -> Any:
        """The smallest probability in each row that top-k and top-p keep."""
        limit = min(sampling.top_k or self._weights.shape[1], self._weights.shape[1])
        count = limit if sampling.top_k else min(limit, _FIRST_SORTED)
        while True:
            best = self._largest(self._weights, count)
            last = sampling.last_kept(best.cumsum(-1))
            if count == limit or int(last.max()) < count - 1:
                return best[self._from_host(np.arange(len(best))), last]
            count = min(limit, count * 16)

    def _from_host(self, values: NDArray[Any]) -> Any:
        return values

    def _to_host(self, *values: Any) -> list[Floats]:
        return [np.array(each, dtype=np.float64) for each in values]

    def _line(self, values: Any, row: int) -> NDArray[Any]:
        return np.asarray(values[row])

    def _likeliest(self, logits: Any) -> Any:
        return logits.argmax(-1)

    def _softmax(self, logits: Any, temperature: float) -> Any:
        # In place, since a long canvas over a real vocabulary takes hundreds of megabytes.
        with np.errstate(invalid="ignore", over="ignore"):
            weights = logits - logits.max(-1, keepdims=True)
            weights /= np.float64(temperature)  # A tiny one is 0 in float32.
        np.exp(weights, out=weights)
        weights /= weights.sum(-1, keepdims=True)
        return weights

    def _finite(self, logits: Any) -> Any:
        for row in logits:
            np.nan_to_num(row, copy=False, nan=FLOOR, neginf=FLOOR, posinf=-FLOOR)
        return logits

    def _largest(self, values: Any, count: int) -> Any:
        return np.array([-np.sort(np.partition(-row, count - 1)[:count]) for row in values])

    def _entropies(self, weights: Any) -> Any:
        least = np.finfo(weights.dtype).tiny
        return np.array([-row @ np.log(np.maximum(row, least)) for row in weights])

    def _invert(self, weights: Any, uniforms: Any) -> Any:
        sums = (row.cumsum(dtype=np.float64) for row in weights)
        pairs = zip(sums, uniforms, strict=True)
        return np.array([row.searchsorted(uniform * row[-1], "right") for row, uniform in pairs])


class Prediction:
    """One step's prepared logits and the draws from them, by canvas position."""

    def __init__(
        self,
        rows: SlotLogits,
        positions: list[int],
        order: str,
        random: np.random.Generator,
        greedy: bool,
    ) -> None:
        self.rows = rows
        self.positions = positions
        self.greedy = greedy
        tokens, probabilities, self.priorities = rows.draw(order, random, greedy)
        self.draws = dict(zip(positions, map(Draw, positions, tokens, probabilities), strict=True))

    def ranked(self) -> list[Draw]:
        """The draws in the order to commit them. Ties go to the left."""
        order = np.argsort(-self.priorities, kind="stable").tolist()
        return [self.draws[self.positions[index]] for index in order]

    def redraws(
        self, position: int, tokens: Ids, random: np.random.Generator
    ) -> tuple[Ids, Floats]:
        """`tokens` as drawn without replacement, and each one's share of what was then left."""
        scores = self.rows.scores(self.positions.index(position), tokens)
        order = np.argsort(-(scores if self.greedy else scores + random.gumbel(size=len(scores))))
        weights = np.maximum(np.exp(scores[order] - scores.max()), 1e-300)
        return tokens[order], weights / weights[::-1].cumsum()[::-1]
