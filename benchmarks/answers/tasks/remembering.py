"""A back end that keeps its latest rows, so that arms which write alike pay for them once."""

from collections import OrderedDict

from banister import Backend

_ROW_BYTES = 1 << 30


class Remembering(Backend):
    def __init__(self, backend: Backend, vocabulary_size: int) -> None:
        self.max_length, self.start, self.width = backend.max_length, backend.start, backend.width
        self.release, self._backend = backend.release, backend
        self._rows, self._capacity = OrderedDict(), _ROW_BYTES // (8 * vocabulary_size)

    def trimmed(self, queries):
        return queries

    def rows(self, queries):
        def key(query, context):
            return tuple(query.contexts.tokens(context))

        known = [self._rows.get(key(query, query.wanted[0])) for query in queries]
        if any(known):  # The others are asked again, and then share a pass with these.
            return [[row] if row else [] for row in known]
        answers = self._backend.rows(self._backend.trimmed(queries))
        for query, rows in zip(queries, answers, strict=True):
            self._rows.update(zip((key(query, each) for each in query.wanted), rows, strict=False))
        while len(self._rows) > self._capacity:
            self._rows.popitem(last=False)
        return answers
