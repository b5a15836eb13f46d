"""What a canvas's slots mean: the text they spell, the template they leave, and witnesses."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from banister.engine.parser import Parser
from banister.engine.search import Slots
from banister.engine.states import NO_STATE
from banister.engine.vocabulary import Vocabulary

Slot = int | bytes | None


class Witness(NamedTuple):
    """One full filling that the rules accept, which proves that the slots can be completed."""

    tokens: list[int | bytes]
    states: list[int]  # Before each slot, and after the last.
    length: int  # The slots before the end tokens.


class Board:
    """All of a canvas that does not change."""

    def __init__(
        self, parser: Parser, vocabulary: Vocabulary, prefix: bytes, suffix: bytes, optional: bool
    ) -> None:
        self.parser = parser
        self.trie = parser.trie(vocabulary)
        self.start = parser.read(parser.start, prefix)
        self.suffix = suffix
        self.padding = vocabulary.end_tokens[:1]
        # The tokens after which the text is over.
        self.stops = () if optional else vocabulary.end_tokens
        self._vocabulary = vocabulary
        self._prefix = prefix
        self._optional = optional

    def spell(self, slot: int | bytes) -> bytes:
        return slot if isinstance(slot, bytes) else self._vocabulary.tokens[slot] or b""

    def length(self, slots: Sequence[Slot]) -> int:
        """The number of slots before the text is over."""
        return min((slots.index(end) for end in self.stops if end in slots), default=len(slots))

    def is_well_formed(self, slots: list[Slot], changed: Iterable[int]) -> bool:
        """Whether the changed slots spell something or are ends, and no text follows its end."""
        tokens, ends = self._vocabulary.tokens, self._vocabulary.end_tokens
        return set(slots[self.length(slots) :]) <= {None, *ends} and all(
            not isinstance(slot, int) or slot in ends or (0 <= slot < len(tokens) and tokens[slot])
            for slot in map(slots.__getitem__, changed)
        )

    def objection(self, witness: Witness) -> str | None:
        if self.parser.check is None:
            return None
        return self.parser.objection(self.text(witness))

    def text(self, witness: Witness) -> bytes:
        return self._prefix + b"".join(map(self.spell, witness.tokens)) + self.suffix

    def template(self, slots: list[Slot], start: int, stop: int) -> list[bytes | Slots]:
        length = self.length(slots)
        pieces: list[bytes | Slots] = []
        position = start
        for masked, group in groupby(slots[start : min(stop, length)], lambda slot: slot is None):
            run = list(group)
            position += len(run)
            if masked:
                may_end = position == length and bool(self.stops)
                pieces.append(Slots(len(run), self._optional or may_end))
            else:
                pieces.append(b"".join([self.spell(slot) for slot in run if slot is not None]))
        return pieces

    def splice(self, witness: Witness, start: int, new: Sequence[int | bytes]) -> Witness | None:
        """The witness with `new` from `start` on, if that is valid too."""
        tokens, states = list(witness.tokens), list(witness.states)
        stop = start + len(new)
        tokens[start:stop] = new
        length = self.length(tokens) if stop == len(tokens) else witness.length
        state, read = states[start], self.parser.read
        for position in range(start, length):
            state = read(state, self.spell(tokens[position]))
            if state == NO_STATE:
                return None
            # From a state that the old witness also had here, the rest goes as it did.
            if position + 1 >= stop and state == states[position + 1]:
                return Witness(tokens, states, length)
            states[position + 1] = state
        states[length + 1 :] = [state] * (len(tokens) - length)
        if self.parser.is_accepting(read(state, self.suffix)):
            return Witness(tokens, states, length)
        return None
