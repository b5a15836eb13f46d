"""What a canvas's slots mean: the text they spell, the template they leave, and witnesses."""

from array import array
from collections.abc import Iterable, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from banister.engine.parser import Parser
from banister.engine.search import Slots
from banister.engine.states import NO_STATE
from banister.engine.vocabulary import Vocabulary

Slot = int | bytes | None


class Row(list[Slot]):
    """Slots, with `length`, the number before the first of the tokens that stop the text."""

    def __init__(self, slots: Iterable[Slot], stops: tuple[int, ...]) -> None:
        super().__init__(slots)
        self._stops = stops
        self.length = self._next_stop(0)

    def copy(self) -> "Row":
        return Row(self, self._stops)

    def put(self, position: int, slot: Slot) -> None:
        self[position] = slot
        if slot in self._stops:
            self.length = min(self.length, position)
        elif position == self.length:
            self.length = self._next_stop(position)

    def has_mask_before(self, position: int) -> bool:
        return None in islice(self, position)

    def _next_stop(self, start: int) -> int:
        stops = (at for at in range(start, len(self)) if self[at] in self._stops)
        return next(stops, len(self))


class Witness(NamedTuple):
    """One full filling that the rules accept, which proves that the slots can be completed."""

    tokens: list[int | bytes]
    states: "array[int]"  # Before each slot, and after the last.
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

    def is_well_formed(self, slots: Row, changed: Iterable[int]) -> bool:
        """Whether the changed slots spell something or are ends, and no text follows its end."""
        tokens, ends = self._vocabulary.tokens, self._vocabulary.end_tokens
        for position in changed:
            slot = slots[position]
            if slot is None or slot in ends:
                fits = position != slots.length or set(slots[position:]) <= {None, *ends}
            else:
                spells = isinstance(slot, bytes) or (0 <= slot < len(tokens) and tokens[slot])
                fits = bool(spells) and position < slots.length
            if not fits:
                return False
        return True

    def objection(self, witness: Witness) -> str | None:
        if self.parser.check is None:
            return None
        return self.parser.objection(self.text(witness))

    def text(self, witness: Witness) -> bytes:
        return self._prefix + b"".join(map(self.spell, witness.tokens)) + self.suffix

    def template(self, slots: Row, start: int, stop: int) -> list[bytes | Slots]:
        length = slots.length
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
        tokens, states = witness.tokens[:], witness.states[:]
        stop = start + len(new)
        tokens[start:stop] = new
        length = start + Row(new, self.stops).length if stop == len(tokens) else witness.length
        state, read = states[start], self.parser.read
        for position in range(start, length):
            state = read(state, self.spell(tokens[position]))
            if state == NO_STATE:
                return None
            # From a state that the old witness also had here, the rest goes as it did.
            if position + 1 >= stop and state == states[position + 1]:
                return Witness(tokens, states, length)
            states[position + 1] = state
        states[length + 1 :] = array("i", [state]) * (len(tokens) - length)
        if self.parser.is_accepting(read(state, self.suffix)):
            return Witness(tokens, states, length)
        return None
