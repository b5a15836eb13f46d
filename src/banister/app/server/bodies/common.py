"""What every request may hold. A parameter that it would have to ignore is refused."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from banister.app.server.errors import ApiError
from banister.compiling.sources import LAYOUT, Source, only_source
from banister.decoding.options import BadArgument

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
    "verbosity": "medium",
    "min_tokens": 0,
    "ignore_eos": False,
    "use_beam_search": False,
    "length_penalty": 1,
    "stop_token_ids": [],
    "include_stop_str_in_output": False,
    "skip_special_tokens": True,
    "spaces_between_special_tokens": True,
    "chat_template_kwargs": {},
}


class Part(BaseModel):
    model_config = ConfigDict(strict=True)


class ClosedPart(BaseModel):
    """A part in which an unknown field may well be a constraint."""

    model_config = ConfigDict(strict=True, extra="forbid")


class JsonSchemaFormat(ClosedPart):
    schema_: dict[str, Any] | bool = Field(alias="schema")
    name: str | None = None
    description: str | None = None
    strict: bool | None = None


class ResponseFormat(ClosedPart):
    """OpenAI's form, or llama.cpp's with the schema beside the type."""

    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchemaFormat | None = None
    schema_: dict[str, Any] | bool | None = Field(None, alias="schema")
    name: str | None = None
    description: str | None = None
    strict: bool | None = None

    @model_validator(mode="after")
    def _has_one_schema(self) -> "ResponseFormat":
        if self.type != "json_schema" and self.json_schema is not None:
            raise ValueError('"json_schema" goes with the type "json_schema"')
        if self.type == "json_schema" and (self.json_schema is None) == (self.schema_ is None):
            raise ValueError('the type "json_schema" needs either "json_schema" or "schema"')
        return self

    def wanted(self) -> dict[str, Any] | bool | None:
        if self.json_schema is not None:
            return self.json_schema.schema_
        if self.type == "json_object" and self.schema_ in (None, {}, True):
            return _ANY_OBJECT
        return self.schema_


class StructuredOutputs(BaseModel):
    """vLLM's. The fields that are not named here are constraints, by notation."""

    model_config = ConfigDict(strict=True, extra="allow")

    json_object: bool | None = None
    disable_any_whitespace: bool | None = None
    disable_additional_properties: bool | None = None
    disable_fallback: bool | None = None
    whitespace_pattern: str | None = None

    @field_validator("whitespace_pattern")
    @classmethod
    def _unsupported(cls, pattern: str | None) -> None:
        if pattern is not None:
            raise ValueError('not supported; send "max_blanks" in the request itself')

    def layout(self) -> dict[str, Any]:
        compact = {"max_blanks": 0} if self.disable_any_whitespace else {}
        return compact | ({"extra_keys": False} if self.disable_additional_properties else {})


class StreamOptions(Part):
    include_usage: bool | None = None


class Body(BaseModel):
    """What every request may hold."""

    model_config = ConfigDict(strict=True, extra="forbid")
    # These bear on billing, caching or logging elsewhere, never on the answer.
    IGNORED: ClassVar[frozenset[str]] = frozenset(
        {"user", "metadata", "store", "service_tier", "safety_identifier"}
        | {"prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"}
        | {"cache_prompt", "id_slot", "guided_decoding_backend"}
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
    structured_outputs: StructuredOutputs = StructuredOutputs()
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
    ordered: bool | None = None
    extra_keys: bool | None = None
    max_blanks: int | str | None = None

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
        return only_source(
            {"schema": self.response_format and self.response_format.wanted()},
            self.structured_outputs.model_extra or {},
            {"schema": _ANY_OBJECT if self.structured_outputs.json_object else None},
            {"json": self.guided_json, "regex": self.guided_regex},
            {"choice": self.guided_choice, "grammar": self.guided_grammar},
            {"json": self.json_schema, "grammar": self.grammar or None, "language": self.language},
        )

    def asked_tokens(self) -> int | None:
        return self.max_tokens

    def layout(self) -> dict[str, Any]:
        """Key order, extra keys and blanks, in either dialect."""
        layout = self.model_dump(include={*LAYOUT}, exclude_none=True)
        for name, value in self.structured_outputs.layout().items():
            if layout.setdefault(name, value) != value:
                raise BadArgument(f"{name} contradicts a switch in structured_outputs")
        return layout

    def keywords(self) -> dict[str, Any]:
        keywords = self.model_dump(include=_DECODING, exclude_none=True) | self.layout()
        if self.n > 1:
            keywords.setdefault("temperature", 1.0)
        # vLLM and llama.cpp switch top-k off with 0 or -1.
        top_k = None if self.top_k in (0, -1) else self.top_k
        return {**keywords, "n": self.n, "top_k": top_k, "max_tokens": self.asked_tokens()}
