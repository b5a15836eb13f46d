"""The propose-and-reject loop of Mündler, Dekoninck and Vechev (arXiv 2508.10111), for comparison.

It takes each run of masks for a hole of any length, so a token may pass that leaves too few slots.
"""

import copy
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Self

import numpy as np

from banister.decoding.diffusion.board import Board
from banister.decoding.diffusion.layout import Layout, Slot
from banister.decoding.diffusion.rows import Draw, Floats, Prediction
from banister.errors import LimitExceeded

if TYPE_CHECKING:
    from banister.grammar.grammar import Grammar

MAX_REFUSALS = 100


class UnboundedCanvas:
    undecided = True

    def __init__(self, grammar: "Grammar", layout: Layout) -> None:
        self._grammar = grammar
        self._layout = layout
        self._slots = layout.blank()

    def place_all(self, tokens: Mapping[int, int]) -> bool:
        slots = [tokens.get(position, slot) for position, slot in enumerate(self._slots)]
        pieces = self._layout.pieces(slots)
        if not self._layout.infilling and slots[-1] not in self._layout.alphabet.ends:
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
    def __init__(self, board: Board, random: np.random.Generator) -> None:
        self.board = board
        self.refusals = 0
        self._random = random

    def commit(self, prediction: Prediction, quota: int, may_remask: bool) -> bool:
        """Proposes the most confident token until `quota` have passed. False once it gives up."""
        proposals = prediction.ranked()
        rows: dict[int, tuple[Floats, Floats]] = {}
        while quota and proposals:
            draw = proposals.pop(0)
            if self.board.slots[draw.position] is not None:
                continue
            if self.board.place([draw]):
                quota -= 1
                continue
            self.refusals += 1
            if self.refusals >= MAX_REFUSALS:
                return False
            if draw.position not in rows:
                logs = prediction.logs(draw.position)
                rows[draw.position] = logs, prediction.keys(logs, self._random)
            logs, keys = rows[draw.position]
            keys[draw.token] = keys[self.board.layout.alphabet.special] = -np.inf
            if keys[token := int(keys.argmax())] == -np.inf:
                return False
            proposals.append(Draw(draw.position, token, float(np.exp(logs[token]))))
            proposals.sort(key=lambda each: -each.chance)
        return True
