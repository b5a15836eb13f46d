"""Where the regex dialects differ."""

import re
import string
from typing import ClassVar

from banister.engine.regex import Ranges
from banister.grammar.pattern import classes, tree
from banister.grammar.pattern.parsing import PatternParser
from banister.grammar.pattern.tree import Node

_SET_OPERATOR = re.compile("&&|--|~~")
_POSIX_CLASS = re.compile(r"\[:(\^?)([a-z]+):\]")
_WORD_EDGE = re.compile(r"\\(?:[<>]|b\{(?:start|end)\})")
_ESCAPE = re.compile(r"\\(?:([pP](?:\{[\w=: -]+\}|[A-Z]))|.)", re.DOTALL)
# What `re` refuses or warns of, and the `regex` crate reads. Other escapes are passed over.
_RUST_ONLY = re.compile(
    r"(\\[xuU]\{|\\z|\(\?<\w|\[[^]]*?(?:\[:\^?[a-z]+:\]|&&|--\[))|\\.", re.DOTALL
)
_OCTAL = "[0-3][0-7]{0,2}|[4-7][0-7]?"


class Python(PatternParser):
    r"""What `re` reads. `re` itself says whether a pattern is well-formed. \p{...} is added."""

    QUANTIFIER = re.compile(r"(?:([*+?])|\{(?!\})([0-9]*)(?:(,)([0-9]*))?\})([?+]?)")
    CODE = re.compile(rf"(?P<hex>x..|u....|U.{{8}})|N\{{(?P<name>.*?)\}}|(?P<octal>{_OCTAL})")
    BACKREFERENCE = re.compile(r"\\(?![0-7]{3})[1-9]|\(\?P=|\(\?\(")
    CONTROLS: ClassVar = {**PatternParser.CONTROLS, "a": 7}
    DOLLAR = tree.Ahead(tree.Sequence((tree.Repetition(tree.single(10), 0, 1), tree.END)), True)

    def parse(self) -> Node:
        if unknown := self.flags - set("aimsux"):
            raise self.error(0, f"expected the flags a, i, m, s, u or x, not {min(unknown)!r}")
        # For `re`, a property becomes a class that it knows.
        known = _ESCAPE.sub(lambda escape: r"\d" if escape[1] else escape[0], self.pattern)
        try:
            re.compile(known, sum(re.RegexFlag[flag.upper()] for flag in self.flags))
        except re.error as error:
            # Only the error for a lookbehind of varying width has no place.
            place = max(known.find("(?<"), 0) if error.pos is None else error.pos
            for escape in _ESCAPE.finditer(self.pattern):
                place += len(escape[0]) - 2 if escape.start() < place else 0
            raise self.error(place, error.msg) from None
        except (OverflowError, ValueError) as error:
            count = re.search(r"\d{10}", self.pattern)
            raise self.error(count.start() if count else 0, str(error)) from None
        return super().parse()

    def shorthand(self, letter: str) -> Ranges:
        return classes.shorthand(letter, "a" in self.flags)

    def anchor(self, letter: str) -> Node:
        # The empty text has no \B before Python 3.14.
        if letter == "B" and not re.match(r"\B", ""):
            not_empty = tree.Ahead(tree.Sequence((tree.START, tree.END)), positive=False)
            return tree.Sequence((not_empty, super().anchor(letter)))
        return super().anchor(letter)


