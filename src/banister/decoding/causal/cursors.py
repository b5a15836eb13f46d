"""Places in a text being written: what may come next, and how to end in time.

A cursor is immutable, and exists only if it knows a way to end within its token budget.
"""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from banister.deadlines import check_deadline
from banister.decoding.budget import Refusal, closing_after, roomier_closing, route_like
from banister.decoding.options import BadArgument
from banister.decoding.prompts import Prompter
from banister.engine.masks.token_sets import TokenSet
from banister.engine.matcher import Matcher
from banister.engine.vocabulary import Vocabulary
from banister.errors import LimitExceeded

END = -1
"""Stands for any end token: it ends the text, or the present hole."""


_STATE = attrgetter("state")


class Cursor(ABC):
    written: tuple[int, ...] = ()
    """The tokens that the last step added to the text."""
    hole = 0
    done = False
    left = 0
    """How many more tokens the text, or this hole, may take."""

    @property
    @abstractmethod
    def key(self) -> Hashable:
        """Equal for cursors that the grammar cannot tell apart."""

    @abstractmethod
    def allowed(self) -> TokenSet:
        """A new mask that holds at least the tokens that `step` takes."""

    def wanted(self) -> TokenSet:
        """What `allowed` would be if tokens were left."""
        return self.allowed()

    @abstractmethod
    def step(self, token: int) -> "Cursor | Refusal": ...

    @abstractmethod
    def closing(self) -> Sequence[int]:
        """Tokens after which the first grammar, late rules aside, allows `END`.

        There may be very many, but their number and the first few cost nothing.
        """

    def other_closings(self, search: bool) -> Iterable[Sequence[int]]:
        """What to try when `closing` turns out invalid; with `search`, at any cost."""
        return ()

    def ending(self, search: bool = False) -> list[int] | None:
        """Tokens, with an `END` for each hole, that finish the text as every grammar wants."""
        tokens: list[int] = []
        cursor = self
        while not cursor.done:
            for closing in chain([cursor.closing()], cursor.other_closings(search)):
                if not isinstance(after := cursor.follow([*closing, END]), Refusal):
                    break
            else:
                return None
            tokens += [*closing, END]
            cursor = after
        return tokens

    def glance(self, token: int) -> "Cursor | None":
        """A quick `step` within this hole, for guessing: the cursor may be one that cannot end."""
        after = self.step(token)
        return None if isinstance(after, Refusal) or after.done else after

    def prepare(self) -> None:  # noqa: B027
        """Has another thread start on `allowed`."""

    def forced(self) -> bytes:
        """Bytes that must come next."""
        return b""

    def reads(self, data: bytes, to_end: bool = False) -> bool:
        """Whether the grammars are known to take `data` next, and with `to_end` then to end."""
        return False

    def alike(self, token: int) -> NDArray[np.intp] | None:
        """Tokens that lead where `token` does, if they are known."""
        return None

    def follow(self, tokens: Iterable[int]) -> "Cursor | Refusal":
        """Several steps as one."""
        cursor: Cursor = self
        written: list[int] = []
        for token in tokens:
            check_deadline()
            after = cursor.step(token)
            if isinstance(after, Refusal):
                return after
            cursor = after
            written += after.written
        cursor.written = tuple(written)
        return cursor


class _GrammarCursor(Cursor):
    """Runs one matcher or infiller for each grammar."""

    def __init__(self, parsers: Sequence[Any], vocabulary: Vocabulary, left: int) -> None:
        self._parsers = parsers
        self._vocabulary = vocabulary
        self.left = left

    @property
    def key(self) -> Hashable:
        return self.hole, self.done, *map(_STATE, self._parsers)

    def allowed(self) -> TokenSet:
        if self.left:
            return self.wanted()
        mask = TokenSet(len(self._vocabulary))
        mask.add(self._vocabulary.end_tokens)
        return mask

    def wanted(self) -> TokenSet:
        masks = [TokenSet(len(self._vocabulary)) for _ in self._parsers]
        for parser, mask in zip(self._parsers, masks, strict=True):
            # On a fork, because a matcher holds on to the last buffer that it filled.
            parser.fork().fill_mask(mask.words)
        if len(masks) == 1:
            return masks[0]
        return TokenSet.from_flags(np.logical_and.reduce([mask.flags() for mask in masks]))

    def _ends(self, token: int) -> bool:
        return token == END or token in self._vocabulary.end_tokens


