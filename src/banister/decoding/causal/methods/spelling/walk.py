"""Before going back, tries whether the model's own text is another spelling of a valid value."""

from contextlib import suppress
from typing import Any

from banister.decoding.budget import Refusal
from banister.decoding.causal.cursors import END, HealingCursor
from banister.decoding.causal.methods.local import LocalWalk
from banister.decoding.causal.methods.spelling.choices import meant_choice
from banister.decoding.causal.methods.spelling.respelling import NoRoom, Respeller, spelling_nodes
from banister.decoding.causal.methods.trail import WORDY
from banister.decoding.causal.node import RESPELLED, Node
from banister.decoding.causal.plan import AnswerPlan
from banister.decoding.causal.rows import Listing
from banister.decoding.options import BadArgument
from banister.decoding.sampling import NEVER
from banister.decoding.task import Work

# A value of more bytes is not respelled, so it need not be held back from a stream.
_LONGEST_VALUE = 48


class RespellingWalk(LocalWalk):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        plan = self.plan
        self._respeller = Respeller(self.tree, None if self.greedy else self._coins)
        # Outside JSON a draw keeps to the model's distribution over the valid texts themselves.
        is_short = self.whole and self.greedy and plan.grammars[0].language is None
        self._respells = isinstance(plan, AnswerPlan) and (
            plan.is_json or (is_short and not plan.given[0])
        )
        self._choices = plan.grammars[0].choices if plan.certain else ()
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
        spot = self.trail[len(self.path) - 1]
        lead = spot.size - spot.place.member - self.trail[start].size if spot.place else 0
        if nodes := (yield from self._respeller.respelled(self.path, start, lead, spot.place)):
            self.rewrite(start + 1, nodes[1:])
        return bool(nodes) or (yield from self._interpret())

    def _interpret(self) -> Work[bool]:
        """The first departure from a list of choices may show which of them is meant."""
        plan, choices, self._choices = self.plan, self._choices, ()
        if not choices or isinstance(plan.root.cursor, HealingCursor):
            return False
        with suppress(NoRoom, BadArgument):  # A small vocabulary may not spell every choice.
            meant = yield from meant_choice(plan, self.tree.reader, choices, self._respeller.prompt)
            if meant and (nodes := spelling_nodes(plan, plan.root, meant.choice.encode())):
                end = nodes[-1].cursor.step(END)
                assert not isinstance(end, Refusal)
                nodes[0].credit, self.valid_mass = meant.logprob, meant.valid_mass
                self.rewrite(1, [*nodes, Node(end, END, RESPELLED)])
                return True
        return False

    def _member_start(self) -> int | None:
        """The depth before the present JSON member or short answer, if that can be respelled."""
        depth = max(0, len(self.path) - 1 - (not self.path[-1].expanded))
        place, size = self.trail[depth].place, self.trail[depth].size
        if not self._respells or (place is None and not self.whole):
            return None
        if (place.scalar if place else size) > _LONGEST_VALUE:
            return None
        found = self.trail.depth_at(size - place.member if place else 0, depth)
        while isinstance(self.path[found].cursor, HealingCursor):
            if (found := found + 1) > depth:
                return None
        return found

    def unsettled_from(self) -> int:
        is_free = self.path[self.floor].width >= WORDY and self.trail[self.floor].run > 0
        start = None if is_free else self._member_start()
        return min(super().unsettled_from(), self.floor if start is None else start)

    def arrived(self, node: Node, loss: float) -> None:
        super().arrived(node, loss)
        if (
            node is self.path[-1]
            and (place := self.trail[-1].place)
            and place.scalar < 0
            and node.context not in self._departed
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
