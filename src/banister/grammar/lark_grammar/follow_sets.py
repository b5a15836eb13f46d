"""Which terminals can follow which: the FIRST and FOLLOW sets of parsing theory, as bits."""

from collections import defaultdict
from collections.abc import Hashable, Mapping

from banister.deadlines import check_deadline
from banister.engine.rules import Body, Call, Chain, Choice, Loop
from banister.grammar.folding import Bodies, calls

# Bit 0 of a FIRST set says that the body can be empty.
_EMPTY = 1


def followers(bodies: Bodies, marks: Mapping[Body, int]) -> Mapping[Body, int]:
    """For each terminal in use, the union of the `marks` of those that may come right after it."""
    sets = _Sets(bodies, marks)
    sets.find_first()
    while sets.pending:
        rule, _ = sets.pending.popitem()
        sets.spread(bodies[rule], sets.after_rule[rule])
    return {terminal: after >> 1 for terminal, after in sets.after_terminal.items()}


class _Sets:
    def __init__(self, bodies: Bodies, marks: Mapping[Body, int]) -> None:
        self.bodies = bodies
        self.marks = marks
        self.first_of_rule = dict.fromkeys(bodies, 0)
        self.after_rule = dict.fromkeys(bodies, 0)
        self.after_terminal: dict[Body, int] = defaultdict(int)
        self.pending = dict.fromkeys(reversed(list(bodies)))

    def find_first(self) -> None:
        callers: dict[Hashable, dict[Hashable, None]] = defaultdict(dict)
        for rule, body in self.bodies.items():
            for callee in calls(body):
                callers[callee][rule] = None
        pending = dict.fromkeys(self.bodies)
        while pending:
            # In rounds, so that a rule with many callees is not redone for each of them.
            batch, pending = pending, {}
            for rule in reversed(batch):
                if (first := self.first(self.bodies[rule])) != self.first_of_rule[rule]:
                    self.first_of_rule[rule] = first
                    pending |= callers[rule]

    def first(self, body: Body) -> int:
        check_deadline()
        match body:
            case Call(rule):
                return self.first_of_rule[rule]
            case Loop(inner, least):
                return self.first(inner) | (0 if least else _EMPTY)
            case Choice(parts):
                first = 0
                for part in parts:
                    first |= self.first(part)
                return first
            case Chain(parts):
                first = _EMPTY
                for part in parts:
                    if first & _EMPTY:
                        first = first & ~_EMPTY | self.first(part)
                return first
        return self.marks[body] << 1

    def spread(self, body: Body, after: int) -> None:
        match body:
            case Call(rule):
                if after & ~self.after_rule[rule]:
                    self.after_rule[rule] |= after
                    self.pending[rule] = None
            case Loop(inner, _, most):
                self.spread(inner, after if most == 1 else after | self.first(inner))
            case Choice(parts):
                for part in parts:
                    self.spread(part, after)
            case Chain(parts):
                for part in reversed(parts):
                    self.spread(part, after)
                    first = self.first(part)
                    after = first | (after if first & _EMPTY else 0)
            case _:
                self.after_terminal[body] |= after
