"""The names in a query that may be unfinished, and the SELECT that each belongs to.

This reads words and parentheses, not syntax: the grammar has checked that already.
"""

import re
import string
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from banister.grammar.languages import sql_keywords

_WORD = r"[A-Za-z_\x80-\U0010ffff][\w$\x80-\U0010ffff]*"
# A string, quoted name or comment that is still open runs to the end of the text.
_LEXEME = re.compile(
    rf"""
      [ \t\r\n\f\ufeff]+ | --[^\n]* | /\*.*?(?:\*/|\Z) | [-/]\Z
    | (?P<other> [xX]'[^']*'? | \.?[0-9][\w.]* )
    | (?P<word> {_WORD} )
    | (?P<quoted> "(?:[^"]|"")*"? | `(?:[^`]|``)*`? | \[[^]]*]? )
    | (?P<string> '(?:[^']|'')*'? )
    | (?P<mark> . )
    """,
    re.VERBOSE | re.DOTALL,
)
UNFINISHED = "·"
"""Ends a word that may still grow. It is a letter to SQLite, and in no real name."""
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_AFTER_FROM = ("where", "group", "having", "order", "limit", "union", "intersect", "except")
_BEFORE_TERM = ("select", "distinct", "all", "by", "where", "having", "on", "or")
_AGGREGATES = ("avg", "count", "group_concat", "max", "min", "sum", "total")


def fold(name: str) -> str:
    """SQLite ignores the case of ASCII letters only."""
    return name.translate(_LOWER)


def quoted(name: str, quote: str = '"') -> str:
    return f"[{name}]" if quote == "[" else quote + name.replace(quote, 2 * quote) + quote


def is_word(name: str) -> bool:
    return re.fullmatch(_WORD, name) is not None


def spelled(name: str) -> str:
    """`name` as a query may write it."""
    return name if is_word(name) and fold(name) not in sql_keywords() else quoted(name)


class Token(NamedTuple):
    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def key(self) -> str:
        """A keyword or mark in one spelling. Nothing quoted equals one."""
        return fold(self.text)

    @property
    def name(self) -> str:
        if self.kind == "word":
            return self.key
        quote = self.text[0]
        return self.key[1:-1] if quote == "[" else self.key[1:-1].replace(2 * quote, quote)

    @property
    def is_name(self) -> bool:
        """SQLite takes a string for a name wherever only a name fits."""
        return self.kind in ("word", "quoted", "string")


def tokens_of(text: str) -> list[Token]:
    found = _LEXEME.finditer(text)
    return [Token(each.lastgroup, each[0], each.start()) for each in found if each.lastgroup]


@dataclass(eq=False)
class Select:
    outer: "Select | None"
    """The SELECT whose tables it sees besides its own."""
    is_common_table: bool
    """Whether it lies in a WITH list. It then also sees the tables around each use of it."""
    sources: list[tuple[str, str | None]] = field(default_factory=list)
    """The name that each table goes by, and its own name; None for what ends in a parenthesis."""
    from_end: int | None = None
    """Where it became certain that no more tables follow."""

    def visible(self) -> list["Select"]:
        return [self, *(self.outer.visible() if self.outer else ())]


class Mention(NamedTuple):
    """A dotted name. Its last token is a dot if the text ends there."""

    tokens: list[Token]
    role: Literal["table", "function", "column", "other"]
    select: Select
    clause: str
    sources_before: int
    starts_term: bool
    """Whether it starts a result, a condition, a sort or group key, or an aggregate's argument."""

    @property
    def parts(self) -> list[str]:
        return [each.name if each.is_name else each.text for each in self.tokens[::2]]

    @property
    def name(self) -> str:
        return ".".join(self.parts)


@dataclass
class _Level:
    """The text between two parentheses, or the whole query."""

    select: Select
    clause: str
    outer: Select | None
    in_with: bool = False
    has_select: bool = False
    is_source: bool = False
    is_call: bool = False
    in_between: bool = False
    """From BETWEEN to the token after its AND."""


