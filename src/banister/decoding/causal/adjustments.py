"""What a call does to the model's logits before temperature: biases, penalties and `min_tokens`.

Each is a function of the context alone. So together they only define another model, and
backtracking, speculation and exact sampling work on that one unchanged.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from banister.decoding.causal.backend import EMPTY, Contexts
from banister.decoding.causal.rows import DenseRow, Row
from banister.decoding.options import Options
from banister.decoding.sampling import CUT_OFF, Sampling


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
            tokens, counts = np.unique(np.array(written, np.intp), return_counts=True)
            if (factor := options.repetition_penalty) != 1:
                seen = np.union1d(given, tokens)
                logits[seen] *= np.where(logits[seen] > 0, 1 / factor, factor)
            logits[tokens] -= options.frequency_penalty * counts + options.presence_penalty
            if len(written) < options.min_tokens:
                # Not all of its chance, since the constraint may leave nothing else.
                logits[self._end_tokens] -= CUT_OFF * max(self._sampling.temperature, 1)
        return logits

    def _history(self, context: int) -> tuple[NDArray[np.intp], list[int]]:
        """The distinct tokens that were given, and all those that the model has written since."""
        written = []
        while context != EMPTY and context not in self._openings:
            written.append(self._contexts.last_tokens[context])
            context = self._contexts.parents[context]
        if context in self._openings:
            return self._openings[context], written
        return np.array(written, np.intp), []
