"""The denoising loop: passes of the model, each followed by a commit."""

from math import ceil
from typing import Any, Protocol

import numpy as np

from banister.decoding.diffusion.denoiser import MaskedInput
from banister.decoding.diffusion.draft import Draft
from banister.decoding.diffusion.logits import Draw, Prediction, SlotLogits
from banister.decoding.diffusion.problem import Problem
from banister.decoding.diffusion.schedule import Quota, Step, plan, quota
from banister.decoding.sampling import Sampling
from banister.decoding.task import Work

# How far before the first mask a token can still be remasked. Text before that is final.
_REACH = 8
# By default `max_passes` allows this many whole attempts, and this many passes more.
_ATTEMPTS = 4
_SPARE_PASSES = 256
# A run may fall behind its schedule while this many times the usual pace would catch up.
_CATCH_UP = 4


class Unmasker(Protocol):
    """A method's rule for which draws go into its draft."""

    draft: Draft
    guides: bool
    """It may fill more or fewer masks than the pace asks for."""

    def commit(self, prediction: Prediction, quota: Quota) -> bool:
        """Fills some of the predicted masks. False if it cannot go on."""

    def firm(self) -> int:
        """The first position that it may yet change, however far back that is."""


class DenoisingLoop:
    """Counts one run's passes, and holds the randomness of the model's own draws."""

    def __init__(self, problem: Problem, random: np.random.Generator) -> None:
        self.problem = problem
        self.passes = 0
        self.masks = max(1, problem.layout.length * len(problem.layout.holes))
        """How many masks the `steps` option is for."""
        self.wishes: dict[int, Draw] = {}
        """The model's own last draw at each position, before any method has had its say."""
        self._random = random
        self._memo: dict[str, Any] = {}
        self._block_length = problem.options.block_length or problem.layout.conventions.block_length
        usual = self._steps_for(self.masks, problem.layout.conventions.redraws)
        self.max_passes = problem.options.max_passes or _ATTEMPTS * usual + _SPARE_PASSES

    def is_spent(self) -> bool:
        return self.problem.task.out_of_time() or self.passes >= self.max_passes

    def denoise(self, unmasker: Unmasker, redraws: bool = False) -> Work[None]:
        """Fills the masks. Some are left at a dead end, or when time or passes run out."""
        draft, layout = unmasker.draft, self.problem.layout
        steps = 0
        while (masks := draft.masks()) and not self.is_spent():
            if not steps:
                steps = min(self._steps_for(len(masks), redraws), self.max_passes - self.passes)
                fastest = ceil(_CATCH_UP * len(masks) / steps)
            for step in plan(masks, steps, self._block_length):
                steps -= 1
                if not (wanted := draft.masks(step.block.stop)):
                    continue
                if self.is_spent():
                    return
                if redraws:
                    shown = {at for hole in layout.holes for at in layout.shown(draft.slots, hole)}
                    wanted = sorted(shown.intersection(step.block).union(wanted))
                prediction = yield from self.predict(draft, wanted, step)
                if redraws:
                    draft.clear_text(step.block.start)
                most, before = quota(layout.conventions.pace, step, prediction), len(draft.masks())
                least = min(len(wanted), before - fastest * steps)
                if not unmasker.commit(prediction, Quota(most, least, step.final)):
                    return
                self._settle(draft, step.block.start if redraws else unmasker.firm())
                if unmasker.guides and before - len(draft.masks()) != most:
                    break  # The steps that are left are shared out anew.

    def predict(
        self, draft: Draft, wanted: list[int], step: Step | None = None
    ) -> Work[Prediction]:
        tokens, places = draft.layout.view(draft.slots, wanted)
        progress = step.done / step.steps if step else 0.0
        seed = int(self._random.integers(2**63))
        (rows,) = yield from self.ask([MaskedInput(tokens, places, progress, seed, self._memo)])
        options = self.problem.options
        if options.logit_bias:
            rows.shift(*options.biases)
        draft.layout.prepare(rows, wanted, Sampling.of(options))
        found = Prediction(rows, wanted, self.problem.order, self._random, options.temperature == 0)
        self.wishes.update(found.draws)
        return found

    def ask(self, requests: list[MaskedInput]) -> Work[list[SlotLogits]]:
        self.passes += len(requests)
        answers: list[SlotLogits] = yield requests
        return answers

    def _settle(self, draft: Draft, limit: int) -> None:
        """Makes text final once a valid way to go on from it is known."""
        problem = self.problem
        if problem.has_rules or problem.layout.infilling:
            return
        stop = min(limit, draft.frontier() - (0 if draft.canvas is None else _REACH))
        if problem.has_late_rule:
            # The proof is a search, so it is tried only now and then.
            if stop >= draft.pinned + _REACH and draft.witness() is not None:
                draft.settled = draft.pinned = stop
        elif stop > draft.pinned:
            draft.settled = draft.pinned = stop

    def _steps_for(self, masks: int, redraws: bool) -> int:
        """The steps for `masks` masks, at the pace of the whole canvas."""
        per_block = self.problem.layout.conventions.steps_per_block
        if self.problem.options.steps is not None:
            return ceil(self.problem.options.steps * masks / self.masks)
        if per_block is None:
            return masks
        steps = per_block * ceil(masks / (self._block_length or masks))
        return steps if redraws else min(steps, masks)
