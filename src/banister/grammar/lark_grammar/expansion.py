"""Turns a Lark grammar into rules over patterns, with its templates expanded.

Optionals and counts stay as they are written, since writing them out is exponential.
"""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from lark import Token

from banister.engine import regex as rx
from banister.engine.rules import Body, Call, Chain, Choice, Loop
from banister.errors import GrammarError
from banister.grammar import limits
from banister.grammar.grammar_text import count_bounds
from banister.grammar.lark_grammar.scopes import Definition, Scope
from banister.grammar.pattern import tree
from banister.grammar.pattern.dialects import Python
from banister.grammar.pattern.fullmatch import kinds_before

# Stands for a terminal in a body. Its parts are filled in once its neighbours are known.
Placeholder = rx.Concat

_ESCAPE = re.compile(r'\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[xuUnftr"\\])')


@dataclass(frozen=True)
class LarkGrammar:
    start: Call
    bodies: dict[Hashable, Body]
    patterns: dict[Placeholder, tree.Node]
    ignored: list[Placeholder]


def expand_grammar(text: str) -> LarkGrammar:
    scope, expander = Scope(text), _Expander()
    if "start" not in scope.definitions:
        raise GrammarError.at(text, 0, "expected a rule named 'start', where the text starts")
    ignored = [expander.terminal(each, each.name, scope) for each in scope.ignored]
    name = scope.definitions["start"].name
    start = expander.body(name, scope, {}, 0)
    assert isinstance(start, Call)
    bodies: dict[Hashable, Body] = {}
    for call, name, caller in expander.wanted:
        if call.rule not in bodies:
            bodies[call.rule] = expander.define(call, name, caller)
    return LarkGrammar(start, bodies, expander.patterns, list(dict.fromkeys(ignored)))


class _Expander:
    def __init__(self) -> None:
        self.patterns: dict[Placeholder, tree.Node] = {}
        self.wanted: list[tuple[Call, Token, Scope]] = []
        self._placeholders: dict[tree.Node, Placeholder] = {}
        # Each pattern with the length of its text, or None while it is being put together.
        self._parts: dict[Hashable, tuple[tree.Node, int] | None] = {}
        self._calls: dict[tuple[Definition, tuple[Body, ...]], Call] = {}
        self._meanings: dict[Body, tuple[Definition, tuple[Body, ...]]] = {}
        self._template_nodes = 0
        self._pattern_length = 0

    def call(self, rule: Definition, arguments: tuple[Body, ...]) -> Call:
        if (rule, arguments) not in self._calls:
            call = Call(f"{rule.name} {len(self._calls)}")
            self._calls[rule, arguments], self._meanings[call] = call, (rule, arguments)
        return self._calls[rule, arguments]

    def define(self, call: Call, name: Token, caller: Scope) -> Body:
        rule, values = self._meanings[call]
        if (count := len(rule.parameters)) != len(values):
            raise caller.error(name, f"expected {count} template arguments for '{name}'")
        arguments = dict(zip(rule.parameters, values, strict=True))
        options = [self.body(body, scope, arguments, 0) for body, scope in rule.options]
        return options[0] if len(options) == 1 else Choice(options)

    def body(self, node: Any, scope: Scope, arguments: Mapping[str, Body], depth: int) -> Body:
        limits.enforce("MAX_NESTING", depth - 1, "the grammar has too many nested groups")
        self._template_nodes += bool(arguments)
        limits.enforce("MAX_TEMPLATE_NODES", self._template_nodes, "templates expand too far")
        if isinstance(node, Token) or node.data in ("range", "template"):
            if isinstance(value := self.value(node, scope, arguments), Call):
                self.wanted.append((value, _first_token(node), scope))
            return value
        depth += node.data == "choice"
        parts = [self.body(part, scope, arguments, depth) for part in _operands(node)]
        if node.data in ("repeat", "maybe"):
            return Loop(parts[0], *_bounds(node, scope))
        return parts[0] if len(parts) == 1 else (Choice if node.data == "choice" else Chain)(parts)

    def value(self, node: Any, scope: Scope, arguments: Mapping[str, Body]) -> Body:
        name = _first_token(node)
        if name.type != "RULE":
            return self.terminal(node, name, scope)
        if node is name:
            return arguments.get(name) or self.call(scope.look_up(name), ())
        if name in arguments and arguments[name] not in self._meanings:
            raise scope.error(name, f"expected a template as the argument for '{name}'")
        rule = self._meanings[arguments[name]][0] if name in arguments else scope.look_up(name)
        return self.call(rule, tuple([self.value(v, scope, arguments) for v in node.children[1:]]))

    def terminal(self, source: Any, where: Token, scope: Scope) -> Placeholder:
        node, length = self.pattern(source, scope)
        if node not in self._placeholders:
            self._pattern_length += length
            limits.enforce("MAX_GRAMMAR_LENGTH", self._pattern_length, "terminals are too long")
            if tree.can_be_empty(node):
                raise scope.error(where, "expected a terminal that cannot match the empty text")
            if tree.reach_back(node) and (tree.reach_back(node) > 1 or not kinds_before(node)):
                raise scope.error(where, "a terminal may look only one character before its start")
            self._placeholders[node] = Placeholder([])
            self.patterns[self._placeholders[node]] = node
        return self._placeholders[node]

    def pattern(self, source: Any, scope: Scope, depth: int = 0) -> tuple[tree.Node, int]:
        """A terminal or a part of one, and its length when written out."""
        name = _first_token(source) if getattr(source, "data", "") == "template" else source
        if isinstance(name, Token) and name.type == "RULE":
            raise scope.error(name, f"expected a terminal, but '{name}' is a rule")
        key = scope.look_up(name) if getattr(name, "type", "") == "TERMINAL" else source
        if not isinstance(key, Definition | Token):
            return self.combined(key, scope, depth)
        if key not in self._parts:
            self._parts[key] = None
            if isinstance(key, Token):
                self._parts[key] = _literal(key, scope), len(key)
            else:
                self._parts[key] = _choice([self.pattern(*option) for option in key.options])
        if (part := self._parts[key]) is None:
            raise scope.error(name, f"terminal '{name}' holds itself, which only a rule may")
        return part

    def combined(self, node: Any, scope: Scope, depth: int) -> tuple[tree.Node, int]:
        limits.enforce("MAX_NESTING", depth - 1, "a terminal has too many nested groups")
        if node.data == "range":
            low, high = (_unescaped(end, scope) for end in node.children)
            if len(low) != 1 or len(high) != 1 or low > high:
                problem = "expected one character at each end of the range, the lower one first"
                raise scope.error(node.children[0], problem)
            return tree.Character(((ord(low), ord(high)),)), 5
        depth += node.data == "choice"
        parts = [self.pattern(part, scope, depth) for part in _operands(node)]
        length = sum(length for _, length in parts)
        limits.enforce("MAX_PATTERN_LENGTH", length, "a terminal has too many characters")
        if node.data in ("repeat", "maybe"):
            return tree.Repetition(parts[0][0], *_bounds(node, scope)), length + 1
        if node.data == "choice":
            return _choice(parts)
        return tree.sequence([part for part, _ in parts]), length


