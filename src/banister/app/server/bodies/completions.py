"""Requests to continue or fill in a text."""

from typing import Literal

from banister.app.server.bodies.common import Body


class FillBody(Body):
    scope: Literal["text", "fill"] = "text"
    """Whether the constraint covers the given text too, or the fill of one hole alone."""


class CompletionBody(FillBody):
    prompt: str | list[int] | list[str] | list[list[int]]
    suffix: str | None = None
