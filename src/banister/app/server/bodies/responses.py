"""The request of /v1/responses."""

from typing import Any, Literal

from pydantic import Field, field_validator

from banister.app.server.bodies.chat import TurnBody
from banister.app.server.bodies.common import MAX_ALTERNATIVES, ClosedPart, ResponseFormat
from banister.app.server.bodies.items import InputItem


class TextOptions(ClosedPart):
    format: ResponseFormat | None = None
    verbosity: Literal["medium"] | None = None


class Reasoning(ClosedPart):
    effort: str | None = None
    # The reasoning is sent back whole, so there is no summary to size.
    summary: str | None = None
    generate_summary: str | None = None
    context: Literal["auto"] | None = None
    mode: Literal["standard"] | None = None


class ResponsesBody(TurnBody):
    # The first counts only the calls of OpenAI's built-in tools.
    IGNORED = TurnBody.IGNORED - {"store", "metadata"} | {"max_tool_calls", "storage_routing"}

    input: list[InputItem] = []
    instructions: str | None = None
    previous_response_id: str | None = None
    store: bool = True
    metadata: dict[str, Any] = {}
    text: TextOptions = TextOptions()
    reasoning: Reasoning = Reasoning()
    include: list[str] = []
    top_logprobs: int = Field(0, ge=0, le=MAX_ALTERNATIVES)
    truncation: Literal["auto", "disabled"] = "disabled"
    """Either way, an input that does not fit the context is refused."""
    background: Literal[False] = False
    n: Literal[1] = 1

    @field_validator("input", mode="before")
    @classmethod
    def _listed_input(cls, given: Any) -> Any:
        return [{"role": "user", "content": given}] if isinstance(given, str) else given

    def formats(self) -> list[ResponseFormat | None]:
        return [*super().formats(), self.text.format]

    def alternatives(self) -> int | None:
        asked = self.top_logprobs or "message.output_text.logprobs" in self.include
        return self.top_logprobs if asked else None

    def keywords(self) -> dict[str, Any]:
        effort = self.reasoning.effort or self.reasoning_effort
        return super().keywords() | {"reasoning_effort": effort}
