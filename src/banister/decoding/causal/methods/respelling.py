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
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from banister.decoding.budget import Refusal
from banister.decoding.causal.cursors import Cursor
from banister.decoding.causal.methods.readings import (
    NOTHING,
    fuller_readings,
    may_be_read,
    readings,
    refolded,
)
from banister.decoding.causal.node import RESPELLED, Node
from banister.decoding.causal.rows import Row
from banister.decoding.causal.tree import Tree
from banister.decoding.json_fields import BLANKS, Place
from banister.decoding.options import BadArgument
from banister.decoding.sampling import log_sum
from banister.decoding.task import Work
from banister.engine.masks.token_sets import TokenSet

# The most tokens in a value that may be respelled. Until a value is longer, it is not settled.
LONGEST_VALUE = 40
# After a comma that ends a member, models give a digit far less than this.
_COPYING = 0.01

_KEY = re.compile(r'\s*,?\s*("(?:[^"\\]|\\.)*")\s*:\s*')
_ITEM = re.compile(r"\s*,?\s*()")
_QUOTED = re.compile(r"""(["'])(?P<text>(?:(?!\1)[^\\\n]|\\.)*)(?:(?P<end>\1)|\\?\Z)""")
_BARE_ITEM = re.compile(r"(?![{\[])(?P<text>[^,}\]\n\0]*)(?P<end>[,}\]\n\0])?")
# In an object, a comma before a digit cannot be the end of a member.
_BARE_MEMBER = re.compile(r"(?![{\[])(?P<text>(?:[^,}\]\n\0]|(?<=\d),(?=\d|\Z))*)(?P<end>.|\n)?")
_ANSWER = re.compile(
    r"""[\s"'`*]*(?P<text>.*?)["'`*.,!]*(?:(?P<end>[\n\0]|(?<=[^\d\s][.,!]) )|\Z)"""
)
# Stands for an end token.
_END = "\0"


class _Value(NamedTuple):
    """What the model wrote for one value."""

    head: str
    """The punctuation and the key before it."""
    key: str
    text: str
    quoted: bool
    ended: bool


