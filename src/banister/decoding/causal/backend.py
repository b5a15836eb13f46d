"""The protocol for a left-to-right model: the next-token rows of some contexts."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from banister.decoding.causal.course import Course
from banister.decoding.causal.pricing import worthwhile
from banister.decoding.causal.rows import DenseRow, Row
from banister.decoding.sampling import Sampling
from banister.engine.masks.token_sets import TokenSet
from banister.errors import BanisterError

EMPTY = 0


class Contexts:
    """The token sequences of one call, as a trie. A context is a number; `EMPTY` is the root."""

    def __init__(self) -> None:
        self.parents = [EMPTY]
        self.last_tokens = [-1]
        self.lengths = [0]
        self._children: dict[tuple[int, int], int] = {}
        self.cache: Any = None
        """The back end's own state for this call."""
        self.reused = 0
        """How many tokens of the prompt the back end had kept from other calls, if it says."""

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
    """What one call wants of a pass."""

    contexts: Contexts
    wanted: Sequence[int]
    """The first is needed now. The others are speculation, the likeliest to be used first."""
    sampling: Sampling = Sampling()
    settled: int = EMPTY
    """Branches that part from this context's tokens are given up, and can be freed. In the rare
    case that one is wanted again, it has to be read again."""
    chances: Sequence[float] = ()
    """For each context after the first, the chance that its row will be used."""
    repeatable: bool = False
    """The call draws by a seed. If it runs alone, earlier calls should not change its rounding."""
    course: Course | None = None
    """Where the call will go on from the first context, if it is writing."""
    expected: Mapping[int, Sequence[int]] = {}
    """By context, tokens whose probabilities will be asked for."""
    seed: int | None = None
    """For a back end that writes ahead by drawing. None if the call is greedy."""
    reshaping: Sampling | None = None
    """If the call will take all the logits of these rows and shape them itself: by this."""
    masks: Mapping[int, TokenSet | None] = {}
    """By context, the mask that `top` will likely be given, for a back end that `takes_masks`."""


class Backend(Protocol):
    """Runs a left-to-right network. No two of its methods ever run at once.

    A subclass needs only `rows`.
    """

    max_length: int | None = None
    """The most tokens that a context may hold."""
    start: Sequence[int] = ()
    """What stands in for an empty prompt, if the network needs a token to read."""
    width: int = 1
    """The most rows that a query may want."""
    writes_ahead: bool = False
    """It follows a query's `course` by itself, and has no use for guessed contexts."""
    takes_masks: bool = False
    """It works on a pass's rows before they are asked about, so it wants `Query.masks`."""

    @abstractmethod
    def rows(self, queries: Sequence[Query]) -> list[list[Row]]:
        """One forward pass: for each query, the rows of the contexts that it wants, in order.

        Rows stay valid after later passes. A back end may leave out the last of a query's
        speculative rows. A query that gets no row at all is asked again in the next pass: so a call
        waits for room, or has a long prompt read in parts. If this raises, the queries are asked
        again one by one.
        """

    def cost(self, rows: int) -> float:
        """The time of a pass that reads this many new tokens and gives their rows, in any unit."""
        return rows

    def trimmed(self, queries: Sequence[Query]) -> Sequence[Query]:
        """The queries for `rows`, with only those guesses that `cost` says will save time."""
        counts = worthwhile([query.chances for query in queries], len(queries), self.cost)
        return [
            query._replace(wanted=query.wanted[: 1 + count], chances=query.chances[:count])
            for query, count in zip(queries, counts, strict=True)
        ]

    def release(self, contexts: Contexts) -> None:
        """The call has ended, in whatever way: all that is kept for it can be freed."""
        contexts.cache = None


class FunctionBackend(Backend):
    """A function from token ids to the next token's `size` scores."""

    def __init__(self, next_logprobs: Callable[[list[int]], Any], size: int) -> None:
        self._next_logprobs = next_logprobs
        self._size = size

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
        if logits.ndim != 1 or len(logits) < self._size:
            raise BanisterError(
                f"the model returned an array of shape {logits.shape}, not one score for each of "
                f"its {self._size} tokens"
            )
        return DenseRow(lambda: logits, self._size, query.sampling)
