"""The definitions in a language file, as small hashable trees."""

from ast import literal_eval
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lark import Tree
from lark.load_grammar import _parse_grammar


@dataclass(frozen=True, slots=True)
class Quoted:
    text: str
    any_case: bool = False


@dataclass(frozen=True, slots=True)
class Pattern:
    source: str
    flags: str = ""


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
    """Every rule, template and terminal of `source`, which is in Lark's syntax."""
    definitions = {}
    for statement in _parse_grammar(source, "a built-in language").children:  # type: ignore[no-untyped-call]
        if statement.data == "rule":
            _, name, parameters, _, body = statement.children
            names = tuple(map(str, parameters.children))
        else:
            (name, body), names = statement.children, ()
        definitions[str(name)] = Definition(names, _node(body))
    return definitions


_COUNTS = {"?": (0, 1), "*": (0, None), "+": (1, None)}


def _node(tree: Any) -> Node:
    if not isinstance(tree, Tree):
        return Name(tree.name)
    parts: list[Any] = tree.children
    match tree.data:
        case "expansions" | "expansion" | "value" if len(parts) == 1:
            return _node(parts[0])
        case "expansions":
            return Alternatives(tuple(map(_node, parts)))
        case "expansion":
            return Series(tuple(map(_node, parts)))
        case "maybe":
            return Repeated(_node(parts[0]), 0, 1)
        case "expr" if parts[1] == "~":
            return Repeated(_node(parts[0]), int(parts[2]), int(parts[-1]))
        case "expr":
            return Repeated(_node(parts[0]), *_COUNTS[parts[1]])
        case "template_usage":
            return Name(parts[0].name, tuple(map(_node, parts[1:])))
        case "literal" if parts[0].type == "STRING":
            return Quoted(literal_eval(parts[0].removesuffix("i")), parts[0].endswith("i"))
        case "literal":
            source, _, flags = parts[0][1:].rpartition("/")
            return Pattern(source, flags)
    raise ValueError(f"a language file cannot use Lark's {tree.data}")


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