class Outline:
    def __init__(self, text: str, *, finished: bool = False) -> None:
        self.tokens = tokens = tokens_of(text)
        self.mentions: list[Mention] = []
        self.selects: list[Select] = []
        self.common_tables: set[str] = set()
        self._levels = [_Level(Select(None, False), "", None)]
        self._awaits_source = self._awaits_alias = self._call_may_grow = False
        at = 0
        while at < len(tokens):
            at = self._read(at)
        if finished:
            self._end_from(len(text))

    @property
    def clause(self) -> str:
        """The clause that the text ends in."""
        return next((each.clause for each in reversed(self._levels) if each.has_select), "")

    @property
    def in_with(self) -> bool:
        return any(each.clause == "with" for each in self._levels)

    @property
    def in_call(self) -> bool:
        """Whether a call may yet get more arguments, a FILTER or an OVER."""
        return self._call_may_grow or any(each.is_call for each in self._levels)

    def is_settled(self, select: Select) -> bool:
        """Whether all the tables that `select` sees are known."""
        seen = self.selects if select.is_common_table else select.visible()
        return not self.in_with and all(each.from_end is not None for each in seen)

    def _read(self, at: int) -> int:
        """Reads a token or a dotted name, and returns the index of the next."""
        level, token = self._levels[-1], self.tokens[at]
        key, before = token.key, self.tokens[at - 1].key if at else ""
        awaits_source, awaits_alias = self._awaits_source, self._awaits_alias
        self._awaits_source = self._awaits_alias = False
        self._call_may_grow = self._call_may_grow and key in ("filter", "over", "(")
        starts_term = self._starts_term(at, before)
        level.in_between = key == "between" or (level.in_between and before != "and")
        if key == "(":
            self._open(at, awaits_source, awaits_alias)
        elif key == ")" and len(self._levels) > 1:
            self._end_from(token.start)
            self._levels.pop()
            self._awaits_alias, self._call_may_grow = level.is_source, level.is_call
            if level.is_source:
                self._levels[-1].select.sources.append(("", None))
        elif key in ("select", "values"):
            level.select = Select(level.outer, level.in_with)
            level.clause, level.has_select = "select", True
            self.selects.append(level.select)
        elif key == "with":
            level.clause = key
        elif key == ";" or (level.has_select and self._follows_from(at)):
            self._end_from(token.start)
            level.clause = key
        elif (key == "from" and before != "distinct") or (
            key in ("join", ",") and level.clause in ("from", "on")
        ):
            level.clause, self._awaits_source = "from", True
        elif key == "on":
            level.clause = key
        elif key == "as":
            self._awaits_alias = awaits_alias
        elif token.is_name:
            return self._read_name(at, awaits_source, awaits_alias, starts_term)
        return at + 1

    def _starts_term(self, at: int, before: str) -> bool:
        level = self._levels[-1]
        return (
            before in _BEFORE_TERM
            or (before == "and" and not level.in_between)
            or (before == "," and level.has_select)
            or (before == "(" and self.tokens[at - 2].key in _AGGREGATES)
        )

    def _follows_from(self, at: int) -> bool:
        keys = [each.key for each in self.tokens[at : at + 3 : 2]]
        return keys[0] in _AFTER_FROM or keys == ["window", "as"]

    def _open(self, at: int, awaits_source: bool, awaits_alias: bool) -> None:
        level, last = self._levels[-1], self.mentions[-1] if self.mentions else None
        inner = _Level(level.select, "from" if awaits_source else "", level.select, level.in_with)
        if awaits_source or level.clause == "with":
            inner.outer = level.select.outer if awaits_source else level.outer
            inner.in_with |= level.clause == "with"
        inner.is_source = awaits_source or awaits_alias
        follows_name = last is not None and last.tokens[-1] == self.tokens[at - 1]
        inner.is_call = self._call_may_grow or bool(
            last and follows_name and last.role == "function"
        )
        self._awaits_source = awaits_source
        self._levels.append(inner)

    def _read_name(self, at: int, is_source: bool, is_alias: bool, starts_term: bool) -> int:
        level, tokens, end = self._levels[-1], self.tokens, at + 1
        while end < len(tokens) and tokens[end].key == ".":
            end += 2
        token, before = tokens[at], tokens[at - 1]
        is_keyword = end == at + 1 and token.key in sql_keywords()
        is_reserved = is_keyword and token.key in sql_keywords(reserved=True)
        # An alias, a type or a collation follows an operand, AS or COLLATE.
        is_label = before.key in ("as", "collate", ")") or (
            before.kind != "mark" and before.key not in sql_keywords()
        )
        role: Literal["table", "function", "column", "other"] = "column"
        if is_source or before.key == "in":
            role = "table"
        elif is_label or is_reserved or level.clause in ("with", "from"):
            role = "other"
        elif end < len(tokens) and tokens[end].key == "(":
            role = "function"
        elif token.kind == "string" and end == at + 1:
            role = "other"
        sources = level.select.sources
        mention = Mention(
            tokens[at:end], role, level.select, self.clause, len(sources), starts_term
        )
        self.mentions.append(mention)
        if is_source:
            sources.append((mention.parts[-1], mention.parts[-1]))
            self._awaits_alias = True
        elif is_alias and not is_reserved and sources:
            # It may be a word such as LEFT instead, so the table keeps its own name too.
            kept = sources[-1:] if is_keyword else []
            sources[-1:] = [*kept, (token.name, sources[-1][1])]
        elif level.clause == "with":
            self.common_tables.add(token.name)
        return end

    def _end_from(self, offset: int) -> None:
        level = self._levels[-1]
        if level.has_select and level.select.from_end is None:
            level.select.from_end = offset
