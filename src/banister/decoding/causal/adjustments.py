"""What a call does to the model's logits before temperature: biases, penalties and `min_tokens`.

Each is a function of the context alone. So together they only define another model, and
backtracking, speculation and exact sampling work on that one unchanged.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from banister.decoding.causal.backend import EMPTY, Contexts
from banister.decoding.causal.rows import DenseRow, Row
from banister.decoding.options import Options
from banister.decoding.sampling import CUT_OFF, Sampling

# The distinct tokens that were given, and how often the model has written each token since.
_History = tuple[NDArray[np.intp], Counter[int]]
_HISTORIES = 64  # So many are kept, for later contexts to go on from.


class Adjustments:
    def __init__(self, options: Options, contexts: Contexts, end_tokens: Sequence[int]) -> None:
        self._options = options
        self._contexts = contexts
        self._end_tokens = [*end_tokens, *options.end_tokens]
        self._sampling = Sampling.of(options)
        self._biased, self._biases = options.biases
        self.counts_tokens = bool(
            options.frequency_penalty
            or options.presence_penalty
            or options.repetition_penalty != 1
            or options.min_tokens
        )
        # The contexts after which the model starts to write, each with the distinct tokens in it.
        self._openings: dict[int, NDArray[np.intp]] = {}
        self._latest: dict[int, _History] = {}

    @property
    def is_neutral(self) -> bool:
        return not (self.counts_tokens or len(self._biased))

    @property
    def is_idle(self) -> bool:
        """Whether `applied` changes nothing, not even by temperature."""
        return self.is_neutral and self._sampling == Sampling()

    def open(self, context: int) -> bool:
        """Counts the tokens after `context` as the model's own. Says whether that changes rows."""
        if not self.counts_tokens or context in self._openings:
            return False
        self._openings[context] = np.unique(np.array(self._contexts.tokens(context), np.intp))
        self._latest.clear()
        return True

    def applied(self, raw: Row, context: int) -> Row:
        """The row to draw from, given the model's own."""
        if self.is_idle:
            return raw
        return DenseRow(partial(self._logits, raw, context), raw.size, self._sampling)

    def _logits(self, raw: Row, context: int) -> NDArray[np.float32]:
        options, logits = self._options, raw.scores()
        with np.errstate(over="ignore", invalid="ignore"):
            logits[self._biased] += self._biases
            if not self.counts_tokens:
                return logits
            given, written = self._history(context)
            tokens, counts = np.fromiter(written, np.intp), np.fromiter(written.values(), np.intp)
            if (factor := options.repetition_penalty) != 1:
                seen = np.union1d(given, tokens)
                logits[seen] *= np.where(logits[seen] > 0, 1 / factor, factor)
            logits[tokens] -= options.frequency_penalty * counts + options.presence_penalty
            if counts.sum() < options.min_tokens:
                # Not all of its chance, since the constraint may leave nothing else.
                logits[self._end_tokens] -= CUT_OFF * max(self._sampling.temperature, 1)
        return logits

    def _history(self, context: int) -> _History:
        written, earlier = [], context
        while earlier != EMPTY and earlier not in self._openings and earlier not in self._latest:
            written.append(self._contexts.last_tokens[earlier])
            earlier = self._contexts.parents[earlier]
        if earlier in self._latest:
            given, counts = self._latest[earlier]
        elif earlier in self._openings:
            given, counts = self._openings[earlier], Counter()
        else:
            return np.array(written, np.intp), Counter()
        counts = counts.copy()
        counts.update(written)
        self._latest[context] = given, counts
        if len(self._latest) > _HISTORIES:
            del self._latest[next(iter(self._latest))]
        return given, counts
