"""The tools of a call, from whatever the user has, and which of them the model may choose."""

import inspect
import json
import re
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, lru_cache, partial, wraps
from typing import Any

from banister.decoding.options import BadArgument, Options, require_text
from banister.errors import BanisterError
from banister.grammar.grammar import Grammar
from banister.grammar.schema.drafts import ANNOTATIONS, KEYWORDS, LATEST

# A name stands in markup and in JSON strings as it is.
_NAME = re.compile(r"[\w.:/-]+( [\w.:/-]+)*")
_NO_PARAMETERS = {"type": "object", "properties": {}, "additionalProperties": False}
_PLAIN = {"$schema", "title", "description", "type", "properties", "required"}
_INPUT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
_SYNTAXES = {"lark": Grammar.from_lark, "regex": Grammar.from_regex}


@dataclass(frozen=True)
class Tool:
    """Something that the model may call."""

    name: str
    description: str = ""
    grammar: Grammar | None = None
    """The arguments' schema, or None for no arguments. If `custom`, any grammar, or any text."""
    custom: bool = False
    """It takes one text in place of JSON arguments."""

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and _NAME.fullmatch(self.name)):
            raise BadArgument(f"a tool's name takes letters, digits and _.:/-, not {self.name!r}")
        require_text(f"the description of the tool {self.name!r}", self.description)
        schema = self.arguments.schema
        if not (isinstance(schema, dict) and schema.get("type", "object") == "object"):
            raise BadArgument(
                f"the tool {self.name!r} needs the JSON Schema of an object, or custom=True"
            )

    @property
    def arguments(self) -> Grammar:
        """What the model writes. It knows a custom tool as a function of one string."""
        return _compiled(json.dumps(_INPUT)) if self.custom else self.grammar or _no_arguments()

    @property
    def shown(self) -> dict[str, Any]:
        """The tool as templates take it."""
        assert isinstance(self.arguments.schema, dict)
        parameters = {"type": "object", "properties": {}, **self.arguments.schema}
        if parameters.get("description") == self.description:
            del parameters["description"]
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}


@dataclass(frozen=True)
class Offer:
    shown: tuple[Tool, ...] = ()
    open: tuple[Tool, ...] = ()
    """Those that `tool_choice` lets the model call."""
    required: bool = False
    parallel: bool = True

    @classmethod
    def of(cls, options: Options) -> "Offer":
        if isinstance(options.tools, str | Mapping) or not isinstance(options.tools, Collection):
            raise BadArgument("tools must be a list of functions, classes, dicts or Tools")
        tools: dict[str, Tool] = {}
        for tool in map(as_tool, options.tools):
            if tools.setdefault(tool.name, tool) is not tool:
                raise BadArgument(f"each tool needs a name of its own, but two have {tool.name!r}")
        mode, names = _read_choice(options.tool_choice)
        if unknown := [name for name in names or () if name not in tools]:
            raise BadArgument(f"tool_choice names {unknown[0]!r}, which is not among the tools")
        chosen = tuple(tool for tool in tools.values() if names is None or tool.name in names)
        if mode == "required" and not chosen:
            raise BadArgument('tool_choice "required" needs tools')
        if mode == "none" or not chosen:
            return cls()
        parallel = options.parallel_tool_calls and mode != "one"
        return cls(tuple(tools.values()), chosen, mode != "auto", parallel)


def with_text_defaults(tool: Tool) -> dict[str, Any]:
    """`tool.shown`, with the default of each choice among its parameters as text."""
    shown = deepcopy(tool.shown)
    for schema in shown["function"]["parameters"]["properties"].values():
        is_choice = isinstance(schema, dict) and schema.keys() & {"enum", "oneOf"}
        if is_choice and not isinstance(default := schema.get("default", ""), str):
            schema["default"] = json.dumps(default)
    return shown


def as_tool(given: Any) -> Tool:
    if isinstance(given, Tool):
        return given
    if isinstance(given, Mapping):
        kind, fields = given.get("type", "function"), _fields(given)
        if kind not in ("function", "custom"):
            raise BadArgument(f'a tool\'s type must be "function" or "custom", not {kind!r}')
        name, read = fields.get("name"), partial(_from_fields, fields, kind == "custom")
    elif callable(given):
        name = getattr(getattr(given, "func", given), "__name__", None)
        read = partial(_from_python, given)
    else:
        raise BadArgument(f"a tool is a function, a class, a dict or a Tool, not {given!r:.60}")
    try:
        description, grammar, custom = read()
    except BanisterError as error:
        error.args = (f"the tool {name!r}: {error}",)
        raise
    return Tool(name, description, grammar, custom)  # type: ignore[arg-type]