class TextCursor(_GrammarCursor):
    def __init__(
        self,
        matchers: Sequence[Matcher],
        vocabulary: Vocabulary,
        left: int,
        closings: Sequence[Sequence[int]],
        successors: dict[int, tuple[int, NDArray[np.int32]]],
    ) -> None:
        super().__init__(matchers, vocabulary, left)
        self._closings = closings
        # Each matcher's latest state and its successors, shared by all the cursors of a text.
        self._successors = successors

    def step(self, token: int) -> Cursor | Refusal:
        if self._ends(token):
            if not all(matcher.is_valid() for matcher in self._parsers):
                return Refusal.INVALID
            last = TextCursor(
                self._parsers, self._vocabulary, self.left, self._closings, self._successors
            )
            last.done = True
            return last
        matchers = [matcher.fork() for matcher in self._parsers]
        if not all(matcher.advance(token) for matcher in matchers):
            return Refusal.INVALID
        closings, left = [], self.left - 1
        for matcher, known in zip(matchers, self._closings, strict=True):
            if isinstance(closing := closing_after(matcher, token, known, left), Refusal):
                return closing
            closings.append(closing)
        after = TextCursor(matchers, self._vocabulary, left, closings, self._successors)
        after.written = (token,)
        return after

    def glance(self, token: int) -> Cursor | None:
        matcher = self._parsers[0].fork()
        if self._ends(token) or not (self.left and matcher.advance(token)):
            return None
        known = [self._closings[0]]
        return _GlancingCursor([matcher], self._vocabulary, self.left - 1, known, self._successors)

    def closing(self) -> Sequence[int]:
        closing = self._closings[0]
        return closing.tolist() if isinstance(closing, memoryview) else closing

    def other_closings(self, search: bool) -> Iterator[Sequence[int]]:
        if route := self._parsers[0].route_without_twins(self.closing()):
            yield route
        for matcher in self._parsers if search else ():
            with suppress(LimitExceeded):
                if (closing := matcher.closing(self.left)) is not None:
                    yield closing

    def prepare(self) -> None:
        for matcher in self._parsers:
            matcher.prepare()

    def forced(self) -> bytes:
        return max((bytes(matcher.forced()) for matcher in self._parsers), key=len)

    def reads(self, data: bytes, to_end: bool = False) -> bool:
        forks = (matcher.fork() for matcher in self._parsers)
        return all(fork.advance_bytes(data) and (not to_end or fork.is_valid()) for fork in forks)

    def alike(self, token: int) -> NDArray[np.intp] | None:
        if self._ends(token):
            return None
        same = np.ones(len(self._vocabulary), np.bool_)
        for index, matcher in enumerate(self._parsers):
            if self._successors.get(index, (None,))[0] != matcher.state:
                self._successors[index] = matcher.state, matcher.successors()
            states = self._successors[index][1]
            same &= states == states[token]
        # A known closing stays open even where the search for another was undecided.
        same[[*self._vocabulary.end_tokens, *self.closing()[:1]]] = False
        return same.nonzero()[0]


class _GlancingCursor(TextCursor):
    """A guessed place in the first grammar. It holds an earlier closing, so it cannot `step`."""

    def closing(self) -> Sequence[int]:
        matcher, [known] = self._parsers[0], self._closings
        closing = route_like(matcher, known) or matcher.closing_like(known)
        self._closings = [roomier_closing(matcher) or [] if closing is None else closing]
        return super().closing()


