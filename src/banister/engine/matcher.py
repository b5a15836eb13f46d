"""Left-to-right matching: which tokens can come next."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from banister.engine.earley.states import NO_STATE
from banister.engine.infill.closing import checked_closing, closing_by_rules
from banister.engine.infill.comments import hiding_gaps
from banister.engine.infill.holes import with_holes
from banister.engine.infill.routes import Route, Routes
from banister.engine.infill.twins import without_twins
from banister.engine.masks import reading
from banister.engine.masks.ahead import prepare_mask
from banister.engine.masks.token_sets import TokenSet, signed_bit
from banister.engine.parser import Parser
from banister.engine.runtime.heap import Full
from banister.engine.search.templates import shortest_ending
from banister.engine.vocabulary import Vocabulary

# The history is a flat list: for each step, the state, end flag and watch's position before it, and
# its bytes. A step thus makes no object that could set off Python's garbage collector. Forks share
# their past: the first so many fields of a list that only ever grows, and the past before those.
_Past = tuple[list[Any], int, "_Past"] | None
_FIELDS = 4


class Matcher:
    """Follows one text, token by token. Forks are independent; one matcher is for one thread."""

    __slots__ = (
        "_barred",
        "_checked_mask",
        "_ended",
        "_parser",
        "_past",
        "_position",
        "_recent",
        "_spelled",
        "_state",
        "_trie",
        "_workspace",
        "vocabulary",
    )

    def __init__(self, parser: Parser, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._parser, self._workspace = parser, parser.workspace
        self._checked_mask: Any = None  # Callers mostly pass the same array each time.
        self._trie = parser.trie(vocabulary)
        parser.workspace.touch_ahead()
        self._state, self._ended = self._if_live(parser.start), False
        # The watch's position is None if there is nothing to watch.
        self._position: Any = parser.watch and parser.watch.start
        self._barred: Any = parser.watch and parser.watch.barrier(vocabulary)
        self._recent: list[Any] = []
        self._past: _Past = None
        # The text up to some list and field of the history; None if the text is forgotten.
        self._spelled: tuple[list[Any], int, bytes] | None = (self._recent, 0, b"")

    @property
    def state(self) -> int:
        """Equal for forks that the rules treat alike from here on; 0 if nothing can follow."""
        return self._state

    def fork(self) -> "Matcher":
        fork = object.__new__(Matcher)
        fork.vocabulary, fork._parser, fork._trie = self.vocabulary, self._parser, self._trie
        fork._state, fork._ended, fork._position = self._state, self._ended, self._position
        fork._recent, fork._past, fork._spelled = [], self._history(), self._spelled
        fork._barred, fork._workspace, fork._checked_mask = self._barred, self._workspace, None
        return fork

    __copy__ = fork  # A plain copy would write into this matcher's history.

    def moved_to(self, state: int) -> "Matcher":
        """A fork in another of its states. It forgets the text, so it cannot judge late rules."""
        is_own = state == self._state
        number = min(max(int(state), -1), 1 << 31)
        if not (is_own or self._parser.workspace.call(reading.is_state, number)):
            raise ValueError(f"{state} is not a state of this matcher")
        fork = self.fork()
        fork._state, fork._ended = number, False
        fork._position = fork._past = fork._spelled = None
        return fork

    def prepare(self) -> None:
        """Have another thread work out the mask, if it is new. Call this before the model runs."""
        if not self._workspace.call(reading.knows_mask, self._trie, self._state):
            prepare_mask(self._workspace, self._trie, self._state)

    def fill_mask(self, out: NDArray[np.int32]) -> None:
        """Set bit i % 32 of `out[i // 32]` for each token i that can come next; clear the rest."""
        words = self._checked_mask
        if words is None or words.obj is not out:
            words = self._checked_mask = _words_of(out, 1, self.vocabulary.mask_words)
        self._fill(words)

    def _fill(self, words: Any) -> None:
        trie, state, width = self._trie, NO_STATE if self._ended else self._state, len(words)
        # Here and in `advance_bytes`, taking the lock would double the time. Nothing may be called
        # between fetching the arena and the entry: another thread could move the workspace then.
        try:
            may_end = reading.fill_mask(
                self._workspace.arena.words, trie, state, words, width, False
            )
        except Full:
            may_end = self._workspace.call(reading.fill_mask, trie, state, words, width, True)
        # The rest is what the rules do not know.
        if self._parser.has_dead_ends and not self._ended:
            words[: self.vocabulary.mask_words] = self._live_mask(np.asarray(words)).words
        if self._position is not None:
            for token in self._barred(self._position):
                words[token >> 5] &= ~signed_bit(token)
        if self._ended or (may_end and self._passes_check()):
            for token in self.vocabulary.end_tokens:
                words[token >> 5] |= signed_bit(token)

    def advance(self, token: int) -> bool:
        """Read a token. If it cannot come next, return False and change nothing."""
        tokens = self.vocabulary.tokens
        spelling = tokens[token] if 0 <= token < len(tokens) else None
        if spelling is not None:
            return self.advance_bytes(spelling)
        if token not in self.vocabulary.end_tokens or not self.is_valid():
            return False
        self._recent += self._state, self._ended, self._position, b""
        self._ended, self._position = True, None
        return True

    def advance_bytes(self, text: bytes) -> bool:
        """Read text that need not be a token. For `rollback` it counts as one."""
        parser, before, position = self._parser, self._state, self._position
        if self._ended or before == NO_STATE:
            return False
        size = len(text)
        try:
            state = reading.read(self._workspace.arena.words, before, text, size, False)
        except Full:
            state = parser.read(before, text)
        if state <= NO_STATE or (parser.has_dead_ends and self._if_live(state) == NO_STATE):
            return False
        if position is not None and parser.watch:
            position = parser.watch.after(position, text)
            if position is None:
                return False
        self._recent += before, False, self._position, text
        self._state, self._position = state, position
        return True

    def allows(self, token: int) -> bool:
        return self.fork().advance(token)

    def rollback(self, count: int) -> None:
        """Take back the last `count` tokens."""
        if count == 0:
            return
        past, left = self._history(), count * _FIELDS
        while past and left > past[1]:
            left -= past[1]
            past = past[2]
        if past is None or count < 0:
            raise ValueError(f"cannot roll back {count} tokens: there are not that many")
        fields, size, earlier = past
        kept = size - left
        self._state, self._ended, self._position = fields[kept : kept + 3]
        self._recent, self._past = [], (fields, kept, earlier) if kept else earlier

    def is_valid(self) -> bool:
        """Whether the text may end here."""
        return self._parser.is_accepting(self._state) and self._passes_check()

    def in_comment(self) -> bool:
        """Whether the text stands in a comment, or in a string that no one quote ends."""
        return self._parser.in_comment(self._state)

    def hiding_holes(self, fills: Sequence[bytes], fragments: Sequence[bytes]) -> set[int]:
        """The holes that open a comment over their fragment, if the first hole starts here."""
        return hiding_gaps(self._parser, self._state, with_holes(fragments), fills)

    def forced(self) -> bytes:
        """The bytes that every valid completion starts with."""
        return b"" if self._ended else self._parser.forced(self.state)

    def closing(self, budget: int | None = None) -> list[int] | None:
        """A few tokens, at most `budget`, after which the text is valid; None if there are none.

        Raises LimitExceeded if it finds none but cannot rule them out.
        """
        if self._ended:
            return []
        parser, trie = self._parser, self._trie
        tokens = closing_by_rules(parser, trie, self.state, budget)
        text = self._text() if parser.check else None
        if tokens is None or text is None:
            return tokens
        if parser.objection(text + self.vocabulary.join(tokens)) is None:
            return tokens
        return checked_closing(parser, trie, text, self.state, budget)

    def closing_like(self, known: Sequence[int]) -> list[int] | None:
        """A closing by the rules that spells an end of `known`, if that is plainly a shortest."""
        parser, text = self._parser, self.vocabulary.join(known)
        if self._ended or self._state == NO_STATE:
            return None
        start = parser.workspace.call(reading.shortest_tail, self._state, text, len(text))
        if start < 0:
            return None
        return parser.tokenise(self._trie, text[start:]) if start else list(known)

    def route(self, closing: Sequence[int]) -> Route:
        """A closing by the rules, from which those of later states can be found cheaply."""
        return Routes(self._parser, self.vocabulary).add(self._state, closing)

    def route_without_twins(self, closing: Sequence[int]) -> Route | None:
        """Like `route`, with the keys and items that `closing` repeats varied; if it has any."""
        parser, ending = self._parser, self.vocabulary.join(closing)
        if not parser.twins or (text := self._text()) is None:
            return None
        [varied] = without_twins(parser, text, self._state, [b""], [ending])
        if varied == ending or (tokens := parser.tokenise(self._trie, varied)) is None:
            return None
        return Routes(parser, self.vocabulary, are_late=True).add(self._state, tokens)

    def successors(self) -> NDArray[np.int32]:
        """The state after each text token; 0 where it cannot come next."""
        mask = np.zeros(self.vocabulary.mask_words, np.int32)
        self.fill_mask(mask)
        return self._successors(mask)

    def _successors(self, mask: NDArray[np.int32]) -> NDArray[np.int32]:
        states = np.zeros(len(self.vocabulary), np.int32)
        call = self._parser.workspace.call
        call(reading.successors, self._trie, self.state, mask.data, states.data)
        return states

    def _history(self) -> _Past:
        return (self._recent, len(self._recent), self._past) if self._recent else self._past

    def _text(self) -> bytes | None:
        if self._spelled is None:
            return None
        known, known_size, start = self._spelled
        pieces = []
        past = last = self._history()
        while past:
            fields, size, past = past
            is_known = fields is known and known_size <= size
            pieces.append(b"".join(fields[known_size * is_known + _FIELDS - 1 : size : _FIELDS]))
            if is_known:
                pieces.append(start)
                break
        text = b"".join(reversed(pieces))
        self._spelled = (last[0], last[1], text) if last else self._spelled
        return text

    def _passes_check(self) -> bool:
        watch, position = self._parser.watch, self._position
        if watch and position is not None and (verdict := watch.verdict(position)) is not None:
            return verdict
        text = self._text() if self._parser.check else None
        return text is None or self._parser.objection(text) is None

    def _if_live(self, state: int) -> int:
        stuck = self._parser.has_dead_ends and shortest_ending(self._parser, state) is None
        return NO_STATE if stuck else state

    def _live_mask(self, mask: NDArray[np.int32]) -> TokenSet:
        """The mask without the tokens after which lookaheads leave no way to end."""
        key = (Matcher._live_mask, self._trie, self.state)
        if key not in self._parser.cache:
            states = self._successors(mask)
            live = [state for state in np.unique(states).tolist() if self._if_live(state)]
            found, cache = TokenSet.from_flags(np.isin(states, live)), self._parser.cache
            # States may be without number, but they have few different masks.
            cache[key] = cache.setdefault((TokenSet, found.words.tobytes()), found)
        return cast(TokenSet, self._parser.cache[key])


def fill_masks(matchers: Sequence[Matcher], out: NDArray[np.int32]) -> None:
    """Fill row i of `out` with the mask of `matchers[i]`."""
    least = max((matcher.vocabulary.mask_words for matcher in matchers), default=0)
    words, (rows, width) = _words_of(out, 2, least), out.shape
    if rows < len(matchers):
        raise ValueError(f"{len(matchers)} masks need as many rows, not {rows}")
    for index, matcher in enumerate(matchers):
        matcher._fill(words[index * width : (index + 1) * width])


def _words_of(masks: Any, dimensions: int, least: int) -> Any:
    """The array as flat words. Kernels trust what they are given, so it is checked here."""
    words: Any = memoryview(masks)
    if words.format != "i" or words.ndim != dimensions or words.readonly or not words.c_contiguous:
        raise ValueError(f"the mask must be a writable, contiguous, {dimensions}-D int32 array")
    if words.shape[-1] < least:
        raise ValueError(f"a mask needs {least} words, not {words.shape[-1]}")
    return words if dimensions == 1 else memoryview(masks.reshape(-1))
