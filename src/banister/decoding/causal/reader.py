"""One call's way to the model: it asks for rows, keeps the latest, and counts the passes."""

import math
import random
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from banister.decoding.causal.adjustments import Adjustments
from banister.decoding.causal.backend import EMPTY, Backend, Contexts, Query
from banister.decoding.causal.course import Course
from banister.decoding.causal.rows import Row
from banister.decoding.sampling import Sampling
from banister.decoding.task import Task, Work
from banister.engine.masks.token_sets import TokenSet
from banister.engine.vocabulary import Vocabulary
from banister.errors import LimitExceeded

# Given text stands even where the model would never write it: a token costs at most this much.
LEAST_GIVEN = -60.0
_ROW_BYTES = 64 << 20
_LONG_WAIT = 0.001
# The seconds that a call waits for a row before it looks at its deadline again.
_PATIENCE = 0.05


class OutOfPasses(Exception):
    """A row was needed after `Reader.limit` passes."""


class OutOfTime(LimitExceeded):
    """The call's `timeout` passed while it needed a row."""


class _Rows(NamedTuple):
    raw: Row
    """As the back end gave it."""
    shaped: Row
    """To draw from."""


class Reader:
    def __init__(self, backend: Backend, vocabulary: Vocabulary, task: Task[Any]) -> None:
        self._task, options = task, task.options
        self.contexts = Contexts()
        self.width = backend.width if options.lookahead else 1
        self.writes_ahead = backend.writes_ahead
        self.guesses = self.width > 1 and not backend.writes_ahead
        self.granted = self.width
        """How many rows the last pass gave."""
        self._max_length, self._sends_masks = backend.max_length, backend.takes_masks
        self.passes = 0
        self._last_wait = 0.0
        self.started = self.prompt_read_at = time.monotonic()
        self.limit: int | None = None
        self.settled = EMPTY
        self.repeatable = options.seed is not None and options.temperature > 0
        seeds = random.Random(None if options.seed is None else int(options.seed))
        self._seed = seeds.getrandbits(63) if options.temperature > 0 else None
        self._expected: dict[int, list[int]] = {}
        self.reports = options.logprobs is not None
        self._adjustments = Adjustments(options, self.contexts, vocabulary.end_tokens)
        # If the model's own rows are needed, the back end gives those, and they are shaped here.
        self._shapes = self.reports or not self._adjustments.is_neutral
        self._sampling = Sampling() if self._shapes else Sampling.of(options)
        self._rows: OrderedDict[int, _Rows] = OrderedDict()
        row_bytes = 4 * len(vocabulary) * (1 + self._shapes) + 1024
        self._capacity = max(2 * self.width, _ROW_BYTES // row_bytes)

    def require_time(self) -> None:
        if self._task.out_of_time():
            raise OutOfTime(
                f"the call needs more than timeout={self._task.options.timeout} seconds"
            )

    def can_read(self, context: int) -> bool:
        return self.contexts.lengths[context] <= (self._max_length or math.inf)

    def will_wait_for(self, context: int) -> bool:
        """Whether its row will take long enough for another thread to get work done meanwhile."""
        return self._last_wait > _LONG_WAIT and context not in self._rows

    def cached(self, context: int) -> Row | None:
        return self._rows[context].shaped if context in self._rows else None

    def open(self, context: int) -> None:
        """The model starts to write after `context`. Penalties count its tokens from there."""
        if self._adjustments.open(context):
            self._rows.clear()

    def expect(self, context: int, tokens: Iterable[int]) -> None:
        """Names tokens that the row of `context` will be asked about, before it is read."""
        self._expected.setdefault(context, []).extend(tokens)

    def row(
        self,
        context: int,
        ahead: Callable[[], Iterable[int]] = tuple,
        course: Course | None = None,
        mask_of: Callable[[int], TokenSet | None] | None = None,
    ) -> Work[Row]:
        """The row of `context`. If that takes a pass, contexts from `ahead` may ride along.

        They are sure to be needed, unless they come as a mapping to their chances. `mask_of`
        gives the likely mask of each context, for a back end that takes masks.
        """
        if context not in self._rows:
            if self.limit is not None and self.passes >= self.limit:
                raise OutOfPasses
            others = ahead() if self.width > 1 else ()
            missing = (each for each in (context, *others) if each not in self._rows)
            wanted = list(dict.fromkeys(missing))[: self.width]
            self.passes += 1
            chances = [others[each] if isinstance(others, Mapping) else 1.0 for each in wanted[1:]]
            query = Query(
                self.contexts,
                wanted,
                self._sampling,
                self.settled,
                chances,
                self.repeatable,
                course,
                self._expected,
                self._seed,
                Sampling.of(self._task.options) if self._shapes else None,
                {each: mask_of(each) for each in wanted} if mask_of and self._sends_masks else {},
            )
            asked = time.monotonic()
            # A call gets no row while it reads a long prompt in parts, or waits for room.
            while not (rows := (yield query)):
                self.require_time()
            self.granted, self._last_wait = len(rows), time.monotonic() - asked
            if self.passes == 1:
                self.prompt_read_at = time.monotonic()
            for each, row in zip(wanted, rows, strict=False):
                shaped = self._adjustments.applied(row, each) if self._shapes else row
                self._rows[each] = _Rows(row, shaped)
        self._rows.move_to_end(context)
        while len(self._rows) > self._capacity:
            self._rows.popitem(last=False)
        while not self._rows[context].raw.arrives(course, _PATIENCE):
            self.require_time()
        return self._rows[context].shaped

    def uniforms(self, context: int) -> list[float]:
        """Those of the row that was just read: see `Row.take_uniforms`."""
        return self._rows[context].raw.take_uniforms()

    def report(
        self, context: int, token: int, ahead: Sequence[int]
    ) -> Work[list[tuple[int, float]]]:
        """`token` and then the likeliest tokens, with the model's own log-probabilities."""
        yield from self.row(context, lambda: ahead)
        row = self._rows[context].raw
        tokens = [token, *row.most_likely(self._task.options.logprobs)]
        return list(zip(tokens, row.logprobs(tokens), strict=True))

    def score(self, context: int, tokens: Sequence[int]) -> Work[float]:
        """The log-probability that the given `tokens` follow `context`."""
        contexts = list(accumulate(tokens[:-1], self.contexts.child, initial=context))
        for each, token in zip(contexts, tokens, strict=False):
            self.expect(each, [token])
        total = 0.0
        for index, token in enumerate(tokens):
            row = yield from self.row(contexts[index], contexts[index:].copy)
            total += max(row.logprobs([token])[0], LEAST_GIVEN)
        return total
