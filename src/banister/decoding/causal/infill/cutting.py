"""Finding where a hole ends, for a model that cannot see past it.

Any real fragment is improbable, so rejection would never accept an exit. Instead the model writes
on, and the fill is cut where the next fragment is likeliest to follow. For a path drawn from the
model, that probability is each cut's importance weight.
"""

import math
from typing import Any, NamedTuple

from banister.decoding.causal.cursors import END
from banister.decoding.causal.infill.plans import PlainPlan
from banister.decoding.causal.methods.mask import Walk
from banister.decoding.causal.node import Node
from banister.decoding.causal.reader import LEAST_GIVEN
from banister.decoding.causal.rows import Listing
from banister.decoding.sampling import NEVER
from banister.decoding.task import Work

SCORED_TOKENS = 8
# With no more tokens than this, a fragment is likely enough for rejection to accept an exit.
SMALL_VOCABULARY = 1024
# An exit whose first token is less likely than this is scored only if there is no other.
_PLAUSIBLE = math.log(1e-3)
# A cut this likely is taken at once; a fair one, once the model has written on for a while.
_CONVINCING = -3.0
_FAIR = -12.0
_PATIENCE = 24
# Of two cuts that fit alike, the earlier is the better: models repeat themselves.
_COST_PER_TOKEN = 0.1
# A cut inside a comment is nearly always valid, which is no reason to take it.
_COST_OF_HIDING = 10.0
# Where the next text fits poorly anywhere, an editor would sooner have a line than nothing.
_COST_OF_NOTHING = 20.0


class _Cut(NamedTuple):
    merit: float
    score: float
    depth: int
    edge: int


class CuttingWalk(Walk):
    plan: PlainPlan

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._best: _Cut | None = None
        self._unscored: _Cut | None = None
        # The depth at which this hole was fewest tokens from a valid end, and that number.
        self._nearest = 0, len(self.plan.root.cursor.closing())
        self._script: list[int] = []

    def arrived(self, node: Node, loss: float) -> None:
        depth, distance = len(self.path) - 1, len(node.cursor.closing())
        if node.token < 0:
            self._best = self._unscored = None
        if node.token < 0 or distance <= self._nearest[1]:
            cramped = any(each.cramped for each in self.path[self._nearest[0] : -1])
            if node.token < 0 or not cramped:
                self._nearest = depth, distance
        cuts = [cut.depth for cut in (self._best or self._unscored,) if cut]
        self.floor = min([*cuts, self._nearest[0]])

    def go_back(self, depth: int) -> None:
        super().go_back(depth)
        self._best = self._best if self._best and self._best.depth <= depth else None
        self._unscored, self._script = None, []
        self._nearest = min(self._nearest, (depth, len(self.path[-1].cursor.closing())))

    def choose(self, node: Node) -> Work[int | None]:
        if self._script:
            return self._scripted_edge(node)
        weights = node.weights()
        depth = len(self.path) - 1
        for index, token in enumerate(node.tokens):
            if token < 0 and weights[index] > NEVER:
                yield from self._consider(node, index)
                weights[index] = NEVER
        best = self._best or self._unscored
        if best is not None and (
            max(weights) == NEVER
            or best.score > _CONVINCING
            or (best is self._best and best.score > _FAIR and depth - best.depth >= _PATIENCE)
            or node.likeliest in self.plan.vocabulary.end_tokens
            # Not even a certain cut could make up for the tokens since.
            or (self.greedy and best is self._best and best.merit > -_COST_PER_TOKEN * depth)
        ):
            return None if self._close_earlier(best) else self._take(best)
        return (yield from self.pick(node, weights if max(weights) > NEVER else node.weights()))

    def dead_end(self) -> None:
        best = self._best or self._unscored
        if best is not None and best.depth < len(self.path) - 1:
            self.tree.back_up(self.path, len(self.path) - 2)
            self._take(best)
            self._best = best._replace(score=0.0)
        else:
            super().dead_end()

    def _consider(self, node: Node, index: int) -> Work[None]:
        depth = len(self.path) - 1
        score = node.logprobs[index]
        bonus = -_COST_PER_TOKEN * depth - _COST_OF_HIDING * self.plan.hides_code(node.cursor, [])
        if not self.greedy:
            bonus -= math.log(self.rng.expovariate(1.0) + 1e-300)
        if not self._is_plausible(node, index):
            if self._unscored is None or score + bonus > self._unscored.merit:
                self._unscored = _Cut(score + bonus, NEVER, depth, index)
        elif self._best is None or score + bonus > self._best.merit:
            score += yield from self.plan.toll(node, node.tokens[index])
            merit = score + bonus - self._cost_of(score)
            if self._best is None or merit > self._best.merit:
                self._best = _Cut(merit, score, depth, index)

    def _is_plausible(self, node: Node, index: int) -> bool:
        return node.logprobs[index] >= _PLAUSIBLE

    def _cost_of(self, score: float) -> float:
        """What else speaks against a cut with this score at the path's end."""
        return 0.0

    def _close_earlier(self, cut: _Cut) -> bool:
        """A poor cut that the budget forced loses to the grammar's shortest way out of the hole."""
        depth = self._nearest[0]
        if cut.score > _FAIR or not any(node.cramped for node in self.path[depth : cut.depth]):
            return False
        del self.path[depth + 1 :]
        self._best = self._unscored = None
        self._script = [*self.path[-1].cursor.closing(), END]
        self.shortened = True
        return True

    def _scripted_edge(self, node: Node) -> int:
        token = self._script.pop(0)
        if token not in node.tokens:
            node.add(Listing([token], [LEAST_GIVEN], node.rest))
        return node.tokens.index(token)

    def refused(self, node: Node, index: int) -> None:
        self._script = []

    def _take(self, cut: _Cut) -> int:
        del self.path[cut.depth + 1 :]
        self._best = self._unscored = None
        return cut.edge


class EditorWalk(CuttingWalk):
    """At the end of a line it offers whole lines, as a limit often stops it before a good cut."""

    def _is_plausible(self, node: Node, index: int) -> bool:
        if not self._at_end_of_line():
            return super()._is_plausible(node, index)
        if node.tokens[index] != END:
            return node.tokens[index] == END - 1 - node.likeliest
        return self.plan.vocabulary.spell([node.likeliest])[:1] in b"\r\n"

    def _cost_of(self, score: float) -> float:
        is_blank = not self.plan.vocabulary.spell(self.plan.written(self.path)[0]).strip()
        return _COST_OF_NOTHING * (is_blank and score < _FAIR and self._at_end_of_line())

    def _take(self, cut: _Cut) -> int:
        self.shortened |= self.path[-1].cramped and cut.score < _FAIR
        return super()._take(cut)

    def _at_end_of_line(self) -> bool:
        return self.plan.given[1][:1] in "\r\n"
