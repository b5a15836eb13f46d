"""Terminals as lazily built automata, in plain Python, for `published_check`.

A state is a Brzozowski derivative. Equal expressions get equal numbers, which keeps them finite.
A terminal that looks ahead ends with a guard: an expression that the rest of the text must match.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from banister.engine import regex as rx

EVERY_BYTE = (1 << 256) - 1
NOTHING, EMPTY, ANYTHING = 0, 1, 2


class Expressions:
    def __init__(self) -> None:
        self.nodes: list[tuple] = [("bytes", 0), ("empty",), ("not", NOTHING)]
        self.numbers = {node: number for number, node in enumerate(self.nodes)}
        for method in ("load", "then", "step", "guard", "ends_text", "byte_sets", "edges"):
            setattr(self, method, cache(getattr(self, method)))

    def make(self, *node) -> int:
        if node not in self.numbers:
            self.numbers[node] = len(self.nodes)
            self.nodes.append(node)
        return self.numbers[node]

    def join(self, kind: str, parts: Iterable[int]) -> int:
        neutral, absorbing = (NOTHING, ANYTHING) if kind == "or" else (ANYTHING, NOTHING)
        flat: set[int] = set()
        for part in parts:
            flat.update(self.nodes[part][1:] if self.nodes[part][0] == kind else [part])
        flat.discard(neutral)
        if absorbing in flat:
            return absorbing
        return self.make(kind, *sorted(flat)) if len(flat) > 1 else max(flat, default=neutral)

    def negate(self, body: int) -> int:
        return self.nodes[body][1] if self.nodes[body][0] == "not" else self.make("not", body)

    def ahead(self, guard: int) -> int:
        if guard in (NOTHING, ANYTHING):
            return EMPTY if guard == ANYTHING else NOTHING
        return self.make("rest", guard)

    def repeat(self, body: int, least: int, most: int | None) -> int:
        if most is not None and most < least:
            return NOTHING
        return EMPTY if most == 0 else self.make("repeat", body, least, most)

    def then(self, left: int, right: int) -> int:
        if NOTHING in (left, right):
            return NOTHING
        if EMPTY in (left, right):
            return left + right - EMPTY
        match self.nodes[left], self.nodes[right]:
            case ("then", first, second), _:
                return self.then(first, self.then(second, right))
            case ("or", *options), _:
                return self.join("or", [self.then(option, right) for option in options])
            case ("rest", _), ("or", *options):
                return self.join("or", [self.then(left, option) for option in options])
            case ("rest", one), ("rest", other):
                return self.ahead(self.join("and", [one, other]))
            case ("rest", _), ("then", first, second) if self.nodes[first][0] == "rest":
                return self.then(self.then(left, first), second)
        return self.make("then", left, right)

    def load(self, regex: rx.Regex) -> int:
        match regex:
            case rx.ByteSet(bits):
                return self.make("bytes", bits)
            case rx.Literal(data):
                return self.load(rx.Concat([rx.ByteSet(1 << byte) for byte in data]))
            case rx.Concat(parts):
                whole = EMPTY
                for part in reversed(parts):
                    whole = self.then(self.load(part), whole)
                return whole
            case rx.Union(parts):
                return self.join("or", map(self.load, parts))
            case rx.Intersection(parts):
                return self.join("and", map(self.load, parts))
            case rx.Complement(body):
                return self.negate(self.load(body))
            case rx.Repeat(body, least, most):
                return self.repeat(self.load(body), least, most)
            case rx.Rest(body):
                return self.ahead(self.load(body))
            case rx.Longest(body, rival):
                return self.longest(self.load(body), self.load(rival))
        return self.make("table", regex, 0)

    def longest(self, body: int, rival: int) -> int:
        return body if NOTHING in (body, rival) else self.make("longest", body, rival)

    def edges(self, automaton: rx.Automaton) -> dict[int, list[tuple[int, int]]]:
        found = defaultdict(list)
        for source, low, high, target in automaton.edges.tolist():
            found[source].append((rx.byte_range(low, high).bits, target))
        return found

    def guard(self, state: int) -> int:
        """What the rest of the text must match for the terminal to end here."""
        match self.nodes[state]:
            case ("empty",) | ("repeat", _, 0, _):
                return ANYTHING
            case ("rest", guard):
                return guard
            case ("repeat", body, _, _):
                return self.guard(body)
            case ("not", body):
                return self.negate(self.guard(body))
            case ("then", left, _) if self.guard(left) == NOTHING:
                return NOTHING
            case (("then" | "and" | "or") as kind, *parts):
                return self.join("or" if kind == "or" else "and", map(self.guard, parts))
            case ("longest", body, rival):
                longer = self.join("and", [rival, self.negate(EMPTY)])
                return self.join(
                    "and", [self.guard(body), self.negate(self.then(longer, ANYTHING))]
                )
            case ("table", automaton, row) if automaton.final[row]:
                return ANYTHING
        return NOTHING

    def ends_text(self, state: int) -> bool:
        """Whether `state` matches when no text is left."""
        match self.nodes[state]:
            case ("not", body):
                return not self.ends_text(body)
            case ("or", *parts):
                return any(map(self.ends_text, parts))
            case ("and" | "then", *parts):
                return all(map(self.ends_text, parts))
            case ("rest", body) | ("longest", body, _):
                return self.ends_text(body)
            case ("repeat", body, least, _):
                return least == 0 or self.ends_text(body)
        return self.guard(state) == ANYTHING

    def step(self, state: int, byte: int) -> int:
        match self.nodes[state]:
            case ("bytes", bits) if bits >> byte & 1:
                return EMPTY
            case ("not", body):
                return self.negate(self.step(body, byte))
            case (("and" | "or") as kind, *parts):
                return self.join(kind, [self.step(part, byte) for part in parts])
            case ("longest", body, rival):
                return self.longest(self.step(body, byte), self.step(rival, byte))
            case ("then", left, right):
                within = self.then(self.step(left, byte), right)
                return self.join("or", [within, self.past(left, right, byte)])
            case ("repeat", body, least, most):
                begun, fewer = self.step(body, byte), most and most - 1
                within = self.then(begun, self.repeat(body, max(least - 1, 0), fewer))
                if least <= 1:
                    return within
                # Empty rounds can make up the least count.
                padded = self.past(
                    body, self.then(body, self.repeat(body, 0, fewer and fewer - 1)), byte
                )
                return self.join("or", [within, padded])
            case ("table", automaton, row):
                for bits, target in self.edges(automaton)[row]:
                    if bits >> byte & 1:
                        return self.make("table", automaton, target)
        return NOTHING

    def past(self, left: int, right: int, byte: int) -> int:
        """The step into `right` after `left` has matched nothing."""
        passed = self.ahead(self.step(self.guard(left), byte))
        return passed and self.then(passed, self.step(right, byte))

    def byte_sets(self, state: int) -> frozenset[int]:
        """Sets of bytes such that bytes in the same ones take the same step."""
        match self.nodes[state]:
            case ("bytes", bits):
                return frozenset([bits])
            case ("table", automaton, row):
                return frozenset(bits for bits, _ in self.edges(automaton)[row])
            case ("then", left, _) if self.guard(left) == NOTHING:
                return self.byte_sets(left)
            case ("repeat", body, _, _):
                return self.byte_sets(body)
        return frozenset().union(*map(self.byte_sets, self.nodes[state][1:]))

    def successors(self, state: int) -> set[int]:
        blocks = [EVERY_BYTE]
        for bits in self.byte_sets(state):
            blocks = [part for block in blocks for part in (block & bits, block & ~bits) if part]
        return {self.step(state, block.bit_length() - 1) for block in blocks} - {NOTHING}