def arguments_schema(parameters: Any) -> dict[str, Any]:
    """The schema of the arguments of a function whose `parameters` are in OpenAI's form."""
    if not parameters:
        return _NO_PARAMETERS
    if not isinstance(parameters, Mapping) or parameters.get("type", "object") != "object":
        raise BadArgument("parameters must be the JSON Schema of an object")
    schema = dict(parameters)
    # This is how clients describe a function that takes nothing.
    if schema.get("properties") == {} and schema.keys() <= _PLAIN:
        return schema | _NO_PARAMETERS
    # With a type, any dict would pass for a schema. Without, the compiler says what is wrong.
    is_schema = schema.keys() & KEYWORDS[LATEST].keys() or schema.keys() <= ANNOTATIONS
    return {"type": "object", **schema} if is_schema else schema


def _fields(given: Mapping[str, Any]) -> Mapping[str, Any]:
    """OpenAI's chat API nests an object's fields under its type; its Responses API does not."""
    nested = given.get(str(given.get("type", "function")))
    return nested if isinstance(nested, Mapping) else given


def _from_fields(fields: Mapping[str, Any], custom: bool) -> tuple[str, Grammar | None, bool]:
    description = fields.get("description") or ""
    if not custom:
        schema = arguments_schema(fields.get("parameters"))
        try:
            return description, _compiled(json.dumps(schema)), False
        except TypeError as error:
            raise BadArgument(f"parameters must be JSON: {error}") from None
    form = fields.get("format") or {"type": "text"}
    if isinstance(form, Mapping) and form.get("type") == "text":
        return description, None, True
    form = _fields(form) if isinstance(form, Mapping) else {}
    syntax, definition = str(form.get("syntax")), form.get("definition")
    if syntax not in _SYNTAXES or not isinstance(definition, str):
        raise BadArgument('format must be text, or a grammar with the syntax "lark" or "regex"')
    return describe_input(description, syntax, definition), _SYNTAXES[syntax](definition), True


def describe_input(description: str, syntax: str, definition: str) -> str:
    """A custom tool's description, with its grammar for the model to read."""
    return f"{description}\nThe input must match this {syntax} grammar:\n{definition}".lstrip()


def _from_python(given: Callable[..., Any]) -> tuple[str, Grammar | None, bool]:
    if not (inspect.isroutine(given) or isinstance(given, partial)):
        grammar = Grammar.from_json_schema(given)
        description = isinstance(grammar.schema, dict) and grammar.schema.get("description")
        return description or "", grammar, False

    # As a constraint, a function of one text that returns a truth would be refused as a predicate.
    @wraps(function := getattr(given, "func", given))
    def signature() -> None: ...

    # What a partial function binds is the program's own, such as a key or a connection.
    bound = given.keywords if isinstance(given, partial) else {}
    free = [each for each in inspect.signature(given).parameters.values() if each.name not in bound]
    signature.__signature__ = inspect.Signature(free, return_annotation=object)  # type: ignore[attr-defined]
    signature.__annotations__ = {
        each.name: each.annotation for each in free if each.annotation is not each.empty
    }
    return inspect.getdoc(function) or "", Grammar.from_json_schema(signature), False


def _read_choice(choice: Any) -> tuple[str, list[Any] | None]:
    """The mode, which is "one" for a single named tool, and the names that it is limited to."""
    if isinstance(choice, str):
        return (choice, None) if choice in ("auto", "required", "none") else ("one", [choice])
    fields = _fields(choice) if isinstance(choice, Mapping) else {}
    if isinstance(name := fields.get("name"), str):
        return "one", [name]
    mode, listed = fields.get("mode"), fields.get("tools")
    if mode in ("auto", "required") and isinstance(listed, list):
        names = (
            _fields(each).get("name") if isinstance(each, Mapping) else each for each in listed
        )
        return mode, list(map(str, names))
    raise BadArgument(
        f'tool_choice must be "auto", "required", "none" or a tool\'s name, not {choice!r:.60}'
    )


# An agent sends the same tools with every turn.
@lru_cache(maxsize=256)
def _compiled(schema: str) -> Grammar:
    return Grammar.from_json_schema(schema)


@cache
def _no_arguments() -> Grammar:
    return Grammar.from_json_schema(_NO_PARAMETERS)
