"""The "exact" method: adaptive rejection sampling on the tree.

A trial walks down by P times Q. Where a bound falls by a factor r, it goes on with probability r
and otherwise starts again. The factors telescope, so a trial ends at text s with probability
P(s) / Q(root), whatever earlier trials have taught the tree.
"""

from typing import Any

from banister.decoding.causal.methods.mask import NOISE, Walk
from banister.decoding.causal.node import Node
from banister.decoding.causal.reader import OutOfPasses
from banister.decoding.sampling import NEVER
from banister.errors import LimitExceeded


class RejectionWalk(Walk):
    """Starts each trial at the floor. At temperature 0, follows the heaviest branch."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.exact = not self.greedy
        self._trouble = -1

    def searching(self) -> bool:
        return self.restarts > 0 or not self.greedy

    def arrived(self, node: Node, loss: float) -> None:
        # Only text that can be read in two ways outweighs its bound.
        self.tree.complete &= loss < 100 * NOISE
        self.settle_forced()
        if self.rejects(node, loss):
            self.restart()

    def refused(self, node: Node, index: int) -> None:
        if self.rejects(node, NEVER):
            self.restart()

    def rejects(self, node: Node, loss: float) -> bool:
        if not self.greedy:
            return not self.survives(loss)
        # The greedy path stands until the constraint refuses it; then every loss counts.
        if node.overruled or self.path[-2:][0].overruled or node.toll < -1:
            self._trouble = max(self._trouble, len(self.path) - 1)
        return loss < -NOISE and self._trouble >= self.floor

    def restart(self) -> None:
        self.restarts += 1
        self.note_stranded()
        self.go_back(self.floor)


class ExactWalk(RejectionWalk):
    def pass_limit(self) -> int | None:
        # Stopping inside a trial would favour the texts that are cheap to reach.
        return None

    def restart(self) -> None:
        super().restart()
        if self.passes >= self.max_passes and self.path[-1].is_live():
            raise OutOfPasses

    def out_of_passes(self) -> None:
        raise LimitExceeded(
            f'method "exact" accepted no text within max_passes={self.max_passes}'
            f'{self._last_refusal()}; raise it, or use method "adaptive"'
        ) from None

    def dead_end(self) -> None:
        if len(self.path) - 1 == self.floor:
            raise self.nothing_valid()
        super().dead_end()
