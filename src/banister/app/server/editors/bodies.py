"""The requests that editors send."""

from typing import Literal

from pydantic import AliasChoices, Field, model_validator

from banister.app.server.bodies.common import Body, Part
from banister.app.server.bodies.completions import FillBody
from banister.decoding.causal.infill.editing import Editing
from banister.decoding.options import BadArgument


class Excerpt(Part):
    filename: str = ""
    text: str


class EditorBody(FillBody):
    filename: str = ""

    def editing(self) -> Editing:
        return Editing(filename=self.filename)


class LlamaBody(EditorBody):
    """What llama-server's own routes have in common."""

    # llama-server ignores the time for the prompt too, and here the samplers' order is fixed.
    IGNORED = Body.IGNORED | {"samplers", "t_max_prompt_ms"}

    response_fields: list[str] = Field([], max_length=64)
    mirostat: Literal[0] = 0


class LlamaCompletionBody(LlamaBody):
    prompt: str | list[int]


class InfillBody(LlamaBody):
    input_prefix: str | None = None
    input_suffix: str | None = None
    prompt: str = ""
    """The line up to the cursor. It is not sent back."""
    input_extra: list[Excerpt] = []
    n_indent: int = 0
    t_max_predict_ms: float = 0
    fragments: list[str] | None = Field(None, min_length=2, max_length=65)
    instruction: str = ""

    @model_validator(mode="after")
    def _has_one_form(self) -> "InfillBody":
        one_hole = self.input_prefix is not None or self.input_suffix is not None or self.prompt
        if bool(one_hole) == (self.fragments is not None):
            raise BadArgument("give either input_prefix and input_suffix, or fragments")
        if self.fragments and (self.n_indent > 0 or self.t_max_predict_ms > 0):
            raise BadArgument("n_indent and t_max_predict_ms go with input_prefix, not fragments")
        return self

    def given(self) -> list[str]:
        return self.fragments or [(self.input_prefix or "") + self.prompt, self.input_suffix or ""]

    def editing(self) -> Editing:
        return Editing(
            filename=self.filename,
            excerpts=[(each.filename, each.text) for each in self.input_extra],
            min_indent=max(self.n_indent, 0),
            soft_timeout=self.t_max_predict_ms / 1000 if self.t_max_predict_ms > 0 else None,
        )


class FimBody(EditorBody):
    """Mistral's form."""

    prompt: str
    suffix: str = ""
    seed: int | None = Field(None, validation_alias=AliasChoices("seed", "random_seed"))
