"""Tells a stream what a run has done."""

import codecs
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from banister.decoding.diffusion.board import Board
from banister.decoding.diffusion.layout import Layout, Slot
from banister.decoding.result import Added, Event, Settled, Withdrawn

_Decoder = codecs.getincrementaldecoder("utf-8")


@dataclass(frozen=True)
class Snapshot(Event):
    """The canvas after a step."""

    pieces: tuple[bytes | None, ...]
    given: frozenset[int]
    """The slots that hold given text."""
    fresh: frozenset[int]
    """The slots that this step changed."""
    passes: int

    @cached_property
    def slots(self) -> list[str | None]:
        """Each slot's text: None for a mask, and empty for an end token.

        A character that spans tokens stands in the last of them.
        """
        decoder = _Decoder(errors="replace")
        texts: list[str | None] = []
        for piece in self.pieces:
            if piece is None:
                decoder.reset()
            texts.append(None if piece is None else decoder.decode(piece))
        return texts


class Narrator:
    """Turns the states of one run's board into events."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._slots: Sequence[Slot] = layout.blank()
        self._given = frozenset({0, *(hole.stop + 1 for hole in layout.holes)})
        self._added = [""] * len(layout.holes)
        self._settled = [0] * len(layout.holes)

    def report(self, board: Board, passes: int, final: bool = False) -> Iterator[Event]:
        layout = self._layout
        pairs = zip(self._slots, board.slots, strict=True)
        fresh = frozenset(index for index, (old, new) in enumerate(pairs, 1) if old != new)
        if not fresh and not final:
            return
        self._slots = list(board.slots)
        yield Snapshot(tuple(layout.pieces(board.slots)), self._given, fresh, passes)
        for hole, tokens in enumerate(layout.fills(board.slots)):
            text = self._text(tokens, final)
            kept = len(os.path.commonprefix([text, self._added[hole]]))  # noqa: RUF071
            if withdrawn := self._added[hole][kept:]:
                yield Withdrawn(withdrawn, hole)
            if text[kept:]:
                yield Added(text[kept:], hole)
            self._added[hole] = text
            if not final:
                text = self._text(tokens[: max(0, board.pinned - layout.holes[hole].start)], False)
            if settled := text[self._settled[hole] :]:
                self._settled[hole] = len(text)
                yield Settled(settled, hole)

    def _text(self, tokens: list[int], final: bool) -> str:
        layout = self._layout
        data = layout.alphabet.vocabulary.spell(tokens)
        prefix = "" if layout.infilling else layout.fragments[0]
        return prefix + _Decoder(errors="replace").decode(data, final)
