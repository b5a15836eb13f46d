"""The tree of prefixes that every left-to-right method walks.

It learns from the model and the constraint, and keeps what it learns between trials and draws.
Where to go next is the walk's business.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from banister.decoding.budget import Refusal
from banister.decoding.causal.course import LISTED
from banister.decoding.causal.cursors import END, HealingCursor, HoleCursor
from banister.decoding.causal.node import Node
from banister.decoding.causal.outcome import cut_at
from banister.decoding.causal.plan import Plan, whole_characters
from banister.decoding.causal.reader import Reader
from banister.decoding.causal.rows import Listing
from banister.decoding.causal.speculation.drafts import Speculation
from banister.decoding.fields.places import cut_fields
from banister.decoding.result import cut_short
from banister.decoding.sampling import NEVER, log_sum
from banister.decoding.task import Work
from banister.engine.masks.token_sets import TokenSet

# Refusals at one node before its tokens are ruled out in groups.
_SINGLE_REFUSALS = 2
# What the grammar's refusals at one node may cost, in rough units of work, before only the known
# closing stays open there. A node with few tokens is spared, since trying them all is cheap.
_MOST_WORK = 192
_WORK = {Refusal.INVALID: 1, Refusal.TOO_LONG: 8, Refusal.UNDECIDED: 96}
_FEW_TOKENS = 400
# In a programming language's hole, each refusal for lack of room has cost a search of the given
# text. After this many in one tree, the first at any node leaves only the known closing open.
_TIGHT_SEARCHES = 64


class Tree:
    def __init__(
        self, plan: Plan, reader: Reader, lazy_mass: float | None = None, allow_cut: bool = False
    ) -> None:
        self.plan = plan
        self.reader = reader
        reader.open(plan.root.context)
        self.speculation = Speculation(plan, reader)
        self.expansions = 0
        self.refusals = 0
        self._tight_searches = 0
        self.complete = True
        """No edge was dropped that might lead to a valid text."""
        self._lazy_mass = lazy_mass
        self.refused_text: str | None = None
        """The finished text that the last `child` call found invalid, if that is what it found."""
        self.last_refused: str | None = None
        # A cut text cannot be returned unless validators take it, and they must not be run on it.
        self._guards_validators = plan.constraint.has_validators and not allow_cut
        # Each of several end tokens asks about the same text, and a checker may be slow.
        self._accepts = cache(plan.accepts)

    def expand(self, path: Sequence[Node], ahead: Callable[[], Iterable[int]]) -> Work[None]:
        """Lists the edges of the path's last node."""
        node, course = path[-1], None
        if self.reader.writes_ahead:
            course = self.plan.course(path, self._open(node))
        elif self.reader.will_wait_for(node.context):
            node.cursor.prepare()
        row = yield from self.reader.row(node.context, ahead, course, partial(self._mask, node))
        allowed = course.allowed if course else self._open(node)
        node.uniforms = self.reader.uniforms(node.context)
        node.width, node.shape = len(allowed), allowed.digest()
        node.add(row.top(allowed, LISTED))
        node.expanded, node.likeliest = True, row.likeliest
        self.expansions += 1
        self.speculation.learn(node)
        if isinstance(node.cursor, HealingCursor):
            if not node.tokens:  # The given text stands even if the model would never write it.
                node.add(Listing(node.cursor.closing()[:1], [0.0], NEVER))
        elif row.likeliest not in allowed:
            node.overruled = True
            if not node.cursor.left:
                [wanted] = row.top(node.cursor.wanted(), 1).tokens or [END]
                node.crowded_out = None if wanted == END or wanted in allowed else wanted
        if not node.width and not self.plan.vocabulary.end_tokens:
            node.add(Listing([END], [0.0], NEVER))
        self.plan.add_exits(node, row)
        if self._lazy_mass is not None and self.plan.has_prefix_rules:
            yield from self._check_likeliest(path, self._lazy_mass)

    def list_more(self, node: Node, uniform: float | None = None) -> Work[None]:
        """Takes edges out of the rest: one drawn by `uniform`, or else the next likeliest."""
        row = yield from self.reader.row(node.context)
        unlisted = self._open(node)
        unlisted.remove(token for token in node.tokens if token >= 0)
        node.add(row.top(unlisted, LISTED) if uniform is None else row.draw(unlisted, uniform))

    def child(self, path: Sequence[Node], index: int) -> Work[Node | Refusal]:
        """The node behind an edge of the path's last node. A refused edge's bound becomes 0."""
        node = path[-1]
        self.refused_text = None
        if index in node.children:
            return node.children[index]
        token = node.tokens[index]
        cursor = self.plan.step_along(path, token)
        if isinstance(cursor, Refusal):
            self._refuse(node, index, cursor)
            if cursor is Refusal.TOO_LONG and self._tires_of_searching(node):
                yield from self._ban(node, self._all_but_closing(node))
            elif cursor is Refusal.UNDECIDED or node.refusals > _SINGLE_REFUSALS:
                yield from self._ban(node, self._doomed_with(node, token, cursor))
            return cursor
        child = Node(cursor, token, index)
        if (cursor.done or self.plan.has_prefix_rules) and not self.obeys([*path, child]):
            self._refuse(node, index, Refusal.INVALID)
            if node.refusals > _SINGLE_REFUSALS and cursor.written == (token,):
                yield from self._ban(node, self._refused_alike(path, token))
            return Refusal.INVALID
        yield from self.plan.enter(path, child)
        if cursor.hole != node.cursor.hole and not cursor.done:
            self.reader.open(child.context)
        node.children[index] = child
        return child

    def obeys(self, path: Sequence[Node]) -> bool:
        """Whether the rules beyond the grammar allow the path."""
        text = self.plan.text(path)
        if not path[-1].cursor.done:
            return self._can_continue(text)
        if self._guards_validators and (offset := cut_at(self.plan, path)) is not None:
            raise cut_short(cut_fields(text.encode(), offset))
        self.refused_text = None if self._accepts(text) else text
        self.last_refused = self.refused_text or self.last_refused
        return self.refused_text is None

    def back_up(self, path: Sequence[Node], floor: int) -> None:
        """Brings the bounds along `path[floor:]` up to date."""
        for depth in range(len(path) - 1, floor, -1):
            node, parent = path[depth], path[depth - 1]
            if node.index < 0:
                continue
            bound = min(parent.bounds[node.index], node.total())
            parent.bounds[node.index] = bound
            if node.cramped and node.index == 0 and bound < -math.log(2):
                parent.crowded_out = node.token

    def _can_continue(self, text: str) -> bool:
        return all(rule.can_continue(text) for rule in self.plan.constraint.rules)

    def _refuse(self, node: Node, index: int, refusal: Refusal) -> None:
        node.bounds[index] = NEVER
        node.refusals += 1
        self.refusals += 1
        if refusal is Refusal.INVALID:
            node.overruled |= index == 0
        else:
            # Of several, a token that is more than blanks says most about what was lost.
            known = node.crowded_out
            if known is None or (known >= 0 and self.plan.vocabulary.spell([known]).isspace()):
                node.crowded_out = node.tokens[index]
            self.complete &= refusal is Refusal.TOO_LONG

    def _open(self, node: Node) -> TokenSet:
        return self.plan.allowed(node) if node.open_tokens is None else node.open_tokens.copy()

    def _mask(self, node: Node, context: int) -> TokenSet | None:
        return self._open(node) if context == node.context else self.speculation.mask(context)

    def _doomed_with(self, node: Node, token: int, why: Refusal) -> NDArray[np.intp] | None:
        """Tokens to give up along with one that the cursor refused."""
        node.work += _WORK[why]
        if node.work < _MOST_WORK or (node.width < _FEW_TOKENS and why is not Refusal.UNDECIDED):
            return node.cursor.alike(token) if token >= 0 else None
        return self._all_but_closing(node)

    def _tires_of_searching(self, node: Node) -> bool:
        """Counts one refusal for lack of room."""
        in_code = self.plan.grammars[0].language not in (None, "json")
        self._tight_searches += in_code and isinstance(node.cursor, HoleCursor)
        return self._tight_searches > _TIGHT_SEARCHES

    def _all_but_closing(self, node: Node) -> NDArray[np.intp]:
        self.complete = False
        doomed = np.ones(len(self.plan.vocabulary), np.bool_)
        listed = [node.tokens[index] for index in node.children if node.tokens[index] >= 0]
        doomed[[*listed, *node.cursor.closing()[:1], *self.plan.vocabulary.end_tokens]] = False
        return doomed.nonzero()[0]

    def _refused_alike(self, path: Sequence[Node], token: int) -> NDArray[np.intp] | None:
        """The tokens that share the shortest start of `token` that the rules refuse."""
        if isinstance(path[-1].cursor, HealingCursor):
            return None
        before, data = self.plan.data(path), self.plan.vocabulary.spell([token])
        for length in range(1, len(data)):
            if not self._can_continue(whole_characters(before + data[:length])):
                return self.plan.prompter.starting_with(data[:length])
        return self.plan.prompter.starting_with(data)

    def _ban(self, node: Node, tokens: NDArray[np.intp] | None) -> Work[None]:
        if tokens is None or len(tokens) < 2:
            return
        allowed = self._open(node).flags()
        allowed[tokens] = False
        node.open_tokens = TokenSet.from_flags(allowed)
        for index, token in enumerate(node.tokens):
            if token >= 0 and not allowed[token]:
                node.bounds[index] = NEVER
        if node.rest > NEVER:
            yield from self.list_more(node)

    def _check_likeliest(self, path: Sequence[Node], share: float) -> Work[None]:
        """AdapTrack's lazy check: from the top, until `share` of what may be valid is valid."""
        node, valid, index = path[-1], NEVER, 0
        while (unchecked := log_sum(node.weights()[index:])) > NEVER:
            if valid > NEVER and math.exp(valid - log_sum([valid, unchecked])) >= share:
                node.bounds[index:] = [NEVER] * (len(node.tokens) - index)
                node.rest = NEVER
                self.complete = False
            elif index == len(node.tokens):
                yield from self.list_more(node)
            else:
                if node.bounds[index] > NEVER:
                    yield from self.child(path, index)
                valid = log_sum([valid, node.weights()[index]])
                index += 1
