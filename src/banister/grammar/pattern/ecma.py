r"""ECMA-262 regex syntax, as JSON Schema uses it: over code points, with ASCII \d and \w.

Real schemas rely on the leniency of the standard's Annex B (a lone brace, an escaped hyphen) and
borrow (?i), (?P<name>...), \A, \Z and \z from other dialects, so these are read too.
"""

import re

from banister.engine.regex import MAX_CODE_POINT, Ranges
from banister.errors import GrammarError
from banister.grammar import limits
from banister.grammar.pattern import classes, tree
from banister.grammar.pattern.python import NOT_REGULAR
from banister.grammar.pattern.tree import Node

_LINE_BREAKS = classes.listed("\n\r\u2028\u2029")
_SPACES = classes.listed("\t\v\f \xa0\u1680\u202f\u205f\u3000\ufeff")
_BLANKS = classes.merged((*_LINE_BREAKS, *_SPACES, (0x2000, 0x200A)))
_CONTROLS = {"b": 8, "t": 9, "n": 10, "v": 11, "f": 12, "r": 13}

_QUANTIFIER = re.compile(r"(?:([*+?])|\{([0-9]+)(,([0-9]*))?\})(\??)")
_GROUP = re.compile(
    r"\?(?:(?P<look><?[=!])|P?<[\w$]+>|(?P<on>[ims]*)(?:-(?P<off>[ims]+))?(?P<scope>[:)]))"
)
_PROPERTY = re.compile(r"([pP])(?:\{([\w= -]+)\}|([A-Z]))")
_CODE = re.compile(
    r"u(?P<lead>[dD][89abAB][0-9a-fA-F]{2})\\u(?P<trail>[dD][c-fC-F][0-9a-fA-F]{2})"
    r"|(?P<hex>x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|[ux]\{[0-9a-fA-F]+\})"
    r"|c(?P<control>[A-Za-z])|(?P<octal>[0-3][0-7]{0,2}|[4-7][0-7]?)"
)
_REFERENCE = re.compile(r"\\[1-9]|\\k<|\(\?P=")
_BOUNDS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


def parse_ecma(pattern: str) -> Node:
    limits.enforce("MAX_PATTERN_LENGTH", len(pattern), "the pattern has too many characters")
    reader = _Reader(pattern)
    node = reader.alternatives(0)
    if reader.at < len(pattern):
        raise reader.error(reader.at, "this parenthesis closes nothing")
    return node


