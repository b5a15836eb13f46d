"""Turns rules into a recursive transition network, whose states are dotted rules, and loads it."""

from array import array
from collections import defaultdict
from collections.abc import Hashable
from itertools import chain

from banister.deadlines import check_deadline
from banister.engine.earley.dotted_rules import Role
from banister.engine.earley.linking import link
from banister.engine.lexer.nodes import Flag, Node
from banister.engine.lexer.terminals import load_terminals
from banister.engine.lexer.workspace import Workspace
from banister.engine.regex import NOTHING, Regex
from banister.engine.rules import Bag, Body, Call, Chain, Choice, Loop, Rules
from banister.engine.runtime.heap import FAR
from banister.engine.runtime.jit import Words
from banister.errors import GrammarError

Symbol = Regex | int  # A terminal, or a rule by its number.
_INLINED, _RULES = (Chain, Choice, Loop), (Chain, Choice, Loop, Bag)
_TRIMMING_ROUNDS = 16  # Taking a rule for right-recursive costs some sharing, never correctness.


def load_network(workspace: Workspace, network: "Network") -> tuple[int, bool]:
    """The loaded grammar's record, and whether any of its terminals looks ahead."""
    nodes = dict(zip(network.terminals, load_terminals(workspace, network.terminals), strict=True))
    m = workspace.words
    looks = any(m[node + Node.FLAGS] & Flag.LOOKS for node in nodes.values())
    return workspace.call(link, network.image(nodes, m)), looks


