"""Turns a Lark grammar into rules over patterns, with its templates expanded.

Optionals and counts stay as they are written, since writing them out is exponential.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from lark import Token

from banister.engine import regex as rx
from banister.engine.earley.states import NO_STATE
from banister.engine.parser import parser_for
from banister.engine.regex import Ranges
from banister.engine.rules import Body, Call, Chain, Choice, Loop
from banister.errors import GrammarError
from banister.grammar import limits
from banister.grammar.composition.assembly import Inner
from banister.grammar.grammar_text import lone_token, token_reference
from banister.grammar.lark_grammar.scopes import Definition, Scope
from banister.grammar.lark_grammar.syntax import bounds, first_token, operands
from banister.grammar.lark_grammar.terminals import Assembler, alone
from banister.grammar.pattern import classes, tree
from banister.grammar.pattern.fullmatch import kinds_before

# Stands for a terminal in a body. Its parts are filled in once its neighbours are known.
Placeholder = rx.Concat


@dataclass(frozen=True)
class LarkGrammar:
    start: Body
    bodies: dict[Hashable, Body]
    patterns: dict[Placeholder, tree.Node]
    ignored: list[Placeholder]
    # How many ignored terminals may stand in a row.
    most_ignored: int | None
    # Whether they may stand before the first terminal, and after one that nothing can follow.
    ignores_first: bool
    ignores_last: bool
    lazy: list[Placeholder]
    # For each rule that stands for a %json or a model's token: its real body, and its terminal.
    foreign: dict[Hashable, tuple[Body, Placeholder]]


def expand_grammar(text: str, schema: Callable[[str], Inner]) -> LarkGrammar:
    scope = Scope(text)
    expander = _Expander(schema, any(each.lazy for each in scope.definitions.values()))
    if "start" not in scope.definitions:
        raise GrammarError.at(text, 0, "expected a rule named 'start', where the text starts")
    terminals = dict.fromkeys(expander.terminal(each, each.name, scope) for each in scope.ignored)
    blanks = [each.body if isinstance(each, Loop) else each for each in terminals]
    start = expander.body(scope.definitions["start"].name, scope, {}, 0)
    for call, name, caller in expander.wanted:
        if call.rule not in expander.bodies:
            expander.bodies[call.rule] = expander.define(call, name, caller)
    ignored = [each for each in blanks if isinstance(each, Placeholder)]
    settings = {"allow_initial_skip": True} if scope.settings is None else scope.settings
    return LarkGrammar(
        start,
        expander.bodies,
        expander.patterns,
        ignored,
        most_ignored=1 if settings.get("ignore_once") else None,
        ignores_first=bool(settings.get("allow_initial_skip")),
        ignores_last=scope.settings is None,
        lazy=expander.lazy,
        foreign=expander.foreign,
    )


class _Expander:
    def __init__(self, schema: Callable[[str], Inner], has_lazy: bool) -> None:
        self._schema = schema
        self._has_lazy = has_lazy
        self.lazy: list[Placeholder] = []
        self.patterns: dict[Placeholder, tree.Node] = {}
        self.wanted: list[tuple[Call, Token, Scope]] = []
        self._terminals: dict[tuple[tree.Node, int | None], Body] = {}
        self.bodies: dict[Hashable, Body] = {}
        self.foreign: dict[Hashable, tuple[Body, Placeholder]] = {}
        self._assembler = Assembler()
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
        if isinstance(node, Token) and node.type == "JSON":
            return self.json(node, scope)
        repeats = getattr(node, "data", "") == "repeat"
        if token := lone_token(operands(node)[0] if repeats else node):
            rounds = bounds(node, scope.text) if repeats else (1, 1)
            return self.stand_in(token_reference(scope.text, token, rounds), (), not rounds[0])
        if not isinstance(node, Token) and node.data in ("both", "negation"):
            if (where := next(node.scan_values(bool), None)) is None:
                raise GrammarError("expected a terminal beside '&' or after '~'")
            return self.terminal(node, where, scope)
        if isinstance(node, Token) or node.data in ("range", "template"):
            if isinstance(value := self.value(node, scope, arguments), Call):
                self.wanted.append((value, first_token(node), scope))
            return value
        depth += node.data == "choice"
        parts = [self.body(part, scope, arguments, depth) for part in operands(node)]
        if node.data in ("repeat", "maybe"):
            return Loop(parts[0], *bounds(node, scope.text))
        return parts[0] if len(parts) == 1 else (Choice if node.data == "choice" else Chain)(parts)

    def value(self, node: Any, scope: Scope, arguments: Mapping[str, Body]) -> Body:
        name = first_token(node)
        if name.type != "RULE":
            return self.terminal(node, name, scope)
        if node is name and name in arguments:
            return arguments[name]
        if node is name:
            rule = scope.look_up(name)
            return self.terminal(rule, name, scope) if rule.is_terminal else self.call(rule, ())
        if name in arguments and arguments[name] not in self._meanings:
            raise scope.error(name, f"expected a template as the argument for '{name}'")
        rule = self._meanings[arguments[name]][0] if name in arguments else scope.look_up(name)
        return self.call(rule, tuple([self.value(v, scope, arguments) for v in node.children[1:]]))

    def terminal(self, source: Any, where: Token, scope: Scope) -> Body:
        node, length = self._assembler.pattern(source, scope)
        # What a lazy terminal cuts short depends on the place, so then each place has its own.
        key = node, where.start_pos if self._has_lazy else None
        if key not in self._terminals:
            self._pattern_length += length
            limits.enforce("MAX_GRAMMAR_LENGTH", self._pattern_length, "terminals are too long")
            if tree.can_be_empty(node) or tree.contains(node, tree.Compiled):
                # Lark has no such terminals. The empty match becomes a way round the placeholder.
                whole = alone(node)
                some = tree.Compiled(rx.without(whole.regex, rx.EMPTY), whole.first, False)
                leaf = self.placeholder(some)
                self.lazy += [leaf] if node in self._assembler.lazy else []
                self._terminals[key] = Loop(leaf, int(not whole.nullable), 1)
            elif tree.reach_back(node) and (tree.reach_back(node) > 1 or not kinds_before(node)):
                raise scope.error(where, "a terminal may look only one character before its start")
            else:
                self._terminals[key] = self.placeholder(node)
        return self._terminals[key]

    def placeholder(self, node: tree.Node) -> Placeholder:
        self.patterns[leaf := Placeholder([])] = node
        return leaf

    def json(self, directive: Token, scope: Scope) -> Call:
        try:
            inner = self._schema(scope.json_after(directive))
        except GrammarError as error:
            raise scope.error(directive, str(error)) from None
        parser = parser_for(inner.inner_rules)
        first = (
            classes.listed(map(chr, parser.next_states(parser.start)))
            if parser.start != NO_STATE
            else ()
        )
        return self.stand_in(Call(inner), first)

    def stand_in(self, body: Body, first: Ranges, optional: bool = False) -> Call:
        """A rule that is one terminal to its neighbours, until `lexing` puts `body` in."""
        name, leaf = f"%{len(self.foreign)}", self.placeholder(tree.Character(first))
        self.foreign[name], self.bodies[name] = (body, leaf), Loop(leaf, int(not optional), 1)
        return Call(name)
