"""The published check for a text with holes, written plainly over the rule form.

After Mündler, Dekoninck and Vechev (arXiv 2508.10111): all readings of the text with its holes
form an automaton over terminals, and the text is completable when that automaton's language meets
the grammar's. The search runs bottom-up over triples (from, symbol, to) of a binary normal form.

It shares no code with the engine, so it serves as an oracle in tests and as a baseline in
benchmarks. Unlike the paper's it does not determinise the automaton, and it honours lookaheads.
Late checks are not judged.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cache

from banister.engine.rules import Bag, Body, Call, Chain, Choice, Loop, Rules
from benchmarks.papers.published_terminals import ANYTHING, NOTHING, Expressions

# A position in the text, and the guard that earlier terminals leave there.
Place = tuple[int, int]
NO_TEXT = Chain(())


class NormalForm:
    """Rules with at most two symbols on the right. Unit and empty rules stay, so it is linear."""

    def __init__(self, rules: Rules, declared_order: bool) -> None:
        self.rules = rules
        self.declared_order = declared_order
        self.terminals: list[Body] = []
        self.empty: list[Body] = []
        self.as_only: dict[Body, list[Body]] = defaultdict(list)
        self.as_left: dict[Body, list[tuple[Body, Body]]] = defaultdict(list)
        self.as_right: dict[Body, list[tuple[Body, Body]]] = defaultdict(list)
        self.loop = cache(Loop)
        seen, pending = {rules.start}, [rules.start]
        while pending:
            head = pending.pop()
            for symbols in self.right_sides(head):
                self.add(head, symbols)
                pending += set(symbols) - seen
                seen.update(symbols)

    def add(self, head: Body, symbols: Sequence[Body]) -> None:
        match symbols:
            case []:
                self.empty.append(head)
            case [only]:
                self.as_only[only].append(head)
            case [left, right]:
                self.as_left[left].append((head, right))
                self.as_right[right].append((head, left))

    def right_sides(self, body: Body) -> list[Sequence[Body]]:
        match body:
            case Call(rule):
                return [[self.rules.bodies[rule]]]
            case Chain(parts):
                return [parts if len(parts) <= 2 else [parts[0], Chain(parts[1:])]]
            case Choice(parts):
                return [[part] for part in parts]
            case Loop(inner, 0, None):
                return [[], [body, inner]]
            case Loop(inner, least, None):
                return [[self.loop(inner, least, least), self.loop(inner)]]
            case Loop(inner, least, most) if most <= 1 or most < least:
                return [[inner] * count for count in range(least, most + 1)]
            case Loop(inner, least, most):
                half = self.loop(inner, least // 2, most // 2)
                return [[half, self.loop(inner, least - least // 2, most - most // 2)]]
            case Bag():
                return [[self.written_out(body)]]
        self.terminals.append(body)
        return []

    def written_out(self, bag: Bag) -> Body:
        """A rule for each set of members seen, which is exponential unless their order is fixed."""
        members = [*bag.required, *bag.optional]
        required = (1 << len(bag.required)) - 1
        ceiling = max(bag.least, 1) if bag.most is None else bag.most
        tails: dict[Hashable, Choice] = {}
        pending: list[tuple[int, int, list[Body]]] = []

        def tail(seen: int, count: int) -> Body:
            if (seen, count) not in tails:
                pending.append((seen, count, options := []))
                tails[seen, count] = Choice(options)
            return tails[seen, count]

        whole = tail(0, 0)
        for seen, count, options in pending:
            if count >= bag.least and seen & required == required:
                options.append(NO_TEXT)
            steps = [] if bag.other is None else [(bag.other, seen)]
            for index, member in enumerate(members):
                passed = (2 << index) - 1 if self.declared_order else 1 << index
                if not seen >> index & 1 and not passed & required & ~seen & ~(1 << index):
                    steps.append((member, seen | passed))
            for member, after in steps if count != bag.most else ():
                lead = [bag.separator] if count else []
                options.append(Chain([*lead, member, tail(after, min(count + 1, ceiling))]))
        return whole


class PublishedCheck:
    """`declared_order` keeps an object's keys in order, as the paper does."""

    def __init__(self, rules: Rules, declared_order: bool = False) -> None:
        self.form = NormalForm(rules, declared_order)
        self.expressions = Expressions()
        self.terminals: dict[int, list[Body]] = defaultdict(list)
        for terminal in self.form.terminals:
            self.terminals[self.expressions.load(terminal)].append(terminal)
        self.successors = cache(self.expressions.successors)
        self.across_hole = cache(self._across_hole)
        self.step = cache(self._step)
        self.guards = cache(lambda states: set(map(self.expressions.guard, states)))

    def completable(self, fragments: Sequence[str | bytes]) -> bool:
        pieces = [piece.encode() if isinstance(piece, str) else piece for piece in fragments]
        text = b"".join(pieces)
        holes = {sum(map(len, pieces[:index])) for index in range(1, len(pieces))}
        places, edges = self._lexemes(text, holes)
        finals = {p for p in places if p[0] == len(text) and self.expressions.ends_text(p[1])}
        edges += [(place, symbol, place) for place in places for symbol in self.form.empty]
        return any(
            symbol is self.form.rules.start and start == (0, ANYTHING) and end in finals
            for start, symbol, end in self._triples(edges)
        )

    def _across_hole(self, states: frozenset[int]) -> frozenset[int]:
        reached, pending = set(states), list(states)
        while pending:
            fresh = self.successors(pending.pop()) - reached
            reached |= fresh
            pending += fresh
        return frozenset(reached)

    def _step(self, states: frozenset[int], byte: int) -> frozenset[int]:
        return frozenset(self.expressions.step(state, byte) for state in states) - {NOTHING}

    def _lexemes(self, text: bytes, holes: set[int]) -> tuple[set[Place], list]:
        """Every terminal that can be read from every place within reach."""
        places, pending, edges = {(0, ANYTHING)}, [(0, ANYTHING)], []
        for place in pending:
            ahead = self.expressions.ahead(place[1])
            for state, symbols in self.terminals.items():
                ends = set(self._ends(text, holes, place[0], self.expressions.then(ahead, state)))
                edges += [(place, symbol, end) for symbol in symbols for end in ends]
                pending += ends - places
                places |= ends
        return places, edges

    def _ends(self, text: bytes, holes: set[int], position: int, state: int) -> Iterator[Place]:
        states = frozenset([state]) - {NOTHING}
        while states:
            if position in holes:
                states = self.across_hole(states)
            guards = self.guards(states)
            guards = {self._decided(guard, text, holes, position) for guard in guards} - {NOTHING}
            # An end that asks nothing of the rest makes the others at this position needless.
            for guard in [ANYTHING] if ANYTHING in guards else guards:
                yield position, guard
            if position == len(text):
                return
            states = self.step(states, text[position])
            position += 1

    def _decided(self, guard: int, text: bytes, holes: set[int], position: int) -> int:
        """ANYTHING or NOTHING if the text up to the next hole settles the guard; else the guard."""
        state = guard
        while state not in (ANYTHING, NOTHING):
            if position in holes:
                return guard
            if position == len(text):
                return ANYTHING if self.expressions.ends_text(state) else NOTHING
            state = self.expressions.step(state, text[position])
            position += 1
        return state

    def _triples(self, pending: list) -> Iterator[tuple[Place, Body, Place]]:
        """Each (from, symbol, to) such that the symbol derives a path between the two places."""
        form = self.form
        ends: dict[tuple[Place, Body], set[Place]] = defaultdict(set)
        starts: dict[tuple[Body, Place], set[Place]] = defaultdict(set)
        while pending:
            start, symbol, end = triple = pending.pop()
            if end in ends[start, symbol]:
                continue
            ends[start, symbol].add(end)
            starts[symbol, end].add(start)
            yield triple
            pending += [(start, head, end) for head in form.as_only.get(symbol, ())]
            for head, right in form.as_left.get(symbol, ()):
                if further := ends.get((end, right)):
                    pending += [(start, head, to) for to in further - ends[start, head]]
            for head, left in form.as_right.get(symbol, ()):
                if earlier := starts.get((left, start)):
                    pending += [(origin, head, end) for origin in earlier - starts[head, end]]
