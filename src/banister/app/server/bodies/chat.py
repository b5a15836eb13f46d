"""Requests that hold a conversation."""

from typing import Any

from pydantic import AliasChoices, Field, model_validator

from banister.app.server.bodies.common import MAX_ALTERNATIVES, Body
from banister.app.server.bodies.messages import Message
from banister.app.server.bodies.tools import OfferedTool

_MAX_TOOLS = 128


class TurnBody(Body):
    """What chat and responses have in common: each asks for the assistant's next turn."""

    KEYWORDS = Body.KEYWORDS | {"reasoning_effort", "max_reasoning_tokens", "prefix"}

    tools: list[OfferedTool] = Field([], max_length=_MAX_TOOLS)
    tool_choice: str | dict[str, Any] = "auto"
    parallel_tool_calls: bool = True
    reasoning_effort: str | None = None
    max_reasoning_tokens: int | None = Field(
        None, validation_alias=AliasChoices("max_reasoning_tokens", "thinking_token_budget")
    )
    chat_template_kwargs: dict[str, Any] = {}
    prefix: str = ""

    def keywords(self) -> dict[str, Any]:
        return super().keywords() | {
            "tool_choice": self.tool_choice,
            "parallel_tool_calls": self.parallel_tool_calls,
            "template_keywords": self.chat_template_kwargs or None,
        }


class ChatBody(TurnBody):
    # llama.vim sends these. Here the samplers' order and a chat reply's fields are fixed.
    IGNORED = TurnBody.IGNORED | {"samplers", "response_fields"}
    KEYWORDS = TurnBody.KEYWORDS | {"continue_final_message"}

    messages: list[Message] = Field(min_length=1)
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=MAX_ALTERNATIVES)
    functions: list[dict[str, Any]] = Field([], max_length=_MAX_TOOLS)
    """The form that came before `tools`. The reply then holds one `function_call`."""
    continue_final_message: bool = False
    """vLLM's: the last message is the start of the answer, and is not sent back."""
    add_generation_prompt: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _functions_as_tools(cls, data: Any) -> Any:
        if not (isinstance(data, dict) and isinstance(data.get("functions"), list)):
            return data
        if data["functions"] and data.get("tools"):
            raise ValueError("give tools or functions, not both")
        if not data["functions"]:
            return data
        choice = (data := dict(data)).pop("function_call", None) or data.get("tool_choice")
        return data | {
            "tools": [{"type": "function", "function": each} for each in data["functions"]],
            "tool_choice": {"type": "function", **choice} if isinstance(choice, dict) else choice,
            "parallel_tool_calls": False,
        }

    @model_validator(mode="after")
    def _has_one_start(self) -> "ChatBody":
        if self.add_generation_prompt == self.continue_final_message:
            raise ValueError("add_generation_prompt must differ from continue_final_message")
        return self

    def alternatives(self) -> int | None:
        return self.top_logprobs if self.logprobs or self.top_logprobs else None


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
