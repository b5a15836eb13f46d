"""Constraints as plain data, as they arrive in options, requests and batch rows."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from banister.decoding.options import BadArgument, require_text
from banister.grammar.grammar import Grammar

_COMPILERS: dict[str, Callable[[str], Grammar]] = {
    "schema": Grammar.from_json_schema,
    "regex": Grammar.from_regex,
    "choices": lambda text: Grammar.from_choices(json.loads(text)),
    "gbnf": Grammar.from_gbnf,
    "lark": Grammar.from_lark,
    "language": Grammar.builtin,
    "passage": Grammar.from_passage,
}
_ALIASES = {"json": "schema", "json_schema": "schema", "choice": "choices"}
NOTATIONS = (*_COMPILERS, "grammar", *_ALIASES)

_GBNF_START = re.compile(r"^\ufeff?[ \t]*root\s*::=", re.MULTILINE)


@dataclass(frozen=True)
class Source:
    """A constraint's text. It names no file, address, package or command, so anyone may send it."""

    notation: str
    text: str

    @classmethod
    def of(cls, notation: str, value: Any) -> "Source":
        """The source for a JSON `value` given under one of `NOTATIONS`."""
        if notation not in NOTATIONS:
            raise BadArgument(f"{notation!r} is not one of {', '.join(NOTATIONS)}")
        notation = _ALIASES.get(notation, notation)
        if notation == "choices":
            if not (isinstance(value, list) and all(isinstance(each, str) for each in value)):
                raise BadArgument("choices must be a list of texts")
            value = json.dumps(value, ensure_ascii=False)
        elif notation == "schema" and not isinstance(value, str):
            value = json.dumps(value, ensure_ascii=False)
        require_text(notation, value)
        if notation == "grammar":
            notation = "gbnf" if _GBNF_START.search(value) else "lark"
        return cls(notation, value)

    def compile(self) -> Grammar:
        return _COMPILERS[self.notation](self.text)


def only_source(*groups: Mapping[str, Any]) -> Source | None:
    """The one constraint among values keyed by notation, where None means not given."""
    given = [
        Source.of(notation, value)
        for group in groups
        for notation, value in group.items()
        if value is not None
    ]
    if len(given) > 1:
        raise BadArgument(f"give one constraint, not {given[0].notation} and {given[1].notation}")
    return given[0] if given else None
