"""Lark's notation as a tree. Lark's own loader is private, and keeps no places for errors."""

from functools import cache
from typing import Any

from lark import Lark
from lark.exceptions import UnexpectedInput

from banister.grammar.grammar_text import syntax_error

# Quoted marks, and names that start with an underscore, leave no trace in the tree.
_SYNTAX = r"""
start: _statement? (_NL _statement?)*
_statement: definition | change | ignore | declare | import
definition: _MODIFIER? _name parameters ("." NUMBER)? ":" choice
parameters: ("{" RULE ("," RULE)* "}")?
change: CHANGE definition
ignore: IGNORE choice
declare: "%declare" _name+
import: _IMPORT path ("->" _name | names)?
path: relative? _name ("." _name)*
relative: "."
names: "(" _name ("," _name)* ")"

choice: chain ("->" RULE)? (_OR chain ("->" RULE)?)*
chain: (_atom | repeat)*
repeat: _atom (SIGN | "~" NUMBER (".." NUMBER)?)
_atom: "(" choice ")" | maybe | _value
maybe: "[" choice "]"
_value: _name | STRING | REGEXP | range | template
range: STRING ".." STRING
template: RULE "{" _value ("," _value)* "}"
_name: RULE | TERMINAL

RULE: /_?[a-z][_a-z0-9]*/
TERMINAL: /_?[A-Z][_A-Z0-9]*/
STRING: /"(?:\\.|[^"\\\n])*+"i?/
REGEXP: /\/(?!\/)(?:\\[\s\S]|[^\/\\])*+\/[imslux]*/
NUMBER: /[+-]?\d+/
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
    "%": "expected %import, %ignore, %declare, %override or %extend",
}


def parse_lark(text: str) -> list[Any]:
    """The statements of a grammar, as trees of the rules above."""
    try:
        return _parser().parse(text).children
    except UnexpectedInput as error:
        raise syntax_error(text, error, _NAMES, _OPENERS) from None


@cache
def _parser() -> Lark:
    return Lark(_SYNTAX, parser="lalr", lexer="basic")