class HoleCursor(_GrammarCursor):
    _partial = b""
    """The start of a character, which a fill must finish even if the next hole adjoins it."""

    def __init__(
        self, infillers: Sequence[Any], vocabulary: Vocabulary, left: int, per_hole: int
    ) -> None:
        super().__init__(infillers, vocabulary, left)
        self._per_hole = per_hole
        self.hole = infillers[0].hole
        self.done = infillers[0].done

    def matcher(self) -> Matcher:
        """The first grammar's, after the text to the left."""
        return cast(Matcher, self._parsers[0].matcher())

    def prepare(self) -> None:
        self.matcher().prepare()

    def wanted(self) -> TokenSet:
        mask = super().wanted()
        mask.add(self._vocabulary.end_tokens)
        return mask

    def step(self, token: int) -> Cursor | Refusal:
        infillers = [infiller.fork() for infiller in self._parsers]
        try:
            if self._ends(token):
                if self._partial or not all(infiller.close() for infiller in infillers):
                    return Refusal.INVALID
                return HoleCursor(infillers, self._vocabulary, self._per_hole, self._per_hole)
            if not (self.left and all(infiller.advance(token) for infiller in infillers)):
                # The infiller gives no reason; with no token to spare, the budget is blamed.
                tight = self.left <= len(self.closing()) + 1
                return Refusal.TOO_LONG if tight else Refusal.INVALID
        except LimitExceeded:
            return Refusal.UNDECIDED
        after = HoleCursor(infillers, self._vocabulary, self.left - 1, self._per_hole)
        after.written = (token,)
        data = self._partial + self._vocabulary.spell([token])
        after._partial = data[codecs.utf_8_decode(data, "replace")[1] :]
        return after

    def glance(self, token: int) -> Cursor | None:
        if self._ends(token) or not self.left:
            return None
        return HoleCursor(self._parsers, self._vocabulary, self.left - 1, self._per_hole)

    def closing(self) -> list[int]:
        return list(self._parsers[0].closing())


class HealingCursor(Cursor):
    """Has the model write the last given bytes again, so that one token can span the join."""

    def __init__(self, pending: bytes, inner: Cursor, prompter: Prompter) -> None:
        self._pending = pending
        self._inner = inner
        self._prompter = prompter
        self.hole = inner.hole
        self.left = inner.left

    @property
    def key(self) -> Hashable:
        return self._pending, self._inner.key

    def allowed(self) -> TokenSet:
        prompter, pending = self._prompter, self._pending
        inner = self._inner.allowed().flags()
        mask = np.zeros_like(inner)
        longer = prompter.starting_with(pending)
        while len(longer):
            start = prompter.vocabulary.spell(longer[:1])[: len(pending) + 1]
            if start == pending:
                longer = longer[1:]
                continue
            group = prompter.starting_with(start)
            mask[group] = inner[prompter.starting_with(start[-1:])].any()
            longer = longer[len(group) :]
        for length in range(1, len(pending) + 1):
            mask[prompter.spelled(pending[:length])] = True
        return TokenSet.from_flags(mask)

    def step(self, token: int) -> Cursor | Refusal:
        data = b"" if token == END else self._prompter.vocabulary.spell([token])
        try:
            if data and self._pending.startswith(data):
                if data == self._pending:
                    return self._inner
                self._prompter.cut(self._pending[len(data) :])
                return HealingCursor(self._pending[len(data) :], self._inner, self._prompter)
            if data.startswith(self._pending):
                return self._inner.follow(self._prompter.cut(data[len(self._pending) :]))
        except BadArgument:  # What is left over cannot be spelled in tokens.
            pass
        return Refusal.INVALID

    def closing(self) -> list[int]:
        return [*self._prompter.cut(self._pending), *self._inner.closing()]

    def forced(self) -> bytes:
        return self._pending
