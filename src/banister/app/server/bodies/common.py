"""What every request may hold. A parameter that it would have to ignore is refused."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    Strict,
    field_validator,
    model_validator,
)

from banister.app.server.errors import ApiError
from banister.compiling.sources import LAYOUT, Source, only_source
from banister.decoding.options import BadArgument

MAX_DRAWS = 16
_ANY_OBJECT = {"type": "object"}
MAX_ALTERNATIVES = 20
# Accepted only at the value that changes nothing, which many clients always send.
_NEUTRAL = {
    "logprobs": False,
    "top_logprobs": 0,
    "n_probs": 0,
    "echo": False,
    "best_of": 1,
    "modalities": ["text"],
    "verbosity": "medium",
    "ignore_eos": False,
    "use_beam_search": False,
    "length_penalty": 1,
    "typical_p": 1,
    "bad_words": [],
    "include_reasoning": True,
    "include_stop_str_in_output": False,
    "skip_special_tokens": True,
    "spaces_between_special_tokens": True,
    "return_token_ids": False,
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
    """The form of chat; that of responses and llama.cpp, which is flat; or a structural tag."""

    type: Literal["text", "json_object", "json_schema", "structural_tag"]
    json_schema: JsonSchemaFormat | None = None
    schema_: dict[str, Any] | bool | None = Field(None, alias="schema")
    name: str | None = None
    description: str | None = None
    strict: bool | None = None
    format: Any = None
    structures: Any = None
    triggers: Any = None

    @model_validator(mode="after")
    def _has_one_constraint(self) -> "ResponseFormat":
        if self.type != "json_schema" and self.json_schema is not None:
            raise ValueError('"json_schema" goes with the type "json_schema"')
        if self.type == "json_schema" and (self.json_schema is None) == (self.schema_ is None):
            raise ValueError('the type "json_schema" needs either "json_schema" or "schema"')
        if self.type != "structural_tag" and (tag := self._tag()):
            raise ValueError(f'"{min(tag)}" goes with the type "structural_tag"')
        return self

    def wanted(self) -> dict[str, Any]:
        """Constraints by notation, with None for one that is not given."""
        about = self.json_schema or self
        schema = about.schema_
        if self.type == "json_object" and schema in (None, {}, True):
            schema = _ANY_OBJECT
        # The model is shown a schema's description. LangChain moves it out of the schema.
        # Without a keyword of its own, a dict that is no schema would pass for one.
        if isinstance(schema, dict) and about.description and schema.keys() & {"type", "$ref"}:
            schema = {"description": about.description} | schema
        tag = {"type": self.type, **self._tag()} if self.type == "structural_tag" else None
        return {"schema": schema, "structural_tag": tag}

    def _tag(self) -> dict[str, Any]:
        return self.model_dump(include={"format", "structures", "triggers"}, exclude_none=True)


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
    # These bear on billing, speed or logging, never on the answer.
    IGNORED: ClassVar[frozenset[str]] = frozenset(
        {"user", "metadata", "store", "service_tier", "safety_identifier"}
        | {"prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"}
        | {"prediction", "guided_decoding_backend", "priority", "request_id"}
        | {"cache_prompt", "id_slot", "timings_per_token", "return_progress"}
    )
    # The library's calls take these under the same names.
    KEYWORDS: ClassVar[frozenset[str]] = frozenset(
        {"temperature", "top_p", "min_p", "seed", "logit_bias", "min_tokens"}
        | {"frequency_penalty", "presence_penalty", "repetition_penalty"}
        | {"method", "steps", "max_passes", "show_schema", "keep_guesses"}
    )

    model: str | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    max_output_tokens: int | None = None
    n_predict: int = -1
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    repetition_penalty: float | None = Field(
        None, validation_alias=AliasChoices("repetition_penalty", "repeat_penalty")
    )
    logit_bias: dict[Annotated[int, Strict(False)], float] | None = None
    min_tokens: int | None = None
    stop_token_ids: list[int] = []
    seed: int | None = None
    n: int = Field(1, ge=1, le=MAX_DRAWS, validation_alias=AliasChoices("n", "n_cmpl"))
    stop: Annotated[list[Annotated[str, Field(max_length=256)]], Field(max_length=64)] = []
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()

    response_format: ResponseFormat | None = None
    structured_outputs: StructuredOutputs = StructuredOutputs()
    guided_json: Any = None
    guided_regex: Any = None
    guided_choice: Any = None
    guided_grammar: Any = None
    structural_tag: Any = None
    json_schema: Any = None
    grammar: Any = None
    language: Any = None

    method: str | None = None
    steps: int | None = None
    max_passes: int | None = None
    show_schema: bool | None = None
    keep_guesses: bool | None = None
    timeout: float | None = None
    ordered: bool | None = None
    extra_keys: bool | None = None
    max_blanks: int | str | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_idle_parameters(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        idle = cls.IGNORED | _NEUTRAL.keys() - cls.model_fields.keys()
        for name in sorted(idle & _NEUTRAL.keys()):
            if data.get(name) not in (None, _NEUTRAL[name]):
                raise ApiError(400, f"{name} is not supported here; leave it out", param=name)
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
            *(each.wanted() for each in self.formats() if each),
            self.structured_outputs.model_extra or {},
            {"schema": _ANY_OBJECT if self.structured_outputs.json_object else None},
            {"json": self.guided_json, "regex": self.guided_regex},
            {"structural_tag": self.structural_tag},
            {"choice": self.guided_choice, "grammar": self.guided_grammar},
            {"json": self.json_schema, "grammar": self.grammar or None, "language": self.language},
        )

    def formats(self) -> list[ResponseFormat | None]:
        return [self.response_format]

    def asked_tokens(self) -> int | None:
        """Under whichever name it came. llama.cpp's -1 means no limit."""
        predict = None if self.n_predict == -1 else self.n_predict
        given = self.max_completion_tokens, self.max_output_tokens, predict, self.max_tokens
        return next((each for each in given if each is not None), None)

    def alternatives(self) -> int | None:
        """How many come with each token's log-probability; None if that is not asked for."""
        return None

    def layout(self) -> dict[str, Any]:
        """Key order, extra keys and blanks, in either dialect."""
        layout = self.model_dump(include={*LAYOUT}, exclude_none=True)
        for name, value in self.structured_outputs.layout().items():
            if layout.setdefault(name, value) != value:
                raise BadArgument(f"{name} contradicts a switch in structured_outputs")
        return layout

    def keywords(self) -> dict[str, Any]:
        """The request as the keywords of `Model.stream`, where None stands for the default."""
        keywords = self.model_dump(include={*self.KEYWORDS}, exclude_none=True) | self.layout()
        if self.n > 1:
            keywords.setdefault("temperature", 1.0)
        return keywords | {
            "n": self.n,
            # vLLM and llama.cpp switch top-k off with 0 or -1.
            "top_k": None if self.top_k in (0, -1) else self.top_k,
            "max_tokens": self.asked_tokens(),
            "stop": [*filter(None, self.stop)] or None,
            "end_tokens": self.stop_token_ids,
            "logprobs": self.alternatives(),
        }
