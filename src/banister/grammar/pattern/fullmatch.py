"""Compiles a pattern that spans a whole text into a regex that never looks beyond its ends.

All that follows a lookahead is known, so the lookahead becomes an intersection with it. A
lookbehind of one character is decided by compiling what follows once for each kind of character
that may precede it. Only an assertion inside a loop, a longer lookbehind or an atomic group needs
an explicit automaton, and then only from there on.
"""

from dataclasses import dataclass, field
from itertools import groupby

from banister.deadlines import check_deadline
from banister.engine import regex as rx
from banister.engine.regex import Ranges, Regex
from banister.grammar.pattern import classes, tree
from banister.grammar.pattern.dfa import whole_automaton
from banister.grammar.pattern.encoding import Encode
from banister.grammar.pattern.nfa import Budget
from banister.grammar.pattern.translation import concat, translate, union

# What follows the match of a lookahead. It needs no encoding: the main text is encoded already.
_UNSEEN = tree.Repetition(tree.ANY_CHARACTER)


@dataclass(eq=False, slots=True)
class _Tail:
    """`node` and all after it, with its regex for each kind of preceding character."""

    node: tree.Node
    rest: "_Tail | None"
    looks_back: bool
    compiled: dict[Ranges, Regex] = field(default_factory=dict)
    options: "list[_Tail | None]" = field(default_factory=list)


def fullmatch(root: tree.Node, encode: Encode) -> Regex:
    if tree.is_plain(root):
        return translate(root, encode)
    kinds = kinds_before(root)
    if kinds is None:
        return whole_automaton(root, (), Budget()).encoded(encode)
    return _Compiler(kinds, encode).compile(_prepend(root, None), ())


def kinds_before(*roots: tree.Node) -> list[Ranges] | None:
    """The groups of characters that lookbehinds tell apart; None if one looks further back."""
    sets: set[Ranges] = set()
    for node in tree.walk(*roots):
        if isinstance(node, tree.Behind):
            if not isinstance(node.body, tree.Character):
                return None
            sets.add(node.body.ranges)
    return list(classes.partition(sets).values())


def _flatten(node: tree.Node) -> list[tree.Node]:
    if isinstance(node, tree.Sequence):
        return [each for part in node.parts for each in _flatten(part)]
    return [node]


def _prepend(node: tree.Node, rest: _Tail | None) -> _Tail | None:
    runs = [(plain, list(run)) for plain, run in groupby(_flatten(node), tree.is_plain)]
    for plain, run in reversed(runs):
        for part in [tree.sequence(run)] if plain else reversed(run):
            looks_back = bool(rest and rest.looks_back) or tree.contains(part, tree.Behind)
            rest = _Tail(part, rest, looks_back)
    return rest


class _Compiler:
    def __init__(self, kinds: list[Ranges], encode: Encode) -> None:
        self.kinds = kinds
        self.encode = encode
        self.budget = Budget()

    def compile(self, tail: _Tail | None, before: Ranges) -> Regex:
        """`tail` after a character of the kind `before`, which is empty at the text's start."""
        if tail is None:
            return rx.EMPTY
        before = before if tail.looks_back else ()
        if before not in tail.compiled:
            tail.compiled[before] = self.build(tail, before)
        return tail.compiled[before]

    def build(self, tail: _Tail, before: Ranges) -> Regex:
        check_deadline()
        match node := tail.node:
            case tree.Repetition() if node is _UNSEEN:
                return rx.ANYTHING
            case tree.Behind(tree.Character(ranges), positive):
                holds = classes.overlap(before, ranges) == positive
                return self.compile(tail.rest, before) if holds else rx.NOTHING
            case tree.Ahead():
                return self.ahead(tail, node, before)
            case _ if tree.is_plain(node):
                return self.plain(tail, before)
            case tree.Alternatives(parts):
                tail.options = tail.options or [_prepend(part, tail.rest) for part in parts]
            case tree.Repetition(body, least, 1):
                skipped = [] if least else [tail.rest]
                tail.options = tail.options or [_prepend(body, tail.rest), *skipped]
            case _:
                parts_left, cursor = [tail.node], tail.rest
                while cursor:
                    parts_left.append(cursor.node)
                    cursor = cursor.rest
                automaton = whole_automaton(tree.sequence(parts_left), before, self.budget)
                return automaton.encoded(self.encode)
        return union(*[self.compile(option, before) for option in tail.options])

    def ahead(self, tail: _Tail, node: tree.Ahead, before: Ranges) -> Regex:
        rest = self.compile(tail.rest, before)
        if node is tree.END or rest is rx.NOTHING:
            return rx.EMPTY if takes_empty(rest) else rx.NOTHING
        tail.options = tail.options or [_prepend(node.body, _Tail(_UNSEEN, None, False))]
        seen = self.compile(tail.options[0], before)
        if rest is rx.EMPTY:
            return rest if takes_empty(seen) == node.positive else rx.NOTHING
        return rx.Intersection((seen, rest)) if node.positive else rx.without(rest, seen)

    def plain(self, tail: _Tail, before: Ranges) -> Regex:
        node, rest = tail.node, tail.rest
        regex = translate(node, self.encode)
        if not (rest and rest.looks_back):
            return concat(regex, self.compile(rest, ()))
        last = tree.outermost(node, last=True)
        kinds: dict[Regex, Ranges] = {}
        for kind in self.kinds:
            if classes.overlap(kind, last):
                after = self.compile(rest, kind)
                kinds[after] = classes.merged(kinds.get(after, ()) + kind)
        skipped = [self.compile(rest, before)] if tree.can_be_empty(node) else []
        if len(ways := {*kinds, *skipped}) == 1:
            return concat(regex, *ways)
        any_text = rx.Repeat(self.encode(classes.EVERY))
        return union(
            *skipped,
            *[
                concat(rx.Intersection((regex, concat(any_text, self.encode(kind)))), after)
                for after, kind in kinds.items()
                if after is not rx.NOTHING
            ],
        )


def takes_empty(regex: Regex, known: dict[Regex, bool] | None = None) -> bool:
    known = {} if known is None else known
    if regex not in known:
        match regex:
            case rx.Concat(parts) | rx.Intersection(parts):
                known[regex] = all(takes_empty(part, known) for part in parts)
            case rx.Union(parts):
                known[regex] = any(takes_empty(part, known) for part in parts)
            case rx.Complement(body):
                known[regex] = not takes_empty(body, known)
            case rx.Repeat(body, least):
                known[regex] = least == 0 or takes_empty(body, known)
            case rx.Automaton(_, final):
                known[regex] = bool(final[0])
            case _:
                known[regex] = isinstance(regex, rx.Literal) and not regex.data
    return known[regex]
