"""What a canvas's slots mean: the text they spell, the template they leave, and witnesses."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from banister.engine.canvas.codes import MASK, code_of_text, splice
from banister.engine.earley.states import NO_STATE
from banister.engine.parser import Parser
from banister.engine.runtime.heap import FAR
from banister.engine.search.templates import Slots, Template
from banister.engine.vocabulary import Vocabulary

Slot = int | bytes | None


class Row(list[Slot]):
    """Slots and their `codes`.

    `length` counts the slots before a token that stops the text, and `written` those of them up to
    the last that is no mask.
    """

    def __init__(self, slots: Iterable[Slot], codes: "array[int]", stops: tuple[int, ...]) -> None:
        super().__init__(slots)
        self.codes = codes
        self._stops = stops
        self.length = self._next_stop(0)
        self.written = self._after_last_token(self.length)

    def copy(self) -> "Row":
        twin = Row((), self.codes[:], self._stops)
        twin[:], twin.length, twin.written = self, self.length, self.written
        return twin

    def put(self, position: int, token: int | None) -> None:
        self[position], self.codes[position] = token, _code(token)
        if position == self.length or (position < self.length and token in self._stops):
            self.length = self._next_stop(position)
            self.written = self._after_last_token(self.length)
        elif position < self.length:
            self.written = self._after_last_token(max(self.written, position + 1))

    def has_mask_in_text(self) -> bool:
        return self.written < self.length or None in islice(self, self.length)

    def _after_last_token(self, stop: int) -> int:
        while stop and self[stop - 1] is None:
            stop -= 1
        return stop

    def _next_stop(self, start: int) -> int:
        stops = (at for at in range(start, len(self)) if self[at] in self._stops)
        return next(stops, len(self))


def _code(token: int | None) -> int:
    # Slots that are not well formed never reach a kernel, so any code does for them.
    return token if token is not None and 0 <= token < FAR else MASK


class Witness(NamedTuple):
    """One full filling that the rules accept, which proves that the slots can be completed."""

    codes: "array[int]"
    states: "array[int]"  # Before each code, and after the last.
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
        self._given: dict[int, bytes] = {}

    def row(self, slots: Sequence[Slot]) -> Row:
        codes = [
            self._code_of_text(slot) if isinstance(slot, bytes) else _code(slot)
            for slot in (*slots, self.suffix)
        ]
        return Row(slots, array("i", codes), self.stops)

    def _code_of_text(self, text: bytes) -> int:
        code = self.parser.workspace.call(code_of_text, text, len(text))
        self._given[code] = text
        return code

    def filled(self, witness: Witness) -> list[int | bytes]:
        return [self._given[code] if code < 0 else code for code in witness.codes[:-1]]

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
        tokens, given = self._vocabulary.tokens, self._given
        pieces = [given[code] if code < 0 else tokens[code] or b"" for code in witness.codes]
        return self._prefix + b"".join(pieces)

    def template(self, slots: Row, start: int, stop: int) -> list[bytes | Slots]:
        length, spare = slots.length, self.first_spare(slots)
        pieces: list[bytes | Slots] = []
        position = start
        for masked, group in groupby(slots[start : min(stop, length)], lambda slot: slot is None):
            run = list(group)
            position += len(run)
            if masked:
                # The text may end in the last run, even in a part of it that `stop` has cut off.
                pieces.append(Slots(len(run), optional=position > spare))
            else:
                pieces.append(b"".join([self.spell(slot) for slot in run if slot is not None]))
        return pieces

    def past_head(self, template: Template) -> tuple[int, Template]:
        """The state after the given text with which the template starts, and the rest of it."""
        head = template[0]
        if isinstance(head, bytes):
            return self.parser.read(self.start, head), template[1:]
        return self.start, template

    def whole_past_head(self, slots: Row) -> tuple[int, Template]:
        return self.past_head([*self.template(slots, 0, len(slots)), self.suffix])

    def first_spare(self, slots: Row) -> int:
        """The slot from which on a mask may take an end token."""
        if self._optional:
            return 0
        return slots.written if self.stops else slots.length

    def witness(self, codes: "array[int]", states: "array[int]") -> Witness:
        length = bisect_left(codes, True, hi=len(codes) - 1, key=self.stops.__contains__)
        return Witness(codes, states, length)

    def blank_witness(self, slots: Row) -> Witness:
        """Something to splice a whole first filling into."""
        return Witness(slots.codes, array("i", [self.start, *[NO_STATE] * len(slots.codes)]), 0)

    def splice(self, witness: Witness, start: int, new: Sequence[int]) -> Witness | None:
        """The witness with the codes `new` from `start` on, if that is valid too."""
        codes, states, stop = witness.codes[:], witness.states[:], start + len(new)
        codes[start:stop] = array("i", new)
        if self.parser.workspace.call(splice, self.trie, codes, states, len(codes), start, stop):
            return self.witness(codes, states)
        return None
