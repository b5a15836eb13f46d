"""Rows from a server. One request brings the rows of a whole continuation.

A pass only sends requests. A call waits for its row on its own thread, and sends another request
where it leaves the path that the server has written.
"""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from banister.backends.remote.connection import Connection
from banister.backends.remote.continuations import Continuation, Request
from banister.backends.remote.packed_rules import MAX_PACKED_LENGTH, pack_rules
from banister.backends.remote.protocol import (
    MOST_GRAMMARS,
    MOST_RUNS,
    Description,
    Order,
    Report,
    Run,
    Shaping,
    pack_mask,
)
from banister.backends.remote.sparse import SparseRow
from banister.deadlines import check_deadline
from banister.decoding.causal.backend import EMPTY, Backend, Contexts, Query
from banister.decoding.causal.course import Course
from banister.decoding.causal.rows import DenseRow, Listing, Row
from banister.engine.masks.token_sets import TokenSet
from banister.engine.rules import Rules
from banister.engine.vocabulary import Vocabulary
from banister.errors import Unavailable

# A row that is wanted with no course is where a method lets the model write a few tokens freely.
_FREE_RUN = 16
# A request is stopped once its call has taken this many rows from others.
_NEGLECT = 8
# The most tokens that a call has listed in every report.
_MOST_EXPECTED = 512
_PATIENCE = 0.05


class RemoteBackend(Backend):
    width = MOST_RUNS
    writes_ahead = True

    def __init__(
        self,
        connection: Connection,
        description: Description,
        vocabulary: Vocabulary,
        start: Sequence[int],
    ) -> None:
        self.connection = connection
        self.description = description
        self.vocabulary = vocabulary
        self.start = start
        self.max_length = description.max_length
        self._packed: WeakKeyDictionary[Rules, str] = WeakKeyDictionary()

    def trimmed(self, queries: Sequence[Query]) -> Sequence[Query]:
        """No query holds a guess."""
        return queries

    def rows(self, queries: Sequence[Query]) -> list[list[Row]]:
        rows: list[list[Row]] = []
        for query in queries:
            call = query.contexts.cache = query.contexts.cache or _Call(self, query.contexts)
            call.ask(query, [each for each in query.wanted if not call.find(each)])
            rows.append([RemoteRow(call, query, context) for context in query.wanted])
        return rows

    def release(self, contexts: Contexts) -> None:
        if contexts.cache is not None:
            contexts.cache.stop()
        super().release(contexts)

    def packed(self, rules: Rules) -> str:
        if rules not in self._packed:
            self._packed[rules] = pack_rules(rules)
        return self._packed[rules]


class _Place(NamedTuple):
    continuation: Continuation
    step: int


class _Call:
    """Which continuation holds the row of which context."""

    def __init__(self, backend: RemoteBackend, contexts: Contexts) -> None:
        self.backend = backend
        self.spent: set[int] = set()
        """The contexts whose uniforms were given out. A server repeats them for a context."""
        self.expected = set(backend.vocabulary.end_tokens)
        """Tokens for every report to list: the call's masks differ from the server's in them."""
        self._contexts = contexts
        self._places: dict[int, _Place] = {}
        self._last_used: dict[Request, int] = {}
        self._taken = 0

    def find(self, context: int) -> _Place | None:
        """Where the row is or may yet come."""
        contexts, tokens = self._contexts, []
        while context not in self._places and context != EMPTY:
            tokens.append(contexts.last_tokens[context])
            context = contexts.parents[context]
        if (place := self._places.get(context)) is None:
            return None
        continuation, step = place
        # A request that fails before any report has had its retries, and its error stands.
        is_silent = not (tokens or any(continuation.request.reports))
        if is_silent or continuation.may_reach(step, tokens[::-1]):
            return _Place(continuation, step + len(tokens))
        return None

    def report(self, query: Query, context: int, seconds: float) -> Report | None:
        """The report for a context, or None if it takes longer than `seconds`."""
        while True:
            if (place := self.find(context)) is None:
                self.ask(query, [context])
                continue
            continuation, step = place
            ended, known = continuation.request.ended, len(continuation.reports)
            if step < known and self.find(context) == place:
                self._places[context] = place
                self._use(continuation.request)
                return continuation.reports[step]
            if ended and not any(continuation.request.reports):
                raise self._failure(continuation.request)
            if step >= known and not continuation.wait(known, seconds):
                return None

    def ask(self, query: Query, wanted: Sequence[int]) -> None:
        if not wanted:
            return
        runs = [self._run(query, context) for context in wanted]
        request = self._send(query, wanted, runs)
        self._last_used[request] = self._taken
        for index, context in enumerate(wanted):
            self._places[context] = _Place(Continuation(request, index), 0)

    def logits(self, query: Query, context: int) -> bytes:
        continuation = Continuation(self._send(query, [context], [Run(dense=True)]), 0)
        while not continuation.wait(0, _PATIENCE):
            check_deadline()
        if not (continuation.reports and (logits := continuation.reports[0].logits)):
            raise self._failure(continuation.request)
        return logits

    def stop(self) -> None:
        for request in self._last_used:
            request.stop()

    def _send(self, query: Query, wanted: Sequence[int], runs: Sequence[Run]) -> Request:
        texts = [self._contexts.tokens(context) for context in wanted]
        first, last = min(texts), max(texts)
        shared = next((n for n, token in enumerate(first) if token != last[n]), len(first))
        sampling = Shaping(**(query.reshaping or query.sampling)._asdict())
        for run, tokens in zip(runs, texts, strict=True):
            run.tail, run.sampling = tokens[shared:], sampling
        described = self.backend.description
        order = Order(
            name=described.name, digest=described.digest, prompt=first[:shared], runs=list(runs)
        )
        return Request(self.backend.connection, order)

    def _failure(self, request: Request) -> Exception:
        return request.error or Unavailable(f"{self.backend.connection.address} sent no row")

    def _use(self, used: Request) -> None:
        self._taken += 1
        self._last_used[used] = self._taken
        for request, when in list(self._last_used.items()):
            if self._taken - when > _NEGLECT:
                request.stop()
                del self._last_used[request]

    def _run(self, query: Query, context: int) -> Run:
        expected, course = query.expected.get(context, ()), query.course
        run = Run(expected=[*self.expected, *expected], dense=bool(query.reshaping))
        if course is None or context != query.wanted[0]:
            run.length = 1 if expected or len(query.wanted) > 1 else _FREE_RUN
            return run
        run.mask, run.seed = pack_mask(course.allowed), query.seed
        packed = list(map(self.backend.packed, course.rules))
        if len(packed) <= MOST_GRAMMARS and sum(map(len, packed)) <= MAX_PACKED_LENGTH:
            run.grammars, run.length = packed, course.left + len(course.pending) + 1
            run.text, run.pending, run.reserved = course.text(), course.pending, [*course.reserved]
        return run


