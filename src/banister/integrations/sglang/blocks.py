"""Banister's diffusion decoder for a host that runs the model a block at a time.

The canvas spans the whole budget, so each token leaves room for a valid ending. A block that the
host has taken is final.
"""

import numpy as np

from banister.decoding.constraint import AllOf
from banister.decoding.diffusion.denoiser import Conventions
from banister.decoding.diffusion.layout import Layout, TokenKinds
from banister.decoding.diffusion.logits import Prediction, SlotLogits
from banister.decoding.diffusion.methods.guided import GuidedUnmasker
from banister.decoding.diffusion.options import DiffusionOptions
from banister.decoding.diffusion.problem import Problem
from banister.decoding.diffusion.schedule import Quota
from banister.decoding.prompts import Prompter
from banister.decoding.sampling import Sampling
from banister.decoding.task import Task
from banister.errors import LimitExceeded
from banister.grammar.grammar import Grammar


class BlockWriter:
    """A step commits as many tokens as the model gives more than `threshold`, and at least one."""

    def __init__(
        self,
        grammar: Grammar,
        kinds: TokenKinds,
        prompter: Prompter,
        options: DiffusionOptions,
        threshold: float,
    ) -> None:
        def lay_out(length: int, heals: bool) -> Layout:
            return Layout([], kinds, prompter, Conventions(), ("", ""), False, length, heals)

        task = Task([], AllOf((grammar,)), options)
        self._problem = problem = Problem(task, lay_out, options.budget(0), heals=False)
        self._draft = problem.draft()
        self._draft.checks_late = problem.has_late_rule
        self._random = np.random.default_rng(options.seed)
        self._unmasker = GuidedUnmasker(problem, self._draft, self._random, None)
        self._threshold = threshold
        self._block, self._steps = range(0), 0

    @staticmethod
    def most_steps(block_length: int) -> int:
        """Remasking costs steps, so a block may take more than one for each token."""
        return 2 * block_length

    def tokens(self, block: range) -> list[int | None]:
        """The block's slots, with None for a mask. Beyond the canvas there are end tokens."""
        slots, end = self._draft.slots, self._problem.layout.kinds.vocabulary.end_tokens[0]
        found = [slots[at] if at < len(slots) else end for at in block]
        return [slot if isinstance(slot, int) else None for slot in found]

    def masks(self, block: range) -> list[int]:
        return self._draft.masks(block.stop)

    def step(self, block: range, rows: SlotLogits) -> None:
        """Fills some of `masks(block)`, which `rows` are for."""
        problem, draft, wanted = self._problem, self._draft, self.masks(block)
        self._block, self._steps = block, self._steps + 1 if block == self._block else 1
        draft.pinned = draft.settled = block.start
        problem.layout.prepare(rows, wanted, Sampling.of(problem.options))
        greedy = problem.options.temperature == 0
        prediction = Prediction(rows, wanted, problem.order, self._random, greedy)
        final = self._steps >= self.most_steps(len(block))
        sure = sum(draw.probability > self._threshold for draw in prediction.draws.values())
        quota = Quota(len(wanted), len(wanted), True) if final else Quota(max(sure, 1), 1, False)
        if (not self._unmasker.commit(prediction, quota) or final) and self.masks(block):
            if (witness := draft.remask_for_late_rule()) is None:
                raise LimitExceeded("no valid ending was found for what the model has written")
            slots = problem.layout.packed(witness)
            draft.supply((at, t) for at in self.masks(block) if isinstance(t := slots[at], int))
