"""Left-to-right matching: masks, and the tokens that close a text."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from banister.engine import reading
from banister.engine.holes import checked_fillings
from banister.engine.parser import Parser
from banister.engine.search import Slots, Verdict, out_of_work, search, shortest_ending, work_limit
from banister.engine.states import NO_STATE
from banister.engine.vocabulary import Vocabulary
from banister.errors import LimitExceeded

_CHECKED_ENDINGS = 20


# (state, the bytes just read, whether an end token was read, the history before). Forks share it.
_History = tuple[int, bytes | None, bool, "_History | None"]


class Matcher:
    """Follows one text, token by token. Forks are independent; one matcher is for one thread."""

    __slots__ = ("_end_bits", "_history", "_parser", "_trie", "_words", "vocabulary")

    def __init__(self, parser: Parser, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._parser = parser
        self._trie = parser.trie(vocabulary)
        self._words = vocabulary.mask_words
        self._end_bits = [(end >> 5, _signed_bit(end)) for end in vocabulary.end_tokens]
        self._history: _History = (self._if_live(parser.start), b"", False, None)

    @property
    def state(self) -> int:
        """Equal for forks that the rules treat alike from here on; 0 if nothing can follow."""
        return self._history[0]

    def fork(self) -> "Matcher":
        fork = object.__new__(Matcher)
        fork.vocabulary, fork._parser, fork._trie = self.vocabulary, self._parser, self._trie
        fork._words, fork._end_bits, fork._history = self._words, self._end_bits, self._history
        return fork

    def moved_to(self, state: int) -> "Matcher":
        """A fork in another of its states. It forgets the text, so it cannot judge late rules."""
        fork = self.fork()
        fork._history = (int(state), None, False, None)
        return fork

    def fill_mask(self, out: NDArray[np.int32]) -> None:
        """Set bit i % 32 of `out[i // 32]` for each token i that can come next; clear the rest."""
        words: Any = memoryview(cast(Any, out))
        if words.format != "i" or words.strides != (4,) or words.readonly:
            raise ValueError("the mask must be a writable, contiguous, 1-D int32 array")
        if len(words) < self._words:
            raise ValueError(f"the mask needs {self._words} words, not {len(words)}")
        parser, (state, _, ended, _) = self._parser, self._history
        if state == NO_STATE or ended:
            out[:] = 0
            may_end = ended
        else:
            may_end = parser.workspace.call(reading.fill_mask, self._trie, state, words, len(words))
            if parser.has_dead_ends:
                out[: self._words] = self._live_mask(out)
            if may_end and parser.check:
                may_end = self._passes_check()
        if may_end:
            for word, bit in self._end_bits:
                words[word] |= bit

    def advance(self, token: int) -> bool:
        """Read a token. If it cannot come next, return False and change nothing."""
        history, parser, tokens = self._history, self._parser, self.vocabulary.tokens
        spelling = tokens[token] if 0 <= token < len(tokens) else None
        if spelling is None:
            if token not in self.vocabulary.end_tokens or not self.is_valid():
                return False
            self._history = (history[0], b"", True, history)
            return True
        if history[2] or history[0] == NO_STATE:
            return False
        state = parser.workspace.call(reading.read, history[0], spelling, len(spelling))
        if state <= NO_STATE or (parser.has_dead_ends and self._if_live(state) == NO_STATE):
            return False
        self._history = (state, spelling, False, history)
        return True

    def advance_bytes(self, text: bytes) -> bool:
        """Read text that need not be a token. For `rollback` it counts as one."""
        state, _, ended, _ = self._history
        state = NO_STATE if ended else self._if_live(self._parser.read(state, bytes(text)))
        if state != NO_STATE:
            self._history = (state, bytes(text), False, self._history)
        return state != NO_STATE

    def allows(self, token: int) -> bool:
        return self.fork().advance(token)

    def rollback(self, count: int) -> None:
        """Take back the last `count` tokens."""
        history: _History | None = self._history if count >= 0 else None
        for _ in range(count):
            history = history and history[3]
        if history is None:
            raise ValueError(f"cannot roll back {count} tokens: there are not that many")
        self._history = history

    def is_valid(self) -> bool:
        """Whether the text may end here."""
        return self._parser.is_accepting(self.state) and self._passes_check()

    def forced(self) -> bytes:
        """The bytes that every valid continuation starts with."""
        return b"" if self._history[2] else self._parser.forced(self.state)

    def closing(self, budget: int | None = None) -> list[int] | None:
        """A few tokens, at most `budget`, after which the text is valid; None if there are none.

        Raises LimitExceeded if it finds none but cannot rule them out.
        """
        if self._history[2]:
            return []
        tokens = self._closing_by_rules(budget)
        if tokens is None or self._passes_check(self.vocabulary.spell(tokens)):
            return None if tokens is None else list(tokens)
        if budget == 0:
            return None
        endings = checked_fillings(self._parser, self._text() or b"", self.state, [b""])
        found = False
        for [ending] in islice(endings, _CHECKED_ENDINGS):
            tokens, found = self._parser.tokenise(self._trie, ending), True
            if tokens is not None and (budget is None or len(tokens) <= budget):
                return tokens
        if found:
            raise LimitExceeded(f"no valid ending was found within {budget} tokens; allow more")
        return None

    def successors(self) -> NDArray[np.int32]:
        """The state after each text token; 0 where it cannot come next."""
        mask = np.zeros(self._words, np.int32)
        self.fill_mask(mask)
        return self._successors(mask)

    def _successors(self, mask: NDArray[np.int32]) -> NDArray[np.int32]:
        states = np.zeros(len(self.vocabulary), np.int32)
        self._parser.workspace.call(
            reading.successors, self._trie, self.state, mask.data, states.data
        )
        return states

    def _closing_by_rules(self, budget: int | None) -> list[int] | None:
        parser, state = self._parser, self.state
        ending = shortest_ending(parser, state)
        if ending is None or (budget is not None and budget < 0):
            return None
        known = cast(_Closing | None, parser.memory.get((self._trie, state)))
        known = known or _Closing(parser.tokenise(self._trie, ending), too_few=-1)
        if known.tokens is None or (budget is not None and len(known.tokens) > budget):
            room = 4 * len(ending) + 64 if budget is None else budget
            if room > known.too_few:
                found = search(parser, state, [Slots(room, True)], work_limit() // 8, self._trie)
                if found is Verdict.UNDECIDED or (found is Verdict.IMPOSSIBLE and budget is None):
                    raise out_of_work(f"whether the text can end within {room} tokens")
                known = (
                    _Closing(known.tokens, room)
                    if isinstance(found, Verdict)
                    else _Closing(found[0], known.too_few)
                )
        parser.memory[self._trie, state] = known
        return None if budget is not None and budget <= known.too_few else known.tokens

    def _text(self) -> bytes | None:
        pieces, history = [], cast(_History | None, self._history)
        while history is not None:
            if history[1] is None:
                return None
            pieces.append(history[1])
            history = history[3]
        return b"".join(reversed(pieces))

    def _passes_check(self, ending: bytes = b"") -> bool:
        text = self._text() if self._parser.check else None
        return text is None or self._parser.objection(text + ending) is None

    def _if_live(self, state: int) -> int:
        stuck = self._parser.has_dead_ends and shortest_ending(self._parser, state) is None
        return NO_STATE if stuck else state

    def _live_mask(self, mask: NDArray[np.int32]) -> NDArray[np.int32]:
        """The mask without the tokens after which lookaheads leave no way to end."""
        key = (Matcher._live_mask, self._trie, self.state)
        if key not in self._parser.memory:
            states = self._successors(mask)
            live = [state for state in np.unique(states).tolist() if self._if_live(state)]
            bits = np.zeros(32 * self._words, np.bool_)
            bits[: len(states)] = np.isin(states, live)
            self._parser.memory[key] = np.packbits(bits, bitorder="little").view("<i4")
        return cast(NDArray[np.int32], self._parser.memory[key])


class _Closing(NamedTuple):
    """The fewest tokens known to end a text, and the largest budget known to be too small."""

    tokens: list[int] | None
    too_few: int


def fill_masks(matchers: Sequence[Matcher], out: NDArray[np.int32]) -> None:
    """Fill row i of `out` with the mask of `matchers[i]`."""
    if len(out) < len(matchers):
        raise ValueError(f"{len(matchers)} masks need as many rows, not {len(out)}")
    for matcher, row in zip(matchers, out, strict=False):
        matcher.fill_mask(row)


def _signed_bit(index: int) -> int:
    return -(1 << 31) if index % 32 == 31 else 1 << index % 32
