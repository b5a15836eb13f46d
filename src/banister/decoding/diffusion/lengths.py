"""Chooses how many masks each hole shows the model.

A model that cannot end a hole itself fills every mask it sees, so the count decides the answer.
It is surest of its first guesses when the count is right, once allowance is made for short gaps
being easier to guess than long ones.
"""

from collections.abc import Sequence
from itertools import chain
from math import ceil, log

import numpy as np

from banister.decoding.diffusion.denoiser import MaskedInput
from banister.decoding.diffusion.draft import Draft
from banister.decoding.diffusion.logits import Draw
from banister.decoding.diffusion.loop import DenoisingLoop
from banister.decoding.sampling import Sampling
from banister.decoding.task import Work

# Every length up to here is tried, since the right one stands out but its neighbours do not.
_DENSE = 16
_PROBES_AT_ONCE = 4
# The search stops this many lengths after each hole's best.
_PATIENCE = 5
_ALLOWANCE = 0.4
# A length is a guess, so a search that goes back takes it to be as likely wrong as right.
_LENGTH_PROBABILITY = 0.5


class LengthSearch:
    """Scores lengths for all the holes at once, one pass a length."""

    def __init__(self, loop: DenoisingLoop) -> None:
        self._loop = loop
        self._problem = problem = loop.problem
        self._scores: list[dict[int, float]] = [{} for _ in problem.layout.holes]
        self._ends_itself = [False] * len(problem.layout.holes)

    def run(self) -> Work[list[list[int]]]:
        """The lengths of each hole, best first. It spends at most half of the passes left."""
        budget = (self._loop.max_passes - self._loop.passes) // 2
        layout, given = self._problem.layout, self._problem.options.hole_lengths
        holes, longest = len(layout.holes), layout.length
        if given is not None:
            return [[min(length, longest)] for length in given]
        if longest < 2 or budget < 2 or self._loop.is_spent():
            return [[longest]] * holes
        if layout.conventions.writes_ends:
            yield from self._probe([longest])
            budget -= 1
        ladder = [n for n in range(1, longest + 1) if n % ceil(n / _DENSE) == 0][:budget]
        for start in range(0, len(ladder), _PROBES_AT_ONCE):
            if self._loop.is_spent() or self._is_settled(ladder[:start]):
                break
            yield from self._probe(ladder[start : start + _PROBES_AT_ONCE])
        return self._ranked()

    def _is_settled(self, tried: list[int]) -> bool:
        return all(
            ends_itself or (len(tried) > _PATIENCE and ranked[0] not in tried[-_PATIENCE:])
            for ranked, ends_itself in zip(self._ranked(), self._ends_itself, strict=True)
        )

    def _ranked(self) -> list[list[int]]:
        longest = self._problem.layout.length
        return [
            [longest] if ends_itself else sorted(scores, key=lambda length: -scores[length])
            for scores, ends_itself in zip(self._scores, self._ends_itself, strict=True)
        ]

    def _probe(self, lengths: Sequence[int]) -> Work[None]:
        layout = self._problem.layout
        drafts = [Draft(layout, None) for _ in lengths]
        for draft, length in zip(drafts, lengths, strict=True):
            narrow(draft, [[length]] * len(layout.holes))
        requests = [MaskedInput(*layout.view(draft.slots, draft.masks())) for draft in drafts]
        answers = yield from self._loop.ask(requests)
        for length, draft, rows in zip(lengths, drafts, answers, strict=True):
            layout.prepare(rows, draft.masks(), Sampling())
            tokens, _, certainties = rows.draw("entropy", np.random.default_rng(0), greedy=True)
            for hole, scores in enumerate(self._scores):
                part = slice(hole * length, (hole + 1) * length)
                scores[length] = certainties[part].mean() + _ALLOWANCE * log(length)
                if length == layout.length and layout.conventions.writes_ends:
                    self._ends_itself[hole] = not layout.kinds.ends.isdisjoint(tokens[part])


def narrow(draft: Draft, lengths: Sequence[Sequence[int]], start: int = 0) -> bool:
    """Ends each hole at the best of its `lengths` that leaves room for a valid text.

    Slots before `start` are left alone. Returns whether every hole got its first choice.
    """
    end, as_wished = draft.layout.kinds.vocabulary.end_tokens[0], True
    for hole, ranked in zip(draft.layout.holes, lengths, strict=True):
        untried = (n for n in range(ranked[0], len(hole)) if n not in ranked) if ranked else ()
        for length in chain(ranked, untried):
            if length >= len(hole) or hole.start + length < start:
                break
            if draft.place([Draw(hole.start + length, end, _LENGTH_PROBABILITY)]):
                break
            as_wished = False
    return as_wished
