"""The requests that the server takes. A parameter that it would have to ignore is refused."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from banister.app.server.errors import ApiError
from banister.app.sources import Source, only_source

MAX_DRAWS = 16
_ANY_OBJECT = {"type": "object"}
_DECODING = {"temperature", "top_p", "seed", "method", "steps", "max_passes", "show_schema"}
# Accepted only at the value that changes nothing, which many clients always send.
_NEUTRAL = {
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "repetition_penalty": 1,
    "repeat_penalty": 1,
    "min_p": 0,
    "logit_bias": {},
    "logprobs": False,
    "top_logprobs": 0,
    "echo": False,
    "best_of": 1,
    "modalities": ["text"],
}


class Part(BaseModel):
    model_config = ConfigDict(strict=True)


class JsonSchemaFormat(Part):
    schema_: dict[str, Any] | bool = Field(alias="schema")


class ResponseFormat(Part):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchemaFormat | None = None
    schema_: dict[str, Any] | None = Field(None, alias="schema")

    @model_validator(mode="after")
    def _matches_type(self) -> "ResponseFormat":
        if (self.type == "json_schema") != (self.json_schema is not None):
            raise ValueError('"json_schema" goes with the type "json_schema", which needs it')
        return self

    def wanted(self) -> dict[str, Any] | bool | None:
        if self.json_schema is not None:
            return self.json_schema.schema_
        return self.schema_ or (_ANY_OBJECT if self.type == "json_object" else None)


class StreamOptions(Part):
    include_usage: bool | None = None


class Body(BaseModel):
    """What every request may hold."""

    model_config = ConfigDict(strict=True, extra="forbid")
    # These bear on billing, caching or logging elsewhere, never on the answer.
    IGNORED: ClassVar[frozenset[str]] = frozenset(
        {"user", "metadata", "store", "service_tier", "prompt_cache_key", "safety_identifier"}
    )

    model: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    seed: int | None = None
    n: int = Field(1, ge=1, le=MAX_DRAWS)
    stop: Annotated[list[Annotated[str, Field(max_length=256)]], Field(max_length=64)] = []
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()

    response_format: ResponseFormat | None = None
    structured_outputs: dict[str, Any] = {}
    guided_json: Any = None
    guided_regex: Any = None
    guided_choice: Any = None
    guided_grammar: Any = None
    json_schema: Any = None
    grammar: Any = None
    language: Any = None

    method: str | None = None
    steps: int | None = None
    max_passes: int | None = None
    show_schema: bool | None = None
    timeout: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_idle_parameters(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for name, neutral in _NEUTRAL.items():
            if data.get(name) not in (None, neutral):
                raise ApiError(400, f"{name} is not supported; leave it out", param=name)
        idle = cls.IGNORED | _NEUTRAL.keys()
        return {
            name: value for name, value in data.items() if value is not None and name not in idle
        }

    @field_validator("stop", mode="before")
    @classmethod
    def _listed(cls, stop: Any) -> Any:
        return [stop] if isinstance(stop, str) else stop

    def source(self) -> Source | None:
        """The constraint, in whichever server's dialect it came."""
        structured = dict(self.structured_outputs)
        any_object = _ANY_OBJECT if structured.pop("json_object", None) else None
        return only_source(
            {"schema": self.response_format and self.response_format.wanted()},
            {name: value for name, value in structured.items() if not _is_off(name, value)},
            {"schema": any_object},
            {"json": self.guided_json, "regex": self.guided_regex},
            {"choice": self.guided_choice, "grammar": self.guided_grammar},
            {"json": self.json_schema, "grammar": self.grammar or None, "language": self.language},
        )

    def token_limit(self) -> int | None:
        return self.max_tokens

    def keywords(self) -> dict[str, Any]:
        keywords = self.model_dump(include=_DECODING, exclude_none=True)
        if self.n > 1:
            keywords.setdefault("temperature", 1.0)
        # vLLM and llama.cpp switch top-k off with 0 or -1.
        top_k = None if self.top_k in (0, -1) else self.top_k
        return {**keywords, "n": self.n, "top_k": top_k, "max_tokens": self.token_limit()}


def _is_off(name: str, value: Any) -> bool:
    return name.startswith("disable_") and value is False


class Function(Part):
    name: str = Field(min_length=1, max_length=128)
    description: str | None = None
    parameters: dict[str, Any] | None = None


class Tool(Part):
    type: Literal["function"]
    function: Function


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
    type: Literal["text"]
    text: str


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

    def token_limit(self) -> int | None:
        return self.max_tokens if self.max_completion_tokens is None else self.max_completion_tokens


class FillBody(Body):
    scope: Literal["text", "fill"] = "text"
    """Whether the constraint covers the given text too, or the fill of one hole alone."""


class CompletionBody(FillBody):
    prompt: str | list[int] | list[str] | list[list[int]]
    suffix: str | None = None


class Excerpt(Part):
    filename: str = ""
    text: str


class InfillBody(FillBody):
    IGNORED = Body.IGNORED | {
        *("cache_prompt", "id_slot", "n_indent", "response_fields", "samplers"),
        *("t_max_prompt_ms", "t_max_predict_ms"),
    }

    input_prefix: str | None = None
    input_suffix: str | None = None
    prompt: str = ""
    input_extra: list[Excerpt] = []
    fragments: list[str] | None = Field(None, min_length=2, max_length=65)
    instruction: str = ""
    n_predict: int = -1
    n: Literal[1] = 1

    def token_limit(self) -> int | None:
        return self.max_tokens if self.n_predict == -1 else self.n_predict


class PlaygroundBody(Body):
    prompt: str = ""
    fragments: list[str] | None = Field(None, min_length=2, max_length=65)
    n: Literal[1] = 1
