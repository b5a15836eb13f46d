"""Folds the regular parts of rules into single terminals.

Within a terminal the engine needs no parser and can cache whole masks, so a grammar that is
written character by character gains most from long terminals.
"""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import groupby

from banister.deadlines import check_deadline
from banister.engine import regex as rx
from banister.engine.regex import Regex
from banister.engine.rules import Bag, Body, Call, Chain, Choice, Loop

# A regular rule stays a rule of its own when it has more nodes than this, written out.
_MAX_INLINED_SIZE = 2_000

Bodies = Mapping[Hashable, Body]


def calls(body: Body) -> Iterator[Hashable]:
    check_deadline()
    pending = [body]
    while pending:
        match pending.pop():
            case Call(rule):
                yield rule
            case Chain(parts) | Choice(parts):
                pending += parts
            case Loop(inner):
                pending.append(inner)
            case Bag(_, required, optional, other):
                pending += [*required, *optional, *filter(None, [other])]


def reachable(start: Body, bodies: Bodies) -> dict[Hashable, Body]:
    found: dict[Hashable, Body] = {}
    pending = list(calls(start))
    while pending:
        if (rule := pending.pop()) not in found and rule in bodies:
            found[rule] = bodies[rule]
            pending += calls(found[rule])
    return found


def fold(start: Body, bodies: Bodies) -> tuple[Body, Bodies]:
    """The same language with fewer and longer terminals. No terminal may look ahead.

    A call of a rule that is not among `bodies` stays as it is.
    """
    looped = {rule: _as_loop(rule, body) for rule, body in reachable(start, bodies).items()}
    folder = _Folder()
    folded = {rule: folder.define(rule, looped[rule]) for rule in _callees_first(looped)}
    start = folder.fold(start)
    return start, reachable(start, folded)


def _callees_first(bodies: Bodies) -> list[Hashable]:
    """The rules in an order that puts those that reach no cycle after all that they call."""
    sorter = TopologicalSorter({rule: calls(body) for rule, body in bodies.items()})
    with suppress(CycleError):
        sorter.prepare()
    order: list[Hashable] = []
    while ready := sorter.get_ready():
        order += ready
        sorter.done(*ready)
    return [rule for rule in dict.fromkeys([*order, *bodies]) if rule in bodies]


def _as_loop(rule: Hashable, body: Body) -> Body:
    """Arden's lemma: a rule that calls itself only first or last is a repetition."""
    if rule not in calls(body):
        return body
    before, middle = _split(rule, body, -1)
    after, middle = _split(rule, Choice(middle), 0)
    looped = Chain([Loop(Choice(before)), Choice(middle), Loop(Choice(after))])
    return body if rule in calls(looped) else looped


def _split(rule: Hashable, body: Body, end: int) -> tuple[list[Body], list[Body]]:
    """What stands beside a call of `rule` at this end of `body`, and the options without one."""
    match body:
        case Call() if body.rule == rule:
            return [Chain(())], []
        case Loop(inner, 0, 1):
            return _split(rule, Choice([inner, Chain(())]), end)
        case Choice(parts):
            halves = [_split(rule, part, end) for part in parts]
            if beside := [option for found, _ in halves for option in found]:
                return beside, [option for _, others in halves for option in others]
        case Chain(parts) if parts:

            def in_place(options: list[Body]) -> list[Body]:
                changed = list(parts)
                changed[end] = Choice(options)
                return [Chain(changed)] if options else []

            beside, others = _split(rule, parts[end], end)
            if beside:
                return in_place(beside), in_place(others)
    return [], [body]


class _Folder:
    def __init__(self) -> None:
        self.inlined: dict[Hashable, Regex] = {}
        self.sizes: dict[Regex, int] = {}
        self.shared: dict[object, Regex] = {}

    def define(self, rule: Hashable, body: Body) -> Body:
        folded = self.fold(body)
        if isinstance(folded, Regex) and self.sizes.get(folded, 1) <= _MAX_INLINED_SIZE:
            self.inlined[rule] = folded
        return folded

    def fold(self, body: Body) -> Body:
        check_deadline()
        match body:
            case Call(rule):
                return self.inlined.get(rule, body)
            case Chain(parts):
                return self.chain(list(map(self.fold, parts)))
            case Choice(parts):
                return self.choice(list(map(self.fold, parts)))
            case Loop(inner, least, most):
                inner = self.fold(inner)
                if inner is rx.NOTHING:
                    return inner if least else rx.EMPTY
                if isinstance(inner, Regex):
                    return self.share(rx.Repeat(inner, least, most), [inner], least, most)
                return Loop(inner, least, most)
            case rx.Literal(data):
                return self.share(body, [], data) if data else rx.EMPTY
        return body

    def share(self, regex: Regex, parts: list[Regex], *details: Hashable) -> Regex:
        """`regex`, or the equal one made before, so that the engine sees one terminal."""
        regex = self.shared.setdefault((type(regex), *parts, *details), regex)
        self.sizes[regex] = 1 + sum(self.sizes.get(part, 1) for part in parts)
        return regex

    def chain(self, parts: list[Body]) -> Body:
        if rx.NOTHING in parts:
            return rx.NOTHING
        flat = [each for part in parts for each in (part.parts if type(part) is Chain else [part])]
        joined: list[Body] = []
        for _, group in groupby(flat, lambda part: isinstance(part, Regex)):
            run = [part for part in group if part is not rx.EMPTY]
            regexes = [part for part in run if isinstance(part, Regex)]
            joined += [self.share(rx.Concat(regexes), regexes)] if len(regexes) > 1 else run
        return Chain(joined) if len(joined) > 1 else joined[0] if joined else rx.EMPTY

    def choice(self, parts: list[Body]) -> Body:
        kept = [part for part in dict.fromkeys(parts) if part is not rx.NOTHING]
        others: list[Body] = [part for part in kept if not isinstance(part, Regex)]
        regexes = [part for part in kept if isinstance(part, Regex)]
        others += [self.share(rx.Union(regexes), regexes)] if len(regexes) > 1 else regexes
        return Choice(others) if len(others) > 1 else others[0] if others else rx.NOTHING
