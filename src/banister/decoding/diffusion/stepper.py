"""The denoising loop: passes of the model, each followed by a commit."""

from math import ceil
from typing import Any, Protocol

import numpy as np

from banister.decoding.diffusion.board import Board
from banister.decoding.diffusion.denoiser import Passes, Request
from banister.decoding.diffusion.job import Job
from banister.decoding.diffusion.rows import Prediction, Rows
from banister.decoding.diffusion.schedule import Step, plan, quota

# How far before the first mask a token can still be remasked. Text before that is final.
_REACH = 8
# By default `max_passes` allows this many whole attempts, and this many passes more.
_ATTEMPTS = 4
_SPARE_PASSES = 256


class Committer(Protocol):
    board: Board

    def commit(self, prediction: Prediction, quota: int, may_remask: bool) -> bool:
        """Fills up to `quota` of the predicted masks. False if it cannot go on."""


class Stepper:
    """Counts one run's passes, and holds the randomness of the model's own draws."""

    def __init__(self, job: Job, random: np.random.Generator) -> None:
        self.job = job
        self.passes = 0
        self.masks = max(1, job.layout.length * len(job.layout.holes))
        """How many masks the `steps` option is for."""
        self._random = random
        self._memo: dict[str, Any] = {}
        self._unproven = 0
        self._block_length = job.options.block_length or job.layout.habits.block_length
        usual = self._steps_for(self.masks, job.layout.habits.redraws)
        self.max_passes = job.options.max_passes or _ATTEMPTS * usual + _SPARE_PASSES

    def is_spent(self) -> bool:
        return self.job.task.out_of_time() or self.passes >= self.max_passes

    def denoise(self, committer: Committer, redraws: bool = False) -> Passes[None]:
        """Fills the masks. Some are left at a dead end, or when time or passes run out."""
        board, layout = committer.board, self.job.layout
        while (masks := board.masks()) and not self.is_spent():
            steps = min(self._steps_for(len(masks), redraws), self.max_passes - self.passes)
            for step in plan(masks, steps, self._block_length):
                if not (wanted := board.masks(step.block.stop)):
                    continue
                if self.is_spent():
                    return
                if redraws:
                    shown = {at for hole in layout.holes for at in layout.shown(board.slots, hole)}
                    wanted = sorted(shown.intersection(step.block).union(wanted))
                prediction = yield from self.predict(board, wanted, step)
                if redraws:
                    board.clear_text(step.block.start)
                count = quota(layout.habits.pace, step, prediction)
                if not committer.commit(prediction, count, not step.final):
                    return
                self._settle(board, step.block.start if redraws else len(board.slots))

    def predict(
        self, board: Board, wanted: list[int], step: Step | None = None
    ) -> Passes[Prediction]:
        tokens, places = board.layout.view(board.slots, wanted)
        progress = step.done / step.steps if step else 0.0
        seed = int(self._random.integers(2**63))
        (rows,) = yield from self.ask([Request(tokens, places, progress, seed, self._memo)])
        board.layout.restrict(rows, wanted)
        return Prediction(rows, wanted, self.job.sampling, self._random)

    def ask(self, requests: list[Request]) -> Passes[list[Rows]]:
        self.passes += len(requests)
        return (yield requests)

    def _settle(self, board: Board, limit: int) -> None:
        """Makes text final once a valid way to go on from it is known."""
        job = self.job
        if job.rules or job.layout.infilling:
            return
        stop = min(limit, board.frontier() - (0 if board.canvas is None else _REACH))
        if stop <= board.pinned or (board.canvas is not None and board.canvas.undecided):
            return
        if job.has_late_rule:
            # The proof is a search, so it is tried only now and then.
            if stop < self._unproven:
                return
            self._unproven = stop + _REACH
            if board.witness() is None:
                return
        board.settled = board.pinned = stop

    def _steps_for(self, masks: int, redraws: bool) -> int:
        """The steps for `masks` masks, at the pace of the whole canvas."""
        per_block = self.job.layout.habits.steps_per_block
        if self.job.options.steps is not None:
            return ceil(self.job.options.steps * masks / self.masks)
        if per_block is None:
            return masks
        steps = per_block * ceil(masks / (self._block_length or masks))
        return steps if redraws else min(steps, masks)