class _Reader:
    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.at = 0
        self.flags: set[str] = set()

    def error(self, place: int, problem: str) -> GrammarError:
        return GrammarError.at(self.pattern, place, problem)

    def skip(self, text: str) -> bool:
        found = self.pattern.startswith(text, self.at)
        self.at += len(text) * found
        return found

    def take(self, token: re.Pattern[str]) -> re.Match[str] | None:
        found = token.match(self.pattern, self.at)
        if found:
            self.at = found.end()
        return found

    def next_character(self, expected: str) -> str:
        if self.at == len(self.pattern):
            raise self.error(self.at, f"expected {expected}")
        self.at += 1
        return self.pattern[self.at - 1]

    def alternatives(self, depth: int) -> Node:
        limits.enforce("MAX_NESTING", depth, "the pattern has too many nested groups")
        options: list[list[Node]] = [[]]
        while self.at < len(self.pattern) and self.pattern[self.at] != ")":
            if self.skip("|"):
                options.append([])
            else:
                options[-1].append(self.quantified(self.atom(depth)))
        parts = tuple(map(tree.sequence, options))
        return parts[0] if len(parts) == 1 else tree.Alternatives(parts)

    def quantified(self, node: Node) -> Node:
        found = self.take(_QUANTIFIER)
        if not found:
            return node
        sign, low, comma, high, lazy = found.groups("")
        if max(len(low), len(high)) > 10:
            raise self.error(found.start(), "the repetition number is too large")
        least, most = _BOUNDS[sign] if sign else (int(low), int(high or low))
        if comma and not high:
            most = None
        if most is not None and most < least:
            raise self.error(found.start(), "expected the smaller count first")
        return tree.Repetition(node, least, most, bool(lazy))

    def atom(self, depth: int) -> Node:
        if _QUANTIFIER.match(self.pattern, self.at):
            raise self.error(self.at, "expected something to repeat")
        if _REFERENCE.match(self.pattern, self.at):
            raise self.error(self.at, NOT_REGULAR)
        match char := self.next_character("a character"):
            case "(":
                return self.group(depth + 1)
            case "[":
                return tree.Character(self.bracket())
            case ".":
                return tree.Character(classes.inverted(() if "s" in self.flags else _LINE_BREAKS))
            case "^" | "$" if "m" in self.flags:
                return tree.line_edge(tree.Behind if char == "^" else tree.Ahead, _LINE_BREAKS)
            case "^" | "$":
                return tree.START if char == "^" else tree.END
            case "\\" if self.pattern.startswith(("A", "Z", "z", "b", "B"), self.at):
                if (letter := self.next_character("a letter")) in "bB":
                    return tree.word_edge(classes.shorthand("w", True), letter == "b")
                return tree.START if letter == "A" else tree.END
        self.at -= 1
        return tree.Character(self.cased(_as_ranges(self.member())))

    def group(self, depth: int) -> Node:
        outer_flags, look = self.flags, None
        if self.pattern.startswith("?", self.at):
            if not (head := self.take(_GROUP)):
                raise self.error(self.at + 1, "expected ':', '=', '!', '<=', '<!' or '<name>'")
            look = head["look"]
            self.flags = (self.flags | set(head["on"] or "")) - set(head["off"] or "")
            if head["scope"] == ")":
                return tree.Sequence(())
        body = self.alternatives(depth)
        self.next_character("')'")
        self.flags = outer_flags
        if look:
            return (tree.Behind if look[0] == "<" else tree.Ahead)(body, look[-1] == "=")
        return body

    def bracket(self) -> Ranges:
        negated = self.skip("^")
        members: list[tuple[int, int]] = []
        while not self.skip("]"):
            start, low = self.at, self.member()
            if self.pattern.startswith("-]", self.at) or not self.skip("-"):
                members += _as_ranges(low)
                continue
            high = self.member()
            if not (isinstance(low, int) and isinstance(high, int)):
                members += _as_ranges(low) + classes.listed("-") + _as_ranges(high)
            elif low <= high:
                members.append((low, high))
            else:
                raise self.error(start, "expected the lower end of the range first")
        ranges = self.cased(classes.merged(members))
        return classes.inverted(ranges) if negated else ranges

    def cased(self, ranges: Ranges) -> Ranges:
        if "i" not in self.flags:
            return ranges
        # Beyond ASCII, \W and its like hold look-alikes of k and s, which must not drag those in.
        return classes.in_any_case(ranges, classes.overlap(ranges, classes.SURROGATES))

    def member(self) -> int | Ranges:
        """One character's code, or the class that an escape names."""
        start = self.at
        if (char := self.next_character("']'")) != "\\":
            return ord(char)
        if found := self.take(_CODE):
            if (code := _code_of(found)) > MAX_CODE_POINT:
                raise self.error(start, "expected a code point up to 10FFFF")
            return code
        if found := self.take(_PROPERTY):
            if (ranges := classes.unicode_property(found[2] or found[3])) is None:
                raise self.error(start, "expected a Unicode property, such as L or Script=Greek")
            return ranges if found[1] == "p" else classes.inverted(ranges)
        char = self.next_character("a character after the backslash")
        if char in "sS":
            return _BLANKS if char == "s" else classes.inverted(_BLANKS)
        if char in "dDwW":
            return classes.shorthand(char, True)
        return _CONTROLS.get(char, ord(char))


def _code_of(escape: re.Match[str]) -> int:
    if escape["lead"]:
        return ord(bytes.fromhex(escape["lead"] + escape["trail"]).decode("utf-16-be"))
    if escape["hex"]:
        return int(escape["hex"][1:].strip("{}"), 16)
    return ord(escape["control"]) % 32 if escape["control"] else int(escape["octal"], 8)


def _as_ranges(member: int | Ranges) -> Ranges:
    return ((member, member),) if isinstance(member, int) else member
