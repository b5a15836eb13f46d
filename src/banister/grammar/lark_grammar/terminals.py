"""Puts the terminals of a Lark grammar together as patterns."""

import re
from collections.abc import Hashable
from typing import Any

from lark import Token

from banister.engine import regex as rx
from banister.engine.regex import Regex
from banister.errors import GrammarError
from banister.grammar import limits
from banister.grammar.lark_grammar.scopes import Definition, Scope
from banister.grammar.lark_grammar.syntax import bounds, first_token, operands
from banister.grammar.pattern import classes, tree
from banister.grammar.pattern.dialects import dialect_of
from banister.grammar.pattern.fullmatch import fullmatch, takes_empty
from banister.grammar.pattern.translation import concat, translate, union

_ESCAPE = re.compile(r'\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[xuUnftr"\\])')


class Assembler:
    def __init__(self) -> None:
        # Each pattern with the length of its text, or None while it is being put together.
        self._parts: dict[Hashable, tuple[tree.Node, int] | None] = {}
        self.lazy: set[tree.Node] = set()

    def pattern(self, source: Any, scope: Scope, depth: int = 0) -> tuple[tree.Node, int]:
        """A terminal or a part of one, and its length when written out."""
        name = first_token(source) if getattr(source, "data", "") == "template" else source
        if isinstance(name, Token) and name.type == "RULE":
            raise scope.error(name, f"expected a terminal, but '{name}' is a rule")
        if getattr(name, "type", "") in ("JSON", "SPECIAL"):
            raise scope.error(name, f"expected {name} in a rule, not in a terminal")
        key = scope.look_up(name) if getattr(name, "type", "") == "TERMINAL" else source
        if not isinstance(key, Definition | Token):
            return self.combined(key, scope, depth)
        if key not in self._parts:
            self._parts[key] = None
            if isinstance(key, Token):
                self._parts[key] = _literal(key, scope), len(key)
            else:
                self._parts[key] = self.defined(key)
        if (part := self._parts[key]) is None:
            raise scope.error(name, f"terminal '{name}' holds itself, which only a rule may")
        return part

    def defined(self, definition: Definition) -> tuple[tree.Node, int]:
        node, length = _choice([self.pattern(*option) for option in definition.options])
        if not definition.lazy:
            return node, length
        scope = definition.options[0][1]
        suffix = [self.pattern(part, scope)[0] for part in definition.suffix]
        whole = tree.Sequence(tuple(map(alone, [node, *suffix])))
        regex = translate(whole)
        shortest = rx.without(regex, rx.Concat((regex, rx.byte_range(0, 255), rx.ANYTHING)))
        self.lazy.add(
            node := tree.Compiled(shortest, tree.outermost(whole), tree.can_be_empty(whole))
        )
        return node, length

    def combined(self, node: Any, scope: Scope, depth: int) -> tuple[tree.Node, int]:
        limits.enforce("MAX_NESTING", depth - 1, "a terminal has too many nested groups")
        if node.data == "range":
            low, high = (_unescaped(end, scope) for end in node.children)
            if len(low) != 1 or len(high) != 1 or low > high:
                problem = "expected one character at each end of the range, the lower one first"
                raise scope.error(node.children[0], problem)
            return tree.Character(((ord(low), ord(high)),)), 5
        depth += node.data == "choice"
        parts = [self.pattern(part, scope, depth) for part in operands(node)]
        length = sum(length for _, length in parts)
        limits.enforce("MAX_PATTERN_LENGTH", length, "a terminal has too many characters")
        if node.data in ("repeat", "maybe"):
            return tree.Repetition(parts[0][0], *bounds(node, scope.text)), length + 1
        if node.data == "choice":
            return _choice(parts)
        nodes = [part for part, _ in parts]
        if node.data == "chain":
            return tree.sequence(nodes), length
        sets = list(map(alone, nodes))
        if node.data == "both":
            regex, nullable = (
                rx.Intersection([each.regex for each in sets]),
                all(each.nullable for each in sets),
            )
            return tree.Compiled(regex, classes.EVERY, nullable), length
        others = rx.without(translate(tree.ANY_TEXT), sets[0].regex)
        return tree.Compiled(others, classes.EVERY, not sets[0].nullable), length


def alone(node: tree.Node) -> tree.Compiled:
    """All that `node` matches when it sees no text around it, as llguidance's terminals do."""
    if isinstance(node, tree.Compiled):
        return node
    if tree.is_plain(node):
        return tree.Compiled(translate(node), tree.outermost(node), tree.can_be_empty(node))
    if tree.contains(node, tree.Compiled):
        raise GrammarError("a terminal with & or ~ can have no lookaround or anchor outside those")
    regex = fullmatch(node, rx.characters)
    return tree.Compiled(regex, classes.EVERY, takes_empty(regex))


def narrowed(terminal: Regex, allowed: Regex) -> Regex:
    """The matches that are also `allowed`, with their guards kept outermost."""
    match terminal:
        case rx.Longest(body, rival):
            return rx.Longest(narrowed(body, allowed), rival)
        case rx.Concat([body, rx.Rest() as guard]):
            return concat(narrowed(body, allowed), guard)
        case rx.Union(parts):
            return union(*[narrowed(part, allowed) for part in parts])
    return rx.Intersection((terminal, allowed))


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
    return dialect_of(pattern)(
        pattern, flags, lambda at, why: scope.error(token, why, 1 + at)
    ).parse()


def _unescaped(token: Token, scope: Scope) -> str:
    """A string's text. As in Lark, a backslash that starts no known escape stands for itself."""
    try:
        written = token[1 : token.rindex('"')]
        units = _ESCAPE.sub(lambda escape: escape[0].encode().decode("unicode_escape"), written)
        return units.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise scope.error(token, "expected a valid escape sequence") from None
