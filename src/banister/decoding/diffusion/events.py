"""Tells a stream what a run has done."""

import codecs
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, count

from banister.decoding.diffusion.draft import Draft
from banister.decoding.result import Added, Event, Settled, Withdrawn
from banister.engine.canvas.board import Slot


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
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        texts: list[str | None] = []
        for piece in self.pieces:
            if piece is None:
                decoder.reset()
            texts.append(None if piece is None else decoder.decode(piece))
        return texts


class Reporter:
    """Turns the states of one run's draft into events."""

    def __init__(self) -> None:
        self._slots: Sequence[Slot] = ()
        self._added: dict[int, str] = defaultdict(str)
        self._settled: dict[int, int] = defaultdict(int)

    def report(self, draft: Draft, passes: int, final: bool = False) -> Iterator[Event]:
        layout = draft.layout
        if self._slots == draft.slots and not final:
            return
        given = frozenset({0, *(hole.stop + 1 for hole in layout.holes)})
        fresh = frozenset(compress(count(1), map(operator.ne, self._slots, draft.slots)))
        self._slots = list(draft.slots)
        pieces, vocabulary = layout.pieces(draft.slots), layout.kinds.vocabulary
        if vocabulary.reserved:
            pieces = [piece and vocabulary.shown(piece) for piece in pieces]
        yield Snapshot(tuple(pieces), given, fresh, passes)
        fills = layout.fills(draft.slots)
        texts = layout.texts(fills, final)
        # Only an answer, which is one hole, settles before it is finished.
        firm = texts if final else layout.texts([fill[: draft.settled] for fill in fills], final)
        prefix = "" if layout.infilling else layout.fragments[0]
        for hole, (text, settled) in enumerate(zip(texts, firm, strict=True)):
            yield from self._changes(hole, prefix + text, prefix + settled)

    def _changes(self, hole: int, text: str, settled: str) -> Iterator[Event]:
        kept = len(self._added[hole])
        while not text.startswith(self._added[hole][:kept]):
            kept -= 1
        if withdrawn := self._added[hole][kept:]:
            yield Withdrawn(withdrawn, hole)
        if text[kept:]:
            yield Added(text[kept:], hole)
        self._added[hole] = text
        if newly := settled[self._settled[hole] :]:
            self._settled[hole] = len(settled)
            yield Settled(newly, hole)
