"""The default method: exact sampling while that is cheap, and local exact sampling after.

A short answer is drawn whole, as "exact" draws it. In a long one the floor follows the path, so a
rejection goes back only to where the present choice began: the start of a JSON value, the end of
free text, or a few tokens ago. A loss that every text must pay then costs no search. Before going
back, it tries whether the model's own text is only another spelling of a valid value.
"""

import math
from bisect import bisect_left, bisect_right
from typing import Any, NamedTuple

from banister.decoding.causal.cursors import END, HealingCursor
from banister.decoding.causal.methods.estimates import estimate_weights
from banister.decoding.causal.methods.exact import RejectionWalk
from banister.decoding.causal.methods.spelling.respelling import Respeller
from banister.decoding.causal.node import Node
from banister.decoding.causal.plan import AnswerPlan
from banister.decoding.causal.rows import Listing
from banister.decoding.json_fields import Place
from banister.decoding.sampling import NEVER, log_sum
from banister.decoding.task import Work


class Allowance(NamedTuple):
    """How many nodes off the final path may be explored, and how far back a local search goes."""

    whole: int
    local: int
    window: int


# A small vocabulary spells a text in few ways and with many tokens, so it is searched further.
SMALL_VOCABULARY = 1024
_SMALL = Allowance(whole=1024, local=192, window=32)
_LARGE = Allowance(whole=384, local=32, window=8)
_SHORT_ANSWER = 48
# Free text is where this many tokens are allowed, or where the same ones are, step after step.
_WIDE = 1000
_FREE_RUN = 2
# A run of fewer tokens than this, such as digits, is still drawn whole unless it is long.
_WORDY = 64
_LONG_RUN = 16
# A fork is a node where the likeliest allowed token has less than this share. Between forks there
# is nothing to search, so where they are few, a search reaches this many times further.
_SURE = math.log(0.999)
_FEW_FORKS = 8
_FURTHER = 4
# A value of more bytes is not respelled, so it need not be held back from a stream.
_LONGEST_VALUE = 48


class _Spot(NamedTuple):
    """What the floor needs to know about one node of the path."""

    run: int
    place: Place | None
    size: int = 0
    """How many bytes the path has written."""
    forks: int = 0
    """How many of the nodes before this one are forks."""


