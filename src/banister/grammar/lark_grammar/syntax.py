"""Lark's notation, with llguidance's additions, as a tree.

Lark's own loader is private, and keeps no places for errors.
"""

import json
import re
from functools import cache
from typing import Any

from lark import Lark, Token
from lark.exceptions import UnexpectedInput

from banister.errors import GrammarError
from banister.grammar.grammar_text import SPECIAL_TOKEN, Punctual, count_bounds, syntax_error

# Quoted marks, and names that start with an underscore, leave no trace in the tree.
_SYNTAX = r"""
start: _statement? (_NL _statement?)*
_statement: definition | change | ignore | declare | import | settings
settings: SETTINGS
definition: _MODIFIER? _name parameters attributes ("." NUMBER)? ":" choice
attributes: ("[" attribute ("," attribute)* "]")?
attribute: RULE ("=" (_value | NUMBER ("." NUMBER)?))?
parameters: ("{" RULE ("," RULE)* "}")?
change: CHANGE definition
ignore: IGNORE choice
declare: "%declare" _name+
import: _IMPORT path ("->" _name | names)?
path: relative? _name ("." _name)*
relative: "."
names: "(" _name ("," _name)* ")"

choice: both ("->" RULE)? (_OR both ("->" RULE)?)*
?both: chain ("&" chain)*
chain: (_atom | repeat)*
repeat: _atom (SIGN | COUNT | _TIMES NUMBER (".." NUMBER)?)
_atom: "(" choice ")" | maybe | negation | JSON | SPECIAL | _value
negation: "~" _atom
maybe: "[" choice "]"
_value: _name | STRING | REGEXP | range | template
range: STRING ".." STRING
template: RULE "{" _value ("," _value)* "}"
_name: RULE | TERMINAL

RULE: /_?[a-z](?:[_a-z0-9]|-(?!>))*/
TERMINAL: /_?[A-Z](?:[_A-Z0-9]|-(?!>))*/
STRING: /"(?:\\.|[^"\\\n])*+"i?/
REGEXP: /\/(?!\/)(?:\\[\s\S]|[^\/\\])*+\/[imslux]*/
NUMBER: /[+-]?\d+/
COUNT.2: /\{ *(?:\d+ *(?:, *\d* *)?|, *\d* *)\}/
_TIMES.2: /~(?= *[+-]?\d)/
JSON: "%json"
SPECIAL: /<[^<>\n]++>/
SETTINGS: "%llguidance"
SIGN: /[+*]|[?](?![a-z_])/
_MODIFIER: /(?:![?]?|[?]!?)(?=[_a-z])/
CHANGE: "%override" | "%extend"
IGNORE: "%ignore"
_IMPORT: "%import"
_OR.2: /\s*\|/
_NL: /\n\s*/
COMMENT.3: /\s*(?:\/\/|#)[^\n]*/
%ignore COMMENT
%ignore /[ \t]+|\\ *\n/
"""
_NAMES = {
    "RPAR": "')'",
    "RSQB": "']'",
    "RBRACE": "'}'",
    "COLON": "':'",
    "COMMA": "','",
    "NUMBER": "a number",
    "STRING": "a string",
    "REGEXP": "a regex",
    "RULE": "a rule's name",
    "TERMINAL": "a terminal's name",
    "_IMPORT": "a directive",
    "_OR": "'|'",
    "_NL": "the end of the line",
}
_OPENERS = {
    '"': "expected a closing '\"' for this string",
    "/": "expected a closing '/' for this regex",
    "'": "expected double quotes around a string",
    "%": "expected %import, %ignore, %declare, %override, %extend, %json or %llguidance",
    "<": SPECIAL_TOKEN,
    "@": "expected a rule; another grammar cannot be named, so write it out or use %json",
}
_UNSUPPORTED = re.compile(r"%(?:regex|int_ranges|lark|if)\b|::|(?<=:):")
_UP_TO_JSON = re.compile(
    r'(?:(?://|#)[^\n]*|"(?:\\.|[^"\\])*+"|/(?:\\.|[^/\\])*+/|<[^<>\n]++>'
    r"|%(?!json|llguidance)|[^%])*+%\w+",
    re.S,
)


def parse_lark(text: str) -> list[Any]:
    """The statements of a grammar, as trees of the rules above."""
    # The lexer cannot count braces, so the JSON after a directive is blanked out for it.
    pieces, done = [], 0
    while found := _UP_TO_JSON.match(text, done):
        length = len(json_after(text, found.end()))
        pieces += [found[0], " " * length]
        done = found.end() + length
    try:
        return _parser().parse("".join(pieces) + text[done:]).children
    except UnexpectedInput as error:
        if found := _UNSUPPORTED.match(text, error.pos_in_stream or 0):
            what = found[0] if found[0].startswith("%") else "a parametric rule"
            raise GrammarError.at(text, found.start(), f"{what} is not supported") from None
        raise syntax_error(text, error, _NAMES, _OPENERS) from None


def json_after(text: str, start: int) -> str:
    """The text from `start` to the end of the JSON value that follows."""
    blanks = len(text) - start - len(text[start:].lstrip())
    try:
        return text[start : json.JSONDecoder().raw_decode(text, start + blanks)[1]]
    except json.JSONDecodeError as error:
        raise GrammarError.at(text, error.pos, f"expected JSON: {error.msg}") from None


@cache
def _parser() -> Lark:
    return Lark(_SYNTAX, parser="lalr", lexer="basic", postlex=Punctual())


def first_token(node: Any) -> Token:
    first: Token = node if isinstance(node, Token) else node.children[0]
    return first


def operands(node: Any) -> list[Any]:
    """The parts of a tree, without a repeat's counts and a choice's aliases."""
    if node.data == "choice":
        return [part for part in node.children if not isinstance(part, Token)]
    return list(node.children[: 1 if node.data == "repeat" else None])


def bounds(node: Any, text: str) -> tuple[int, int | None]:
    return count_bounds(text, node.children[1:]) if node.data == "repeat" else (0, 1)
