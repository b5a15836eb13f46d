"""Patterns as terminals, which stand in a longer text and may look at what follows them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeGuard

from banister.engine import regex as rx
from banister.engine.regex import Ranges, Regex
from banister.errors import GrammarError, LimitExceeded
from banister.grammar import limits
from banister.grammar.pattern import classes, tree
from banister.grammar.pattern.dfa import (
    CharacterAutomaton,
    Exploration,
    State,
    explore,
    first_state,
    unfinished,
)
from banister.grammar.pattern.nfa import DONE, Budget, Machine, Thread, holds_at_end, require
from banister.grammar.pattern.translation import concat, translate, union

_TRIAL_STEPS = 10_000


@dataclass(eq=False, frozen=True)
class Terminal:
    """The matches that a lexer picks, and what those ask of the text after them.

    A match always stands if the text goes on with a character outside `contested`, and there
    `unguarded` means the same as `regex`. `docile` says that a match also stands at the end of the
    text, and that while one is in doubt, a longer one is still possible.
    """

    regex: Regex
    unguarded: Regex
    first: Ranges
    contested: Ranges
    docile: bool = True


def any_match(root: tree.Node, pattern: str) -> Regex:
    """Every match of `root`, whichever `re` would prefer."""
    if not tree.contains(root, tree.Behind, tree.Atomic):
        return translate(root)
    if tree.reach_back(root):
        raise GrammarError.at(pattern, 0, "a terminal cannot look at the text before it")
    found = explore(*first_state(root, (), Budget()), frozenset, unfinished)
    endings = [[thread for thread in threads if not thread.stack] for threads, _ in found.states]
    return _guarded(found, endings).regex


def lexer_matches(root: tree.Node, before: Ranges, budget: Budget) -> Terminal:
    """The match that `re.match` prefers, and the longest, so that no alternative hides another.

    They start after a character from `before`, or at the start of the text. A lazy or atomic part
    asks for a short match, so there each alternative is tried first in turn instead. Of a pattern
    with a compiled part, every match stands.
    """
    nodes = list(tree.walk(root))
    if any(isinstance(node, tree.Compiled) for node in nodes):
        regex = translate(root)
        return Terminal(regex, regex, tree.outermost(root), ())
    if any(isinstance(node, tree.Atomic) or getattr(node, "lazy", False) for node in nodes):
        turns = max((len(node.parts) for node in nodes if _has_rivals(node)), default=1)
        return _either([_by_automaton(_rotated(root, n), before, budget) for n in range(turns)])
    sets = {node.ranges for node in nodes if isinstance(node, tree.Character)}
    if tree.is_plain(root) and all(classes.minus(each, classes.SURROGATES) for each in sets):
        contested = () if _has_fixed_width(root) else _contested_if_greedy(root, (), True)
        if contested is not None:
            return _longest(translate(root), tree.outermost(root), contested)
        if _tries_longest_first(root):
            # An automaton tells more exactly what is contested, but is not needed if it is large.
            trial = Budget(limits.MAX_AUTOMATON_STEPS - _TRIAL_STEPS)
            try:
                return _by_automaton(root, before, trial)
            except LimitExceeded:
                contested = classes.merged(span for ranges in sets for span in ranges)
                return _longest(translate(root), tree.outermost(root), contested)
            finally:
                budget.spend(min(trial.steps - limits.MAX_AUTOMATON_STEPS, 0) + _TRIAL_STEPS)
    cuts = []

    def preferred(threads: list[Thread]) -> Collection[Thread]:
        kept = _cut_after_matches(threads)
        cuts.append(set(kept) != set(threads))
        return kept

    first = _by_automaton(root, before, budget, preferred)
    return _either([first, _by_automaton(root, before, budget, frozenset)]) if any(cuts) else first


def _has_rivals(node: tree.Node) -> TypeGuard[tree.Alternatives]:
    """Whether these are alternatives whose order may matter."""
    if not isinstance(node, tree.Alternatives) or _has_fixed_width(node):
        return False
    starts = [span for part in node.parts for span in tree.outermost(part)]
    return tree.can_be_empty(node) or _size(starts) != _size(classes.merged(starts))


def _rotated(node: tree.Node, turns: int) -> tree.Node:
    """`node` with the first `turns` of each set of alternatives moved to its end."""
    match node:
        case tree.Sequence(parts) | tree.Alternatives(parts):
            skip = turns % len(parts) if _has_rivals(node) else 0
            moved = (*parts[skip:], *parts[:skip])
            return type(node)(tuple(_rotated(part, turns) for part in moved))
        case tree.Repetition(body):
            return replace(node, body=_rotated(body, turns))
    return node


def _either(terminals: list[Terminal]) -> Terminal:
    return Terminal(
        union(*(each.regex for each in terminals)),
        union(*(each.unguarded for each in terminals)),
        classes.merged(span for each in terminals for span in each.first),
        classes.merged(span for each in terminals for span in each.contested),
        all(each.docile for each in terminals),
    )


def _tries_longest_first(node: tree.Node) -> bool:
    """Whether `re` tries the matches of a plain tree in order of falling length."""
    match node:
        case tree.Sequence(parts):
            varying = [part for part in parts if not _has_fixed_width(part)]
            return len(varying) <= 1 and all(map(_tries_longest_first, varying))
        case tree.Alternatives(parts):
            falling = all(a[0] >= b[1] for a, b in pairwise(map(tree.width, parts)))
            return falling and all(map(_tries_longest_first, parts))
        case tree.Repetition(body, lazy=lazy):
            return not lazy and _has_fixed_width(body)
    return True


def _has_fixed_width(node: tree.Node) -> bool:
    shortest, longest = tree.width(node)
    return shortest == longest


def _by_automaton(
    root: tree.Node,
    before: Ranges,
    budget: Budget,
    arrange: Callable[[list[Thread]], Collection[Thread]] | None = None,
) -> Terminal:
    """The longest match of the threads that `arrange` keeps; by default, the preferred match."""
    found = explore(*first_state(root, before, budget), arrange or _cut_after_matches, unfinished)
    if any(thread.conditions for state in found.states for thread in state.threads):
        return _guarded(found, [_unrivalled(state.threads) for state in found.states])
    automaton = found.accepting(DONE in state.threads for state in found.states)
    finals = [state for state, final in enumerate(automaton.final) if final]
    regex = automaton.encoded(rx.characters)
    return _longest(regex, _leaving(automaton, [0]), _leaving(automaton, finals))


def _longest(regex: Regex, first: Ranges, contested: Ranges) -> Terminal:
    return Terminal(rx.Longest(regex, regex) if contested else regex, regex, first, contested)


def _leaving(automaton: CharacterAutomaton, states: list[int]) -> Ranges:
    sets = {ranges for state in states if automaton.rows for ranges, _ in automaton.rows[state]}
    return classes.merged(span for ranges in sets for span in ranges)


def _contested_if_greedy(node: tree.Node, follow: Ranges, at_end: bool) -> Ranges | None:
    """The characters that can lengthen a match, if the preferred match is plainly the longest.

    It is when the next character decides every choice, and taking nothing is always the last
    resort. `follow` may come after `node`, and `at_end` says that the match may stop there.
    """
    options: list[tree.Node] = []
    inner: list[Ranges | None] = []
    match node:
        case tree.Sequence(parts):
            for part in reversed(parts):
                inner.append(_contested_if_greedy(part, follow, at_end))
                empty = tree.can_be_empty(part)
                follow = classes.merged(tree.outermost(part) + (follow if empty else ()))
                at_end = at_end and empty
        case tree.Alternatives(parts):
            options += parts
            inner += [_contested_if_greedy(part, follow, at_end) for part in parts]
        case tree.Repetition(body, least, most, lazy):
            if lazy or tree.can_be_empty(body):
                return None
            options += [body, tree.Sequence(())] if least != most else []
            again = () if most == 1 else tree.outermost(body)
            inner.append(_contested_if_greedy(body, classes.merged(follow + again), at_end))
    if None in inner or any(map(tree.can_be_empty, options[:-1])):
        return None
    starts = [span for option in options for span in tree.outermost(option)]
    if options and tree.can_be_empty(options[-1]):
        inner.append(tuple(starts) if at_end else ())
        starts += follow
    if _size(starts) != _size(classes.merged(starts)):
        return None
    return classes.merged(span for ranges in inner for span in ranges or ())


def _size(ranges: Collection[tuple[int, int]]) -> int:
    return sum(high - low + 1 for low, high in ranges)


def _cut_after_matches(threads: list[Thread]) -> tuple[Thread, ...]:
    """A thread survives a preferred match only on condition that the match fails after all."""
    kept: dict[Thread, None] = {}
    matches: list[Thread] = []
    for thread in threads:
        if (conditions := require(thread.conditions, matches, False)) is not None:
            kept[Thread(thread.stack, conditions)] = None
        if thread.stack is None:
            matches.append(thread)
    return tuple(kept)


def _unrivalled(threads: Collection[Thread]) -> list[Thread]:
    """The finished threads, on condition that none of the others finishes later."""
    rivals = unfinished(threads)
    narrowed = (require(thread.conditions, rivals, False) for thread in threads if not thread.stack)
    return [Thread(None, conditions) for conditions in narrowed if conditions is not None]


@dataclass(frozen=True)
class _Guard:
    """The texts that may follow: those that start with one of `settled`, or are one of `exact`."""

    settled: CharacterAutomaton
    exact: CharacterAutomaton

    @classmethod
    def of(cls, machine: Machine, ending: State) -> "_Guard":
        found = explore(
            machine,
            ending,
            lambda threads: frozenset([DONE] if DONE in threads else threads),
            lambda threads: () if DONE in threads else threads,
        )
        states = [state.threads for state in found.states]
        return cls(
            found.accepting(DONE in threads for threads in states),
            found.accepting(DONE not in threads and holds_at_end(threads) for threads in states),
        )

    def regex(self) -> Regex:
        if self.settled.final == (True,):
            return rx.EMPTY
        settled = concat(self.settled.encoded(rx.characters), rx.ANYTHING)
        return rx.Rest(union(settled, self.exact.encoded(rx.characters)))

    def contested(self) -> Ranges:
        if self.settled.final == (True,):
            return ()
        first_row = self.settled.rows[0] if self.settled.rows else ()
        harmless = [span for ranges, to in first_row if self.settled.final[to] for span in ranges]
        return classes.inverted(classes.merged(harmless))

    def is_docile(self) -> bool:
        """Whether the next character decides, and the end of the text passes."""
        if self.settled.final == (True,):
            return True
        return (
            self.exact.final == (True,) and len(self.settled.rows) <= 2 and not self.exact.rows[0]
        )


def _guarded(found: Exploration, endings: list[list[Thread]]) -> Terminal:
    """The terminal that stops in each state under the conditions of that state's `endings`."""
    known: dict[object, _Guard] = {}
    stops: dict[_Guard, set[int]] = {}
    for number, (state, ending) in enumerate(zip(found.states, endings, strict=True)):
        if ending:
            key = (frozenset(ending), *state.history.values())
            if key not in known:
                known[key] = _Guard.of(found.machine, State(ending, state.history))
            if known[key].settled.rows or known[key].exact.rows:
                stops.setdefault(known[key], set()).add(number)

    def stopping_in(states: set[int]) -> CharacterAutomaton:
        return found.accepting(number in states for number in range(len(endings)))

    everywhere = stopping_in(set().union(*stops.values()))
    guarded = [
        concat(stopping_in(states).encoded(rx.characters), guard.regex())
        for guard, states in stops.items()
    ]
    return Terminal(
        union(*guarded),
        everywhere.encoded(rx.characters),
        _leaving(everywhere, [0]),
        classes.merged(span for guard in stops for span in guard.contested()),
        all(guard.is_docile() for guard in stops),
    )
