"""AdapTrack (Li, Li, Li and Jin, arXiv 2510.17376).

Each node holds a chosen edge. When a bound falls, each ancestor keeps its choice with probability
p'/p, its share after the update over its share before, and otherwise draws another edge.
"""

from typing import Any

from banister.decoding.causal.methods.exact import RejectionWalk
from banister.decoding.causal.methods.mask import NOISE
from banister.decoding.causal.node import Node
from banister.decoding.sampling import NEVER
from banister.decoding.task import Work


class AdapTrackWalk(RejectionWalk):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.exact = False
        self._chosen: dict[Node, int] = {}
        self._dropped: dict[Node, int] = {}

    def choose(self, node: Node) -> Work[int | None]:
        index = None if self.greedy else self._chosen.get(node)
        if index is None or node.bounds[index] == NEVER:
            weights = node.weights()
            if (dropped := self._dropped.pop(node, None)) is not None:
                weights[dropped] = NEVER
            index = yield from self.pick(node, weights if max(weights) > NEVER else node.weights())
            if index is not None:
                self._chosen[node] = index
        return index

    def arrived(self, node: Node, loss: float) -> None:
        distance = self.task.options.max_backtrack
        if distance is not None:
            self.floor = max(self.floor, len(self.path) - 1 - distance)
        super().arrived(node, loss)

    def rejects(self, node: Node, loss: float) -> bool:
        return super().rejects(node, loss) if self.greedy else loss < -NOISE

    def restart(self) -> None:
        if self.greedy:
            super().restart()
            return
        self.note_stranded()
        back_to = None
        for depth in range(len(self.path) - 1, self.floor, -1):
            node, parent = self.path[depth], self.path[depth - 1]
            bound = node.total()
            if bound > parent.bounds[node.index] - NOISE:
                break
            before = parent.share(node.index)
            parent.bounds[node.index] = bound
            if not self.survives(parent.share(node.index) - before):
                self._dropped[parent] = self._chosen.pop(parent)
                back_to = depth
        if back_to is not None:
            self.restarts += 1
            del self.path[back_to:]
