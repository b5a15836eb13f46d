"""Turns Lark's definitions into rules over patterns.

Lark's own next step writes out every optional and count, which is exponential, so the EBNF is
kept here. The patterns of terminals are assembled by Lark, quirks and all.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from lark import Token, exceptions

from banister.engine import regex as rx
from banister.engine.rules import Body, Call, Chain, Choice, Loop
from banister.errors import GrammarError
from banister.grammar import limits
from banister.grammar.lark_grammar.definitions import (
    Definitions,
    load_definitions,
    loader,
    place_of,
)
from banister.grammar.pattern import tree
from banister.grammar.pattern.python import parse_python
from banister.grammar.pattern.whole import kinds_before

# Stands for a terminal in a body. Its parts are filled in once its neighbours are known.
Slot = rx.Concat

_SIGNS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


@dataclass(frozen=True)
class LarkGrammar:
    start: Call
    bodies: dict[Hashable, Body]
    patterns: dict[Slot, tree.Node]
    ignored: list[Slot]


def read_grammar(text: str) -> LarkGrammar:
    definitions = load_definitions(text)
    reader = _Reader(text, definitions)
    if "start" not in reader.rules:
        raise GrammarError.at(text, 0, "expected a rule named 'start', where the text starts")
    for name, definition in definitions.terminals.items():
        if definition is not None:
            reader.assemble(definition, name)
    ignored = list(dict.fromkeys(map(reader.named_terminal, definitions.ignored)))
    start = reader.call("start", ())
    bodies: dict[Hashable, Body] = {}
    reader.wanted.append(start)
    for call in reader.wanted:
        if call.rule not in bodies:
            bodies[call.rule] = reader.define(call)
    return LarkGrammar(start, bodies, reader.patterns, ignored)


class _Reader:
    def __init__(self, text: str, definitions: Definitions) -> None:
        self.text = text
        self.rules, self.terminals, _ = definitions
        self.patterns: dict[Slot, tree.Node] = {}
        self.wanted: list[Call] = []
        self._slots: dict[str, Slot] = {}
        self._assembled: dict[int, Any] = {}
        self._calls: dict[tuple[str, tuple[Body, ...]], Call] = {}
        self._meanings: dict[Body, tuple[str, tuple[Body, ...]]] = {}
        self._template_nodes = 0
        self._pattern_characters = 0

    def error(self, where: str, problem: str, offset: int = 0) -> GrammarError:
        """The error at a token or a name. One from an imported library has no place here."""
        start = getattr(where, "start_pos", None)
        if start is None or not self.text.startswith(where, start):
            return GrammarError.at(self.text, place_of(where, self.text), problem)
        return GrammarError.at(self.text, start + offset, problem)

    def call(self, name: str, arguments: tuple[Body, ...]) -> Call:
        if (name, arguments) not in self._calls:
            call = Call(f"{name}{{{len(self._calls)}}}" if arguments else name)
            self._calls[name, arguments], self._meanings[call] = call, (name, arguments)
        return self._calls[name, arguments]

    def define(self, call: Call) -> Body:
        name, arguments = self._meanings[call]
        parameters, body = self.rules[name]
        if len(parameters) != len(arguments):
            raise self.error(name, f"expected {len(parameters)} template arguments for {name!r}")
        if body is None:
            raise self.error(name, f"the rule {name!r} is declared but never defined")
        return self.body(body, dict(zip(parameters, arguments, strict=True)), 0)

    def body(self, node: Any, arguments: dict[str, Body], depth: int) -> Body:
        limits.enforce("MAX_NESTING", depth - 1, "the grammar has too many nested groups")
        if arguments:
            self._template_nodes += 1
            limits.enforce("MAX_TEMPLATE_NODES", self._template_nodes, "templates expand too far")
        match node.data, node.children:
            case ("expansions" | "expansion", children):
                choice = node.data == "expansions"
                parts = [self.body(child, arguments, depth + choice) for child in children]
                return parts[0] if len(parts) == 1 else (Choice if choice else Chain)(parts)
            case ("alias", [inner, _]):
                return self.body(inner, arguments, depth)
            case ("maybe", [inner]):
                return Loop(self.body(inner, arguments, depth), 0, 1)
            case ("expr", [inner, sign, *counts]):
                return Loop(self.body(inner, arguments, depth), *self.bounds(sign, counts))
        value = self.value(node, arguments)
        if isinstance(value, Call):
            self.wanted.append(value)
        return value

    def bounds(self, sign: Token, counts: list[Token]) -> tuple[int, int | None]:
        if not counts:
            return _SIGNS[sign]
        if max(map(len, counts)) > 10:
            raise self.error(counts[-1], "the repetition number is too large")
        if not 0 <= int(counts[0]) <= int(counts[-1]):
            raise self.error(counts[0], "expected counts from 0 up, the smaller one first")
        return int(counts[0]), int(counts[-1])

    def value(self, node: Any, arguments: dict[str, Body]) -> Body:
        item = node.children[0]
        if not isinstance(item, loader.Tree):
            if item.name in arguments:
                return arguments[item.name]
            return self.named_terminal(item.name) if item.is_term else self.call(item.name, ())
        if item.data != "template_usage":
            return self.terminal(item, item.children[0])
        name, values = item.children[0].name, item.children[1:]
        if name in arguments:
            if arguments[name] not in self._meanings:
                raise self.error(name, f"expected a template as the argument for {name!r}")
            name, _ = self._meanings[arguments[name]]
        return self.call(name, tuple([self.value(value, arguments) for value in values]))

    def definition(self, name: str) -> Any:
        if name in self.rules:
            raise self.error(name, f"expected a terminal, but {name!r} is a rule")
        if name not in self.terminals:
            raise self.error(name, f"terminal {name!r} used but not defined")
        if self.terminals[name] is None:
            raise self.error(name, f"terminal {name!r} is only declared; expected a pattern for it")
        return self.terminals[name]

    def named_terminal(self, name: str) -> Slot:
        definition = self.definition(name)
        if name.startswith("__IGNORE"):
            name = "ignore"
        return self.terminal(definition, name)

    def terminal(self, definition: Any, where: str) -> Slot:
        pattern = self.assemble(definition, where).to_regexp()
        if pattern not in self._slots:
            self._pattern_characters += len(pattern)
            limits.enforce("MAX_GRAMMAR_LENGTH", self._pattern_characters, "terminals are too long")
            node = parse_python(pattern, "", lambda _, problem: self.error(where, problem))
            if tree.can_be_empty(node):
                raise self.error(where, "expected a terminal that cannot match the empty text")
            if tree.reach_back(node) and (tree.reach_back(node) > 1 or not kinds_before(node)):
                raise self.error(where, "a terminal may look only one character before its start")
            self._slots[pattern] = Slot([])
            self.patterns[self._slots[pattern]] = node
        return self._slots[pattern]

    def assemble(self, node: Any, where: str) -> Any:
        """Lark's pattern for a terminal or for a part of one."""
        if isinstance(node, Token):
            return node
        if not isinstance(node, loader.Tree):
            where, node = node.name, self.definition(node.name)
        if id(node) not in self._assembled:
            self._assembled[id(node)] = None
            if node.data in ("literal", "range"):
                pattern = self.literal(node)
            elif node.data in ("alias", "template_usage"):
                raise self.error(where, "a terminal cannot hold an alias or a template")
            else:
                if node.data == "expr":
                    self.bounds(node.children[1], node.children[2:])
                parts = []
                for child in node.children:
                    parts.append(self.assemble(child, where))
                length = sum(len(part.value) for part in parts)
                limits.enforce("MAX_PATTERN_LENGTH", length, f"{where} has too many characters")
                pattern = getattr(loader.TerminalTreeToPattern(), node.data)(parts)
            self._assembled[id(node)] = pattern
        if self._assembled[id(node)] is None:
            raise self.error(where, f"terminal {where!r} holds itself, which only a rule may")
        return self._assembled[id(node)]

    def literal(self, node: Any) -> Any:
        token = node.children[0]
        try:
            if node.data == "literal":
                pattern = loader._literal_to_pattern(token)
            else:
                (pattern,) = loader.PrepareLiterals().range(*node.children).children
        except AssertionError:
            raise self.error(token, "expected one character at each end of the range") from None
        except (exceptions.GrammarError, ValueError) as error:
            problem = str(error) if len(error.args) == 1 else "expected a valid escape sequence"
            raise self.error(token, problem[0].lower() + problem[1:]) from None
        if pattern.type == "re":
            verbatim = token.startswith(pattern.value, 1)
            parse_python(
                pattern.value,
                "".join(pattern.flags),
                lambda offset, problem: self.error(token, problem, (1 + offset) * verbatim),
            )
        return pattern
