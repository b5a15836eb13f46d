"""Requests that hold a conversation."""

from typing import Any, Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, field_validator, model_validator

from banister.app.server.bodies.common import Body, Part


class Function(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow")

    name: str = Field(min_length=1, max_length=128)
    description: str | None = None
    parameters: dict[str, Any] | None = None


class Tool(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow")

    type: Literal["function"]
    function: Function

    @model_validator(mode="after")
    def _has_no_misplaced_schema(self) -> "Tool":
        """Without "parameters" the function would get no arguments."""
        unknown = (self.model_extra or {}) | (self.function.model_extra or {})
        objects = [name for name, value in unknown.items() if isinstance(value, dict)]
        if self.function.parameters is None and (names := {*objects} - {"cache_control"}):
            raise ValueError(f'"{min(names)}" is not read; a schema goes in function.parameters')
        return self


class ToolChoice(Part):
    """Each of OpenAI's forms, as a mode and the tools that it leaves open (None: all)."""

    mode: Literal["none", "auto", "required"]
    tools: list[Tool] | None = None

    @model_validator(mode="before")
    @classmethod
    def _in_one_form(cls, choice: Any) -> Any:
        match choice:
            case {"type": "allowed_tools", "allowed_tools": allowed}:
                return allowed
            case dict():
                return {"mode": "required", "tools": [choice]}
        return {"mode": choice}


class CalledFunction(Part):
    name: str
    arguments: str


class ToolCall(Part):
    function: CalledFunction


class TextPart(Part):
    type: Literal["text", "refusal"]
    text: str = Field(validation_alias=AliasChoices("text", "refusal"))


class Message(Part):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: list[TextPart] = []
    tool_calls: list[ToolCall] | None = None

    @field_validator("content", mode="before")
    @classmethod
    def _in_parts(cls, content: Any) -> Any:
        if isinstance(content, str):
            return [{"type": "text", "text": content}]
        return [] if content is None else content


class ChatBody(Body):
    IGNORED = Body.IGNORED | {"parallel_tool_calls"}

    messages: list[Message] = Field(min_length=1)
    max_completion_tokens: int | None = None
    tools: list[Tool] = Field([], max_length=128)
    tool_choice: ToolChoice = ToolChoice.model_validate("auto")
    prefix: str = ""
    continue_final_message: bool = False
    """vLLM's: the last message is the start of the answer, and is not sent back."""
    add_generation_prompt: bool | None = None

    @model_validator(mode="after")
    def _has_one_start(self) -> "ChatBody":
        if self.add_generation_prompt == self.continue_final_message:
            raise ValueError("add_generation_prompt must differ from continue_final_message")
        if self.continue_final_message and (self.prefix or self.messages[-1].role != "assistant"):
            raise ValueError("continue_final_message needs an assistant's message last, no prefix")
        return self

    def asked_tokens(self) -> int | None:
        return self.max_tokens if self.max_completion_tokens is None else self.max_completion_tokens


class RankBody(Body):
    prompt: str | None = None
    messages: list[Message] | None = Field(None, min_length=1)
    choices: list[str] = Field(min_length=1, max_length=1024)

    @model_validator(mode="after")
    def _asks_only_for_a_ranking(self) -> "RankBody":
        if (self.prompt is None) == (self.messages is None):
            raise ValueError("give either prompt or messages")
        if others := self.model_fields_set - {"model", "prompt", "messages", "choices", "timeout"}:
            raise ValueError(f"{min(others)} has no part in a ranking; leave it out")
        return self
