"""One draw from the tree. As it stands this is masking; the other methods say when to go back."""

import math
import random
from contextlib import suppress
from typing import Any

from banister.decoding.budget import Refusal
from banister.decoding.causal.node import Node, draw_index
from banister.decoding.causal.outcome import confidence, note_logprobs
from banister.decoding.causal.reader import OutOfPasses, OutOfTime
from banister.decoding.causal.transcript import Transcript
from banister.decoding.causal.tree import Tree
from banister.decoding.sampling import NEVER
from banister.decoding.shortening import token_at
from banister.decoding.task import Task, Work
from banister.errors import CutShort, LimitExceeded, Unsatisfiable

# A loss smaller than this is rounding in the model's row.
NOISE = 1e-6
# At temperature 0, a branch must be this much heavier to win over a likelier token. Otherwise ties
# would go to shorter texts, which have paid for fewer tokens.
_TIE = 0.05
# Refused tokens cost no pass, so they have their own limit: this many for each pass allowed.
_REFUSALS_PER_PASS = 16
# The default `max_passes` allows for this many tokens, and grows with a longer text. Repetition
# counts as going round in circles only once it is this long.
USUAL_TOKENS = 512
PASSES_PER_TOKEN = 4


class Walk:
    """`path` runs from the root to the present node.

    It goes back no further than `path[floor]` unless everything beyond that is dead, and never
    further than `path[anchor]`: a valid ending is known there, so the text up to it is settled.
    """

    def __init__(
        self, tree: Tree, task: Task[Any], rng: random.Random, max_passes: int, lead: str = ""
    ) -> None:
        self.tree = tree
        self.plan = tree.plan
        self.task = task
        self.rng = rng
        # With coins drawn apart from tokens, a seed gives masking's text until a trial is rejected.
        self._coins = random.Random(rng.random())
        self.max_passes = max_passes
        self.greedy = task.options.temperature == 0
        self.path = [self.plan.root]
        self.floor = 0
        self.anchor = 0
        self.exact = False
        self.shortened = False
        self.restarts = 0
        self.valid_mass: float | None = None
        """Set by a method that knows it better than its path does."""
        self.transcript = Transcript(self.plan.root, self.plan.vocabulary, lead)
        self._first_pass = tree.reader.passes
        self._first_refusal = tree.refusals
        self._next_anchor = 0
        self._stranded: list[Node] | None = None
        self._longest = USUAL_TOKENS

    @property
    def passes(self) -> int:
        return self.tree.reader.passes - self._first_pass

    def run(self) -> Work[None]:
        """Leaves `path` at the end of a valid text."""
        self.tree.reader.limit = self.pass_limit()
        try:
            while not self.path[-1].cursor.done:
                if self.task.out_of_time():
                    self.close(f"within timeout={self.task.options.timeout} seconds")
                elif (
                    self.tree.refusals - self._first_refusal > _REFUSALS_PER_PASS * self.max_passes
                ):
                    raise OutOfPasses
                elif self._goes_in_circles():
                    self.close("before the model began to repeat itself")
                else:
                    with suppress(OutOfTime):
                        yield from self._advance()
        except OutOfPasses:
            self.out_of_passes()
        self.tree.reader.limit = None
        yield from self._report(len(self.path))

    def _advance(self) -> Work[None]:
        node = self.path[-1]
        if not node.expanded:
            yield from self._expand()
        if not node.is_live():
            self.dead_end()
            return
        index = yield from self.choose(node)
        if index is None:
            return
        node = self.path[-1]
        child = yield from self.tree.child(self.path, index)
        if isinstance(child, Refusal):
            self.refused(node, index)
            return
        self.path.append(child)
        if not (child.expanded or child.cursor.done):
            yield from self._expand()
        self.arrived(child, child.total() - node.bounds[index])

    def _expand(self) -> Work[None]:
        if len(self.path) > self._longest and self.task.options.max_passes is None:
            self.max_passes += PASSES_PER_TOKEN
            self.tree.reader.limit = self.pass_limit()
        self._longest = max(self._longest, len(self.path))
        self._raise_anchor()
        self.tree.reader.settled = self.path[self.unsettled_from()].context
        yield from self._report(self.anchor + 1)
        yield from self.tree.expand(self.path, self._ahead)

    def _goes_in_circles(self) -> bool:
        """Whether an answer with no budget has said the same over and over, and got no nearer."""
        path = self.path
        if self.task.options.max_tokens is not None or len(path) % 64:
            return False
        for span in (USUAL_TOKENS, 4 * USUAL_TOKENS):
            if len(path) > span:
                recent = "".join(chr(node.token + 1) for node in path[-span:] if node.token >= 0)
                # The text is periodic if its first three quarters come again, shifted.
                if recent.find(recent[: span * 3 // 4], 1) > 0:
                    return len(path[-1].cursor.closing()) >= len(path[-span].cursor.closing())
        return False

    def _report(self, settled: int) -> Work[None]:
        if self.tree.reader.reports:
            yield from note_logprobs(self.plan, self.tree.reader, self.path)
        if self.task.streams:
            yield from self.transcript.update(self.path, settled)
        else:
            self.transcript.follow(self.path)

    def _raise_anchor(self) -> None:
        floor = max(self.anchor, self.unsettled_from())
        if self.plan.certain:
            self.anchor = floor
        elif floor >= self._next_anchor and not self.plan.constraint.rules:
            # A late rule reads the whole text, so it is asked less often as the text grows.
            self._next_anchor = floor + 3 + (floor + len(self.path[floor].cursor.closing())) // 16
            if self.path[floor].cursor.ending() is not None:
                self.anchor = floor

    def _ahead(self) -> dict[int, float]:
        floor = self.path[self.floor] if self.searching() else None
        return self.tree.speculation.contexts(self.path[-1], floor)

    # What the methods override.

    def pass_limit(self) -> int | None:
        return self._first_pass + self.max_passes

    def unsettled_from(self) -> int:
        """The depth of the last node that the method will keep, unless it meets a dead end."""
        return self.floor

    def searching(self) -> bool:
        """Whether other branches are likely to be tried soon."""
        return False

    def choose(self, node: Node) -> Work[int | None]:
        """An edge of the last node, after any move back along the path; None to be asked again."""
        return self.pick(node, node.weights())

    def arrived(self, node: Node, loss: float) -> None:
        """The path reached `node`, whose bound is `loss` below what its parent assumed."""
        if node.is_live():
            self.floor = len(self.path) - 1

    def refused(self, node: Node, index: int) -> None:
        """An edge of `node`, the path's last, turned out to be invalid."""

    def confidence(self) -> dict[str, float]:
        return confidence(self.plan, self.path)

    def out_of_passes(self) -> None:
        self.close(f"within max_passes={self.max_passes}")

    def dead_end(self) -> None:
        """Nothing that the model can write at the path's last node ends valid."""
        self.note_stranded()
        depth = len(self.path) - 1
        if depth > (self.floor if self.plan.certain else self.anchor):
            self.go_back(depth - 1)
        elif depth or self._stranded:
            # The text so far is settled or the budget is to blame, so the grammar has to end it.
            if self._stranded and self._stranded[: depth + 1] == self.path:
                self.path = self._stranded
            self.close()
        else:
            raise self.nothing_valid()

    # What they share.

    def pick(self, node: Node, weights: list[float]) -> Work[int | None]:
        """The heaviest or a drawn edge; the last weight is that of the unlisted rest."""
        rest = len(weights) - 1
        if self.greedy:
            # The rest is many branches, none heavier than the lightest listed token.
            if rest and weights[rest] > NEVER:
                weights[rest] += min(0.0, min(node.logprobs) - node.rest)
            least = max(weights) - _TIE
            index = next(index for index, weight in enumerate(weights) if weight >= least)
        else:
            index = draw_index(weights, node.uniform(self.rng))
        if index == rest:
            yield from self.tree.list_more(node, None if self.greedy else node.uniform(self.rng))
            if len(node.tokens) == rest:
                return None
        return index

    def note_stranded(self) -> None:
        """Remembers the first text that ran out of tokens, to close it if nothing else ends."""
        if self._stranded is None and self.path[-1].cramped:
            self._stranded = self.path.copy()

    def survives(self, loss: float) -> bool:
        """True with probability exp(loss)."""
        return loss > -NOISE or self._coins.random() < math.exp(loss)

    def go_back(self, depth: int) -> None:
        self.tree.back_up(self.path, depth)
        del self.path[depth + 1 :]
        self.floor = min(self.floor, depth)
        self._next_anchor = min(self._next_anchor, depth + 3)

    def settle_forced(self) -> None:
        """Raises the floor over nodes that have only one way on, which changes no draw."""
        while self.floor < len(self.path) - 1 and self.path[self.floor].has_one_way():
            self.floor += 1

    def close(self, limit: str | None = None) -> None:
        """Ends the text by the shortest way that the grammar knows, without the model."""
        self.shortened, self.exact = True, False
        if not self.task.may_close:
            raise CutShort(
                f"the model finished no valid text {limit or 'within max_tokens'}"
                f"{self._last_refusal()}; give it more room, or pass allow_cut=True to let the "
                "check judge a text that the grammar has closed"
            ) from None
        ending = self.path[-1].cursor.ending(search=True)
        if ending is None:
            del self.path[self.anchor + 1 :]
            ending = self.path[-1].cursor.ending(search=True)
        for token in ending or ():
            cursor = self.path[-1].cursor.step(token)
            assert not isinstance(cursor, Refusal)
            self.path.append(Node(cursor, token))
        if ending is not None and self.tree.obeys(self.path):
            return
        if limit is None:
            raise self.nothing_valid()
        raise LimitExceeded(
            f"found no valid text {limit}{self._last_refusal()}; raise it, or loosen the constraint"
        ) from None

    def nothing_valid(self) -> Exception:
        if not self.tree.complete:
            return LimitExceeded(
                f"found no valid text among the tokens tried{self._last_refusal()}; raise "
                "max_tokens or lazy_mass"
            )
        return Unsatisfiable(
            "no valid text within max_tokens has any probability: each is refused by the "
            f"constraint, or scored minus infinity or NaN by the model{self._last_refusal()}"
        )

    def _last_refusal(self) -> str:
        text = self.tree.last_refused
        why = None if text is None else self.plan.constraint.why_rejected(text)
        return f" (the last one was refused: {why})" if why else ""

    def start(self, length: int) -> str:
        """The text up to the end of the path's first `length` tokens."""
        return self.plan.text(self.path[: length + 1])

    def _blamed(self, offset: int | None) -> int | None:
        """The depth of the last token that the model picked, up to a blamed character."""
        index = token_at(offset, len(self.path) - 1, self.start)
        depths = () if index is None else range(index + 1, 0, -1)
        return next((depth for depth in depths if self.path[depth].index >= 0), None)
