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


def rank_lengths(loop: DenoisingLoop) -> Work[list[list[int]]]:
    """The lengths of each hole, best first. One pass scores a length for all the holes."""
    layout, given = loop.problem.layout, loop.problem.options.hole_lengths
    longest, budget = layout.length, (loop.max_passes - loop.passes) // 2
    if given is not None:
        return [[min(length, longest)] for length in given]
    scores: list[dict[int, float]] = [{} for _ in layout.holes]
    ranked, unknown = [[longest] for _ in scores], set(range(len(scores)))
    if longest < 2 or budget < 2 or loop.is_spent():
        return ranked
    if layout.conventions.writes_ends:
        unknown -= yield from _probe(loop, [longest], scores)
        budget -= 1
    ladder = [n for n in range(1, longest + 1) if n % ceil(n / _DENSE) == 0][:budget]
    for start in range(0, len(ladder), _PROBES_AT_ONCE):
        recent = ladder[:start][-_PATIENCE:] if start > _PATIENCE else None
        if loop.is_spent() or not any(not recent or ranked[at][0] in recent for at in unknown):
            break
        yield from _probe(loop, ladder[start : start + _PROBES_AT_ONCE], scores)
        for hole in unknown:
            ranked[hole] = sorted(scores[hole], key=scores[hole].__getitem__, reverse=True)
    return ranked


def _probe(
    loop: DenoisingLoop, lengths: list[int], scores: list[dict[int, float]]
) -> Work[set[int]]:
    """Adds each hole's score at these lengths. Returns the holes that the model ends itself."""
    layout, ending = loop.problem.layout, set[int]()
    drafts = [Draft(layout, None) for _ in lengths]
    for draft, length in zip(drafts, lengths, strict=True):
        narrow(draft, [[length]] * len(layout.holes))
    inputs = [MaskedInput(*layout.view(draft.slots, draft.masks())) for draft in drafts]
    for length, draft, rows in zip(lengths, drafts, (yield from loop.ask(inputs)), strict=True):
        layout.prepare(rows, draft.masks(), Sampling())
        tokens, _, certainties = rows.draw("entropy", np.random.default_rng(0), greedy=True)
        for hole, known in enumerate(scores):
            part = slice(hole * length, (hole + 1) * length)
            known[length] = certainties[part].mean() + _ALLOWANCE * log(length)
            ending |= {hole} if layout.kinds.ends.intersection(tokens[part]) else set()
    return ending


def narrow(draft: Draft, lengths: Sequence[Sequence[int]], start: int = 0) -> None:
    """Ends each hole at the best of its `lengths` that leaves room for a valid text.

    Slots before `start` are left alone.
    """
    end = draft.layout.kinds.vocabulary.end_tokens[0]
    for hole, ranked in zip(draft.layout.holes, lengths, strict=True):
        untried = (n for n in range(ranked[0], len(hole)) if n not in ranked) if ranked else ()
        for length in chain(ranked, untried):
            if length >= len(hole) or hole.start + length < start:
                break
            if draft.place([Draw(hole.start + length, end, _LENGTH_PROBABILITY)]):
                break
