"""Where the regex dialects differ."""

import re
from typing import ClassVar

from banister.engine.regex import Ranges
from banister.grammar.pattern import classes, tree
from banister.grammar.pattern.parsing import PatternParser
from banister.grammar.pattern.tree import Node

_OCTAL = "[0-3][0-7]{0,2}|[4-7][0-7]?"


class Python(PatternParser):
    """What `re` reads. `re` itself says whether a pattern is well-formed."""

    QUANTIFIER = re.compile(r"(?:([*+?])|\{(?!\})([0-9]*)(?:(,)([0-9]*))?\})([?+]?)")
    CODE = re.compile(rf"(?P<hex>x..|u....|U.{{8}})|N\{{(?P<name>.*?)\}}|(?P<octal>{_OCTAL})")
    BACKREFERENCE = re.compile(r"\\(?![0-7]{3})[1-9]|\(\?P=|\(\?\(")
    CONTROLS: ClassVar = {**PatternParser.CONTROLS, "a": 7}
    DOLLAR = tree.Ahead(tree.Sequence((tree.Repetition(tree.single(10), 0, 1), tree.END)), True)

    def parse(self) -> Node:
        if unknown := self.flags - set("aimsux"):
            raise self.error(0, f"expected the flags a, i, m, s, u or x, not {min(unknown)!r}")
        try:
            re.compile(self.pattern, sum(re.RegexFlag[flag.upper()] for flag in self.flags))
        except re.error as error:
            # Only the error for a lookbehind of varying width has no place.
            place = max(self.pattern.find("(?<"), 0) if error.pos is None else error.pos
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
