"""The definitions in a language file, as small hashable trees."""

from ast import literal_eval
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

from lark import Lark, Token, Transformer, v_args

# The part of Lark's notation that these files use. A definition starts in the first column.
_NOTATION = r"""
start: (_BREAK definition)*
definition: name ":" alternatives
?alternatives: series ("|" series)*
?series: item+
?item: atom | atom /[?*+]/ -> repeated | atom "~" COUNT (".." COUNT)? -> counted
?atom: name | "(" alternatives ")" | STRING -> quoted | REGEXP -> pattern
name: /[A-Za-z_]\w*/ ("{" alternatives ("," alternatives)* "}")?

COUNT: /[0-9]+/
STRING: /"(\\.|[^"\\])*"i?/
REGEXP: /\/(\\.|[^\/\\])+\//
_BREAK: /\n(?=\w)/
%ignore /[ \r]+|\n(?!\w)|\/\/.*/
"""


@dataclass(frozen=True, slots=True)
class Quoted:
    text: str
    any_case: bool = False


@dataclass(frozen=True, slots=True)
class Pattern:
    source: str


@dataclass(frozen=True, slots=True)
class Name:
    """A rule, a terminal or a parameter; with arguments, a use of a template."""

    name: str
    arguments: tuple["Node", ...] = ()


@dataclass(frozen=True, slots=True)
class Series:
    parts: tuple["Node", ...]


@dataclass(frozen=True, slots=True)
class Alternatives:
    parts: tuple["Node", ...]


@dataclass(frozen=True, slots=True)
class Repeated:
    body: "Node"
    least: int
    most: int | None


Node = Quoted | Pattern | Name | Series | Alternatives | Repeated


@dataclass(frozen=True, slots=True)
class Definition:
    parameters: tuple[str, ...]
    body: Node

    def applied_to(self, arguments: tuple[Node, ...]) -> Node:
        values = dict(zip(self.parameters, arguments, strict=True))
        return _substitute(self.body, values) if values else self.body


def read_definitions(source: str) -> dict[str, Definition]:
    """Every rule, template and terminal of `source`."""
    return dict(cast(list[tuple[str, Definition]], _parser().parse("\n" + source).children))


@cache
def _parser() -> Lark:
    return Lark(_NOTATION, parser="lalr", transformer=_Nodes())


@v_args(inline=True)
class _Nodes(Transformer[Token, Any]):
    def definition(self, head: Any, body: Node) -> tuple[str, Definition]:
        return head.name, Definition(tuple(each.name for each in head.arguments), body)

    def alternatives(self, *parts: Node) -> Node:
        return Alternatives(parts)

    def series(self, *parts: Node) -> Node:
        return Series(parts)

    def repeated(self, body: Node, count: str) -> Node:
        return Repeated(body, int(count == "+"), 1 if count == "?" else None)

    def counted(self, body: Node, *counts: str) -> Node:
        return Repeated(body, int(counts[0]), int(counts[-1]))

    def name(self, name: str, *arguments: Node) -> Node:
        return Name(str(name), arguments)

    def quoted(self, string: str) -> Node:
        return Quoted(literal_eval(string.removesuffix("i")), string.endswith("i"))

    def pattern(self, regexp: str) -> Node:
        return Pattern(regexp[1:-1])


def _substitute(node: Node, values: Mapping[str, Node]) -> Node:
    match node:
        case Name(name, ()):
            return values.get(name, node)
        case Name(name, arguments):
            return Name(name, tuple(_substitute(part, values) for part in arguments))
        case Series(parts) | Alternatives(parts):
            return type(node)(tuple(_substitute(part, values) for part in parts))
        case Repeated(body, least, most):
            return Repeated(_substitute(body, values), least, most)
    return node
