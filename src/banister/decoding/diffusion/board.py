"""The slots of one run, kept in step with the grammar's canvas."""

import codecs
import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Protocol, Self

from banister.decoding.diffusion.layout import Layout, Slot
from banister.decoding.diffusion.rows import Draw
from banister.errors import LimitExceeded

# Each undecided check has used up the engine's work limit, so one step or slot affords few.
DOUBTS_AT_ONCE = 4


class Checker(Protocol):
    """The part of a canvas that a board uses."""

    @property
    def undecided(self) -> bool: ...

    def place_all(self, tokens: Mapping[int, int], /) -> bool: ...

    def clear(self, position: int, /) -> None: ...

    def fork(self) -> Self: ...

    def finish(self) -> Sequence[Slot] | None: ...


class Board:
    """Slots that `canvas` does not rule out. With no canvas, any slots.

    While nothing has been refused, an undecided check counts as a pass, so that a free run that
    ends valid is never disturbed. The first refusal makes the board wary: it returns to the last
    slots known to fit, and from then on an undecided check counts as a refusal.
    """

    def __init__(self, layout: Layout, canvas: Checker | None) -> None:
        self.layout = layout
        self.canvas = canvas
        self.slots = layout.blank()
        self.chances: dict[int, float] = {}
        """The probability of each drawn token, oldest first. Padding has none."""
        self.pinned = 0
        """No slot before this position is remasked."""
        self.settled = 0
        """The slots before this position are final, whatever search follows."""
        self.careful = False
        """Take a token only if a valid text is then known, which costs a search each time."""
        self.wary = False
        self.doubts = [0]
        """How many undecided checks this board and its forks have counted as refusals."""
        self._last_fit: Board | None = None

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin.canvas = None if self.canvas is None else self.canvas.fork()
        twin.slots, twin.chances = list(self.slots), dict(self.chances)
        return twin

    def adopt(self, other: "Board") -> None:
        self.canvas, self.slots, self.chances = other.canvas, other.slots, other.chances
        self._last_fit = other._last_fit
        self.wary |= other.wary

    def masks(self, stop: int | None = None) -> list[int]:
        return [position for position, slot in enumerate(self.slots[:stop]) if slot is None]

    def frontier(self) -> int:
        """The first mask, or the number of slots if there is none."""
        return self.slots.index(None) if self.is_open() else len(self.slots)

    def is_open(self) -> bool:
        return None in self.slots

    def drawn(self, start: int = 0) -> list[Draw]:
        """The model's tokens from `start` on, oldest first."""
        return [
            Draw(position, token, chance)
            for position, chance in self.chances.items()
            if position >= start and isinstance(token := self.slots[position], int)
        ]

    def known_bytes(self) -> bytes:
        """The text up to the first mask."""
        pieces = self.layout.pieces(self.slots[: self.frontier()])
        return b"".join(pieces[:-1] if self.is_open() else pieces)

    def known_text(self) -> str | None:
        """The whole characters of `known_bytes`, or None if they are not UTF-8."""
        try:
            return codecs.getincrementaldecoder("utf-8")().decode(
                self.known_bytes(), final=not self.is_open()
            )
        except UnicodeDecodeError:
            return None

    def place(self, draws: Sequence[Draw]) -> bool:
        """Commits all of `draws` with one check, or none. An end token drops what follows it."""
        changes = {draw.position: draw.token for draw in draws}
        padding = dict(self._padding(changes))
        changes |= padding
        if self.canvas is not None and changes and not self._check(self.canvas, changes):
            return False
        for position, token in changes.items():
            self.slots[position] = token
        self.chances.update((draw.position, draw.chance) for draw in draws)
        for position in padding:
            self.chances.pop(position, None)
        return True

    def place_most(self, draws: Sequence[Draw]) -> list[Draw]:
        """Commits what fits, the earlier draws first, and returns the rest."""
        refused: list[Draw] = []
        groups, enough = [list(draws)], self.doubts[0] + DOUBTS_AT_ONCE
        while groups:
            group = [draw for draw in groups.pop() if self.slots[draw.position] is None]
            if self.doubts[0] < enough and self.place(group):
                continue
            self.wary = True
            if self._last_fit is not None:
                unproven = self.drawn()
                self.adopt(self._last_fit.fork())
                groups.append(unproven + group)
            elif len(group) > 1 and self.doubts[0] < enough:
                groups += group[len(group) // 2 :], group[: len(group) // 2]
            else:
                refused += group
        return refused

    def clear(self, positions: Iterable[int]) -> None:
        """Remasks `positions`. Padding goes with the end token that it follows."""
        for position in positions:
            if isinstance(self.slots[position], int):
                self._unset(position)
                stop = self.layout.hole_at(position).stop
                for later in range(position + 1, stop):
                    if self.slots[later] is None or later in self.chances:
                        break
                    self._unset(later)

    def clear_text(self, start: int) -> None:
        """Remasks from `start` on, except that the holes of an infilling keep their lengths."""
        ends = self.layout.alphabet.ends if self.layout.infilling else frozenset()
        self.clear(at for at in range(start, len(self.slots)) if self.slots[at] not in ends)

    def cut_at_masks(self) -> None:
        """Ends each hole at its first mask. Only for a board with no canvas."""
        end = self.layout.alphabet.vocabulary.end_tokens[0]
        for hole, tokens in zip(self.layout.holes, self.layout.fills(self.slots), strict=True):
            self.place([Draw(at, end, 1.0) for at in hole[len(tokens) :][:1]])

    def witness(self) -> Sequence[Slot] | None:
        """A valid filling of the masks, if the grammar finds one."""
        return None if self.canvas is None else _finish(self.canvas)

    def retreat(self) -> Sequence[Slot] | None:
        """Takes back the newest tokens until a valid filling is known, and returns that."""
        if self._last_fit is not None:
            self.adopt(self._last_fit.fork())
        count = 1
        while (witness := self.witness()) is None and (drawn := self.drawn(self.pinned)):
            self.clear(draw.position for draw in drawn[-count:])
            count *= 2
        return witness

    def _check(self, known: Checker, changes: Mapping[int, int]) -> bool:
        canvas = known.fork()
        if not canvas.place_all(changes):
            return False
        lost_track = canvas.undecided and not known.undecided
        if (lost_track and self.wary) or (self.careful and _finish(canvas) is None):
            self.doubts[0] += 1
            return False
        if lost_track:
            self._last_fit = self.fork()
        elif not canvas.undecided:
            self._last_fit = None
        self.canvas = canvas
        return True

    def _unset(self, position: int) -> None:
        self.slots[position] = None
        self.chances.pop(position, None)
        if self.canvas is not None:
            self.canvas.clear(position)

    def _padding(self, changes: Mapping[int, int]) -> Iterator[tuple[int, int]]:
        ends, pad = self.layout.alphabet.ends, self.layout.habits.pad_token
        reached = 0
        for position in sorted(at for at, token in changes.items() if token in ends):
            if position >= reached:
                reached = self.layout.hole_at(position).stop
                for later in range(position + 1, reached):
                    if changes.get(later, self.slots[later]) not in ends:
                        yield later, changes[position] if pad is None else pad


def _finish(canvas: Checker) -> Sequence[Slot] | None:
    try:
        return canvas.finish()
    except LimitExceeded:
        return None
