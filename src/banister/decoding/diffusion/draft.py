"""The slots of one run, kept in step with the grammar's canvas."""

import codecs
import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Protocol, Self

from banister.decoding.diffusion.layout import Layout
from banister.decoding.diffusion.logits import Draw
from banister.engine.canvas.board import Slot
from banister.errors import LimitExceeded


class CanvasLike(Protocol):
    """The part of a canvas that a draft uses."""

    @property
    def undecided(self) -> bool: ...

    def place_all(self, tokens: Mapping[int, int], /) -> bool: ...

    def clear(self, position: int, /) -> None: ...

    def fork(self) -> Self: ...

    def finish(self) -> Sequence[Slot] | None: ...


class Draft:
    """A text in the making: slots that `canvas` can still finish. With no canvas, any slots."""

    def __init__(self, layout: Layout, canvas: CanvasLike | None) -> None:
        self.layout = layout
        self.canvas = canvas
        self.slots = layout.blank()
        self.draws: dict[int, Draw] = {}
        """How each slot was filled, oldest first. Padding has none."""
        self.pinned = 0
        """No slot before this position is remasked."""
        self.settled = 0
        """The slots before this position are final, whatever search follows."""
        self.checks_late = False
        """Take a token only if a filling is then known that passes the grammar's late rule."""
        self.undecided = False
        """The last refusal came from a limit on work, so the tokens may have fitted."""

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin.canvas = None if self.canvas is None else self.canvas.fork()
        twin.slots, twin.draws = list(self.slots), dict(self.draws)
        return twin

    def adopt(self, other: "Draft") -> None:
        self.canvas, self.slots, self.draws = other.canvas, other.slots, other.draws

    def masks(self, stop: int | None = None) -> list[int]:
        return [position for position, slot in enumerate(self.slots[:stop]) if slot is None]

    def frontier(self) -> int:
        """The first mask, or the number of slots if there is none."""
        return self.slots.index(None) if self.is_open() else len(self.slots)

    def is_open(self) -> bool:
        return None in self.slots

    def drawn(self, start: int = 0) -> list[Draw]:
        """The model's tokens from `start` on, oldest first."""
        return [draw for position, draw in self.draws.items() if position >= start]

    def known_bytes(self, stop: int | None = None) -> bytes:
        """The text up to the first mask, or up to the slot `stop` before it."""
        pieces = self.layout.pieces(self.slots[: self.frontier() if stop is None else stop])
        return b"".join(pieces[:-1] if self.is_open() or stop is not None else pieces)

    def known_text(self) -> str | None:
        """The whole characters of `known_bytes`, or None if they are not UTF-8."""
        try:
            return codecs.getincrementaldecoder("utf-8")().decode(
                self.layout.kinds.vocabulary.shown(self.known_bytes()), final=not self.is_open()
            )
        except UnicodeDecodeError:
            return None

    def place(self, draws: Sequence[Draw]) -> bool:
        """Commits all of `draws` with one check, or none. An end token drops what follows it."""
        changes = {draw.position: draw.token for draw in draws}
        padding = dict(self._padding(changes))
        changes |= padding
        if self.canvas is not None and changes and not self._fits(self.canvas, changes):
            return False
        for position, token in changes.items():
            self.slots[position] = token
        self.draws.update((draw.position, draw) for draw in draws)
        for position in padding:
            self.draws.pop(position, None)
        return True

    def supply(self, tokens: Iterable[tuple[int, int]]) -> bool:
        """Places the grammar's own choice of a token at each position."""
        return self.place([Draw(position, token, 1.0, made_up=True) for position, token in tokens])

    def place_most(self, draws: Sequence[Draw]) -> list[Draw]:
        """Commits what fits, the earlier draws first, and returns the rest."""
        draws = [draw for draw in draws if self.slots[draw.position] is None]
        if self.place(draws):
            return []
        if len(draws) == 1 or self.undecided:
            return list(draws)
        return self.place_most(draws[: len(draws) // 2]) + self.place_most(draws[len(draws) // 2 :])

    def clear(self, positions: Iterable[int]) -> None:
        """Remasks `positions`. Padding goes with the end token that it follows."""
        for position in positions:
            if isinstance(self.slots[position], int):
                self._unset(position)
                stop = self.layout.hole_at(position).stop
                for later in range(position + 1, stop):
                    if self.slots[later] is None or later in self.draws:
                        break
                    self._unset(later)

    def clear_text(self, start: int) -> None:
        """Remasks from `start` on, except that the holes of an infilling keep their lengths."""
        ends = self.layout.kinds.ends if self.layout.infilling else frozenset()
        self.clear(at for at in range(start, len(self.slots)) if self.slots[at] not in ends)

    def witness(self) -> Sequence[Slot] | None:
        """A valid filling of the masks, if the grammar finds one."""
        return None if self.canvas is None else _finish(self.canvas)

    def remask_for_late_rule(self) -> Sequence[Slot] | None:
        """Takes back the newest tokens until a filling passes the late rule, and returns that."""
        count = 1
        while (witness := self.witness()) is None and (drawn := self.drawn(self.pinned)):
            self.clear(draw.position for draw in drawn[-count:])
            count *= 2
        return witness

    def _fits(self, known: CanvasLike, changes: Mapping[int, int]) -> bool:
        canvas = known.fork()
        placed = canvas.place_all(changes)
        self.undecided = placed or canvas.undecided
        if placed := placed and not (self.checks_late and _finish(canvas) is None):
            self.canvas = canvas
        return placed

    def _unset(self, position: int) -> None:
        self.slots[position] = None
        self.draws.pop(position, None)
        if self.canvas is not None:
            self.canvas.clear(position)

    def _padding(self, changes: Mapping[int, int]) -> Iterator[tuple[int, int]]:
        ends, pad = self.layout.kinds.ends, self.layout.conventions.pad_token
        reached = 0
        for position in sorted(at for at, token in changes.items() if token in ends):
            if position >= reached:
                reached = self.layout.hole_at(position).stop
                for later in range(position + 1, reached):
                    if changes.get(later, self.slots[later]) not in ends:
                        yield later, changes[position] if pad is None else pad


def _finish(canvas: CanvasLike) -> Sequence[Slot] | None:
    try:
        return canvas.finish()
    except LimitExceeded:
        return None
