"""The request that the page sends for each of its panels."""

from typing import Literal

from pydantic import Field

from banister.app.server.bodies.common import Body


class PlaygroundBody(Body):
    prompt: str = ""
    fragments: list[str] | None = Field(None, min_length=2, max_length=65)
    n: Literal[1] = 1
