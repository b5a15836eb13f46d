"""Requests to continue or fill in a text."""

from typing import Annotated, Literal

from pydantic import Field

from banister.app.server.bodies.common import MAX_ALTERNATIVES, Body


class FillBody(Body):
    scope: Literal["text", "fill"] = "text"
    """Whether the constraint covers the given text too, or the fill of one hole alone."""


class CompletionBody(FillBody):
    prompt: str | list[int] | list[str] | list[list[int]]
    suffix: str | None = None
    logprobs: Annotated[int, Field(ge=0, le=MAX_ALTERNATIVES)] | Literal[False] = False

    def alternatives(self) -> int | None:
        return None if self.logprobs is False else self.logprobs
