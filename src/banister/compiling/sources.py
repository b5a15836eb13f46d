"""Constraints as plain data, as they arrive in options, requests and batch rows."""

import json
import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from warnings import catch_warnings

from banister.decoding.options import BadArgument, require_text
from banister.grammar.grammar import Grammar
from banister.grammar.schema.options import Layout

_COMPILERS: dict[str, Callable[[str], Grammar]] = {
    "schema": Grammar.from_json_schema,
    "regex": Grammar.from_regex,
    "choices": lambda text: Grammar.from_choices(json.loads(text)),
    "gbnf": Grammar.from_gbnf,
    "lark": Grammar.from_lark,
    "structural_tag": Grammar.from_structural_tag,
    "language": Grammar.builtin,
    "passage": Grammar.from_passage,
}
_ALIASES = {"json": "schema", "json_schema": "schema", "choice": "choices"}
NOTATIONS = (*_COMPILERS, "grammar", *_ALIASES)

# The keywords of a model's calls that lay out JSON under a schema.
LAYOUT = ("ordered", "extra_keys", "max_blanks")

_GBNF_START = re.compile(r"^\ufeff?[ \t]*root\s*::=", re.MULTILINE)
# Python catches warnings for the whole process, so only one thread may at a time.
_CATCHING = threading.Lock()


class Compiled(NamedTuple):
    grammar: Grammar
    warnings: list[str]
    """Likely slips, such as a misspelt keyword that the schema's draft says to ignore."""


def layout_of(keywords: Mapping[str, Any]) -> Layout:
    """Key order, extra keys and blanks, among the keywords of a model's call."""
    return Layout(*map(keywords.get, LAYOUT))


@dataclass(frozen=True)
class Source:
    """A constraint's text. It names no file, address, package or command, so anyone may send it.

    A batch's keys hash its repr: see `Job`.
    """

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
        elif notation in ("schema", "structural_tag") and not isinstance(value, str):
            value = json.dumps(value, ensure_ascii=False)
        require_text(notation, value)
        if notation == "grammar":
            notation = "gbnf" if _GBNF_START.search(value) else "lark"
        return cls(notation, value)

    def grammar(self) -> Grammar:
        return _COMPILERS[self.notation](self.text)

    def compile(self, layout: Layout | None = None) -> Compiled:
        """Given a layout, the grammar that a decoder follows is compiled too, and travels along."""
        with _CATCHING, catch_warnings(record=True, action="always", category=UserWarning) as slips:
            grammar = self.grammar()
        if layout is not None:
            if grammar.language == "json" and layout != Layout():
                raise BadArgument("key order, extra keys and blanks can be set only under a schema")
            grammar.for_writing(**vars(layout))
        return Compiled(grammar, [str(each.message) for each in slips])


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
