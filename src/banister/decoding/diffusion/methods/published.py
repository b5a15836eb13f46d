"""The propose-and-reject loop of Mündler, Dekoninck and Vechev (arXiv 2508.10111), for comparison.

It takes each run of masks for a hole of any length, so a token may pass that leaves too few slots.
"""

import copy
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Self

import numpy as np

from banister.decoding.diffusion.draft import Draft
from banister.decoding.diffusion.layout import Layout
from banister.decoding.diffusion.logits import Draw, Prediction
from banister.decoding.diffusion.schedule import Quota
from banister.engine.canvas.board import Slot
from banister.errors import LimitExceeded
from banister.grammar.grammar import Grammar

MAX_REFUSALS = 100


class UnboundedCanvas:
    """A canvas that asks only whether some text of any length joins its known pieces."""

    undecided = False

    def __init__(self, grammar: Grammar, layout: Layout) -> None:
        self._grammar = grammar
        self._layout = layout
        self._slots = layout.blank()

    def place_all(self, tokens: Mapping[int, int]) -> bool:
        slots = [tokens.get(position, slot) for position, slot in enumerate(self._slots)]
        pieces = self._layout.pieces(slots)
        if not self._layout.infilling and slots[-1] not in self._layout.kinds.ends:
            pieces[-1:] = [None, b""]
        runs = groupby(pieces, key=lambda piece: piece is None)
        known = [b"".join(each or b"" for each in run) for hole, run in runs if not hole]
        # Part of a character beside a hole counts as part of the hole.
        fragments = [data.decode(errors="ignore") for data in known]
        try:
            fits = self._grammar.completable(fragments)
        except LimitExceeded:
            fits = False
        if fits:
            self._slots = slots
        return fits

    def clear(self, position: int) -> None:
        self._slots = [*self._slots[:position], None, *self._slots[position + 1 :]]

    def fork(self) -> Self:
        return copy.copy(self)

    def finish(self) -> Sequence[Slot] | None:
        return None


class ProposeAndReject:
    """The `Unmasker` that bars a refused token and draws again from the same row."""

    guides = False

    def __init__(self, draft: Draft, random: np.random.Generator) -> None:
        self.draft = draft
        self.refusals = 0
        self._random = random

    def firm(self) -> int:
        return len(self.draft.slots)

    def commit(self, prediction: Prediction, quota: Quota) -> bool:
        """Proposes the most confident token until enough have passed. False once it gives up."""
        proposals, left = prediction.ranked(), quota.most
        redraws: dict[int, Iterator[Draw]] = {}
        while left and proposals:
            draw = proposals.pop(0)
            if self.draft.slots[draw.position] is not None:
                continue
            if self.draft.place([draw]):
                left -= 1
                continue
            self.refusals += 1
            others = redraws.setdefault(draw.position, self._others(prediction, draw))
            if self.refusals >= MAX_REFUSALS or (other := next(others, None)) is None:
                return False
            proposals = sorted([*proposals, other], key=lambda each: -each.probability)
        return True

    def _others(self, prediction: Prediction, refused: Draw) -> Iterator[Draw]:
        position, tokens = refused.position, np.flatnonzero(self.draft.layout.kinds.drawable)
        (logs,) = prediction.rows.logs([prediction.positions.index(position)])
        for token in prediction.redraws(position, tokens[tokens != refused.token], self._random)[0]:
            yield Draw(position, int(token), float(np.exp(logs[token])))
