"""Deterministic automata over characters, read off the threads of a pattern."""

from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from banister.engine.regex import NOTHING, Ranges, Regex
from banister.grammar.pattern import tree
from banister.grammar.pattern.encoding import Encode, encode_automaton
from banister.grammar.pattern.nfa import Budget, History, Machine, Thread, holds_at_end

# Merging equal states only saves mask work later, so it is given up when it would take long.
_MERGE_BUDGET = 30_000

# For each state, the letters that lead to each target.
Rows = list[dict[int, int]]


class State(NamedTuple):
    threads: Collection[Thread]
    history: History


@dataclass(frozen=True)
class CharacterAutomaton:
    """Starts in state 0, if it has any. Every state leads to a final one."""

    rows: tuple[tuple[tuple[Ranges, int], ...], ...]
    final: tuple[bool, ...]

    def encoded(self, encode: Encode) -> Regex:
        return encode_automaton(self.rows, self.final, encode) if self.rows else NOTHING


@dataclass
class Exploration:
    machine: Machine
    states: list[State]
    rows: Rows

    def accepting(self, final: Iterable[bool]) -> CharacterAutomaton:
        """The automaton in which these states are final."""
        flags = list(final)
        self.machine.spend(len(flags))
        rows, flags = _merge_equal(*_renumber(self.rows, flags, _useful(self.rows, flags)))
        return CharacterAutomaton(
            tuple(
                tuple(sorted((self.machine.characters(bits), to) for to, bits in row.items()))
                for row in rows
            ),
            tuple(flags),
        )


def explore(
    machine: Machine,
    start: State,
    arrange: Callable[[list[Thread]], Collection[Thread]],
    goes_on: Callable[[Collection[Thread]], Collection[Thread]],
) -> Exploration:
    """All states within reach. `arrange` gives threads their hashable form in a state, and
    `goes_on` picks those that read on."""
    states = [State(arrange(list(start.threads)), start.history)]
    numbers: dict[object, int] = {(states[0].threads, *start.history.values()): 0}
    rows: Rows = []
    for threads, history in states:
        going = goes_on(threads)
        row: dict[int, int] = {}
        remembered = [thread for each in history.values() for thread in each]
        for letters in machine.distinguished([*going, *remembered]) if going else ():
            machine.spend(2 + len(going) // 16)
            later = machine.remember(history, letters)
            if moved := arrange(machine.step(going, letters, later)):
                target = numbers.setdefault((moved, *later.values()), len(states))
                if target == len(states):
                    states.append(State(moved, later))
                row[target] = row.get(target, 0) | letters
        rows.append(row)
    return Exploration(machine, states, rows)


def unfinished(threads: Collection[Thread]) -> list[Thread]:
    return [thread for thread in threads if thread.stack]


def first_state(root: tree.Node, before: Ranges, budget: Budget) -> tuple[Machine, State]:
    """`root` after a character from `before`, or at the start of the text if that is empty."""
    machine = Machine(root, budget)
    history = machine.remember(machine.no_history, 0)
    if before:
        code = next(low if not 0xD800 <= low <= 0xDFFF else high for low, high in before)
        for letter, ranges in enumerate(machine.letters):
            if any(low <= code <= high for low, high in ranges):
                history = machine.remember(history, 1 << letter)
    return machine, State(machine.settle(machine.begin(root), history), history)


def whole_automaton(root: tree.Node, before: Ranges, budget: Budget) -> CharacterAutomaton:
    """The texts that `root` matches to their end."""
    found = explore(*first_state(root, before, budget), frozenset, unfinished)
    return found.accepting(holds_at_end(state.threads) for state in found.states)


def _useful(rows: Rows, final: list[bool]) -> dict[int, int]:
    """New numbers for the states that lead to a final one."""
    sources: list[list[int]] = [[] for _ in rows]
    for source, row in enumerate(rows):
        for target in row:
            sources[target].append(source)
    pending = [state for state, flag in enumerate(final) if flag]
    useful = set(pending)
    while pending:
        fresh = set(sources[pending.pop()]) - useful
        useful |= fresh
        pending += fresh
    return {state: number for number, state in enumerate(sorted(useful))}


def _redirect(row: dict[int, int], numbers: dict[int, int]) -> dict[int, int]:
    result: dict[int, int] = {}
    for target, letters in row.items():
        if target in numbers:
            result[numbers[target]] = result.get(numbers[target], 0) | letters
    return result


def _renumber(rows: Rows, final: list[bool], numbers: dict[int, int]) -> tuple[Rows, list[bool]]:
    kept = {number: state for state, number in numbers.items()}.values()
    return [_redirect(rows[state], numbers) for state in kept], [final[state] for state in kept]


def _merge_equal(rows: Rows, final: list[bool]) -> tuple[Rows, list[bool]]:
    """Moore's algorithm: split groups of states until all in a group behave alike."""
    groups = dict.fromkeys(range(len(rows)), 0)
    for _ in range(_MERGE_BUDGET // (len(rows) + 1)):
        kinds: dict[Hashable, int] = {}
        finer = {
            state: kinds.setdefault(
                (final[state], frozenset(_redirect(row, groups).items())), len(kinds)
            )
            for state, row in enumerate(rows)
        }
        if finer == groups:
            return _renumber(rows, final, groups)
        groups = finer
    return rows, final
