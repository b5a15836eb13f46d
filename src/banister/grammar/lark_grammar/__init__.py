"""Lark grammars, with the meaning that Lark's Earley parser and dynamic lexer give them.

That parser tries each expected terminal on its own, takes the one match that `re.match` prefers,
and may skip ignored terminals, matched in the same way, between any two. Priorities only choose
among parse trees, so they do not change the language.

`syntax` parses, `scopes` resolves the names and `expansion` makes rules over patterns. `lexing`
then writes the lexer into the terminals, or `lookbehind` does where a terminal looks back.
"""

from banister.engine.rules import Rules
from banister.grammar import limits
from banister.grammar.grammar_text import clean_source
from banister.grammar.lark_grammar.expansion import expand_grammar
from banister.grammar.lark_grammar.lexing import rules_with_guards
from banister.grammar.lark_grammar.lookbehind import rules_with_lookbehind
from banister.grammar.pattern.tree import reach_back

__all__ = ["lark_rules"]


def lark_rules(text: str) -> Rules:
    """The texts that `lark.Lark(text)` parses."""
    with limits.bounded_depth("the grammar"):
        grammar = expand_grammar(clean_source(text))
        if any(map(reach_back, grammar.patterns.values())):
            return rules_with_lookbehind(grammar)
        return rules_with_guards(grammar)
