"""GBNF, the character-level notation of llama.cpp.

Two things that llama.cpp refuses are read too, since published grammars use them: underscores in
names, and a rule that goes on in the next line outside parentheses. So are XGrammar's further
escapes and its `(= ...)`, which only tells that engine what follows a rule.
"""

import re
import string
from collections.abc import Hashable
from functools import cache
from typing import Any, Literal

from lark import Lark, Token
from lark.exceptions import UnexpectedInput

from banister.engine import regex as rx
from banister.engine.rules import Body, Call, Chain, Choice, Loop, Rules
from banister.errors import GrammarError
from banister.grammar import limits
from banister.grammar.folding import fold
from banister.grammar.grammar_text import (
    SPECIAL_TOKEN,
    Punctual,
    clean_source,
    count_bounds,
    lone_token,
    syntax_error,
    token_reference,
)
from banister.grammar.pattern import classes

_SYNTAX = r"""
start: rule*
rule: HEAD _DEFINES choice (_LOOKAHEAD choice ")")?
choice: chain ("|" chain)*
chain: _item*
_item: NAME | STRING | CLASS | DOT | SPECIAL | "(" choice ")" | repeat
repeat: _item (SIGN | COUNT)

HEAD.2: /[A-Za-z0-9_-]+(?=[ \t]*::=)/
NAME: /[A-Za-z0-9_-]+/
STRING: /"(?:[^"\\]|\\.)*+"/s
CLASS: /\[(?:[^\]\\]|\\.)*+\]/s
COUNT: /\{\s*[0-9]+\s*(?:,\s*[0-9]*\s*)?\}/
SIGN: /[*+?]/
DOT: "."
SPECIAL: /!?<[^<>\n]++>/
_DEFINES: "::="
_LOOKAHEAD: "(="
%ignore /(?:[ \t\n]|#[^\n]*)++/
"""
_NAMES = {
    "RPAR": "')'",
    "_DEFINES": "'::='",
    "STRING": "a string",
    "CLASS": "a character class",
    "NAME": "a rule's name",
    "VBAR": "'|'",
    "HEAD": "a new rule (name ::= ...)",
}
_OPENERS = {
    '"': "expected a closing '\"' for this string",
    "[": "expected a closing ']' for this character class",
    "{": "expected a count such as {2}, {2,} or {2,5}",
    ")": "this parenthesis closes nothing; expected an item or a new rule",
    "<": SPECIAL_TOKEN,
    "!": SPECIAL_TOKEN,
}
_CHARACTER = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)|.", re.DOTALL)
_ESCAPES = dict(zip("trnabfve0", "\t\r\n\a\b\f\v\x1b\0", strict=True))
_ESCAPES |= {mark: mark for mark in string.punctuation}


def gbnf_rules(text: str, *, undefined: Literal["error", "empty"] = "error") -> Rules:
    """The outline of `root`. With `undefined="empty"`, a rule never defined derives no text."""
    if undefined not in ("error", "empty"):
        raise GrammarError(f"expected undefined to be 'error' or 'empty', not {undefined!r}")
    text = clean_source(text)
    try:
        definitions: list[Any] = _parser().parse(text).children
    except UnexpectedInput as error:
        raise syntax_error(text, error, _NAMES, _OPENERS) from None
    builder = _Builder(text)
    with limits.bounded_depth("the grammar"):
        # As in llama.cpp, the last definition of a name stands.
        bodies: dict[Hashable, Body] = {
            str(rule.children[0]): builder.body(rule.children[1], 0) for rule in definitions
        }
        if "root" not in bodies:
            raise GrammarError.at(text, 0, "expected a rule named 'root', where the text starts")
        for name, place in builder.first_uses.items():
            if name not in bodies and undefined == "error":
                raise GrammarError.at(text, place, f"the rule {name!r} is never defined")
            bodies.setdefault(name, rx.NOTHING)
        return Rules(*fold(Call("root"), bodies), separable=True)


@cache
def _parser() -> Lark:
    return Lark(_SYNTAX, parser="lalr", lexer="basic", postlex=Punctual())


class _Builder:
    def __init__(self, text: str) -> None:
        self.text = text
        self.first_uses: dict[str, int] = {}

    def body(self, node: Any, depth: int) -> Body:
        limits.enforce("MAX_NESTING", depth - 1, "the grammar has too many nested groups")
        if isinstance(node, Token):
            return self.leaf(node, node.start_pos or 0)
        if node.data == "repeat":
            inner, *counts = node.children
            rounds = count_bounds(self.text, counts)
            if token := lone_token(inner):
                return token_reference(self.text, token, rounds)
            return Loop(self.body(inner, depth), *rounds)
        parts = [self.body(part, depth + (node.data == "choice")) for part in node.children]
        return parts[0] if len(parts) == 1 else (Choice if node.data == "choice" else Chain)(parts)

    def leaf(self, token: Token, start: int) -> Body:
        if token.type == "NAME":
            self.first_uses.setdefault(str(token), start)
            return Call(str(token))
        if token.type == "SPECIAL":
            return token_reference(self.text, token)
        if token.type == "DOT":
            return rx.characters(classes.EVERY)
        negated = token.startswith("[^")
        written = list(_CHARACTER.finditer(self.text, start + 1 + negated, start + len(token) - 1))
        if token.type == "STRING":
            try:
                return rx.Literal("".join(map(self.character, written)).encode())
            except UnicodeEncodeError as error:
                place = written[error.start].start()
                raise GrammarError.at(self.text, place, "a lone surrogate is no text") from None
        spans, index = [], 0
        while index < len(written):
            last = index + 2 * (index + 2 < len(written) and written[index + 1][0] == "-")
            spans.append((ord(self.character(written[index])), ord(self.character(written[last]))))
            index = last + 1
        ranges = classes.merged((low, high) for low, high in spans if low <= high)
        return rx.characters(classes.inverted(ranges) if negated else ranges)

    def character(self, written: re.Match[str]) -> str:
        if (escape := written[1]) is None:
            return written[0]
        if escape in _ESCAPES:
            return _ESCAPES[escape]
        if len(escape) > 1 and (code := int(escape[1:], 16)) <= rx.MAX_CODE_POINT:
            return chr(code)
        expected = r"one such as \n, a punctuation mark, \xHH, \uHHHH or \UHHHHHHHH up to 10FFFF"
        raise GrammarError.at(self.text, written.start(), f"unknown escape; expected {expected}")
