"""Which masks a step looks at, and how many it commits."""

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

import numpy as np

from banister.decoding.diffusion.logits import Prediction

# These are the published samplers' own: Dream's last time, and DiffusionGemma's two entropies.
_LAST_TIME = 1e-3
_ENTROPY_BOUND = 0.1
_SURE_ENTROPY = 0.005


class Step(NamedTuple):
    block: range
    done: int
    steps: int
    """How many steps the block has."""
    final: bool
    """No step follows, so nothing may be remasked."""


class Quota(NamedTuple):
    """How many masks a step fills."""

    most: int
    """By the family's pace."""
    least: int
    """With fewer, the steps that are left could not catch up."""
    final: bool


def plan(masks: list[int], steps: int, block_length: int | None) -> Iterator[Step]:
    """`steps` steps over blocks from left to right, shared out by their numbers of masks."""
    length = max(block_length or len(masks), ceil(len(masks) / steps))
    starts = range(0, len(masks), length)
    for number, start in enumerate(starts):
        block = masks[start : start + length]
        share = round(steps * len(block) / (len(masks) - start))
        share = max(1, min(share, steps - (len(starts) - number - 1)))
        steps -= share
        for index in range(share):
            final = not steps and index == share - 1
            yield Step(range(block[0], block[-1] + 1), index, share, final)


def quota(pace: str, step: Step, prediction: Prediction) -> int:
    """How many of the predicted slots this step commits."""
    masks, left = len(prediction.positions), step.steps - step.done
    if left == 1:
        return masks
    if pace == "even":
        return ceil(masks / left)
    if pace == "linear":
        fall = (1 - _LAST_TIME) / step.steps
        return max(1, int(masks * fall / (1 - fall * step.done)))
    entropies = np.sort(prediction.rows.entropies())
    if entropies.mean() < _SURE_ENTROPY:
        return masks
    return int((entropies.cumsum() - entropies <= _ENTROPY_BOUND).sum())
