"""The tools that a request offers."""

from typing import Any, Literal

from pydantic import ConfigDict, Field, model_validator

from banister.app.server.bodies.common import ClosedPart, Part
from banister.compiling.sources import Source
from banister.decoding.chat.tools import Tool, arguments_schema, describe_input
from banister.grammar.grammar import Grammar


def _flattened(data: Any) -> Any:
    """Chat nests an object's fields under the name of its type, and responses do not."""
    match data:
        case {"type": str(kind)} if isinstance(data.get(kind), dict):
            outer = {name: value for name, value in data.items() if name != kind}
            return outer | data[kind] | {"type": kind}
    return data


class InputFormat(ClosedPart):
    type: Literal["text", "grammar"]
    syntax: Literal["lark", "regex"] | None = None
    definition: str | None = None

    _flat = model_validator(mode="before")(_flattened)

    @model_validator(mode="after")
    def _is_whole(self) -> "InputFormat":
        if {self.syntax is None, self.definition is None} != {self.type == "text"}:
            raise ValueError('"syntax" and "definition" go with the type "grammar", and only there')
        return self


class OfferedTool(Part):
    model_config = ConfigDict(extra="allow")

    type: Literal["function", "custom"]
    name: str = Field(min_length=1, max_length=128)
    description: str | None = None
    parameters: dict[str, Any] | None = None
    format: InputFormat | None = None

    @model_validator(mode="before")
    @classmethod
    def _in_one_form(cls, data: Any) -> Any:
        match data:
            case {"type": str(kind)} if kind not in ("function", "custom"):
                raise ValueError(f"this server has no tools of the type {kind!r}")
        return _flattened(data)

    @model_validator(mode="after")
    def _has_no_misplaced_constraint(self) -> "OfferedTool":
        """It would be dropped."""
        read = "parameters" if self.type == "function" else "format"
        objects = {name for name, value in self if isinstance(value, dict | InputFormat)}
        if read not in objects and (names := objects - {"cache_control", "output_schema"}):
            raise ValueError(f'"{min(names)}" is not read; what the tool takes goes in "{read}"')
        return self

    def source(self) -> Source | None:
        """What a call's arguments or input must meet."""
        if self.type == "function":
            return Source.of("schema", arguments_schema(self.parameters))
        if self.format and self.format.syntax:
            return Source.of(self.format.syntax, self.format.definition)
        return None

    def tool(self, grammar: Grammar | None) -> Tool:
        """`grammar` is the compiled `source`."""
        description = self.description or ""
        if self.type == "custom" and (source := self.source()):
            description = describe_input(description, source.notation, source.text)
        return Tool(self.name, description, grammar, custom=self.type == "custom")