class RemoteRow(Row):
    """Answers from its report where that is certain, and otherwise from all the logits."""

    def __init__(self, call: _Call, query: Query, context: int) -> None:
        self.size = len(call.backend.vocabulary)
        self._call = call
        self._query = query._replace(wanted=[context], course=None)
        self._context = context
        self._is_here = False
        self._uniforms: list[float] = []
        self._sparse: SparseRow | None = None
        self._logits: bytes | None = None
        self._dense: DenseRow | None = None

    def arrives(self, course: Course | None, seconds: float) -> bool:
        call, query = self._call, self._query._replace(course=course)
        if not self._is_here and (report := call.report(query, self._context, seconds)):
            self._is_here, self._uniforms, self._logits = True, report.uniforms, report.logits
            # The figures are those of the shaped row, and this one is not.
            self._sparse = None if query.reshaping else SparseRow(report, self.size)
        sparse = self._sparse
        if self._is_here and course and sparse and not sparse.top(course.allowed, 1):
            # The server wrote under another mask, so it starts again under this one.
            missed = sparse.difference(course.allowed)
            if len(missed) + len(call.expected) <= _MOST_EXPECTED:
                call.expected.update(missed.tolist())
            call.ask(query, query.wanted)
            self._is_here = False
        return self._is_here

    def take_uniforms(self) -> list[float]:
        if self._context in self._call.spent:
            return []
        self._call.spent.add(self._context)
        return self._uniforms.copy()

    @property
    def likeliest(self) -> int:
        return (self._reported() or self._whole()).likeliest

    def logprobs(self, tokens: Sequence[int]) -> list[float]:
        sparse = self._reported()
        known = sparse.logprobs(tokens) if sparse else None
        return self._whole().logprobs(tokens) if known is None else known

    def top(self, allowed: TokenSet, count: int) -> Listing:
        sparse = self._reported()
        return (sparse and sparse.top(allowed, count)) or self._whole().top(allowed, count)

    def draw(self, allowed: TokenSet, uniform: float) -> Listing:
        if (sparse := self._reported()) is None:
            return self._whole().draw(allowed, uniform)
        return sparse.drawn(allowed, uniform) or super().draw(allowed, uniform)

    def scores(self) -> NDArray[np.float32]:
        self._reported()
        return self._whole().scores()

    def _reported(self) -> SparseRow | None:
        while not self.arrives(None, _PATIENCE):
            check_deadline()
        return self._sparse

    def _whole(self) -> DenseRow:
        if self._dense is None:
            data = self._logits or self._call.logits(self._query, self._context)
            logits = np.frombuffer(data, "<f4")
            self._dense = DenseRow(logits.copy, self.size, self._query.sampling)
        return self._dense
