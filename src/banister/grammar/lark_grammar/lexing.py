"""Writes Lark's lexing into the terminals: the matches that stand, and then what is ignored."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce
from operator import or_

from banister.deadlines import check_deadline
from banister.engine import regex as rx
from banister.engine.regex import Ranges, Regex
from banister.engine.rules import Body, Chain, Rules
from banister.grammar.folding import fold
from banister.grammar.lark_grammar.expansion import LarkGrammar, Placeholder
from banister.grammar.lark_grammar.follow_sets import followers
from banister.grammar.lark_grammar.terminals import narrowed
from banister.grammar.pattern import classes, tree
from banister.grammar.pattern.nfa import Budget
from banister.grammar.pattern.terminal import Terminal, lexer_matches
from banister.grammar.pattern.translation import union


def rules_with_guards(grammar: LarkGrammar) -> Rules:
    budget = Budget()
    terminals = {leaf: lexer_matches(node, (), budget) for leaf, node in grammar.patterns.items()}
    for leaf, allowed in _cut_short(grammar, terminals).items():
        whole = terminals[leaf]
        regex, unguarded = narrowed(whole.regex, allowed), narrowed(whole.unguarded, allowed)
        terminals[leaf] = replace(whole, regex=regex, unguarded=unguarded)
    starts = list(dict.fromkeys(terminal.first for terminal in terminals.values()))
    bits = {first: 1 << index for index, first in enumerate(starts)}
    marks: dict[Body, int] = {leaf: bits[terminal.first] for leaf, terminal in terminals.items()}
    after = followers({**grammar.bodies, None: grammar.start}, marks)
    blanks = [terminals[leaf] for leaf in grammar.ignored]
    in_rules = [terminals[leaf].first for leaf in terminals if leaf in after]
    guards = _Guards(blanks)

    def blank(leaf: Placeholder) -> Regex:
        # Two runs of one class are a run too, so it does not matter where the first one ends.
        match grammar.patterns[leaf]:
            case tree.Repetition(tree.Character(), 1, None, False):
                rivals = [each for each in blanks if each is not terminals[leaf]]
                return guards.regex(terminals[leaf], in_rules, rivals)
        return guards.regex(terminals[leaf], in_rules, blanks)

    gap = (
        [rx.Repeat(union(*map(blank, grammar.ignored)), 0, grammar.most_ignored)] if blanks else []
    )
    for leaf, terminal in terminals.items():
        check_deadline()
        if leaf in after:
            following = (first for first in starts if bits[first] & after[leaf])
            ignored = gap if after[leaf] or grammar.ignores_last else []
            leaf.parts = [guards.regex(terminal, following, blanks), *ignored]
    start, bodies = Chain([*gap * grammar.ignores_first, grammar.start]), dict(grammar.bodies)
    for name, (body, leaf) in grammar.foreign.items():
        # Nothing is ignored after a last token, which may be one that ends the text.
        ignores = after.get(leaf) or (grammar.ignores_last and terminals[leaf].first)
        bodies[name] = Chain([body, *gap]) if ignores else body
    if guards.needed:
        return Rules(start, bodies, separable=guards.separable and not grammar.lazy)
    return Rules(*fold(start, bodies), separable=True)


def _cut_short(
    grammar: LarkGrammar, terminals: Mapping[Placeholder, Terminal]
) -> dict[Placeholder, Regex]:
    """What is left of the terminals that can start at the same place as a lazy one.

    As in llguidance, a lazy match ends them all. That is what keeps free text from running over the
    start of a tool call.
    """
    if not grammar.lazy:
        return {}
    opening = Placeholder([])
    bits: dict[Body, int] = {leaf: 1 << at for at, leaf in enumerate([opening, *terminals])}
    places = set(
        followers({**grammar.bodies, None: Chain([opening, grammar.start])}, bits).values()
    )
    left: dict[Placeholder, Regex] = {}
    for leaf, terminal in terminals.items():
        check_deadline()
        beside = reduce(or_, (place for place in places if place & bits[leaf]), 0) & ~bits[leaf]
        rivals = [terminals[lazy] for lazy in grammar.lazy if beside & bits[lazy]]
        if found := [each.regex for each in rivals if classes.overlap(each.first, terminal.first)]:
            beyond = rx.Repeat(rx.byte_range(0, 255), int(leaf in grammar.lazy))
            left[leaf] = rx.Complement(rx.Concat((rx.Union(found), beyond)))
    return left


class _Guards:
    """Keeps the guards that can matter, and tracks whether the text can always get past them."""

    def __init__(self, blanks: list[Terminal]) -> None:
        self.blanks = blanks
        self.needed = False
        self.separable = True

    def regex(
        self, terminal: Terminal, following: Iterable[Ranges], rivals: list[Terminal]
    ) -> Regex:
        """`terminal` before one that starts with any of `following`, or before one of `rivals`."""
        if terminal.docile and not terminal.contested:
            return terminal.unguarded
        firsts = set(following)
        beside = [*firsts, *(rival.first for rival in rivals)]
        if terminal.docile and not any(
            classes.overlap(each, terminal.contested) for each in beside
        ):
            return terminal.unguarded
        self.needed = True
        self.separable = self.separable and terminal.docile and self._leads_on(terminal, firsts)
        return terminal.regex

    def _leads_on(self, terminal: Terminal, firsts: set[Ranges]) -> bool:
        """Whether each follower can start right after `terminal`, or after some blanks."""
        reached = [terminal]
        for last in reached:
            reached += [
                blank
                for blank in self.blanks
                if blank.docile and blank not in reached and _can_start(blank.first, last)
            ]
        return all(any(_can_start(first, last) for last in reached) for first in firsts if first)


def _can_start(first: Ranges, before: Terminal) -> bool:
    """EVERY may stand for a set that is not known, and so promises nothing."""
    return first != classes.EVERY and bool(
        classes.minus(classes.minus(first, before.contested), classes.SURROGATES)
    )
