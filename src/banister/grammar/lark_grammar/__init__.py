"""Lark grammars, with the meaning that Lark's Earley parser and dynamic lexer give them.

That parser tries each expected terminal on its own, takes the one match that `re.match` prefers,
and may skip ignored terminals, matched in the same way, between any two. Priorities only choose
among parse trees, so they do not change the language.
"""

from banister.engine.rules import Rules
from banister.grammar import limits
from banister.grammar.lark_grammar.context import rules_with_context
from banister.grammar.lark_grammar.lexing import rules_with_guards
from banister.grammar.lark_grammar.reader import read_grammar
from banister.grammar.pattern.tree import reach_back
from banister.grammar.source import clean_source

__all__ = ["lark_rules"]


def lark_rules(text: str) -> Rules:
    """The texts that `lark.Lark(text)` parses."""
    with limits.bounded_depth("the grammar"):
        grammar = read_grammar(clean_source(text))
        if any(map(reach_back, grammar.patterns.values())):
            return rules_with_context(grammar)
        return rules_with_guards(grammar)