class Network:
    """Rules and dotted rules by number. Rule 0 is the start, and edges mostly lead forward."""

    def __init__(self, rules: Rules) -> None:
        self._bodies = rules.bodies
        self._named: dict[Hashable, int] = {}
        self._unnamed: dict[Body, int] = {}
        self._placed: set[Body] = set()
        self._queue: list[Body] = []
        self._starts: list[int] = []
        self.bags: list[tuple[int, Bag, list[Symbol]]] = []
        self._owners: list[int] = []
        self._edges: list[list[tuple[Symbol, int]]] = []
        self._skips: defaultdict[int, list[int]] = defaultdict(list)
        self._ends: set[int] = set()
        self.terminals: dict[Regex, None] = {}
        self._new_rule(Chain((rules.start,)))
        for rule, body in enumerate(self._queue):
            check_deadline()
            self._add_rule(rule, body)

    def _new_rule(self, body: Body) -> int:
        self._queue.append(body)
        return len(self._queue) - 1

    def _new_dotted(self, rule: int) -> int:
        self._owners.append(rule)
        self._edges.append([])
        return len(self._edges) - 1

    def _symbol(self, body: Body) -> Symbol:
        if isinstance(body, Call):
            if body.rule not in self._named:
                if body.rule not in self._bodies:
                    raise GrammarError(f"rule {body.rule!r} is used but not defined")
                self._named[body.rule] = self._new_rule(self._bodies[body.rule])
            return self._named[body.rule]
        if isinstance(body, _RULES):
            if body not in self._unnamed:
                self._unnamed[body] = self._new_rule(body)
            return self._unnamed[body]
        self.terminals[body] = None
        return body

    def _add_rule(self, rule: int, body: Body) -> None:
        if isinstance(body, Bag):
            parts = (body.separator, body.other or NOTHING, *body.required, *body.optional)
            self.bags.append((rule, body, [self._symbol(part) for part in parts]))
            self._starts.append(-1)
            return
        start = self._new_dotted(rule)
        end = self._new_dotted(rule)
        self._starts.append(start)
        self._ends.add(end)
        self._placed.discard(body)
        # No task adds a way into its source or out of its target, so tasks can share both.
        tasks: list[tuple[Body, int, int]] = [(body, start, end)]
        while tasks:
            part, source, target = tasks.pop()
            # A part that stands twice becomes a rule: written out, sharing could be exponential.
            if not isinstance(part, _INLINED) or (part in self._placed and _big(part)):
                self._edges[source].append((self._symbol(part), target))
                continue
            self._placed.add(part)
            if isinstance(part, Choice):
                tasks += [(option, source, target) for option in reversed(part.parts)]
            elif isinstance(part, Loop):
                tasks += self._loop(part, source, target)
            elif part.parts:
                first, between = len(self._edges), len(part.parts) - 1
                self._owners += [rule] * between
                self._edges += [[] for _ in range(between)]
                stops = [source, *range(first, first + between), target]
                tasks += zip(part.parts, stops, stops[1:], strict=False)
            else:
                self._skips[source].append(target)

    def _loop(self, loop: Loop, source: int, target: int) -> list[tuple[Body, int, int]]:
        body, least, most = loop.body, loop.least, loop.most
        if most is not None and most < least:
            return []
        if most is None and least <= 1:
            before, after = (self._new_dotted(self._owners[source]) for _ in range(2))
            self._skips[source] += [before] if least else [before, target]
            self._skips[after] += [before, target]
            return [(body, before, after)]
        if least == 0 and most == 1:
            self._skips[source].append(target)
            return [(body, source, target)]
        return [(_counted(body, least, most), source, target)]

    def image(self, nodes: dict[Regex, int], m: Words) -> "array[int]":
        """The network as `link` reads it."""
        references: dict[Symbol, int] = {rule: -1 - rule for rule in range(len(self._queue))}
        references.update(nodes.items())
        nullable = {each for each, node in nodes.items() if m[node + Node.FLAGS] & Flag.NULLABLE}
        if nullable:
            for dotted, edges in enumerate(self._edges):
                for symbol, target in edges:
                    if symbol in nullable:
                        self._skips[dotted].append(target)
        finals, all_edges = set(self._ends), list(self._edges)
        for dotted in self._skips:
            check_deadline()
            reached = self._reached_by_skipping(dotted)
            all_edges[dotted] = [edge for other in reached for edge in self._edges[other]]
            if not self._ends.isdisjoint(reached):
                finals.add(dotted)
        recursive = self._right_recursive(finals, all_edges)
        words = [len(self._starts), len(all_edges), len(self.bags), *self._starts]
        for dotted, edges in enumerate(all_edges):
            owner = self._owners[dotted]
            words += (owner, dotted in finals, len(edges))
            for symbol, target in edges:
                tail = owner in recursive and symbol in recursive and not all_edges[target]
                role = Role.RECURSIVE_TAIL if tail else Role.ORDINARY
                words += (references[symbol], target, role)
        for rule, bag, (separator, *members) in self.bags:
            most = FAR if bag.most is None else min(bag.most, FAR)
            words += (rule, references[separator], min(bag.least, FAR - 1), most, len(bag.required))
            words += (len(members), *[references[member] for member in members])
        return array("i", words)

    def _reached_by_skipping(self, dotted: int) -> list[int]:
        reached, seen = [dotted], {dotted}
        for source in reached:
            for target in self._skips.get(source, ()):
                if target not in seen:
                    seen.add(target)
                    reached.append(target)
        return reached

    def _right_recursive(self, finals: set[int], edges: list[list[tuple[Symbol, int]]]) -> set[int]:
        """The rules on or between cycles of calls that are the last thing their caller does."""
        calls = {
            (self._owners[dotted], symbol)
            for dotted, outgoing in enumerate(edges)
            for symbol, target in outgoing
            if type(symbol) is int and target in finals and not edges[target]
        }
        for _ in range(_TRIMMING_ROUNDS):
            callers, called = {caller for caller, _ in calls}, {rule for _, rule in calls}
            kept = {call for call in calls if call[0] in called and call[1] in callers}
            if len(kept) == len(calls):
                break
            calls = kept
        return set(chain.from_iterable(calls))


def _big(part: Chain | Choice | Loop) -> bool:
    inner = (part.body,) if isinstance(part, Loop) else part.parts
    return len(inner) > 2 or any(isinstance(body, _INLINED) for body in inner)


def _counted(body: Body, least: int, most: int | None) -> Body:
    """From `least` to `most` rounds, without ambiguity and in a size logarithmic in the counts."""
    pair, alone = Chain((body, body)), Loop(body, 0, 1)
    parts: list[Body] = [Loop(pair, least // 2, least // 2)] if least > 1 else []
    parts += [body] * (least % 2)
    if most is None:
        parts.append(Loop(body))
    elif (most - least) % 2:
        parts += Loop(pair, 0, (most - least) // 2), alone
    elif most > least:
        parts.append(Loop(Chain((body, Loop(body, 0, most - least - 1))), 0, 1))
    return Chain(parts)
