"""The requests that editors send."""

from typing import Literal

from pydantic import Field

from banister.app.server.bodies.common import Body, Part
from banister.app.server.bodies.completions import FillBody


class Excerpt(Part):
    filename: str = ""
    text: str


class InfillBody(FillBody):
    IGNORED = Body.IGNORED | {
        *("n_indent", "response_fields", "samplers", "t_max_prompt_ms", "t_max_predict_ms")
    }

    input_prefix: str | None = None
    input_suffix: str | None = None
    prompt: str = ""
    input_extra: list[Excerpt] = []
    fragments: list[str] | None = Field(None, min_length=2, max_length=65)
    instruction: str = ""
    n_predict: int = -1
    n: Literal[1] = 1

    def asked_tokens(self) -> int | None:
        return self.max_tokens if self.n_predict == -1 else self.n_predict
