"""A plain interpreter of the rule form, which shares no code with the engine.

A set of positions in the text is an int with one bit per position. Every node maps the positions
where it may start to the positions where it can end.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial, reduce
from operator import and_, or_

from banister.engine import regex as rx
from banister.engine.rules import Bag, Body, Call, Chain, Choice, Loop, Rules


def accepts(rules: Rules, text: str | bytes) -> bool:
    """Whether `rules` derive `text` and their late check has no objection."""
    data = text.encode("utf-8", "surrogatepass") if isinstance(text, str) else text
    if not derives(rules, data):
        return False
    return rules.check is None or rules.check(data.decode()) is None


def derives(rules: Rules, data: bytes) -> bool:
    return bool(Parser(rules, data).solve() >> len(data))


def matches(regex: rx.Regex, text: str | bytes) -> bool:
    return accepts(Rules(regex, {}), text)


def positions(bits: int) -> Iterator[int]:
    while bits:
        yield (bits & -bits).bit_length() - 1
        bits &= bits - 1


def repeat(step: Callable[[int], int], starts: int, least: int, most: int | None) -> int:
    """Where from `least` to `most` steps lead."""
    if most is not None and most < least:
        return 0
    for _ in range(least):
        starts, before = step(starts), starts
        if starts == before:
            break
    reached, fresh, count = starts, starts, least
    while fresh and count != most:
        fresh = step(fresh) & ~reached
        reached |= fresh
        count += 1
    return reached


class Scanner:
    """Matches regexes against one text."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.ends = cache(self._ends)
        self._places = cache(self._places_of)
        self._edges = cache(self._edges_of)
        self._by_byte: dict[int, int] = defaultdict(int)
        for position, byte in enumerate(data):
            self._by_byte[byte] |= 1 << position

    def _places_of(self, bits: int) -> int:
        return sum(places for byte, places in self._by_byte.items() if bits >> byte & 1)

    @staticmethod
    def _edges_of(automaton: rx.Automaton) -> dict[int, list[list[int]]]:
        edges = defaultdict(list)
        for source, *edge in automaton.edges.tolist():
            edges[source].append(edge)
        return edges

    def _ends(self, node: rx.Regex, starts: int) -> int:
        if not starts:
            return 0
        match node:
            case rx.Literal(data):
                for byte in data:
                    starts = (starts & self._by_byte.get(byte, 0)) << 1
                return starts
            case rx.ByteSet(bits):
                return (starts & self._places(bits)) << 1
            case rx.Concat(parts):
                for part in parts:
                    starts = starts and self.ends(part, starts)
                return starts
            case rx.Union(parts):
                return reduce(or_, [self.ends(part, starts) for part in parts], 0)
            case rx.Repeat(body, least, most):
                return repeat(partial(self.ends, body), starts, least, most)
        if starts.bit_count() > 1:
            return reduce(or_, [self.ends(node, 1 << start) for start in positions(starts)])
        return self._ends_from_one(node, starts)

    def _ends_from_one(self, node: rx.Regex, start: int) -> int:
        onward = (2 << len(self.data)) - start
        match node:
            case rx.Intersection(parts):
                return reduce(and_, [self.ends(part, start) for part in parts], onward)
            case rx.Complement(body):
                return onward & ~self.ends(body, start)
            case rx.Rest(body):
                return start if self.ends(body, start) >> len(self.data) else 0
            case rx.Longest(body, rival):
                ends = self.ends(body, start)
                furthest = ends and max(self.ends(rival, start).bit_length() - 1, 0)
                return ends >> furthest << furthest
            case rx.Automaton():
                return self._run(node, start.bit_length() - 1)
        raise TypeError(f"not a regex: {node!r}")

    def _run(self, automaton: rx.Automaton, start: int) -> int:
        edges, state, ends = self._edges(automaton), 0, int(automaton.final[0]) << start
        for position in range(start, len(self.data)):
            byte = self.data[position]
            state = next((to for low, high, to in edges[state] if low <= byte <= high), -1)
            if state < 0:
                break
            ends |= int(automaton.final[state]) << position + 1
        return ends


Goal = tuple[Body, int]


class Parser:
    """Finds the least fixed point of "this body, started here, can end there".

    A goal is worked out from what is known of the goals it reads, and again when one of them grows.
    """

    def __init__(self, rules: Rules, data: bytes) -> None:
        self.rules = rules
        self.scanner = Scanner(data)
        self.goal: Goal = (rules.start, 0)
        self.known = {self.goal: 0}
        self.pending = {self.goal: None}
        self.readers: dict[Goal, set[Goal]] = defaultdict(set)

    def solve(self) -> int:
        while self.pending:
            self.goal, _ = self.pending.popitem()
            body, start = self.goal
            ends = self.ends(body, 1 << start)
            if ends & ~self.known[self.goal]:
                self.known[self.goal] |= ends
                self.pending.update(dict.fromkeys(self.readers[self.goal]))
        return self.known[self.rules.start, 0]

    def read(self, body: Body, starts: int) -> int:
        ends = 0
        for start in positions(starts):
            goal = (body, start)
            self.readers[goal].add(self.goal)
            if goal not in self.known:
                self.known[goal] = 0
                self.pending[goal] = None
            ends |= self.known[goal]
        return ends

    def ends(self, body: Body, starts: int) -> int:
        match body:
            case Call(rule):
                return self.read(self.rules.bodies[rule], starts)
            case Chain(parts):
                for part in parts:
                    starts = starts and self.ends(part, starts)
                return starts
            case Choice(parts):
                return reduce(or_, [self.ends(part, starts) for part in parts], 0)
            case Loop(inner, least, most):
                return repeat(partial(self.ends, inner), starts, least, most)
            case Bag():
                return self.bag_ends(body, starts)
        return self.scanner.ends(body, starts)

    def bag_ends(self, bag: Bag, starts: int) -> int:
        members = [(1 << index, each) for index, each in enumerate([*bag.required, *bag.optional])]
        if bag.other is not None:
            members.append((0, bag.other))
        required = (1 << len(bag.required)) - 1
        ends, count, layer = 0, 0, {0: starts}
        while layer and (bag.most is None or count <= bag.most):
            following: dict[int, int] = defaultdict(int)
            for seen, here in layer.items():
                if count >= bag.least and seen & required == required:
                    ends |= here
                onward = self.scanner.ends(bag.separator, here) if count else here
                for bit, member in members:
                    if not seen & bit and (after := self.read(member, onward)):
                        following[seen | bit] |= after
            layer, count = following, count + 1
        return ends
