from collections import Counter
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from banister.decoding.diffusion.schedule import plan, quota


def commits(pace, masks, steps):
    counts = []
    for step in plan(list(range(masks)), steps, None):
        counts.append(quota(pace, step, SimpleNamespace(positions=range(masks - sum(counts)))))
    return counts


def test_the_even_pace_gives_the_remainder_to_the_first_steps():
    assert commits("even", 23, 5) == [5, 5, 5, 4, 4]


def test_the_linear_pace_follows_dreams_times():
    times, masks, expected = np.linspace(1, 1e-3, 8), 100, []
    for now, then in pairwise(times[:7]):
        expected.append(int((masks - sum(expected)) * (1 - then / now)))
    assert commits("linear", masks, 7) == [*expected, masks - sum(expected)]


@pytest.mark.parametrize(
    ("entropies", "count"), [([2, 0.06, 0.03, 1, 0.05], 3), ([3, 2], 1), ([0.004] * 90, 90)]
)
def test_the_entropy_pace_takes_what_is_nearly_independent(entropies, count):
    rows = SimpleNamespace(entropies=lambda: np.array(entropies))
    step = next(plan([0, 1], 9, None))
    assert quota("entropy", step, SimpleNamespace(positions=entropies, rows=rows)) == count


def test_every_plan_covers_the_masks_in_its_steps():
    for masks in range(1, 20):
        for steps in range(1, 24):
            for block in None, 1, 3, 8:
                planned = list(plan(list(range(masks)), steps, block))
                blocks = Counter(step.block for step in planned)
                assert [at for each in blocks for at in each] == list(range(masks))
                assert all(blocks[step.block] == step.steps for step in planned)
                assert [step.final for step in planned] == [False] * (steps - 1) + [True]
