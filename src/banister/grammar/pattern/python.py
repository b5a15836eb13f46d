"""Python's regex syntax, read by the parser of `re` itself."""

import re
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from banister.engine.regex import Ranges
from banister.errors import GrammarError
from banister.grammar import limits
from banister.grammar.pattern import classes, tree
from banister.grammar.pattern.tree import Node

_parser: Any = import_module("re._parser")

_FLAGS = {"a": re.A, "i": re.I, "m": re.M, "s": re.S, "u": re.U, "x": re.X}
_SHORTHANDS = {
    items[0][1]: escape[1] for escape, (op, items) in _parser.CATEGORIES.items() if op is _parser.IN
}
_FINAL_NEWLINE = tree.Repetition(tree.Character(tree.NEWLINE), 0, 1)
_DOLLAR = tree.Ahead(tree.Sequence((_FINAL_NEWLINE, tree.END)), positive=True)
_NOT_IN_EMPTY_TEXT = tree.Ahead(tree.Sequence((tree.START, tree.END)), positive=False)
_EMPTY_TEXT_IS_NON_BOUNDARY = bool(re.match(r"\B", ""))  # It is from Python 3.14 on.

# The parser keeps no places, so this finds the reference again, past classes and other escapes.
_REFERENCE = re.compile(
    r"\[\^?\]?(?:\\.|[^]\\])*\]|\\[0-7]{3}|(\\[1-9]|\(\?P=|\(\?\()|\\.|\(\?#[^)]*\)", re.DOTALL
)
NOT_REGULAR = "no automaton can follow a backreference; write out what the group may hold"


# Makes the error for a problem at an offset of the pattern.
Complain = Callable[[int, str], GrammarError]


def parse_python(pattern: str, flags: str = "", complain: Complain | None = None) -> Node:
    complain = complain or partial(GrammarError.at, pattern)
    limits.enforce("MAX_PATTERN_LENGTH", len(pattern), "the pattern has too many characters")
    if unknown := set(flags) - set(_FLAGS):
        raise complain(0, f"unknown regex flag {min(unknown)!r}; expected one of a, i, m, s, u, x")
    try:
        parsed = _parser.parse(pattern, sum(_FLAGS[flag].value for flag in set(flags)))
    except re.error as error:
        raise complain(error.pos or 0, error.msg) from None
    except (OverflowError, ValueError) as error:
        count = re.search(r"\d{10}", pattern)
        raise complain(count.start() if count else 0, str(error)) from None
    return _Reader(pattern, complain).sequence(parsed, parsed.state.flags, 0)


class _Reader:
    def __init__(self, pattern: str, complain: Complain) -> None:
        self.pattern = pattern
        self.complain = complain

    def sequence(self, items: Any, flags: int, depth: int) -> Node:
        limits.enforce("MAX_NESTING", depth, "the pattern has too many nested groups")
        parts = []
        for op, value in items:
            parts.append(self.item(op.name, value, flags, depth))
        return tree.sequence(parts)

    def item(self, op: str, value: Any, flags: int, depth: int) -> Node:
        match op:
            case "LITERAL" if not flags & re.IGNORECASE.value:
                return tree.single(value)
            case "LITERAL":
                return tree.Character(_members([(_parser.LITERAL, value)], flags))
            case "NOT_LITERAL":
                return tree.Character(classes.inverted(_members([(_parser.LITERAL, value)], flags)))
            case "IN":
                return tree.Character(_members(value, flags))
            case "ANY":
                excluded = () if flags & re.DOTALL else tree.NEWLINE
                return tree.Character(classes.inverted(excluded))
            case "AT":
                return _anchor(value.name, flags)
            case "BRANCH":
                return tree.Alternatives(tuple([self.sequence(p, flags, depth) for p in value[1]]))
            case "SUBPATTERN":
                _, added, removed, body = value
                if added & re.UNICODE:
                    removed |= re.ASCII.value
                return self.sequence(body, (flags | added) & ~removed, depth + 1)
            case "ATOMIC_GROUP":
                return tree.Atomic(self.sequence(value, flags, depth + 1))
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, body = value
                most = None if most is _parser.MAXREPEAT else most
                body = self.sequence(body, flags, depth)
                node = tree.Repetition(body, least, most, lazy=op == "MIN_REPEAT")
                return _possessive(node) if op == "POSSESSIVE_REPEAT" else node
            case "ASSERT" | "ASSERT_NOT":
                direction, body = value
                if direction < 0 and len(set(body.getwidth())) > 1:
                    place = max(self.pattern.find("(?<"), 0)
                    raise self.complain(place, "a lookbehind needs a fixed width")
                side = tree.Behind if direction < 0 else tree.Ahead
                return side(self.sequence(body, flags, depth + 1), positive=op == "ASSERT")
            case "FAILURE":
                return tree.Character(())
        places = (found.start() for found in _REFERENCE.finditer(self.pattern) if found[1])
        raise self.complain(next(places, 0), NOT_REGULAR)


def _members(items: Any, flags: int) -> Ranges:
    ascii_only = bool(flags & re.ASCII.value)
    written: list[tuple[int, int]] = []
    shorthands: list[tuple[int, int]] = []
    for op, value in items:
        if op is _parser.CATEGORY:
            shorthands += classes.shorthand(_SHORTHANDS[value], ascii_only)
        elif op is not _parser.NEGATE:
            written.append(value if op is _parser.RANGE else (value, value))
    if flags & re.IGNORECASE.value:
        written = list(classes.in_any_case(classes.merged(written), ascii_only))
    ranges = classes.merged(written + shorthands)
    return classes.inverted(ranges) if items[0][0] is _parser.NEGATE else ranges


def _anchor(name: str, flags: int) -> Node:
    match name:
        case "AT_BEGINNING" | "AT_END" if flags & re.MULTILINE:
            return tree.line_edge(tree.Ahead if name == "AT_END" else tree.Behind, tree.NEWLINE)
        case "AT_BEGINNING" | "AT_BEGINNING_STRING":
            return tree.START
        case "AT_END":
            return _DOLLAR
        case "AT_END_STRING":
            return tree.END
    edge = tree.word_edge(classes.shorthand("w", bool(flags & re.ASCII)), name == "AT_BOUNDARY")
    if name == "AT_BOUNDARY" or _EMPTY_TEXT_IS_NON_BOUNDARY:
        return edge
    return tree.Sequence((_NOT_IN_EMPTY_TEXT, edge))


def _possessive(node: tree.Repetition) -> Node:
    """A run of single characters stops only when full or cut off, which needs no unrolling."""
    if not isinstance(node.body, tree.Character):
        # `re` does not go back into an earlier round either.
        return tree.Atomic(tree.Repetition(tree.Atomic(node.body), node.least, node.most))
    cut_off = tree.Sequence((node, tree.Ahead(node.body, positive=False)))
    if node.most is None:
        return cut_off
    return tree.Alternatives((tree.Repetition(node.body, node.most, node.most), cut_off))
