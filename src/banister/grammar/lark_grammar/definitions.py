"""Has Lark read a grammar's statements, and says where they are wrong."""

import re
from typing import Any, NamedTuple

from lark import exceptions, load_grammar

from banister.errors import GrammarError
from banister.grammar.source import syntax_error

# Lark's loader is not annotated.
loader: Any = load_grammar

_LIBRARIES = ("common", "lark", "python", "unicode")
_NAMES = {
    "_RPAR": "')'",
    "_RBRA": "']'",
    "_RBRACE": "'}'",
    "_COLON": "':'",
    "_COMMA": "','",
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
_WORD = re.compile(r'(?://|#).*|"(?:\\.|[^"\\\n])*"|/(?:\\.|[^/\\])*/|(\w+)')
_CULPRIT = re.compile(r"['`](\w+)['`]|\((\w+)[ )]|(\w+)$")


def place_of(name: str, text: str, occurrence: int = 0) -> int:
    """Where `name` stands in `text`, outside literals and comments. Lark keeps no such places."""
    places = [word.start() for word in _WORD.finditer(text) if word[1] == name]
    return places[occurrence] if places else 0


class Definitions(NamedTuple):
    """Lark's trees by name; None for what is only declared."""

    rules: dict[str, tuple[tuple[str, ...], Any]]  # with the parameters of templates
    terminals: dict[str, Any]
    ignored: list[str]


class _RulesOnly(dict[str, Any]):
    """Lark's definitions, with the terminals kept out of its passes over them all.

    Those take exponential time on terminals that share parts, so the reader checks them instead.
    """

    def items(self) -> Any:
        return [(name, self[name]) for name in self if not self[name].is_term]


def load_definitions(text: str) -> Definitions:
    def refuse_files(base: object, path: str) -> tuple[Any, str]:
        """Lark asks here first, so nothing but its own libraries is ever opened."""
        name = path.removesuffix(".lark")
        if name in _LIBRARIES and not isinstance(base, str):
            found: tuple[Any, str] = loader.stdlib_loader(None, path)
            return found
        place = place_of(re.split(r"\W", name)[0], text)
        names = ", ".join(_LIBRARIES)
        raise GrammarError.at(text, place, f"%import reads no files; expected one of {names}")

    builder = loader.GrammarBuilder(import_paths=[refuse_files])
    known = builder._definitions = _RulesOnly()
    try:
        builder.load_grammar(text, "./grammar")
        built = builder.build()
    except exceptions.LarkError as error:
        for cause in (error, error.__context__):
            if isinstance(cause, exceptions.UnexpectedInput):
                raise syntax_error(text, cause, _NAMES, _OPENERS) from None
        problem = str(error)
        culprit = _CULPRIT.search(problem)
        name = culprit[culprit.lastindex or 0] if culprit else ""
        place = place_of(name, text, -1 if "more than once" in problem else 0)
        raise GrammarError.at(text, place, problem[0].lower() + problem[1:]) from None
    rules = {str(name): (parameters, body) for name, parameters, body, _ in built.rule_defs}
    terminals = {str(name): known[name].tree for name in known if known[name].is_term}
    return Definitions(rules, terminals, built.ignore)