def _first_token(node: Any) -> Token:
    first: Token = node if isinstance(node, Token) else node.children[0]
    return first


def _operands(node: Any) -> list[Any]:
    """The parts of a tree, without a repeat's counts and a choice's aliases."""
    if node.data == "choice":
        return [part for part in node.children if not isinstance(part, Token)]
    return list(node.children[: 1 if node.data == "repeat" else None])


def _bounds(node: Any, scope: Scope) -> tuple[int, int | None]:
    return count_bounds(scope.text, node.children[1:]) if node.data == "repeat" else (0, 1)


def _choice(parts: list[tuple[tree.Node, int]]) -> tuple[tree.Node, int]:
    """As in Lark, the options of a terminal are tried from the widest down."""

    def width(part: tuple[tree.Node, int]) -> tuple[int, ...]:
        shortest, longest = tree.width(part[0])
        return min(longest, tree.UNBOUNDED), shortest, part[1]

    if len(parts) == 1:
        return parts[0]
    options = [node for node, _ in sorted(parts, key=width, reverse=True)]
    return tree.alternatives(options), sum(length for _, length in parts)


def _literal(token: Token, scope: Scope) -> tree.Node:
    if token.type == "REGEXP":
        pattern, _, flags = token[1:].rpartition("/")
    elif token.endswith("i"):
        pattern, flags = re.escape(_unescaped(token, scope)), "i"
    else:
        return tree.sequence([tree.single(ord(char)) for char in _unescaped(token, scope)])
    return Python(pattern, flags, lambda at, why: scope.error(token, why, 1 + at)).parse()


def _unescaped(token: Token, scope: Scope) -> str:
    """A string's text. As in Lark, a backslash that starts no known escape stands for itself."""
    try:
        written = token[1 : token.rindex('"')]
        return _ESCAPE.sub(lambda escape: escape[0].encode().decode("unicode_escape"), written)
    except UnicodeDecodeError:
        raise scope.error(token, "expected a valid escape sequence") from None
