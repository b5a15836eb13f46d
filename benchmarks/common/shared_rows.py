"""A back end for comparing methods, which pays once for the rows that they have in common."""

from collections.abc import Sequence
from functools import lru_cache

from banister import Backend, Contexts, Query, Row, Sampling
from banister.decoding.causal.backend import EMPTY

_ROW_BYTES = 1 << 29


class SharedRows(Backend):
    """A back end that computes each row once for all the methods tried on one case.

    It takes one row a pass, so `Result.passes` counts the prefixes read, as the papers do.
    """

    def __init__(self, backend: Backend, vocabulary_size: int) -> None:
        self.max_length, self.start = backend.max_length, backend.start
        self._backend, self._contexts = backend, Contexts()
        self._row = lru_cache(_ROW_BYTES // (4 * vocabulary_size))(self._compute)

    def rows(self, queries: Sequence[Query]) -> list[list[Row]]:
        return [
            [self.row(query.contexts.tokens(context), query.sampling) for context in query.wanted]
            for query in queries
        ]

    def row(self, tokens: Sequence[int], sampling: Sampling) -> Row:
        return self._row(self._contexts.extend(EMPTY, tokens), sampling)

    def _compute(self, context: int, sampling: Sampling) -> Row:
        return self._backend.rows([Query(self._contexts, [context], sampling)])[0][0]
