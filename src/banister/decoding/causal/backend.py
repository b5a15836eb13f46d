"""What the sampler needs of a left-to-right model: the next-token rows of some contexts."""

from collections import OrderedDict
from collections.abc import Callable, Generator, Iterable, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from banister.decoding.causal.rows import Row, Shaping
from banister.errors import BanisterError

T = TypeVar("T")
# Work that may stop for forward passes and to report events, and then gives a T.
Work = Generator[Any, Any, T]

EMPTY = 0
# Given text stands even where the model would never write it: a token costs at most this much.
LEAST_GIVEN = -60.0
_ROW_BYTES = 64 << 20
_LEAST_ROWS = 80


class Contexts:
    """The token sequences of one task, as a trie. A context is a number; `EMPTY` is the root."""

    def __init__(self) -> None:
        self.parents = [EMPTY]
        self.last_tokens = [-1]
        self.lengths = [0]
        self._children: dict[tuple[int, int], int] = {}
        self.cache: Any = None
        """The back end's own state, which lives as long as the task."""

    def child(self, context: int, token: int) -> int:
        child = self._children.setdefault((context, token), len(self.parents))
        if child == len(self.parents):
            self.parents.append(context)
            self.last_tokens.append(token)
            self.lengths.append(self.lengths[context] + 1)
        return child

    def extend(self, context: int, tokens: Iterable[int]) -> int:
        return reduce(self.child, tokens, context)

    def tokens(self, context: int, last: int | None = None) -> list[int]:
        """The tokens of `context`, or only the `last` few."""
        tokens: list[int] = []
        while context != EMPTY and len(tokens) != last:
            tokens.append(self.last_tokens[context])
            context = self.parents[context]
        return tokens[::-1]


class Query(NamedTuple):
    contexts: Contexts
    wanted: Sequence[int]
    shaping: Shaping


class Backend(Protocol):
    width: int
    """How many rows of one task are worth computing in a pass; 1 if each costs a pass."""
    max_length: int | None
    """The most tokens that a context may hold."""
    start: Sequence[int]
    """What stands in for an empty prompt."""

    def rows(self, queries: Sequence[Query]) -> list[list[Row]]:
        """For each query, the rows of the contexts that it wants."""


class FunctionBackend:
    width = 1
    max_length: int | None = None
    start: Sequence[int] = ()

    def __init__(self, next_logprobs: Callable[[list[int]], Any]) -> None:
        self._next_logprobs = next_logprobs

    def rows(self, queries: Sequence[Query]) -> list[list[Row]]:
        return [[self._row(query, context) for context in query.wanted] for query in queries]

    def _row(self, query: Query, context: int) -> Row:
        contexts = query.contexts
        if contexts.cache and context != EMPTY and contexts.cache[0] == contexts.parents[context]:
            tokens = [*contexts.cache[1], contexts.last_tokens[context]]
        else:
            tokens = contexts.tokens(context)
        contexts.cache = context, tokens
        scores = np.asarray(self._next_logprobs(tokens.copy()))
        with np.errstate(over="ignore"):
            logits = scores.astype(np.float32)
        if logits.ndim != 1 or len(logits) < query.shaping.size:
            raise BanisterError(
                f"the model returned an array of shape {logits.shape}, not one score for each of "
                f"its {query.shaping.size} tokens"
            )
        return Row(lambda: logits, query.shaping)


class OutOfPasses(Exception):
    """A row was needed after `Reader.limit` passes."""


class Reader:
    """Gets one task's rows from the model, keeps the latest, and counts the passes."""

    def __init__(self, shaping: Shaping, width: int) -> None:
        self.contexts = Contexts()
        self.width = width
        self.passes = 0
        self.limit: int | None = None
        self._shaping = shaping
        self._rows: OrderedDict[int, Row] = OrderedDict()
        self._capacity = max(_LEAST_ROWS, _ROW_BYTES // (4 * shaping.size + 1024))

    def cached(self, context: int) -> Row | None:
        return self._rows.get(context)

    def row(self, context: int, ahead: Callable[[], Iterable[int]] = tuple) -> Work[Row]:
        """The row of `context`. If that takes a pass, the contexts from `ahead` ride along."""
        if context not in self._rows:
            if self.limit is not None and self.passes >= self.limit:
                raise OutOfPasses
            others = ahead() if self.width > 1 else ()
            missing = (each for each in (context, *others) if each not in self._rows)
            wanted = list(dict.fromkeys(missing))[: self.width]
            self.passes += 1
            rows = yield Query(self.contexts, wanted, self._shaping)
            self._rows.update(zip(wanted, rows, strict=False))
        self._rows.move_to_end(context)
        while len(self._rows) > self._capacity:
            self._rows.popitem(last=False)
        return self._rows[context]

    def score(self, context: int, tokens: Sequence[int]) -> Work[float]:
        """The log-probability that the given `tokens` follow `context`."""
        contexts = list(accumulate(tokens[:-1], self.contexts.child, initial=context))
        total = 0.0
        for index, token in enumerate(tokens):
            row = yield from self.row(contexts[index], contexts[index:].copy)
            total += max(row.logprobs([token])[0], LEAST_GIVEN)
        return total
