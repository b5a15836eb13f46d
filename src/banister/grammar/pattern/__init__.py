"""Regex syntax, in Python's dialect and in ECMA-262's, compiled to terminals."""

from typing import Literal

from banister.engine.regex import Regex, characters
from banister.engine.rules import Rules
from banister.errors import GrammarError
from banister.grammar import limits
from banister.grammar.pattern.ecma import parse_ecma
from banister.grammar.pattern.python import parse_python
from banister.grammar.pattern.spelling import Spell
from banister.grammar.pattern.terminal import any_match
from banister.grammar.pattern.tree import ANY_TEXT, Sequence
from banister.grammar.pattern.whole import whole_text

__all__ = ["Spell", "compile_pattern", "compile_terminal", "regex_rules"]


def compile_pattern(
    pattern: str,
    *,
    dialect: Literal["python", "ecma"] = "python",
    search: bool = False,
    spell: Spell = characters,
) -> Regex:
    """The texts that `pattern` matches in full or, with `search`, anywhere.

    The result never looks beyond its own ends, so it can stand inside a longer terminal.
    """
    with limits.bounded_depth("the pattern"):
        tree = {"python": parse_python, "ecma": parse_ecma}[dialect](pattern)
        return whole_text(Sequence((ANY_TEXT, tree, ANY_TEXT)) if search else tree, spell)


def compile_terminal(pattern: str, flags: str = "") -> Regex:
    """Every match of a Python pattern, short or long. Lookahead sees the text after the match."""
    with limits.bounded_depth("the pattern"):
        return any_match(parse_python(pattern, flags), pattern)


def regex_rules(pattern: str) -> Rules:
    """The texts for which `re.fullmatch(pattern, text)` succeeds."""
    if not isinstance(pattern, str):
        raise GrammarError(f"expected the pattern's text, not {type(pattern).__name__}")
    return Rules(compile_pattern(pattern), {}, separable=True)
