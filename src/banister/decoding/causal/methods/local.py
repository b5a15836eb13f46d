"""Exact sampling while that is cheap, and exact sampling of each choice after.

A short answer is drawn whole, as "exact" draws it. In a long one the floor follows the path, so a
rejection goes back only to where the present choice began. A loss that every text must pay then
costs no search.
"""

from typing import Any

from banister.decoding.causal.methods.blame import blamed_fork, open_forks
from banister.decoding.causal.methods.estimates import estimate_weights
from banister.decoding.causal.methods.exact import RejectionWalk
from banister.decoding.causal.methods.mask import NOISE
from banister.decoding.causal.methods.trail import WINDOW, Trail
from banister.decoding.causal.node import Node
from banister.decoding.sampling import NEVER
from banister.decoding.task import Work

# How many nodes off the final path a search may explore: for a whole answer, and for one choice.
_WHOLE_WASTE, _CHOICE_WASTE = 384, 32


class LocalWalk(RejectionWalk):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        constraint = self.plan.constraint
        self.trail = Trail(self.plan)
        self.whole = bool(constraint.grammars or constraint.rules) and not self.plan.is_json
        self._pinned = False
        """The floor has passed a real choice, so a restart is no longer a fresh trial."""
        self._first_expansion = self.tree.expansions
        self._search: tuple[int, int] | None = None
        """The depth of the loss that the present local search is about, and the waste before it."""
        self._estimates: dict[Node, list[float]] = {}

    def searching(self) -> bool:
        return self.restarts > 0 if self.whole else self._search is not None

    def unsettled_from(self) -> int:
        forks = open_forks(self.path, self.trail, self.anchor) if self.plan.is_json else ()
        return min([self.floor, *forks])

    def choose(self, node: Node) -> Work[int | None]:
        weights = node.weights()
        estimates = self._estimates.pop(node, None)
        if estimates and len(estimates) == len(weights) and max(estimates) > NEVER:
            weights = estimates
        return self.pick(node, weights)

    def arrived(self, node: Node, loss: float) -> None:
        self.trail.follow(self.path)
        if self.whole and (self.trail.is_long(self.path) or (self.greedy and node.cramped)):
            self._go_local()
        if not self.whole and node.is_live():
            estimated = node in self._estimates
            self._raise_floor(
                len(self.path) - 1 if estimated else self.trail.choice_start(self.path)
            )
        super().arrived(node, loss)

    def refused(self, node: Node, index: int) -> None:
        ends = node.tokens[index] in self.plan.vocabulary.end_tokens
        if ends and self.tree.refused_text is not None and self._may_start_over():
            self._start_over(self.tree.refused_text)
            return
        if node.cramped and (self.greedy or not self.whole):
            self._go_local()
            self._raise_floor(len(self.path) - 1)
        super().refused(node, index)

    def dead_end(self) -> None:
        if self.floor > self.anchor and not self.plan.certain and self._may_start_over():
            self._start_over(None)
        else:
            self.exact &= not self._pinned
            super().dead_end()

    def restart(self) -> None:
        self.exact &= not self._pinned
        depth, waste = len(self.path) - 1, self._waste()
        if self._charge_a_fork() or depth == self.floor:
            return
        if not self.whole and self._search is None:
            if self._exhausted(waste) and self.path[-1].is_live():
                self.exact = False
                self._raise_floor(depth)
                return
            self._search = depth, waste
        super().restart()
        if self._exhausted(waste):
            self._estimates = estimate_weights(self.plan, self.path[-1])
            self._go_local()
            self.exact, self._search = False, None

    def rewrite(self, depth: int, nodes: list[Node]) -> None:
        """Puts `nodes`, which the model did not pick, in place of the path from `depth` on."""
        del self.path[depth:]
        for node in nodes:
            self.path.append(node)
            self.trail.follow(self.path)
        self._go_local()
        self.floor, self._pinned, self.exact, self._search = len(self.path) - 1, True, False, None

    def _charge_a_fork(self) -> bool:
        """Returns to the fork that caused the last node's loss. The nodes between pay nothing."""
        path, loss = self.path, self.path[-1].total()
        if not (self.plan.is_json and path[-1].overruled and loss > NEVER):
            return False
        depth = blamed_fork(path, self.trail, self.anchor, self.plan.vocabulary)
        if depth is None or path[depth].bounds[path[depth + 1].index] < loss + NOISE:
            return False
        path[depth].bounds[path[depth + 1].index] = loss
        del path[depth + 1 :]
        self.floor, self.exact, self._search = min(self.floor, depth), False, None
        return True

    def _waste(self) -> int:
        return self.tree.expansions - self._first_expansion - len(self.path)

    def _exhausted(self, waste: int) -> bool:
        """All the choices together get as much as two of them, and more as the text grows."""
        if self._search is not None and waste - self._search[1] >= _CHOICE_WASTE:
            return True
        allowance = _WHOLE_WASTE if self.whole else 2 * _CHOICE_WASTE + len(self.path) // 4
        return waste >= allowance or 2 * self.passes >= self.max_passes

    def _go_local(self) -> None:
        if self.whole:
            self.whole = False
            self._first_expansion += self._waste()

    def _raise_floor(self, depth: int) -> None:
        self.settle_forced()
        if depth > self.floor:
            self.floor, self._pinned = depth, True
        if self._search is not None and self.floor >= self._search[0]:
            self._search = None

    def _may_start_over(self) -> bool:
        """Late in the allowance, a refused ending is masked instead: the text may just be short."""
        return not self.whole and 4 * self.passes < 3 * self.max_passes

    def _start_over(self, refused: str | None) -> None:
        """After a late refusal: to just before the fault if a rule names one, else all the way."""
        depth = self._blamed(self.plan.constraint.rejected_at(refused) if refused else None)
        if depth is not None:
            self.path[depth - 1].bounds[self.path[depth].index] = NEVER
            self.tree.complete = False
            del self.path[depth:]
        self.restarts += 1
        self.go_back(self.anchor if depth is None else max(0, depth - WINDOW))
        self._pinned = self.floor > 0
        self.exact, self._search = not (self.greedy or self._pinned), None
        self._estimates.clear()
        self._first_expansion += self._waste()
