"""Where to try again after a user's rule or `check` has turned a text down.

The texts not yet tried fall into branches: a prefix of an earlier attempt, followed by any token
but those already seen there. Branches never overlap, so no attempt repeats, and once none is left
there is no valid text.
"""

import math
from dataclasses import dataclass

import numpy as np

from banister.decoding.diffusion.draft import Draft
from banister.decoding.diffusion.logits import Draw

_LEAST_SHARE = 1e-9


@dataclass(eq=False)
class Branch:
    path: list[Draw]
    """An attempt's tokens from left to right. The first `depth` of them are kept."""
    depth: int
    barred: frozenset[int]
    weight: float
    """The log of the probability that is still untried here."""
    noise: float
    """Added to the weight, this makes the heaviest branch a draw."""

    @property
    def position(self) -> int:
        return self.path[self.depth].position


class Backtracker:
    """The untried branches of one run."""

    def __init__(self, random: np.random.Generator, greedy: bool) -> None:
        self._random = random
        self._greedy = greedy
        self._untried: list[Branch] = []
        self._current: Branch | None = None

    def reject(self, draft: Draft) -> None:
        """Rules out every text that starts with the draft's tokens up to its first mask."""
        ends, frontier = draft.layout.kinds.ends, draft.frontier()
        firsts = {draft.layout.used(draft.slots, hole).stop for hole in draft.layout.holes}
        path = sorted(
            draw
            for draw in draft.drawn()
            if draw.position < frontier and (draw.token not in ends or draw.position in firsts)
        )
        origin = self._current
        weight = origin.weight if origin else 0.0
        for depth in range(origin.depth if origin else 0, len(path)):
            _, token, probability, _ = path[depth]
            barred = ends if token in ends else frozenset([token])
            if origin and depth == origin.depth:
                barred |= origin.barred
            rest = weight + math.log(max(1 - probability, _LEAST_SHARE))
            noise = 0.0 if self._greedy else self._random.gumbel()
            self._untried.append(Branch(path, depth, barred, rest, noise))
            weight += math.log(max(probability, _LEAST_SHARE))

    def take(self, before: int | None) -> Branch | None:
        """The newest branch that starts no later than position `before`, or else the heaviest."""
        found = max(self._untried, key=lambda each: each.weight + each.noise, default=None)
        if before is not None:
            found = next((each for each in self._untried[::-1] if each.position <= before), found)
        if found is not None:
            self._untried.remove(found)
        self._current = found
        return found
