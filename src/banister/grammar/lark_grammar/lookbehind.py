r"""Rules for grammars in which a terminal looks at the character before it, as ^ and \b do.

The rule form cannot look back. So every part of the grammar is copied for each kind of character
that precedes it and each kind that it ends with, and the copies are chained where these agree.
"""

from collections.abc import Hashable
from functools import cache

from banister.engine import regex as rx
from banister.engine.regex import Ranges
from banister.engine.rules import Body, Call, Chain, Choice, Loop, Rules
from banister.errors import GrammarError
from banister.grammar import limits
from banister.grammar.lark_grammar.expansion import LarkGrammar, Placeholder
from banister.grammar.lark_grammar.terminals import narrowed
from banister.grammar.pattern import classes, tree
from banister.grammar.pattern.fullmatch import kinds_before
from banister.grammar.pattern.nfa import Budget
from banister.grammar.pattern.terminal import lexer_matches
from banister.grammar.pattern.translation import concat

# The kind of "character" that precedes the text.
_NO_CHARACTER: Ranges = ()
_NO_TEXT = Chain(())


def rules_with_lookbehind(grammar: LarkGrammar) -> Rules:
    if grammar.foreign or grammar.lazy:
        raise GrammarError("%json, lazy and special tokens cannot go with a lookbehind, ^ or \\b")
    copier = _Copier(grammar)
    text = Chain([copier.gap, grammar.start]) if grammar.ignores_first else grammar.start
    start = Choice([copier.call(text, _NO_CHARACTER, last) for last in copier.kinds])
    bodies: dict[Hashable, Body] = {}
    for number, (body, before, last) in enumerate(copier.wanted):
        limits.enforce("MAX_RULE_COPIES", number, "lookbehinds need too many copies of the rules")
        bodies[number] = copier.define(body, before, last)
    return Rules(start, bodies)


class _Copier:
    def __init__(self, grammar: LarkGrammar) -> None:
        self.grammar = grammar
        self.looking_back = {node for node in grammar.patterns.values() if tree.reach_back(node)}
        self.kinds = [_NO_CHARACTER, *(kinds_before(*self.looking_back) or ())]
        self.gap = Loop(
            Choice([rx.Union([leaf]) for leaf in grammar.ignored]), 0, grammar.most_ignored
        )
        self.wanted: list[tuple[Body, Ranges, Ranges]] = []
        self.call = cache(self._call)
        self.simpler = cache(self._simpler)
        self.loop = cache(Loop)
        budget = Budget()
        self.match = cache(lambda node, before: lexer_matches(node, before, budget).regex)

    def _call(self, body: Body, before: Ranges, last: Ranges) -> Body:
        """What `body` derives after a character of the kind `before`, ending with one of `last`."""
        if before and not last:
            return rx.NOTHING
        self.wanted.append((body, before, last))
        return Call(len(self.wanted) - 1)

    def define(self, body: Body, before: Ranges, last: Ranges) -> Body:
        match self.simpler(body):
            case Choice(parts):
                return Choice([self.call(part, before, last) for part in parts])
            case Chain([left, right]):
                return Choice(
                    [
                        Chain([self.call(left, before, middle), self.call(right, middle, last)])
                        for middle in self.kinds
                    ]
                )
            case rx.Union([Placeholder() as leaf]):
                node = self.grammar.patterns[leaf]
                if not classes.overlap(tree.outermost(node, last=True), last):
                    return rx.NOTHING
                regex = self.match(node, before if node in self.looking_back else _NO_CHARACTER)
                if not classes.minus(tree.outermost(node, last=True), last):
                    return regex
                return narrowed(regex, concat(rx.ANYTHING, rx.characters(last)))
        return _NO_TEXT if before == last else rx.NOTHING

    def _simpler(self, body: Body) -> Body:
        """`body` as a choice, a chain of two or none, or a union that wraps one bare terminal."""
        match body:
            case Placeholder():
                return Chain([rx.Union([body]), self.gap])
            case Call(rule):
                return Choice([self.grammar.bodies[rule]])
            case Chain([only]):
                return Choice([only])
            case Chain(parts) if len(parts) > 2:
                return Chain([Chain(parts[: len(parts) // 2]), Chain(parts[len(parts) // 2 :])])
            case Loop(_, _, 0):
                return _NO_TEXT
            case Loop(inner, least, 1):
                return Choice([inner] if least else [inner, _NO_TEXT])
            case Loop(inner, 0, None):
                return Choice([Chain([body, inner]), _NO_TEXT])
            case Loop(inner, least, None):
                return Chain([self.loop(inner, least, least), self.loop(inner)])
            case Loop(inner, least, int(most)):
                half = self.loop(inner, least // 2, most // 2)
                return Chain([self.loop(inner, least - least // 2, most - most // 2), half])
        return body
