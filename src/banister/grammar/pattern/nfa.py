"""Runs all the ways through a pattern side by side, so that an automaton can be read off.

A thread is what remains to be matched, with conditions on the text to come. A condition is itself
a set of threads, of which one must, or none may, match some start of that text. Lookahead adds a
condition, and so does passing over a preferred option. Lookbehind reads the history: for each
lookbehind, threads of its body that were started at every earlier character.

Threads are *settled* when each waits for a character or is done, and their conditions too.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from banister.deadlines import check_deadline
from banister.engine.regex import Ranges
from banister.grammar import limits
from banister.grammar.pattern import classes, tree
from banister.grammar.pattern.tree import Node

# Markers on a stack: the ends of an optional round of a repetition, and of an atomic group.
_ROUND_END, _ATOMIC_END = tree.Sequence(()), tree.Sequence(())


@dataclass(eq=False, slots=True)
class Stack:
    """`node`, of which `rounds` are behind us if it repeats, and then `rest`."""

    node: Node
    rest: "Stack | None"
    rounds: int
    atomic: bool


class Condition(NamedTuple):
    threads: frozenset["Thread"]
    positive: bool


Conditions = frozenset[Condition]


class Thread(NamedTuple):
    stack: Stack | None  # None when done
    conditions: Conditions = frozenset()


Threads = frozenset[Thread]
History = dict[Node, Threads]
DONE = Thread(None)


def holds_at_end(threads: Iterable[Thread]) -> bool:
    """Whether one of these settled threads matches if the text ends here."""
    return any(
        stack is None and all(holds_at_end(inner) == positive for inner, positive in conditions)
        for stack, conditions in threads
    )


def require(conditions: Conditions, threads: Iterable[Thread], positive: bool) -> Conditions | None:
    """`conditions` and one more; None if that one has failed already."""
    inner = frozenset(threads)
    if not inner or DONE in inner:
        return conditions if bool(inner) == positive else None
    if Condition(inner, not positive) in conditions:
        return None
    return conditions | {Condition(inner, positive)}


@dataclass
class Budget:
    """The work spent on automata. All the patterns of one grammar share it."""

    steps: int = 0

    def spend(self, steps: int) -> None:
        check_deadline()
        self.steps += steps
        if self.steps > limits.MAX_AUTOMATON_STEPS:
            limits.enforce("MAX_AUTOMATON_STEPS", self.steps, "an automaton takes too many steps")


class Machine:
    """Steps threads over letters: the groups of characters that the patterns tell apart.

    A set of letters is an int with one bit for each.
    """

    def __init__(self, root: Node, budget: Budget) -> None:
        nodes = list(tree.walk(root))
        sets = list(dict.fromkeys(n.ranges for n in nodes if isinstance(n, tree.Character)))
        groups = classes.partition([*sets, classes.SURROGATES])
        groups = {held: ranges for held, ranges in groups.items() if not held >> len(sets)}
        self.spend = budget.spend
        self.spend(len(sets) * len(groups) // 16)
        self.letters = list(groups.values())
        by_ranges = {
            ranges: sum(1 << letter for letter, held in enumerate(groups) if held >> index & 1)
            for index, ranges in enumerate(sets)
        }
        self._takes: dict[Node, int] = {
            node: by_ranges[node.ranges] for node in nodes if isinstance(node, tree.Character)
        }
        # Inner lookbehinds come first, since outer ones read their history.
        behind = [node.body for node in reversed(nodes) if isinstance(node, tree.Behind)]
        self.no_history: History = dict.fromkeys(behind, frozenset())
        self._stacks: dict[tuple[Node, Stack | None, int], Stack] = {}
        self.characters = cache(self._characters)

    def _characters(self, letters: int) -> Ranges:
        chosen = (ranges for bit, ranges in enumerate(self.letters) if letters >> bit & 1)
        return classes.merged(span for ranges in chosen for span in ranges)

    def push(self, node: Node, rest: Stack | None, rounds: int = 0) -> Stack:
        """Equal stacks are one object, so that threads compare quickly."""
        key = (node, rest, rounds)
        if key not in self._stacks:
            self._stacks[key] = Stack(*key, node is _ATOMIC_END or bool(rest and rest.atomic))
        return self._stacks[key]

    def begin(self, node: Node) -> list[Thread]:
        return [Thread(self.push(node, None))]

    def distinguished(self, threads: Iterable[Thread]) -> list[int]:
        """The sets of letters within which these settled threads all behave alike."""
        blocks = [(1 << len(self.letters)) - 1]
        for takes in set(self._waiting_for(threads)):
            blocks = [part for block in blocks for part in (block & takes, block & ~takes) if part]
        return blocks

    def _waiting_for(self, threads: Iterable[Thread]) -> Iterator[int]:
        for stack, conditions in threads:
            if stack:
                yield self._takes[stack.node]
            for condition in conditions:
                yield from self._waiting_for(condition.threads)

    def step(self, threads: Iterable[Thread], letters: int, history: History) -> list[Thread]:
        """Settled threads after one of `letters`, given the history after it. Done stays done."""
        moved = []
        for stack, before in threads:
            if stack is None or self._takes[stack.node] & letters:
                after: Conditions | None = frozenset()
                for inner, positive in before:
                    if after is not None:
                        self.spend(1 + len(inner) // 16)
                        after = require(after, self.step(inner, letters, history), positive)
                if after is not None:
                    moved.append(Thread(stack and stack.rest, after))
        return self.settle(moved, history)

    def remember(self, history: History, letters: int) -> History:
        """The history after one of `letters`."""
        after: History = {}
        for body, threads in history.items():
            going = self.step((thread for thread in threads if thread.stack), letters, after)
            after[body] = frozenset(going + self.settle(self.begin(body), after))
        return after

    def settle(self, threads: list[Thread], history: History, fresh: int = 0) -> list[Thread]:
        """Follow all that takes no character, keeping the order of preference.

        `fresh` counts the innermost rounds of repetitions that have taken nothing yet.
        """
        pending = [(stack, conditions, fresh) for stack, conditions in reversed(threads)]
        seen = set()
        settled: dict[Thread, None] = {}
        while pending:
            entry = stack, conditions, fresh = pending.pop()
            if entry in seen:
                continue
            seen.add(entry)
            if stack is None or isinstance(stack.node, tree.Character):
                settled[Thread(stack, conditions)] = None
                continue
            self.spend(1)
            if isinstance(look := stack.node, tree.Ahead | tree.Behind):
                if isinstance(look, tree.Ahead):
                    inner = self.settle(self.begin(look.body), history)
                else:
                    inner = [thread for thread in history[look.body] if thread.stack is None]
                if (narrowed := require(conditions, inner, look.positive)) is not None:
                    pending.append((stack.rest, narrowed, fresh))
            else:
                options = self._options(stack, fresh)
                if stack.atomic and len(options) > 1:
                    pending += reversed(list(self._exclusive(options, conditions, history)))
                else:
                    pending += [(onward, conditions, count) for onward, count in reversed(options)]
        self.spend(len(settled))
        return list(settled)

    def _options(self, stack: Stack, fresh: int) -> list[tuple[Stack | None, int]]:
        """The ways to go on, the preferred one first."""
        node, rest = stack.node, stack.rest
        if node is _ROUND_END and fresh and rest:
            # As in `re`, an empty round is the last.
            return [(rest.rest, fresh - 1)]
        match node:
            case tree.Sequence(parts):
                for part in reversed(parts):
                    rest = self.push(part, rest)
            case tree.Alternatives(parts):
                return [(self.push(part, rest), fresh) for part in parts]
            case tree.Atomic(body):
                rest = self.push(body, self.push(_ATOMIC_END, rest))
            case tree.Repetition(body, least, most, lazy) if stack.rounds != most:
                rounds = min(stack.rounds + 1, least if most is None else most)
                again = self.push(node, rest, rounds)
                if stack.rounds < least:
                    return [(self.push(body, again), fresh)]
                more = (self.push(body, self.push(_ROUND_END, again)), fresh + 1)
                return [(rest, fresh), more] if lazy else [more, (rest, fresh)]
        return [(rest, fresh)]

    def _exclusive(
        self, options: list[tuple[Stack | None, int]], conditions: Conditions, history: History
    ) -> Iterator[tuple[Stack | None, Conditions, int]]:
        """In an atomic group, an option stands only if no better one reaches the group's end."""
        better: list[Thread] = []
        for stack, fresh in options:
            if (narrowed := require(conditions, better, False)) is not None:
                yield stack, narrowed, fresh
            better += self.settle([Thread(self._within_group(stack))], history, fresh)

    def _within_group(self, stack: Stack | None) -> Stack | None:
        frames = []
        while stack and stack.node is not _ATOMIC_END:
            frames.append(stack)
            stack = stack.rest
        self.spend(len(frames))
        copy = None
        for frame in reversed(frames):
            copy = self.push(frame.node, copy, frame.rounds)
        return copy
