"""What a canvas's slots mean: the text they spell, the template they leave, and witnesses."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby, islice
from typing import NamedTuple

from banister.engine.canvas.splicing import MASK, id_of_text, splice
from banister.engine.earley.states import NO_STATE
from banister.engine.parser import Parser
from banister.engine.runtime.heap import FAR
from banister.engine.search.templates import SlotRun, Template
from banister.engine.vocabulary import Vocabulary

Slot = int | bytes | None


class SlotList(list[Slot]):
    """A canvas's slots, and the same as `ids` for kernels.

    `length` counts the slots before a token that stops the text, and `written` those of them up to
    the last that is no mask.
    """

    def __init__(self, slots: Iterable[Slot], ids: "array[int]", stops: tuple[int, ...]) -> None:
        super().__init__(slots)
        self.ids = ids
        self._stops = stops
        self.length = self._next_stop(0)
        self.written = self._after_last_token(self.length)

    def copy(self) -> "SlotList":
        twin = SlotList((), self.ids[:], self._stops)
        twin[:], twin.length, twin.written = self, self.length, self.written
        return twin

    def put(self, position: int, token: int | None) -> None:
        self[position], self.ids[position] = token, _id(token)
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
        first = len(self)
        for stop in self._stops:
            with suppress(ValueError):
                first = self.ids.index(stop, start, first)
        return first


def _id(token: int | None) -> int:
    # Slots that are not well formed never reach a kernel, so any id does for them.
    return token if token is not None and 0 <= token < FAR else MASK


class Witness(NamedTuple):
    """One full filling that the rules accept, which proves that the slots can be completed."""

    ids: "array[int]"
    states: "array[int]"  # Before each id, and after the last.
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

    def slot_list(self, slots: Sequence[Slot]) -> SlotList:
        ids = [
            self._id_of_text(slot) if isinstance(slot, bytes) else _id(slot)
            for slot in (*slots, self.suffix)
        ]
        return SlotList(slots, array("i", ids), self.stops)

    def _id_of_text(self, text: bytes) -> int:
        id_ = self.parser.workspace.call(id_of_text, text, len(text))
        self._given[id_] = text
        return id_

    def filled(self, witness: Witness) -> list[int | bytes]:
        return [self._given[id_] if id_ < 0 else id_ for id_ in witness.ids[:-1]]

    def is_well_formed(self, slots: SlotList, changed: Iterable[int]) -> bool:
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

    def text_of(self, id_: int) -> bytes:
        return self._given[id_] if id_ < 0 else self._vocabulary.tokens[id_] or b""

    def text(self, witness: Witness) -> bytes:
        return self._prefix + b"".join(map(self.text_of, witness.ids))

    def template(self, slots: SlotList, start: int, stop: int) -> list[bytes | SlotRun]:
        length, spare = slots.length, self.first_spare(slots)
        pieces: list[bytes | SlotRun] = []
        position = start
        for masked, group in groupby(slots[start : min(stop, length)], lambda slot: slot is None):
            size = len(list(group))
            position += size
            if masked:
                # The text may end in the last run, even in a part of it that `stop` has cut off.
                pieces.append(SlotRun(size, optional=position > spare))
            else:
                pieces.append(b"".join(map(self.text_of, slots.ids[position - size : position])))
        return pieces

    def past_head(self, template: Template) -> tuple[int, Template]:
        """The state after the given text with which the template starts, and the rest of it."""
        head = template[0]
        if isinstance(head, bytes):
            return self.parser.read(self.start, head), template[1:]
        return self.start, template

    def whole_past_head(self, slots: SlotList) -> tuple[int, Template]:
        return self.past_head([*self.template(slots, 0, len(slots)), self.suffix])

    def first_spare(self, slots: SlotList) -> int:
        """The slot from which on a mask may take an end token."""
        if self._optional:
            return 0
        return slots.written if self.stops else slots.length

    def witness(self, ids: "array[int]", states: "array[int]") -> Witness:
        length = bisect_left(ids, True, hi=len(ids) - 1, key=self.stops.__contains__)
        return Witness(ids, states, length)

    def blank_witness(self, slots: SlotList) -> Witness:
        """Something to splice a whole first filling into."""
        return Witness(slots.ids, array("i", [self.start, *[NO_STATE] * len(slots.ids)]), 0)

    def splice(self, witness: Witness, start: int, new: Sequence[int]) -> Witness | None:
        """The witness with the ids `new` from `start` on, if that is valid too."""
        ids, states, stop = witness.ids[:], witness.states[:], start + len(new)
        ids[start:stop] = array("i", new)
        if self.parser.workspace.call(splice, self.trie, ids, states, len(ids), start, stop):
            return self.witness(ids, states)
        return None