class Ecma(PatternParser):
    r"""ECMA-262, as JSON Schema uses it: over code points, with ASCII \d and \w.

    Real schemas rely on the leniency of the standard's Annex B (a lone brace, an escaped hyphen)
    and borrow (?i), (?P<name>...), \A, \Z and \z from other dialects, so these are read too.
    """

    QUANTIFIER = re.compile(r"(?:([*+?])|\{([0-9]+)(?:(,)([0-9]*))?\})(\??)")
    CODE = re.compile(
        r"u(?P<pair>[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})"
        r"|(?P<hex>x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|[ux]\{[0-9a-fA-F]+\})"
        rf"|c(?P<control>[A-Za-z])|(?P<octal>{_OCTAL})"
    )
    BACKREFERENCE = re.compile(r"\\[1-9]|\\k<|\(\?P=")
    LINE_BREAKS = classes.listed("\n\r\u2028\u2029")
    LEADING_BRACKET = False
    _SPACES = classes.listed("\t\v\f \xa0\u1680\u202f\u205f\u3000\ufeff")
    _BLANKS = classes.merged((*LINE_BREAKS, *_SPACES, (0x2000, 0x200A)))

    def shorthand(self, letter: str) -> Ranges:
        return self._BLANKS if letter == "s" else classes.shorthand(letter, True)


class Rust(PatternParser):
    """The `regex` crate, which Pydantic and llguidance use. Its classes nest and combine."""

    QUANTIFIER = re.compile(r"(?:([*+?])|\{ *([0-9]+) *(?:(,) *([0-9]*) *)?\})(\??)")
    CODE = re.compile(
        r"(?P<hex>[xuU]\{[0-9a-fA-F]+\}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})"
    )
    BACKREFERENCE = re.compile(r"\\[1-9]")
    CONTROLS: ClassVar = Python.CONTROLS
    _PROPERTIES: ClassVar = {"d": "Nd", "s": "White_Space", "w": "Word"}

    def shorthand(self, letter: str) -> Ranges:
        if "a" in self.flags:
            return classes.shorthand(letter, True)
        return classes.unicode_property(self._PROPERTIES[letter]) or ()

    def quantified(self, node: Node) -> Node:
        """A repeat may be repeated in turn."""
        repeated = super().quantified(node)
        return node if repeated is node else self.quantified(repeated)

    def atom(self, depth: int) -> Node:
        if not (edge := self.take(_WORD_EDGE)):
            return super().atom(depth)
        letter, starts = tree.Character(self.shorthand("w")), edge[0] in (r"\<", r"\b{start}")
        return tree.Sequence((tree.Behind(letter, not starts), tree.Ahead(letter, starts)))

    def bracket(self) -> Ranges:
        negated = self.skip("^")
        ranges = self._union(self.at)
        while operator := self.take(_SET_OPERATOR):
            other = self._union(-1)
            only_left = classes.minus(ranges, other)
            if operator[0] == "&&":
                ranges = classes.minus(ranges, only_left)
            else:
                only_right = classes.minus(other, ranges) if operator[0] == "~~" else ()
                ranges = classes.merged(only_left + only_right)
        self.next_character("']'")
        return classes.inverted(ranges) if negated else ranges

    def _union(self, first: int) -> Ranges:
        """The members up to an operator or the class's end. At `first`, those are members too."""
        spans: list[tuple[int, int]] = []
        while self.at == first or not self.pattern.startswith(("]", "&&", "--", "~~"), self.at):
            start = self.at
            if "x" in self.flags and self.skip_comments():
                continue
            if named := self.take(_POSIX_CLASS):
                if (ranges := classes.unicode_property(named[2])) is None:
                    raise self.error(start, "expected the name of a class, such as alpha")
                ranges = self.cased(classes.minus(ranges, classes.inverted(((0, 127),))))
                if named[2] == "punct":
                    ranges = classes.listed(string.punctuation)
                spans += classes.inverted(ranges) if named[1] else ranges
            elif self.skip("["):
                spans += self.bracket()
            elif not isinstance(low := self.member(), int):
                spans += low
            else:
                is_range = not self.pattern.startswith(("-]", "--"), self.at) and self.skip("-")
                high = self.member() if is_range else low
                if not isinstance(high, int) or high < low:
                    raise self.error(start, "expected two characters, the lower one first")
                spans += self.cased(((low, high),))
        return classes.merged(spans)


def dialect_of(pattern: str) -> type[Python | Rust]:
    """Python's, unless the pattern is plainly written for llguidance."""
    return Rust if any(found[1] for found in _RUST_ONLY.finditer(pattern)) else Python
