"""Lark grammars, as Lark's Earley parser and dynamic lexer read them, and as llguidance does.

Both try each expected terminal on its own, and may skip ignored ones between any two. Lark takes
the match that `re.match` prefers and llguidance the longest; here either stands. Priorities only
choose among parse trees, so they do not change the language.

`syntax` parses, `scopes` resolves the names, and `expansion` makes rules over the patterns of
`terminals`. `lexing` then writes the lexer into those, or `lookbehind` where one looks back.
"""

from collections.abc import Callable

from banister.engine.rules import Rules
from banister.grammar import limits
from banister.grammar.composition.assembly import Inner
from banister.grammar.grammar_text import clean_source
from banister.grammar.lark_grammar.expansion import expand_grammar
from banister.grammar.lark_grammar.lexing import rules_with_guards
from banister.grammar.lark_grammar.lookbehind import rules_with_lookbehind
from banister.grammar.pattern.tree import reach_back

__all__ = ["lark_rules"]


def lark_rules(text: str, schema: Callable[[str], Inner]) -> Rules:
    """The outline of `start`. `schema` compiles the JSON text after each %json."""
    with limits.bounded_depth("the grammar"):
        grammar = expand_grammar(clean_source(text), schema)
        if any(map(reach_back, grammar.patterns.values())):
            return rules_with_lookbehind(grammar)
        return rules_with_guards(grammar)
