"""Chooses how many masks each hole shows the model.

A model that cannot end a hole itself fills every mask it sees, so the count decides the answer.
It is surest of its first guesses when the count is right, once allowance is made for short gaps
being easier to guess than long ones.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from banister.decoding.diffusion.board import Board
from banister.decoding.diffusion.denoiser import Passes, Request
from banister.decoding.diffusion.job import Job
from banister.decoding.diffusion.rows import Draw

_LADDER = (1, 2, 3, 4, 6, 8, 11, 15, 20, 28, 40, 56, 80, 112, 160)
_ALLOWANCE = 0.25
# A length is a guess, so a search that goes back takes it to be as likely wrong as right.
_LENGTH_CHANCE = 0.5


class LengthSearch:
    """Scores lengths for all the holes at once, one pass a length."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._scores: list[dict[int, float]] = [{} for _ in job.layout.holes]
        self._ends_itself = [False] * len(job.layout.holes)

    def run(self, budget: int) -> Passes[list[list[int]]]:
        """The lengths of each hole, best first, from at most `budget` passes."""
        layout, given = self._job.layout, self._job.options.hole_lengths
        holes, longest = len(layout.holes), layout.length
        if given is not None:
            return [[min(length, longest)] for length in given]
        ladder = [length for length in _LADDER if length < longest]
        if not ladder or budget < 2:
            return [[longest]] * holes
        yield from self._probe([[longest] * holes])
        if not all(self._ends_itself):
            ladder = ladder[: budget - 1]
            yield from self._probe([[length] * holes for length in ladder])
            best = [ranked[0] for ranked in self._ranked()]
            nearby = [[min(max(each + step, 1), longest) for each in best] for step in (-1, 1)]
            untried = [
                lengths
                for lengths in nearby
                if any(each not in seen for each, seen in zip(lengths, self._scores, strict=True))
            ]
            yield from self._probe(untried[: budget - 1 - len(ladder)])
        return self._ranked()

    def _ranked(self) -> list[list[int]]:
        longest = self._job.layout.length
        return [
            [longest] if ends_itself else sorted(scores, key=lambda length: -scores[length])
            for scores, ends_itself in zip(self._scores, self._ends_itself, strict=True)
        ]

    def _probe(self, trials: Sequence[Sequence[int]]) -> Passes[None]:
        if not trials or self._job.task.out_of_time():
            return
        layout = self._job.layout
        requests = []
        for lengths in trials:
            board = Board(layout, None)
            narrow(board, [[length] for length in lengths])
            requests.append(Request(*layout.view(board.slots, board.masks())))
        greedy = dataclasses.replace(self._job.sampling, temperature=0, order="probability")
        for lengths, rows in zip(trials, (yield requests), strict=True):
            tokens, chances, _ = rows.draw(greedy, np.random.default_rng(0))
            for hole, stop in enumerate(np.cumsum(lengths)):
                part = slice(stop - lengths[hole], stop)
                score = float(np.mean(chances[part])) * lengths[hole] ** _ALLOWANCE
                self._scores[hole][lengths[hole]] = score
                if lengths[hole] == layout.length and layout.habits.writes_ends:
                    self._ends_itself[hole] = not layout.alphabet.ends.isdisjoint(tokens[part])


def narrow(board: Board, lengths: Sequence[Sequence[int]], start: int = 0) -> None:
    """Ends each hole at the best of its `lengths` that leaves room for a valid text.

    Slots before `start` are left alone.
    """
    end = board.layout.alphabet.vocabulary.end_tokens[0]
    for hole, ranked in zip(board.layout.holes, lengths, strict=True):
        longer = range(max(ranked, default=len(hole)) + 1, len(hole))
        for length in (*ranked, *longer):
            if length >= len(hole) or hole.start + length < start:
                break
            if board.place([Draw(hole.start + length, end, _LENGTH_CHANCE)]):
                break
