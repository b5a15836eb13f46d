"""Regex syntax, in the dialects of Python, ECMA-262 and Rust, compiled to terminals.

`parsing` and `dialects` read a pattern into a `tree`. `fullmatch` compiles one that spans a whole
text, and `terminal` one that stands in a longer text. Both use `translation` where the engine has
an operator for each node, and otherwise build a `dfa` from the `nfa`.
"""

from banister.engine.regex import Regex, characters
from banister.engine.rules import Rules
from banister.errors import GrammarError
from banister.grammar import limits
from banister.grammar.pattern.dialects import Ecma, Python, Rust, dialect_of
from banister.grammar.pattern.encoding import Encode
from banister.grammar.pattern.fullmatch import fullmatch
from banister.grammar.pattern.terminal import any_match
from banister.grammar.pattern.tree import ANY_TEXT, Sequence

__all__ = ["Encode", "compile_pattern", "compile_terminal", "regex_rules"]

_DIALECTS: dict[str, type[Python | Ecma | Rust]] = {"python": Python, "ecma": Ecma, "rust": Rust}


def compile_pattern(
    pattern: str,
    *,
    dialect: str = "python",
    search: bool = False,
    encode: Encode = characters,
) -> Regex:
    """The texts that `pattern` matches in full or, with `search`, anywhere.

    The result never looks beyond its own ends, so it can stand inside a longer terminal.
    """
    with limits.bounded_depth("the pattern"):
        tree = _DIALECTS[dialect](pattern).parse()
        return fullmatch(Sequence((ANY_TEXT, tree, ANY_TEXT)) if search else tree, encode)


def compile_terminal(pattern: str, flags: str = "") -> Regex:
    """Every match of a Python pattern, short or long. Lookahead sees the text after the match."""
    with limits.bounded_depth("the pattern"):
        return any_match(Python(pattern, flags).parse(), pattern)


def regex_rules(pattern: str) -> Rules:
    """The texts for which `re.fullmatch(pattern, text)` succeeds."""
    if not isinstance(pattern, str):
        raise GrammarError(f"expected the pattern's text, not {type(pattern).__name__}")
    dialect = "rust" if dialect_of(pattern) is Rust else "python"
    return Rules(compile_pattern(pattern, dialect=dialect), {}, separable=True)
