"""Chat messages in OpenAI's shape, which is also the library's."""

from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, Field, model_validator

from banister.app.server.bodies.common import Part

_TEXT_PARTS = {"text", "input_text", "output_text", "reasoning_text", "refusal"}


def _joined(content: Any) -> Any:
    if not isinstance(content, list):
        return "" if content is None else content
    texts = []
    for part in content:
        match part:
            case {"type": str(kind)} if kind not in _TEXT_PARTS:
                raise ValueError(f"this server reads only text, not {kind!r}")
            case {"text": str(text)} | {"refusal": str(text)}:
                texts.append(text)
            case _:
                raise ValueError('each part needs a "text"')
    return "".join(texts)


Content = Annotated[str, BeforeValidator(_joined)]
"""A text, which may come in parts."""


class FunctionCall(Part):
    name: str
    arguments: str


class CustomCall(Part):
    name: str
    input: str


class ToolCall(Part):
    id: str | None = None
    type: Literal["function", "custom"] = "function"
    function: FunctionCall | None = None
    custom: CustomCall | None = None

    @model_validator(mode="after")
    def _holds_its_type(self) -> "ToolCall":
        if getattr(self, self.type) is None:
            raise ValueError(f'a call of this type needs "{self.type}"')
        return self


class Message(Part):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Content = ""
    name: str | None = None
    reasoning_content: str | None = Field(
        default=None, validation_alias=AliasChoices("reasoning_content", "reasoning")
    )
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _in_one_form(cls, data: Any) -> Any:
        match data:
            case {"prefix": True} | {"partial": True}:
                raise ValueError('for "prefix" or "partial", send continue_final_message')
            case {"role": "function"}:
                return data | {"role": "tool"}
            case {"function_call": dict(called)} if not data.get("tool_calls"):
                return data | {"tool_calls": [{"function": called}]}
            case {"refusal": str(refusal)} if not data.get("content"):
                return data | {"content": refusal}
        return data

    def plain(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)
