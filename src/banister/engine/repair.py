"""Keeps a canvas's witness: one full filling, which proves that the slots can be completed.

When a new token disagrees with the witness, only a window around it is solved again: from the
witness's state on its left, to the shortest text that closes the witness's state on its right.
Windows widen in turn with attempts to prove a refusal, up to the exact search of the whole canvas.
"""

import random
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from banister.engine.parser import Parser
from banister.engine.search import (
    HOLE,
    Filler,
    Filling,
    Slots,
    Template,
    Verdict,
    refutes,
    shortest_ending,
)
from banister.engine.slots import fill_slots
from banister.engine.states import NO_STATE
from banister.engine.vocabulary import Vocabulary

Slot = int | bytes | None


class Witness(NamedTuple):
    tokens: list[int | bytes]
    states: list[int]  # Before each slot, and after the last.
    length: int  # The slots before the end tokens.


class Board:
    """All of a canvas that does not change."""

    def __init__(
        self, parser: Parser, vocabulary: Vocabulary, prefix: bytes, suffix: bytes, optional: bool
    ) -> None:
        self.parser = parser
        self._trie = parser.trie(vocabulary)
        self._spellings = vocabulary.tokens
        self._ends = vocabulary.end_tokens
        self._prefix, self._suffix, self._optional = prefix, suffix, optional
        self._start = parser.read(parser.start, prefix)

    def _spell(self, slot: int | bytes) -> bytes:
        return slot if isinstance(slot, bytes) else self._spellings[slot] or b""

    def _is_text(self, slot: Slot) -> bool:
        return slot is not None and slot not in self._ends

    def _is_known(self, slot: Slot) -> bool:
        if not isinstance(slot, int) or slot in self._ends:
            return True
        return 0 <= slot < len(self._spellings) and self._spellings[slot] is not None

    def _length(self, slots: Sequence[Slot]) -> int:
        """The number of slots before the first end token that ends the text."""
        ends = () if self._optional else self._ends
        return min((slots.index(end) for end in ends if end in slots), default=len(slots))

    def is_settled(self, slots: list[Slot]) -> bool:
        """Whether no mask can change the text."""
        return self.parser.check is not None and None not in slots[: self._length(slots)]

    def objection(self, witness: Witness) -> str | None:
        if self.parser.check is None:
            return None
        text = b"".join(map(self._spell, witness.tokens))
        return self.parser.objection(self._prefix + text + self._suffix)

    def solve(self, slots: list[Slot], work: int) -> Witness | Verdict:
        """Find a witness from nothing."""
        length = self._length(slots)
        if not all(map(self._is_known, slots)) or any(map(self._is_text, slots[length:])):
            return Verdict.IMPOSSIBLE
        blank = Witness([b""] * len(slots), [self._start] + [NO_STATE] * len(slots), len(slots))
        return self._solve(slots, blank, work)

    def mend(self, slots: list[Slot], witness: Witness, at: int, work: int) -> Witness | Verdict:
        """Find a witness, given one that agrees with all slots but the one at `at`."""
        token = slots[at]
        assert token is not None
        if token == witness.tokens[at]:
            return witness
        ends_text = token in self._ends and not self._optional
        misplaced = any(map(self._is_text, slots[at:])) if ends_text else self._length(slots) < at
        if misplaced or not self._is_known(token):
            return Verdict.IMPOSSIBLE
        # The slots from `low` up to `high` cannot keep the witness's tokens.
        low, high = min(at, witness.length), at + 1
        if ends_text or at >= witness.length:
            high = len(slots)
        if ends_text:
            padding = [self._ends[0] if slot is None else slot for slot in slots[at:]]
            found = self._splice(witness, at, padding)
        else:
            found = self._splice(witness, at, [token]) if at <= witness.length else None
        if found is not None:
            return found
        if None not in slots[:at] and not self._can_start(slots, witness, at):
            return Verdict.IMPOSSIBLE
        for reach in (1, 2, 4, 8, 16):
            start, stop = _widen(slots, low, high, reach)
            if stop >= witness.length:
                stop = len(slots)
            found = self._window(slots, witness, start, stop, reach, min(work, 2000 * reach**2))
            if found is Verdict.IMPOSSIBLE or isinstance(found, Witness):
                return found
            if reach <= 2 and self._refuted_near(slots, at, reach - 1, min(work, 20_000 * reach)):
                return Verdict.IMPOSSIBLE
        return self._solve(slots, witness, work)

    def reworded(self, witness: Witness, masks: list[int], rng: random.Random) -> Witness:
        """The witness with random tokens in the masks, wherever they lead to the same state."""
        tokens, states = list(witness.tokens), witness.states
        for position in masks:
            for token in rng.choices(range(len(self._spellings)), k=8):
                spelling = self._spellings[token]
                plain = spelling and spelling.isascii() and self._is_text(tokens[position])
                if (
                    plain
                    and self.parser.read(states[position], spelling or b"") == states[position + 1]
                ):
                    tokens[position] = token
                    break
        return witness._replace(tokens=tokens)

    def _can_start(self, slots: list[Slot], witness: Witness, at: int) -> bool:
        run = next(iter(self._template(slots, at, len(slots))), b"")
        return not isinstance(run, bytes) or self.parser.read(witness.states[at], run) != NO_STATE

    def _solve(self, slots: list[Slot], witness: Witness, work: int) -> Witness | Verdict:
        for reach, share in ((4, 64), (16, 16), (len(slots), 1)):
            if share == 1 and self._refuted_near(slots, 0, len(slots), work // 4):
                return Verdict.IMPOSSIBLE
            found = self._window(slots, witness, 0, len(slots), reach, work // share)
            if found is not Verdict.UNDECIDED:
                break
        return found

    def _template(self, slots: list[Slot], start: int, stop: int) -> list[bytes | Slots]:
        length = self._length(slots)
        pieces: list[bytes | Slots] = []
        position = start
        for masked, group in groupby(slots[start : min(stop, length)], lambda slot: slot is None):
            run = list(group)
            position += len(run)
            if masked:
                optional = self._optional or (position == length and bool(self._ends))
                pieces.append(Slots(len(run), optional))
            else:
                pieces.append(b"".join([self._spell(slot) for slot in run if slot is not None]))
        return pieces

    def _window(
        self, slots: list[Slot], witness: Witness, start: int, stop: int, reach: int, work: int
    ) -> Witness | Verdict:
        """Solve the slots from `start` up to `stop` again, with `reach` free at each run's ends."""
        exact = self._template(slots, start, stop)
        template = list(_with_fillers(exact, reach))
        whole = stop == len(slots) and len(template) == len(exact) and None not in slots[:start]
        ending = (
            self._suffix
            if stop == len(slots)
            else shortest_ending(self.parser, witness.states[stop])
        )
        template.append(ending or b"")
        found = fill_slots(self.parser, self._trie, witness.states[start], template, work)
        if isinstance(found, Verdict):
            return found if whole else Verdict.UNDECIDED
        tokens = self._written(slots[start:stop], template, found)
        return self._splice(witness, start, tokens) or Verdict.UNDECIDED

    def _written(self, slots: list[Slot], template: Template, found: Filling) -> list[int | bytes]:
        gaps = [piece for piece in template if isinstance(piece, Slots | Filler)]
        padding = list(self._ends[:1])
        written = iter(
            [
                token
                for gap, tokens in zip(gaps, found, strict=True)
                for token in tokens + padding * (gap.count - len(tokens))
            ]
        )
        return [next(written, *padding) if slot is None else slot for slot in slots]

    def _refuted_near(self, slots: list[Slot], at: int, reach: int, work: int) -> bool:
        """Try to refute the slots with only `reach` masks on each side of `at` counted."""
        start, stop = _widen(slots, at, at + 1, reach + 1)
        start += slots[start] is None and start < at
        while stop > at + 1 and stop < len(slots) and slots[stop - 1] is not None:
            stop -= 1
        stop -= at + 1 < stop < len(slots)
        given = slots.index(None) if None in slots else len(slots)
        state = self.parser.read(self._start, b"".join(self._template(slots, 0, min(given, start))))
        template: list[bytes | Slots | None] = [HOLE] if given < start else []
        for piece in self._template(slots, start, stop):
            template.append(HOLE if isinstance(piece, Slots) and piece.count > 2 else piece)
        template += [HOLE] if stop < self._length(slots) else []
        return refutes(self.parser, state, [*template, self._suffix], work, self._trie)

    def _splice(self, witness: Witness, start: int, new: Sequence[int | bytes]) -> Witness | None:
        """The witness with `new` from `start` on, if that is valid too."""
        tokens, states = list(witness.tokens), list(witness.states)
        stop = start + len(new)
        tokens[start:stop] = new
        length = self._length(tokens)
        state, read = states[start], self.parser.read
        for position in range(start, length):
            state = read(state, self._spell(tokens[position]))
            if state == NO_STATE:
                return None
            # From a state that the old witness also had here, the rest goes as it did.
            if position + 1 >= stop and state == states[position + 1]:
                return Witness(tokens, states, length)
            states[position + 1] = state
        states[length + 1 :] = [state] * (len(tokens) - length)
        if self.parser.is_accepting(read(state, self._suffix)):
            return Witness(tokens, states, length)
        return None


def _widen(slots: list[Slot], low: int, high: int, reach: int) -> tuple[int, int]:
    """The range with `reach` more masks on each side, and the given slots after the last."""
    start, masks = low, 0
    for position in range(low - 1, -1, -1):
        if slots[position] is None:
            start, masks = position, masks + 1
            if masks == reach:
                break
    masks = 0
    while high < len(slots) and (masks < reach or slots[high] is not None):
        masks += slots[high] is None
        high += 1
    return start, high


def _with_fillers(template: Template, reach: int) -> Iterator[bytes | Slots | Filler | None]:
    for piece in template:
        if isinstance(piece, Slots) and not piece.optional and piece.count > 2 * reach + 2:
            yield from (Slots(reach), Filler(piece.count - 2 * reach), Slots(reach))
        else:
            yield piece