class AdaptiveWalk(RejectionWalk):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        plan = self.plan
        self._large = len(plan.vocabulary) > SMALL_VOCABULARY
        self._allowance = _LARGE if self._large else _SMALL
        place = Place().after(plan.given[0].encode()) if plan.is_json else None
        self._spots = [_Spot(0, place)]
        self._whole = (
            bool(plan.constraint.grammars or plan.constraint.rules)
            and not plan.is_json
            and len(plan.root.cursor.closing()) <= _SHORT_ANSWER
        )
        self._first_expansion = self.tree.expansions
        self._pinned = False
        """The floor has passed a real choice, so a restart is no longer a fresh trial."""
        self._waste_before_local = 0
        self._search: tuple[int, int] | None = None
        """The depth of the loss that the present local search is about, and the waste before it."""
        self._estimates: dict[Node, list[float]] = {}
        self._respeller = Respeller(self.tree, None if self.greedy else self._coins)
        # Outside JSON a draw keeps to the model's distribution over the valid texts themselves.
        is_short = self._whole and self.greedy and plan.grammars[0].language is None
        self._respells = isinstance(plan, AnswerPlan) and (
            plan.is_json or (is_short and not plan.given[0])
        )
        self._departure: Node | None = None
        """The node at which the model has just drawn a token that the grammar refuses."""
        self._departed: set[int] = set()
        """The contexts at which the model has had its say."""

    def _advance(self) -> Work[None]:
        node = self.path[-1]
        if self._respells and node.index < 0 and node.context not in self._departed:
            # No edge led here, so no coin has yet been tossed for the tokens that are refused.
            self._departed.add(node.context)
            if node.open_tokens is None:
                if not node.expanded:
                    yield from self._expand()
                if node.overruled if self.greedy else not self.survives(node.valid_mass):
                    yield from self._respell()
        elif self._departure is None:
            yield from super()._advance()
        else:
            self._departure = None
            if not (yield from self._respell()):
                self.restart()

    def _expand(self) -> Work[None]:
        """Greedy JSON ends at its last bracket without a pass, since only blanks could follow."""
        node = self.path[-1]
        if self.greedy and self._respells and self.plan.is_json and self.plan.certain:
            last = self.plan.vocabulary.spell(node.cursor.written)[-1:]
            if last in (b"}", b"]") and node.cursor.reads(b"", to_end=True):
                node.add(Listing([END], [0.0], NEVER))
                node.expanded = True
                return
        yield from super()._expand()

    def _respell(self) -> Work[bool]:
        start = self._member_start()
        if start is None or start < self.anchor:
            return False
        spot = self._spots[len(self.path) - 1]
        lead = spot.size - spot.place.member - self._spots[start].size if spot.place else 0
        nodes = yield from self._respeller.respelled(self.path, start, lead, spot.place)
        if not nodes:
            return False
        del self.path[start + 1 :]
        for node in nodes[1:]:
            self.path.append(node)
            self._locate(node)
        self._go_local()
        self.floor, self._pinned, self.exact, self._search = len(self.path) - 1, True, False, None
        return True

    def _member_start(self) -> int | None:
        """The depth before the present JSON member or short answer, if that can be respelled."""
        depth = max(0, len(self.path) - 1 - (not self.path[-1].expanded))
        _, place, size, _ = self._spots[depth]
        if not self._respells or (place is None and not self._whole):
            return None
        start = size - place.member if place else 0
        if (place.scalar if place else size) > _LONGEST_VALUE:
            return None
        found = max(0, bisect_right(self._spots, start, hi=depth + 1, key=lambda s: s.size) - 1)
        while isinstance(self.path[found].cursor, HealingCursor):
            if (found := found + 1) > depth:
                return None
        return found

    def unsettled_from(self) -> int:
        is_free = self.path[self.floor].width >= _WORDY and self._spots[self.floor].run > 0
        start = None if is_free else self._member_start()
        return self.floor if start is None else min(start, self.floor)

    def searching(self) -> bool:
        return self.restarts > 0 if self._whole else self._search is not None

    def choose(self, node: Node) -> Work[int | None]:
        weights = node.weights()
        estimates = self._estimates.pop(node, None)
        if estimates and len(estimates) == len(weights) and max(estimates) > NEVER:
            weights = estimates
        return self.pick(node, weights)

    def arrived(self, node: Node, loss: float) -> None:
        depth = len(self.path) - 1
        spot = self._locate(node)
        if self._whole and self._is_long(node, spot):
            self._go_local()
        if not self._whole and node.is_live():
            loose = node in self._estimates or self._is_loose(node, spot)
            self._raise_floor(depth if loose else self._window_start(spot))
        super().arrived(node, loss)
        if (
            spot.place
            and spot.place.scalar < 0
            and node.context not in self._departed
            and node is self.path[-1]
            and self._respeller.splits_a_number(self.path)
        ):
            self._departed.add(node.context)
            self._departure = node

    def rejects(self, node: Node, loss: float) -> bool:
        if not super().rejects(node, loss):
            return False
        if (
            (loss == NEVER and node.is_live())
            or node.context in self._departed
            or not self._respells
        ):
            return True
        self._departed.add(node.context)
        if node.overruled or not self.greedy:
            self._departure = node
        return self._departure is None

    def refused(self, node: Node, index: int) -> None:
        ends = node.tokens[index] in self.plan.vocabulary.end_tokens
        if ends and self.tree.refused_text is not None and self._may_start_over():
            self._start_over(self.tree.refused_text)
            return
        if node.cramped and (self.greedy or not self._whole):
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
        depth = len(self.path) - 1
        if depth == self.floor:
            return
        waste = self._waste()
        if not self._whole and self._search is None:
            if self._exhausted(waste) and self.path[-1].is_live():
                self.exact = False
                self._raise_floor(depth)
                return
            self._search = depth, waste
        super().restart()
        if self._exhausted(waste):
            self.exact = False
            self._estimates = estimate_weights(self.plan, self.path[-1])
            self._go_local()
            self._search = None

    def _waste(self) -> int:
        return self.tree.expansions - self._first_expansion - len(self.path)

    def _exhausted(self, waste: int) -> bool:
        allowance = self._allowance
        if 2 * self.passes >= self.max_passes:
            return True
        if self._whole:
            return waste >= allowance.whole
        if self._search is not None and waste - self._search[1] >= allowance.local:
            return True
        return waste - self._waste_before_local >= 2 * allowance.local + len(self.path) // 4

    def _go_local(self) -> None:
        if self._whole:
            self._whole = False
            self._waste_before_local = self._waste()

    def _raise_floor(self, depth: int) -> None:
        self.settle_forced()
        if depth > self.floor:
            self.floor, self._pinned = depth, True
        if self._search is not None and self.floor >= self._search[0]:
            self._search = None

    def _locate(self, node: Node) -> _Spot:
        del self._spots[len(self.path) - 1 :]
        run, place, size, forks = self._spots[-1]
        parent = self.path[-2]
        logprobs = [*parent.logprobs, parent.rest]
        forks += parent.expanded and max(logprobs) - log_sum(logprobs) < _SURE
        same = node.width > 1 and node.shape == parent.shape and node.token >= 0
        data = self.plan.vocabulary.spell(node.cursor.written)
        self._spots.append(
            _Spot(run + 1 if same else 0, place and place.after(data), size + len(data), forks)
        )
        return self._spots[-1]

    def _window_start(self, spot: _Spot) -> int:
        """The depth of the oldest fork that a local search may still go back to."""
        depth, window = len(self.path) - 1, self._allowance.window
        oldest = max(1, spot.forks - window + 1)
        after = bisect_left(self._spots, oldest, key=lambda each: each.forks)
        return min(depth - window, max(after - 1, depth - _FURTHER * window))

    def _is_long(self, node: Node, spot: _Spot) -> bool:
        if node.width >= _WIDE or (self.greedy and node.cramped):
            return True
        wordy = self._large and node.width >= _WORDY
        if 0 < spot.forks <= _FEW_FORKS and not wordy:
            return len(self.path) > _FURTHER * _SHORT_ANSWER
        if len(self.path) > _SHORT_ANSWER:
            return True
        if self.plan.has_prefix_rules or (self.plan.budget <= _SHORT_ANSWER and not self._large):
            return False
        if wordy:
            return spot.run >= _FREE_RUN
        # A counted run, such as twenty digits, draws nearer its end with each token.
        before = self.path[-2].cursor
        return spot.run >= _LONG_RUN and len(node.cursor.closing()) >= len(before.closing())

    def _is_loose(self, node: Node, spot: _Spot) -> bool:
        """Whether the branches before this node differ in nothing worth going back for."""
        if node.cramped:
            return True
        if self.plan.has_prefix_rules or isinstance(node.cursor, HealingCursor):
            return False
        if spot.place is None:
            return spot.run >= _FREE_RUN
        if spot.place.scalar <= 0 or node.width >= _WIDE:
            return True
        parent, spell = self.path[-2], self.plan.vocabulary.spell
        rivals = [token for token in parent.tokens if token >= 0 and token != node.token]
        if spot.place.letters == 0:
            # An opening quote is a choice only against a value of another kind.
            return all(b'"' in text for token in rivals if (text := spell([token]).strip()))
        # Where rivals meet again in a value that goes on, they would all pay the next loss.
        goes_on = (
            node.cursor.reads(b"0") if spot.place.letters < 0 else node.cursor.forced()[:1] != b'"'
        )
        glances = map(parent.cursor.glance, rivals)
        return goes_on and any(each and each.key == node.cursor.key for each in glances)

    def _may_start_over(self) -> bool:
        """Late in the allowance, a refused ending is masked instead: the text may just be short."""
        return not self._whole and 4 * self.passes < 3 * self.max_passes

    def _start_over(self, refused: str | None) -> None:
        """After a late refusal: to just before the fault if a rule names one, else all the way."""
        depth = self._blamed(self.plan.constraint.rejected_at(refused) if refused else None)
        if depth is not None:
            self.path[depth - 1].bounds[self.path[depth].index] = NEVER
            self.tree.complete = False
            del self.path[depth:]
        self.restarts += 1
        self.go_back(self.anchor if depth is None else max(0, depth - self._allowance.window))
        self._pinned = self.floor > 0
        self.exact = not (self.greedy or self._pinned)
        self._estimates.clear()
        self._search = None
        self._waste_before_local = self._waste()
