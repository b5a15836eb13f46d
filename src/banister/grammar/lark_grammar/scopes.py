"""What each name of a Lark grammar stands for, after its imports, overrides and extensions."""

import json
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from lark import Token

from banister.errors import GrammarError
from banister.grammar.lark_grammar.syntax import json_after, parse_lark

_LIBRARIES = ("common", "lark", "python", "unicode")
# These attributes of llguidance's do not change which texts are valid.
_IDLE_ATTRIBUTES = ("capture", "stop_capture", "temperature")


@dataclass(eq=False)
class Definition:
    """Each option is a tree, with the scope of its names. What is only declared has none."""

    name: Token
    parameters: list[str]
    options: list[tuple[Any, "Scope"]]
    # Whether the shortest match is taken, and what is added to the pattern first.
    lazy: bool = False
    suffix: list[Any] = field(default_factory=list)

    @property
    def is_terminal(self) -> bool:
        return self.name.type != "RULE" or self.lazy


class Scope:
    """The names of one grammar text."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.definitions: dict[str, Definition] = {}
        self.ignored: list[Definition] = []
        self.settings: dict[str, Any] | None = None
        """The options after %llguidance, if that stands anywhere."""
        self._libraries: dict[str, Scope] = {}
        # An import holds for the whole text, wherever it stands.
        for statement in sorted(parse_lark(text), key=lambda each: each.data != "import"):
            getattr(self, f"_{statement.data}")(*statement.children)

    def error(self, token: Token, problem: str, offset: int = 0) -> GrammarError:
        return GrammarError.at(self.text, (token.start_pos or 0) + offset, problem)

    def look_up(self, name: Token) -> Definition:
        if name not in self.definitions:
            raise self.error(name, f"{name.type.lower()} '{name}' used but not defined")
        if not self.definitions[name].options:
            raise self.error(name, f"'{name}' is only declared; expected a definition for it")
        return self.definitions[name]

    def _add(self, name: Token, definition: Definition) -> None:
        if self.definitions.setdefault(name, definition) is not definition:
            raise self.error(name, f"'{name}' is defined more than once")

    def _definition(self, name: Token, parameters: Any, attributes: Any, *rest: Any) -> None:
        definition = Definition(name, parameters.children, [(rest[-1], self)])
        for key, *value in (attribute.children for attribute in attributes.children):
            if key in ("lazy", "suffix"):
                definition.lazy, definition.suffix = True, definition.suffix + value
            elif key not in _IDLE_ATTRIBUTES:
                raise self.error(key, f"'{key}' is not supported; expected lazy, suffix or capture")
        self._add(name, definition)

    def json_after(self, directive: Token) -> str:
        return json_after(self.text, directive.end_pos or 0)

    def _settings(self, directive: Token) -> None:
        if not isinstance(settings := json.loads(self.json_after(directive)), dict):
            raise self.error(directive, "expected an object of options")
        self.settings = (self.settings or {}) | settings

    def _declare(self, *names: Token) -> None:
        for name in names:
            self._add(name, Definition(name, [], []))

    def _ignore(self, keyword: Token, body: Any) -> None:
        self.ignored.append(Definition(keyword, [], [(body, self)]))

    def _change(self, keyword: Token, statement: Any) -> None:
        name, parameters, *_, body = statement.children
        if (old := self.definitions.get(name)) is None:
            raise self.error(name, f"expected '{name}' to be defined before {keyword}")
        if keyword == "%extend":
            old.options.insert(0, (body, self))
        elif old.is_terminal:
            # A library's own terminals keep the old meaning; its rules follow a new rule.
            self.definitions[name] = Definition(name, [], [(body, self)])
        else:
            old.parameters, old.options = parameters.children, [(body, self)]

    def _import(self, path: Any, tail: Any = None) -> None:
        if tail is None or isinstance(tail, Token):
            *steps, name = path.children
            aliases = [(name, tail or name)]
        else:
            steps, aliases = path.children, [(name, name) for name in tail.children]
        if len(steps) != 1 or (library := steps[0]) not in _LIBRARIES:
            problem = f"%import reads no files; expected one of {', '.join(_LIBRARIES)}"
            raise self.error(next(path.scan_values(bool)), problem)
        if library not in self._libraries:
            file = files("lark") / "grammars" / f"{library}.lark"
            self._libraries[library] = Scope(file.read_text("utf-8"))
        for name, alias in aliases:
            if definition := self._libraries[library].definitions.get(name):
                self._add(alias, definition)