class Respeller:
    def __init__(self, tree: Tree, rng: random.Random | None) -> None:
        self._tree = tree
        self._plan = tree.plan
        self._rng = rng
        self._left_out: set[tuple[object, str]] = set()

    @cached_property
    def _prompt(self) -> str:
        tokens = self._plan.contexts.tokens(self._plan.root.context)
        return self._plan.vocabulary.spell(tokens).decode(errors="ignore")

    def respelled(self, path: Sequence[Node], lead: int, place: Place | None) -> Work[list[Node]]:
        """A path from the same first node that writes the value which the model wants at the last.

        The value's member starts after `lead` bytes. `place` is None outside JSON. The result is
        empty if the model's text has no valid reading.
        """
        spell, start = self._plan.vocabulary.spell, path[0].cursor
        written = b"".join(spell(node.cursor.written) for node in path[1:])
        before, data = written[:lead], written[lead:]
        node, context, logprob = path[-1], path[-1].context, 0.0
        choices = TokenSet.from_flags(~self._plan.allowed(node).flags())
        room = min(LONGEST_VALUE, node.cursor.left) + self._plan.contexts.lengths[context]
        while self._plan.contexts.lengths[context] < room:
            row = yield from self._tree.reader.row(context)
            drawn = row.draw(choices, self._rng.random()) if self._rng else row.top(choices, 1)
            tokens, logprobs = drawn.tokens, drawn.logprobs
            if place and place.in_object:
                # Where the comma itself is refused, masking might have gone on with the digits.
                masked = spell(node.tokens[:1]) if data == written[lead:] + b"," else b""
                if rest := self._rest_of_number(data, row, masked):
                    tokens, logprobs = self._plan.prompter.cut(rest), [0.0]
            if not tokens:
                break
            data += spell(tokens) or _END.encode()
            value = _parse(data.decode(errors="ignore"), place)
            if value is None or not start.reads(head := before + value.head.encode()):
                break
            if value.ended:
                return self._rewritten(path, before, value, place is not None, logprob)
            logprob += logprobs[0]
            if not spell(tokens) or not (
                may_be_read(value.text) or _fits_in_part(start, head, value.text, place is not None)
            ):
                break
            context = self._plan.contexts.extend(context, tokens)
            choices = TokenSet.from_flags(np.ones(row.size, np.bool_))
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
        rests = {rest.encode() for rest in re.findall(pattern, self._prompt)}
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
        self, path: Sequence[Node], before: bytes, value: _Value, is_json: bool, logprob: float
    ) -> list[Node]:
        start, head = path[0].cursor, before + value.head.encode()
        for spelling in _spellings(start, head, value, self._prompt, is_json):
            if _is_whole(start, head + spelling, is_json):
                # The model picks the token that ends the value, which may hold more than a quote.
                quote = b'"' if is_json and spelling.startswith(b'"') else b""
                enders = quote or (b",}]" + BLANKS) * is_json
                nodes = self._writing(path, head + spelling.removesuffix(quote), logprob)
                return nodes and [*nodes, self._ending(nodes[-1], enders)]
        if value.text.lower() in NOTHING and value.key:
            return self._without_member(path, before, value)
        # A day is the start of a moment, whose time the model has yet to write.
        for reading in readings(value.text):
            if is_json and start.reads(head + f'"{reading}T'.encode()):
                return self._writing(path, head + f'"{reading}T'.encode(), logprob)
        return []

    def _without_member(self, path: Sequence[Node], before: bytes, value: _Value) -> list[Node]:
        """Leaves out an optional key for which the model has nothing. It still reads its text."""
        if not (nodes := self._writing(path, before, 0.0)):
            return []
        last, said = nodes[-1], json.dumps(value.text) if value.quoted else value.text
        unwritten = self._plan.prompter.encode_text(value.head + said)
        closing, mark = last.cursor.closing(), (last.cursor.key, value.key)
        if (
            value.key.encode() in self._plan.vocabulary.spell(closing)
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
        try:
            tokens = self._plan.prompter.encode_text(data.decode())
        except (BadArgument, UnicodeDecodeError):
            return []
        for token in tokens:
            if isinstance(cursor := nodes[-1].cursor.step(token), Refusal) or cursor.done:
                return []
            context = self._plan.contexts.child(nodes[-1].context, token)
            nodes.append(Node(cursor, token, RESPELLED, context))
            nodes[-1].credit, logprob = logprob, 0.0
        return nodes

    def _ending(self, last: Node, enders: bytes) -> Node:
        """A twin of `last` whose only ways on are an end token, or start with one of `enders`."""
        node, flags = _twin(last), np.zeros(len(self._plan.vocabulary), np.bool_)
        flags[list(self._plan.vocabulary.end_tokens)] = True
        for ender in enders:
            flags[self._plan.prompter.starting_with(bytes([ender]))] = True
        node.open_tokens = TokenSet.from_flags(flags & self._plan.allowed(last).flags())
        return node


def _twin(node: Node) -> Node:
    """A node at the same place, which writes nothing."""
    cursor = copy.copy(node.cursor)
    cursor.written = ()
    return Node(cursor, node.token, RESPELLED, node.context)


def _parse(member: str, place: Place | None) -> _Value | None:
    """The scalar in the text of one member, or of a whole answer. None if it cannot hold one."""
    if place is None:
        found = _ANSWER.match(member)
        return found and _Value("", "", found["text"].strip(), False, bool(found["end"]))
    if (head := (_KEY if place.in_object else _ITEM).match(member)) is None:
        return None
    rest = member[head.end() :]
    if quoted := _QUOTED.match(rest):
        text = re.sub(
            r"\\(?:u[0-9a-fA-F]{4}|[\"\\/])", lambda m: json.loads(f'"{m[0]}"'), quoted["text"]
        )
        return _Value(head[0], head[1], text.strip(), True, bool(quoted["end"]))
    bare = (_BARE_MEMBER if place.in_object else _BARE_ITEM).match(rest)
    if bare is None or (bare["end"] and not bare["text"]):
        return None
    return _Value(head[0], head[1], bare["text"].strip(), False, bool(bare["end"]))


def _spellings(
    start: Cursor, head: bytes, value: _Value, prompt: str, is_json: bool
) -> Iterator[bytes]:
    """What may stand for the value, the nearest to the model's own text first."""
    quotes = (value.quoted, not value.quoted) if is_json else (False,)
    texts = list(dict.fromkeys([value.text, value.text.rstrip(".,")]))
    is_nothing = value.text.lower() in NOTHING
    for text in chain(
        texts,
        fuller_readings(texts[-1], prompt),
        readings(texts[-1]),
        ["null"] * (is_nothing and is_json),
    ):
        for quoted in quotes:
            for each in refolded(text, partial(_fits, start, head, quoted)):
                if each or quoted:
                    yield _encoded(each, quoted) + b'"' * quoted


def _encoded(text: str, quoted: bool) -> bytes:
    return (json.dumps(text, ensure_ascii=False)[:-1] if quoted else text).encode(errors="replace")


def _fits(start: Cursor, head: bytes, quoted: bool, text: str) -> bool:
    # Without quotes, JSON's punctuation would make more of the text than one value.
    return start.reads(head + _encoded(text, quoted)) and (quoted or not set(text) & set(',"[]{}'))


def _fits_in_part(start: Cursor, head: bytes, text: str, is_json: bool) -> bool:
    forms = (partial(_fits, start, head, quoted) for quoted in {False, is_json})
    return any(next(refolded(text.rstrip(".,s"), fits), None) is not None for fits in forms)


def _is_whole(start: Cursor, data: bytes, is_json: bool) -> bool:
    enders = (b",", b"}", b"]") if is_json else ()
    return start.reads(data, to_end=True) or any(start.reads(data + each) for each in enders)
