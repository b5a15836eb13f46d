"""Writes normal forms as rules."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import product
from math import prod
from typing import NamedTuple, TypeVar

from banister.deadlines import check_deadline
from banister.engine.regex import NOTHING, Concat, Literal, Regex, Repeat
from banister.engine.rules import Bag, Body, Call, Chain, Choice, Loop
from banister.grammar import limits
from banister.grammar.embedding import Quoter
from banister.grammar.schema import containers, declared_keys
from banister.grammar.schema.algebra import Algebra, finite_values
from banister.grammar.schema.normal_form import (
    ANY_VALUE,
    NO_VALUE,
    Arrays,
    Members,
    Node,
    Objects,
    Scalars,
    Shape,
)
from banister.grammar.schema.options import Layout
from banister.grammar.schema.repeats.places import Outline
from banister.grammar.schema.scalars import strings
from banister.grammar.schema.scalars.sets import ALL_STRINGS, Numbers, Strings, tighter

State = TypeVar("State", bound=Hashable)
# The members that may come next, each with the state after it, and the ways to end from here.
Moves = tuple[list[tuple[Body | None, State]], list[Body]]

# Past these sizes, `contains`, counts under declared order and `uniqueItems` are checked late.
_MAX_COUNTING_STATES = 2_000
_MAX_TALLIES = 4
_MAX_UNIQUE_VALUES = 2_000
# A type that holds itself as a string of JSON would need rules without end.
_MAX_QUOTES = 2

_BLANK = strings.byte_set(" \t\n\r")


class Punctuation(NamedTuple):
    """Terminals for one level of nesting. Each run of blanks belongs to exactly one of them."""

    blanks: Regex
    comma: Regex
    colon: Regex
    # For arrays and objects: the opening mark, the closing one, and that of an empty container.
    square: tuple[Regex, Regex, Regex]
    curly: tuple[Regex, Regex, Regex]


@lru_cache(maxsize=64)
def punctuation(longest_run: int | None) -> Punctuation:
    blanks = Repeat(_BLANK, 0, longest_run)

    def brackets(opening: bytes, closing: bytes) -> tuple[Regex, Regex, Regex]:
        bare = Literal(closing)
        return Concat((Literal(opening), blanks)), Concat((blanks, bare)), bare

    comma, colon = (Concat((blanks, Literal(mark), blanks)) for mark in (b",", b":"))
    return Punctuation(blanks, comma, colon, brackets(b"[", b"]"), brackets(b"{", b"}"))


def enclosed(brackets: tuple[Regex, Regex, Regex], bag: Bag) -> Body:
    opening, _, bare = brackets
    return Chain((opening, _ending(brackets, bag, bare, ())))


def _ending(
    brackets: tuple[Regex, Regex, Regex], bag: Bag, at_once: Regex, lead: Sequence[Body]
) -> Body:
    """`bag`, after `lead` if it has members, and the closing mark."""
    may_be_empty = not (bag.required or bag.least)
    has_room = bag.most is None or bag.most >= max(bag.least, len(bag.required), 1)
    if not (has_room and (bag.required or bag.optional or bag.other)):
        return at_once if may_be_empty else NOTHING
    if not may_be_empty:
        return Chain((*lead, bag, brackets[1]))
    return Choice((Chain((*lead, replace(bag, least=1), brackets[1])), at_once))


class _Level(NamedTuple):
    """Inside how many containers a value stands, and whether its objects lose undeclared keys."""

    depth: int
    closes: bool


class Lowering:
    """`marks[d]` is the punctuation inside d containers; the last one serves all deeper ones.

    `quotes` counts the strings within which this JSON stands.
    """

    def __init__(self, algebra: Algebra, layout: Layout, quotes: int = 0) -> None:
        self.algebra, self.layout, self.quotes = algebra, layout, quotes
        self.marks = [punctuation(run) for run in layout.blank_runs]
        self.bodies: dict[Hashable, Body] = {}
        self.exact = True
        self.has_free_keys = False
        # Keyed by identity; holding the case keeps its id from being used again.
        self._written: dict[tuple[int, _Level | None], tuple[object, Body]] = {}
        self._pending: list[tuple[Call, Arrays | Objects, _Level]] = []
        self._keys: dict[str, Regex] = {}
        # For the whole text, under None, and for the rule of each array and object.
        self._outline = Outline(is_object=False)
        self.outlines: dict[Hashable, Outline] = {None: self._outline}

    def document(self, node: Node) -> Body:
        blanks = self.marks[0].blanks
        start = Chain((blanks, self._value(node, _Level(0, not self.layout.extra_keys)), blanks))
        while self._pending:
            call, case, level = self._pending.pop()
            limits.enforce("MAX_SUBSCHEMAS", len(self.bodies), "the schema needs too many rules")
            self._outline = self.outlines[call.rule]
            write = (
                self._array(case, level) if isinstance(case, Arrays) else self._object(case, level)
            )
            self.bodies[call.rule] = write
        return start

    def _new_rule(self) -> Call:
        self.bodies[len(self.bodies)] = NOTHING
        return Call(len(self.bodies) - 1)

    def _value(self, node: Node, level: _Level, names: Sequence[str] = ()) -> Body:
        """A member of the container being written, which may have these declared `names`."""
        check_deadline()
        shape = node.shape()
        body = self._case(shape[0], level) if len(shape) == 1 else self._choice(shape, level)
        self._outline.add(names, self._containers(body))
        return body

    def _containers(self, value: Body) -> list[Hashable]:
        """The rules for the arrays and objects among a value's cases."""
        if not isinstance(value, Call):
            return []
        if value.rule in self.outlines:
            return [value.rule]
        body = self.bodies[value.rule]
        cases = body.parts if isinstance(body, Choice) else ()
        return [rule for case in cases for rule in self._containers(case)]

    def _choice(self, shape: Shape, level: _Level) -> Body:
        if (id(shape), level) not in self._written:
            call = self._new_rule()
            joint = declared_keys.joint_cases(self.algebra, shape) if level.closes else ()
            self.bodies[call.rule] = Choice([self._case(case, level) for case in (*shape, *joint)])
            self._written[id(shape), level] = shape, call
        return self._written[id(shape), level][1]

    def _case(self, case: Scalars | Arrays | Objects, level: _Level) -> Body:
        inner = None
        if isinstance(case, Arrays | Objects):
            depth = min(level.depth + 1, len(self.marks) - 1)
            inner = _Level(depth, level.closes and declared_keys.may_close(case))
        if (id(case), inner) not in self._written:
            body: Body
            if inner and isinstance(case, Arrays | Objects):
                body = self._new_rule()
                self._pending.append((body, case, inner))
                self.outlines[body.rule] = Outline(isinstance(case, Objects), case.most)
                self.exact &= not case.loose
            elif isinstance(case, Strings) and case.content and self.quotes < _MAX_QUOTES:
                body = self._quoted(case.content)
            else:
                assert not isinstance(case, Arrays | Objects)
                body = self._terminal(case)
            self._written[id(case), inner] = case, body
        return self._written[id(case), inner][1]

    def _quoted(self, node: Node) -> Body:
        """A string that holds the JSON of one of these values."""
        inner = Lowering(self.algebra, self.layout, self.quotes + 1)
        start, call = inner.document(node), self._new_rule()
        quoter = Quoter(call.rule)
        self.bodies |= {(call.rule, rule): quoter.body(body) for rule, body in inner.bodies.items()}
        self.bodies[call.rule] = Chain((strings.QUOTE, quoter.body(start), strings.QUOTE))
        return call

    def _terminal(self, case: Scalars) -> Regex:
        regex, exact = case.terminal()
        self.exact &= exact and not case.loose
        return regex

    def _walk(self, first: State, moves: Callable[[State], Moves[State]]) -> Body:
        """The paths of a finite automaton, with one rule for each state."""
        calls, states = {first: self._new_rule()}, [first]
        for state in states:
            steps, options = moves(state)
            loops = [body for body, after in steps if body and after == state]
            for body, after in steps:
                if after not in calls:
                    calls[after] = self._new_rule()
                    states.append(after)
                if after != state:
                    options.append(Chain((body, calls[after])) if body else calls[after])
            onward = Choice(options)
            self.bodies[calls[state].rule] = (
                Chain((Loop(Choice(loops)), onward)) if loops else onward
            )
        return calls[first]

    def _array(self, case: Arrays, level: _Level) -> Body:
        marks = self.marks[level.depth]
        if case.unique and (case.most is None or case.most > 1):
            items = tuple(
                each.listed(_MAX_UNIQUE_VALUES) if isinstance(each, Numbers) else each
                for each in case.rest.shape()
            )
            values = None if case.prefix or case.tallies else finite_values(items)
            if values is not None and len(values) <= _MAX_UNIQUE_VALUES:
                return enclosed(marks.square, self._distinct_items(case, items, marks))
            self.exact, self._outline.unique = False, True
        if case.tallies:
            if (counted := self._tallied_items(case, level)) is not None:
                return Chain((marks.square[0], counted))
            self.exact, level = False, level._replace(closes=False)
        rest = self._value(case.rest, level) if case.rest.shape() else None
        if not case.prefix:
            return enclosed(marks.square, Bag(marks.comma, (), (), rest, case.least, case.most))

        def moves(index: int) -> Moves[int]:
            if index == len(case.prefix):
                return [], [_after(index, marks, marks.square, Bag(marks.comma, other=rest), case)]
            ends: list[Body] = [_closing(index, marks.square)] if index >= case.least else []
            if index == case.most:
                return [], ends
            return [(_next(index, marks, self._value(case.prefix[index], level)), index + 1)], ends

        return Chain((marks.square[0], self._walk(0, moves)))

    def _distinct_items(self, case: Arrays, shape: Shape, marks: Punctuation) -> Bag:
        items: dict[Hashable, list[Body]] = {}
        for each in shape:
            assert not isinstance(each, Arrays | Objects)
            for value in sorted(each.values or ()):
                single = each._replace(values=frozenset([value]))  # type: ignore[list-item]
                items.setdefault(value, []).append(self._terminal(single))
        members = [forms[0] if len(forms) == 1 else Choice(forms) for forms in items.values()]
        return Bag(marks.comma, (), members, None, case.least, case.most)

    def _tallied_items(self, case: Arrays, level: _Level) -> Body | None:
        """Count the items and the matches of each tally, as far as the counts still matter."""
        marks, algebra, tallies = self.marks[level.depth], self.algebra, case.tallies
        last = max(1, len(case.prefix), case.least, case.most or 0, *(t.start for t in tallies))
        caps = [tally.least if tally.most is None else tally.most for tally in tallies]
        if len(tallies) > _MAX_TALLIES or last * prod(c + 1 for c in caps) > _MAX_COUNTING_STATES:
            return None

        def outcomes(index: int, which: int, count: int) -> Iterator[tuple[Node, int]]:
            node, least, most, start = tallies[which]
            if index < start or (most is None and count >= least):
                yield ANY_VALUE, count
                return
            # Without an upper bound, a match that goes uncounted does no harm.
            yield (ANY_VALUE if most is None else algebra.negation(node)), count
            if count < caps[which]:
                yield node, count + 1

        def moves(state: tuple[int, ...]) -> Moves[tuple[int, ...]]:
            index, *counts = state
            enough = all(count >= t.least for count, t in zip(counts, tallies, strict=True))
            ends: list[Body] = (
                [_closing(index, marks.square)] if enough and index >= case.least else []
            )
            steps: list[tuple[Body | None, tuple[int, ...]]] = []
            if index != case.most:
                for choice in product(*(outcomes(index, *each) for each in enumerate(counts))):
                    item = case.item(index)
                    for node, _ in choice:
                        item = algebra.both(item, node)
                    after = (min(index + 1, last), *(count for _, count in choice))
                    steps.append((_next(index, marks, self._value(item, level)), after))
            return steps, ends

        return self._walk((0,) * (len(tallies) + 1), moves)

    def _object(self, case: Objects, level: _Level) -> Body:
        if level.closes:
            case = declared_keys.closed(case)
        regions = self._exact_regions(case)
        if regions is None:
            self.exact, level = False, level._replace(closes=False)
            regions = _rough_regions(case)
        # Names that can be listed count as declared, so that the grammar lets each stand once.
        listed = {name for names, _ in (*regions, *case.demands) for name in names.values or ()}
        if listed:
            names = (*case.properties, *sorted(listed))
            values = {name: containers.value_of(self.algebra, case, name) for name in names}
            case = case._replace(properties=values)
        regions = [
            (names, node) for names, node in regions if names.values is None and node.shape()
        ]
        if case.demands:
            if (layouts := containers.layouts(self.algebra, case)) is not None:
                cases = [
                    (case._replace(properties=p, required=r), extra) for p, r, extra in layouts
                ]
                return Choice([self._members(each, regions, extra, level) for each, extra in cases])
            self.exact = False
        return self._members(case, regions, (), level)

    def _members(
        self, case: Objects, regions: list[Members], extra: Sequence[Members], level: _Level
    ) -> Body:
        """An object with the declared members, one for each of `extra`, and any from `regions`."""
        marks = self.marks[level.depth]
        members: dict[str, Body] = {}
        for name, value in case.properties.items():
            if name in case.required or value.shape():
                if name not in self._keys:
                    self._keys[name] = strings.quoted((name,))
                others = [alias for each, alias in case.aliases if each == name]
                key = strings.quoted((name, *others)) if others else self._keys[name]
                members[name] = Chain(
                    (key, marks.colon, self._value(value, level, (name, *others)))
                )

        def undeclared(wanted: Strings, node: Node) -> Body:
            self.has_free_keys = True
            wanted = wanted._replace(excluded=wanted.excluded.union(case.properties, *case.aliases))
            pairs: list[Body] = []
            for names, value in regions:
                if free := names.meet(wanted):
                    body = self._value(self.algebra.both(value, node), level)
                    pairs.append(Chain((self._terminal(free), marks.colon, body)))
            return pairs[0] if len(pairs) == 1 else Choice(pairs)

        other = undeclared(ALL_STRINGS, ANY_VALUE) if regions else None
        bag = Bag(marks.comma, [undeclared(*each) for each in extra], (), other)
        if members and not (regions or case.demands):
            self._outline.most = tighter(case.most, len(members))
            self._outline.last = list(members)[-1] if self.layout.ordered else None
        if self.layout.ordered and members:
            return Chain((marks.curly[0], self._in_order(case, members, bag, marks)))
        required = [body for name, body in members.items() if name in case.required]
        optional = [body for name, body in members.items() if name not in case.required]
        bag = Bag(marks.comma, [*required, *bag.required], optional, other, case.least, case.most)
        return enclosed(marks.curly, bag)

    def _exact_regions(self, case: Objects) -> list[Members] | None:
        """The undeclared names, with what their values may be."""
        if len(case.rules) == 1 and case.rules[0][0] is ALL_STRINGS:
            return [*case.rules]
        return containers.regions(self.algebra, case.rules)

    def _in_order(
        self, case: Objects, members: dict[str, Body], others: Bag, marks: Punctuation
    ) -> Body:
        """Declared members in their order, then the others."""
        names = list(members)
        cap = max(1, case.least if case.most is None else case.most)
        if cap > 1 and min(cap, len(names)) * len(names) > _MAX_COUNTING_STATES:
            self.exact, cap, case = False, 1, case._replace(least=0, most=None)

        def moves(state: tuple[int, int]) -> Moves[tuple[int, int]]:
            index, count = state
            if index == len(names):
                return [], [_after(count, marks, marks.curly, others, case)]
            if count == cap and case.most is None and names[index - 1] in case.required:
                # Nothing is left to count, so the rest needs no rules of its own.
                parts = [(_next(count, marks, members[name]), name) for name in names[index:]]
                rest = [part if name in case.required else Loop(part, 0, 1) for part, name in parts]
                return [], [Chain((*rest, _after(count, marks, marks.curly, others, case)))]
            steps: list[tuple[Body | None, tuple[int, int]]] = []
            if count != case.most:
                member = _next(count, marks, members[names[index]])
                steps.append((member, (index + 1, min(count + 1, cap))))
            if names[index] not in case.required:
                steps.append((None, (index + 1, count)))
            return steps, []

        return self._walk((0, 0), moves)


def _rough_regions(case: Objects) -> list[Members]:
    """Holds a name to just one of the rules that it falls under."""
    unruled = [ALL_STRINGS]
    for names, _ in case.rules:
        smaller = [part for region in unruled for part in containers.outside(region, names)]
        unruled = smaller if len(smaller) <= len(case.rules) else unruled
    ruled = [rule for rule in case.rules if rule[1] is not NO_VALUE]
    return ruled + [(names, ANY_VALUE) for names in unruled]


def _next(count: int, marks: Punctuation, member: Body) -> Body:
    return Chain((marks.comma, member)) if count else member


def _closing(count: int, brackets: tuple[Regex, Regex, Regex]) -> Regex:
    return brackets[1] if count else brackets[2]


def _after(
    count: int,
    marks: Punctuation,
    brackets: tuple[Regex, Regex, Regex],
    bag: Bag,
    case: Arrays | Objects,
) -> Body:
    """The rest of a container that has `count` members already."""
    most = None if case.most is None else case.most - count
    bag = replace(bag, least=max(case.least - count, 0), most=most)
    return _ending(brackets, bag, _closing(count, brackets), [marks.comma] if count else [])
