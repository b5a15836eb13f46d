"""Lets the model finish a value in its own spelling, and writes the valid one that says the same.

Masking would take whatever is left of `"8,629.50"` once the comma is refused. Instead the model
writes on freely to the value's end, and the path moves to the first of that text's `readings` that
the grammar takes. The model then reads the valid spelling, as if it had written that.
"""

import copy
import json
import math
import random
import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from banister.decoding.budget import Refusal
from banister.decoding.causal.methods.spelling.scalars import END_MARK, Opening, Scalar, find_scalar
from banister.decoding.causal.node import RESPELLED, Node
from banister.decoding.causal.plan import Plan
from banister.decoding.causal.rows import Row, every_token
from banister.decoding.causal.tree import Tree
from banister.decoding.fields.places import BLANKS, Place
from banister.decoding.options import BadArgument
from banister.decoding.sampling import log_sum
from banister.decoding.task import Work
from banister.engine.masks.token_sets import TokenSet

# The most tokens that the model may write freely.
_LONGEST_RUN = 40
# A key that is required shows among so many tokens of the shortest ending.
_NEAR = 256
# After a comma that ends a member, models give a digit far less than this.
_COPYING = 0.01


class NoRoom(Exception):
    """The budget is too small for the valid spelling."""


class Respeller:
    def __init__(self, tree: Tree, rng: random.Random | None) -> None:
        self._tree = tree
        self._plan = tree.plan
        self._rng = rng
        self._left_out: set[tuple[object, str]] = set()
        self.respellings: list[tuple[str, str]] = []
        """Values as the model wrote them, each with its valid spelling."""

    @cached_property
    def prompt(self) -> str:
        tokens = self._plan.contexts.tokens(self._plan.root.context)
        return self._plan.vocabulary.spell(tokens).decode(errors="ignore")

    def respelled(
        self, path: Sequence[Node], start: int, lead: int, place: Place | None
    ) -> Work[list[Node]]:
        """Nodes from `path[start]` on that write the value which the model wants at the path's end.

        The value's member starts `lead` bytes after that node, or within given text before it.
        `place` is None outside JSON. There are no nodes if the model's text has no valid reading.
        """
        plan, node, spell = self._plan, path[-1], self._plan.vocabulary.spell
        given = plan.data(path[: start + 1])[lead:] if lead < 0 else b""
        written = given + b"".join(spell(each.cursor.written) for each in path[start + 1 :])
        before, member = written[: max(0, lead)], written[max(0, lead) :]
        own: list[int] = []
        context, logprob, mark = node.context, 0.0, ""
        choices = TokenSet.from_flags(~plan.allowed(node).flags())
        while len(own) < _LONGEST_RUN and not mark and self._tree.reader.can_read(context):
            row = yield from self._tree.reader.row(context)
            drawn = row.draw(choices, self._rng.random()) if self._rng else row.top(choices, 1)
            tokens, logprobs = drawn.tokens, drawn.logprobs
            if place and (place.in_object or not place.container):
                # Where the comma itself is refused, masking might have gone on with the digits.
                masked = spell(node.tokens[:1]) if spell(own) == b"," else b""
                if rest := self._rest_of_number(member + spell(own), row, masked):
                    tokens, logprobs = plan.prompter.cut(rest), [0.0]
            own += tokens
            mark = "" if spell(tokens) else END_MARK
            scalar = find_scalar((member + spell(own)).decode(errors="ignore") + mark, place)
            if scalar is None or not tokens:
                break
            opening = Opening(path[start].cursor, given, before + scalar.head.encode(), bool(place))
            if not (opening.takes() and (scalar.ended or opening.may_take(scalar.text))):
                break
            if scalar.ended:
                try:
                    return self._rewritten(path[start:], opening, scalar, logprob)
                except NoRoom:
                    node.crowded_out = own[0]
                    break
            logprob += logprobs[0]
            context = plan.contexts.extend(context, tokens)
            choices = every_token(row.size)
        return []

    def splits_a_number(self, path: Sequence[Node]) -> bool:
        """Whether the comma that the path ends with may lie within a number of the prompt."""
        row = self._tree.reader.cached(path[-1].context)
        if row is None or path[-1].valid_mass > math.log1p(-_COPYING):
            return False
        data = b"".join(self._plan.vocabulary.spell(node.cursor.written) for node in path[-16:])
        return bool(self._rest_of_number(data, row))

    def _rest_of_number(self, data: bytes, row: Row, masked: bytes = b"") -> bytes:
        """What follows `5,` in the prompt's `5,296.30`, if the model half wants it, or `masked`.

        The model wrote the comma because it was copying, but then sees JSON's comma in it.
        """
        if not (number := re.search(rb"(?<![\d,.])\d[\d,]*,\Z", data)):
            return b""
        pattern = rf"(?<![\d,.]){number[0].decode()}((?:\d\d\d?,)*\d{{3}}(?:\.\d+)?)"
        rests = {rest.encode() for rest in re.findall(pattern, self.prompt)}
        chances = {}
        for rest in sorted(rests):
            starts = [rest[:end] for end in (1, 2, 3)]
            tokens = [int(token) for each in starts for token in self._plan.prompter.spelled(each)]
            chances[rest] = 1.0 if masked in starts else math.exp(log_sum(row.logprobs(tokens)))
        likely = [rest for rest, chance in chances.items() if chance > _COPYING]
        # Between two numbers that start alike, the model chooses digit by digit.
        return (
            likely[0] if len(likely) == 1 else max(likely, key=chances.__getitem__, default=b"")[:1]
        )

    def _rewritten(
        self, path: Sequence[Node], opening: Opening, scalar: Scalar, logprob: float
    ) -> list[Node]:
        def writing(value: bytes) -> list[Node]:
            return self._writing(path, (opening.head + value)[len(opening.given) :], logprob)

        if (spelling := opening.spelling(scalar, self.prompt)) is not None:
            self.respellings.append((scalar.text, spelling.decode()))
            # The model picks the token that ends the value, which may hold more than a quote.
            quote = b'"' if opening.is_json and spelling.startswith(b'"') else b""
            enders = quote or (b",}]" + BLANKS) * opening.is_json
            nodes = writing(spelling.removesuffix(quote))
            return nodes and [*nodes, self._ending(nodes[-1], enders)]
        if scalar.is_nothing and scalar.key and not opening.given:
            return self._without_member(
                path, opening.head.removesuffix(scalar.head.encode()), scalar
            )
        start = opening.start(scalar, self.prompt)
        nodes = writing(start) if start else []
        # Where the model stands at that start already, it has nothing to add.
        return nodes if nodes and nodes[-1].index == RESPELLED else []

    def _without_member(self, path: Sequence[Node], before: bytes, value: Scalar) -> list[Node]:
        """Leaves out an optional key for which the model has nothing. It still reads its text."""
        if not (nodes := self._writing(path, before, 0.0)):
            return []
        last, said = nodes[-1], json.dumps(value.text) if value.quoted else value.text
        unwritten = self._plan.prompter.encode_text(value.head + said)
        closing, mark = last.cursor.closing(), (last.cursor.key, value.key)
        if (
            value.key.encode() in self._plan.vocabulary.spell(closing[:_NEAR])
            or len(closing) + len(unwritten) > last.cursor.left
            or mark in self._left_out
        ):
            return []
        self._left_out.add(mark)
        node = _twin(last)
        # The budget also keeps the text within the model's context.
        node.cursor.left -= len(unwritten)
        node.context = self._plan.contexts.extend(last.context, unwritten)
        return [*nodes, node]

    def _writing(self, path: Sequence[Node], data: bytes, logprob: float) -> list[Node]:
        """As much of `path` as spells a start of `data`, and then nodes for the rest."""
        nodes, spell = [path[0]], self._plan.vocabulary.spell
        for node in path[1:]:
            if not data.startswith(piece := spell(node.cursor.written)):
                break
            nodes.append(node)
            data = data[len(piece) :]
        dropped = range(len(nodes), len(path))
        logprob += sum(path[depth].share_of_edge(path[depth - 1]) for depth in dropped)
        if not (added := spelling_nodes(self._plan, nodes[-1], data)):
            return [] if data else nodes
        added[0].credit = logprob
        return nodes + added

    def _ending(self, last: Node, enders: bytes) -> Node:
        """A twin of `last` whose only ways on are an end token, or start with one of `enders`."""
        node, flags = _twin(last), np.zeros(len(self._plan.vocabulary), np.bool_)
        flags[list(self._plan.vocabulary.end_tokens)] = True
        for ender in enders:
            flags[self._plan.prompter.starting_with(bytes([ender]))] = True
        node.open_tokens = TokenSet.from_flags(flags & self._plan.allowed(last).flags())
        return node


def spelling_nodes(plan: Plan, node: Node, data: bytes) -> list[Node]:
    """Nodes after `node` that write `data`, or none if the constraint refuses it."""
    try:
        tokens = plan.prompter.encode_text(data.decode())
    except (BadArgument, UnicodeDecodeError):
        return []
    nodes = []
    for token in tokens:
        if (cursor := node.cursor.step(token)) is Refusal.TOO_LONG:
            raise NoRoom
        if isinstance(cursor, Refusal) or cursor.done:
            return []
        node = Node(cursor, token, RESPELLED, plan.contexts.child(node.context, token))
        nodes.append(node)
    return nodes


def _twin(node: Node) -> Node:
    """A node at the same place, which writes nothing."""
    cursor = copy.copy(node.cursor)
    cursor.written = ()
    return Node(cursor, node.token, RESPELLED, node.context)
