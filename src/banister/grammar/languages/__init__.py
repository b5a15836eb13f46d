"""The built-in languages. Each is a grammar file in this folder.

`syntax` reads such a file, `tokens` makes its terminals and `loader` its rules. A module named
after a language holds what no grammar can say about it. docs/internals/languages.md gives the
notation.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from importlib.resources import files

from banister.engine.rules import Rules, Watch
from banister.errors import GrammarError
from banister.grammar.languages.loader import read_language
from banister.grammar.languages.python import PythonWatch, check_python, indentation_rules
from banister.grammar.languages.smiles import RingWatch, check_rings, has_faulty_ring, ring_hints

LANGUAGES = ("cpp", "python", "rust", "smiles", "sql", "typescript")

# Rules that no grammar can express.
_CHECKS: dict[str, Callable[[str], str | None]] = {
    "python": check_python,
    "smiles": check_rings,
}
_WATCHES: dict[str, Watch] = {"python": PythonWatch(), "smiles": RingWatch()}


@cache
def load_language(name: str) -> Rules:
    if name not in LANGUAGES:
        known = ", ".join(sorted(("json", *LANGUAGES)))
        raise GrammarError(f"there is no built-in language {name!r}; choose one of {known}")
    source = _source(name)
    if name == "python":
        source += indentation_rules()
    rules = replace(read_language(source, _CHECKS.get(name)), watch=_WATCHES.get(name))
    return replace(rules, hints=ring_hints, dooms=has_faulty_ring) if name == "smiles" else rules


def load_sql_query() -> Rules:
    """One SELECT, with no parameters to bind."""
    return read_language(_source("sql") + "\nstart: one_query\nVARIABLE: NOTHING")


@cache
def sql_keywords(*, reserved: bool = False) -> frozenset[str]:
    """All of SQLite's keywords in lower case, or those that are never names."""
    source = _source("sql")
    if reserved:
        source = source[source.index("\nRESERVED:") : source.index("\nNO_OBJECT:")]
    return frozenset(re.findall(r'"([a-z_]{2,})"i', source))


def _source(name: str) -> str:
    return files(__name__).joinpath(f"{name}.lark").read_text(encoding="utf-8")
