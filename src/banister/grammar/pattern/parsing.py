"""The regex syntax that all dialects share. `dialects` says where they differ."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import ClassVar

from banister.deadlines import check_deadline
from banister.engine.regex import MAX_CODE_POINT, Ranges
from banister.errors import GrammarError
from banister.grammar import limits
from banister.grammar.pattern import classes, tree
from banister.grammar.pattern.tree import Node

NOT_REGULAR = "no automaton can follow a backreference; write out what the group may hold"

_GROUP = re.compile(
    r"\?(?:(?P<look><?[=!])|(?P<atomic>>)|P?<[\w$.\[\]]+>"
    r"|(?P<on>[aimsuxRU]*)(?:-(?P<off>[imsuxRU]+))?(?P<scope>[:)]))"
)
_PROPERTY = re.compile(r"([pP])(?:\{([\w=: -]+)\}|([A-Z]))")
_COMMENT = re.compile(r"\(\?#[^)]*\)")
_VERBOSE_FILLER = re.compile(r"[ \t\n\r\v\f]+|#.*")
_BOUNDS = {"*": (0, None), "+": (1, None), "?": (0, 1)}

# Makes the error for a problem at an offset of the pattern.
Complain = Callable[[int, str], GrammarError]


class PatternParser(ABC):
    """Reads one pattern by recursive descent."""

    # Its groups: a sign; or the least count, a comma and the most; then "?" or "+".
    QUANTIFIER: ClassVar[re.Pattern[str]]
    # What follows a backslash to give a character by its code; `_code_of` reads the groups.
    CODE: ClassVar[re.Pattern[str]]
    BACKREFERENCE: ClassVar[re.Pattern[str]]
    CONTROLS: ClassVar = {"b": 8, "t": 9, "n": 10, "v": 11, "f": 12, "r": 13}
    LINE_BREAKS: ClassVar = tree.NEWLINE
    DOLLAR: ClassVar[Node] = tree.END
    # Whether "]" as the first member of a class stands for itself.
    LEADING_BRACKET: ClassVar = True

    def __init__(self, pattern: str, flags: str = "", complain: Complain | None = None) -> None:
        limits.enforce("MAX_PATTERN_LENGTH", len(pattern), "the pattern has too many characters")
        self.pattern = pattern
        self.at = 0
        self.flags = set(flags)
        self.error = complain or partial(GrammarError.at, pattern)

    @abstractmethod
    def shorthand(self, letter: str) -> Ranges:
        r"""What \d, \s or \w takes under the present flags."""

    def parse(self) -> Node:
        node = self.alternatives(0)
        if self.at < len(self.pattern):
            raise self.error(self.at, "this parenthesis closes nothing")
        return node

    def skip(self, text: str) -> bool:
        found = self.pattern.startswith(text, self.at)
        self.at += len(text) * found
        return found

    def take(self, token: re.Pattern[str]) -> re.Match[str] | None:
        if found := token.match(self.pattern, self.at):
            self.at = found.end()
        return found

    def next_character(self, expected: str) -> str:
        if self.at == len(self.pattern):
            raise self.error(self.at, f"expected {expected}")
        self.at += 1
        return self.pattern[self.at - 1]

    def skip_comments(self) -> bool:
        return bool(self.take(_COMMENT) or ("x" in self.flags and self.take(_VERBOSE_FILLER)))

    def alternatives(self, depth: int) -> Node:
        limits.enforce("MAX_NESTING", depth, "the pattern has too many nested groups")
        options: list[list[Node]] = [[]]
        while self.at < len(self.pattern) and self.pattern[self.at] != ")":
            if self.skip("|"):
                options.append([])
            elif not self.skip_comments():
                options[-1].append(self.quantified(self.atom(depth)))
        return tree.alternatives(list(map(tree.sequence, options)))

    def quantified(self, node: Node) -> Node:
        while self.skip_comments():
            pass
        if not (found := self.take(self.QUANTIFIER)):
            return node
        sign, low, comma, high, mode = found.groups("")
        if max(len(low), len(high)) > 10:
            raise self.error(found.start(), "the repetition number is too large")
        least, most = _BOUNDS[sign] if sign else (int(low or 0), int(high or low or 0))
        if comma and not high:
            most = None
        if most is not None and most < least:
            raise self.error(found.start(), "expected the smaller count first")
        repetition = tree.Repetition(node, least, most, lazy=mode == "?")
        return _possessive(repetition) if mode == "+" else repetition

    def atom(self, depth: int) -> Node:
        check_deadline()
        if self.QUANTIFIER.match(self.pattern, self.at):
            raise self.error(self.at, "expected something to repeat")
        if self.BACKREFERENCE.match(self.pattern, self.at):
            raise self.error(self.at, NOT_REGULAR)
        match char := self.next_character("a character"):
            case "(":
                return self.group(depth + 1)
            case "[":
                return tree.Character(self.bracket())
            case ".":
                excluded = () if "s" in self.flags else self.LINE_BREAKS
                return tree.Character(classes.inverted(excluded))
            case "^" | "$" if "m" in self.flags:
                return tree.line_edge(tree.Behind if char == "^" else tree.Ahead, self.LINE_BREAKS)
            case "^" | "$":
                return tree.START if char == "^" else self.DOLLAR
            case "\\" if self.pattern.startswith(("A", "Z", "z", "b", "B"), self.at):
                return self.anchor(self.next_character("a letter"))
        self.at -= 1
        if not isinstance(member := self.member(), int):
            return tree.Character(member)
        single = tree.single(member)
        return tree.Character(self.cased(single.ranges)) if "i" in self.flags else single

    def anchor(self, letter: str) -> Node:
        if letter in "bB":
            return tree.word_edge(self.shorthand("w"), letter == "b")
        return tree.START if letter == "A" else tree.END

    def group(self, depth: int) -> Node:
        outer_flags, head = self.flags, None
        if self.pattern.startswith("?", self.at):
            if not (head := self.take(_GROUP)):
                raise self.error(self.at + 1, "expected ':', '=', '!', '<=', '<!' or '<name>'")
            on, off = head["on"] or "", head["off"] or ""
            self.flags = (self.flags | set(on + "a" * ("u" in off))) - set(off + "a" * ("u" in on))
            if head["scope"] == ")":
                return tree.Sequence(())
        body = self.alternatives(depth)
        self.next_character("')'")
        self.flags = outer_flags
        if head and (look := head["look"]):
            return (tree.Behind if look[0] == "<" else tree.Ahead)(body, look[-1] == "=")
        return tree.Atomic(body) if head and head["atomic"] else body

    def bracket(self) -> Ranges:
        negated, first = self.skip("^"), self.at
        written: list[tuple[int, int]] = []
        named: list[tuple[int, int]] = []
        while (self.at == first and self.LEADING_BRACKET) or not self.skip("]"):
            start, members = self.at, [self.member()]
            if not self.pattern.startswith("-]", self.at) and self.skip("-"):
                members += [ord("-"), self.member()]
            match members:
                case [int(low), _, int(high)] if low > high:
                    raise self.error(start, "expected the lower end of the range first")
                case [int(low), _, int(high)]:
                    written.append((low, high))
                case _:
                    written += [(code, code) for code in members if isinstance(code, int)]
                    named += [span for each in members if isinstance(each, tuple) for span in each]
        ranges = classes.merged([*self.cased(classes.merged(written)), *named])
        return classes.inverted(ranges) if negated else ranges

    def cased(self, ranges: Ranges) -> Ranges:
        return classes.in_any_case(ranges, "a" in self.flags) if "i" in self.flags else ranges

    def member(self) -> int | Ranges:
        """One character's code, or the class that an escape names."""
        start = self.at
        if (char := self.next_character("']'")) != "\\":
            return ord(char)
        if found := self.take(self.CODE):
            if (code := _code_of(found)) > MAX_CODE_POINT:
                raise self.error(start, "expected a code point up to 10FFFF")
            return code
        if found := self.take(_PROPERTY):
            if (ranges := classes.unicode_property(found[2] or found[3])) is None:
                raise self.error(start, "expected a Unicode property, such as L or Script=Greek")
            return self.cased(ranges) if found[1] == "p" else classes.inverted(self.cased(ranges))
        char = self.next_character("a character after the backslash")
        if char in "dswDSW":
            ranges = self.shorthand(char.lower())
            return ranges if char.islower() else classes.inverted(ranges)
        return self.CONTROLS.get(char, ord(char))


def _code_of(escape: re.Match[str]) -> int:
    text = escape[escape.lastgroup or 0]
    match escape.lastgroup:
        case "pair":
            return ord(bytes.fromhex(text.replace("\\u", "")).decode("utf-16-be"))
        case "hex":
            return int(text[1:].strip("{}"), 16)
        case "name":
            return ord(unicodedata.lookup(text))
        case "control":
            return ord(text) % 32
    return int(text, 8)


def _possessive(node: tree.Repetition) -> Node:
    """A run of single characters stops only when full or cut off, which needs no unrolling."""
    if not isinstance(node.body, tree.Character):
        # `re` does not go back into an earlier round either.
        return tree.Atomic(tree.Repetition(tree.Atomic(node.body), node.least, node.most))
    cut_off = tree.Sequence((node, tree.Ahead(node.body, positive=False)))
    if node.most is None:
        return cut_off
    return tree.Alternatives((tree.Repetition(node.body, node.most, node.most), cut_off))
