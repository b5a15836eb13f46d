"""The built-in languages. Each is a grammar file in this folder.

`syntax` reads such a file, `tokens` makes its terminals and `loader` its rules. A module named
after a language holds what no grammar can say about it. docs/languages.md gives the notation.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from importlib.resources import files

from banister.engine.rules import Rules
from banister.errors import GrammarError
from banister.grammar.languages.loader import read_language
from banister.grammar.languages.python import check_python, indentation_rules
from banister.grammar.languages.smiles import check_rings, ring_hints

LANGUAGES = ("cpp", "python", "rust", "smiles", "sql", "typescript")

# Rules that no grammar can express.
_CHECKS: dict[str, Callable[[str], str | None]] = {
    "python": check_python,
    "smiles": check_rings,
}


@cache
def load_language(name: str) -> Rules:
    if name not in LANGUAGES:
        known = ", ".join(sorted(("json", *LANGUAGES)))
        raise GrammarError(f"there is no built-in language {name!r}; choose one of {known}")
    source = files(__name__).joinpath(f"{name}.lark").read_text(encoding="utf-8")
    if name == "python":
        source += indentation_rules()
    hints = ring_hints if name == "smiles" else None
    return replace(read_language(source, _CHECKS.get(name)), hints=hints)
