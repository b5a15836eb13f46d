"""The items that /v1/responses reads, and the chat messages that they make up."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, TypeAdapter

from banister.app.server.bodies.common import Part
from banister.app.server.bodies.messages import Content, CustomCall, FunctionCall, Message, ToolCall


class MessageItem(Part):
    type: Literal["message"]
    role: Literal["system", "developer", "user", "assistant"]
    content: Content

    def message(self) -> Message:
        return Message(role=self.role, content=self.content)


class ReasoningItem(Part):
    type: Literal["reasoning"]
    content: Content = ""

    def message(self) -> Message:
        return Message(role="assistant", reasoning_content=self.content or None)


class FunctionCallItem(FunctionCall):
    type: Literal["function_call"]
    call_id: str

    def message(self) -> Message:
        return Message(role="assistant", tool_calls=[ToolCall(id=self.call_id, function=self)])


class CustomCallItem(CustomCall):
    type: Literal["custom_tool_call"]
    call_id: str

    def message(self) -> Message:
        call = ToolCall(id=self.call_id, type="custom", custom=self)
        return Message(role="assistant", tool_calls=[call])


class OutputItem(Part):
    type: Literal["function_call_output", "custom_tool_call_output"]
    call_id: str
    output: Content

    def message(self) -> Message:
        return Message(role="tool", content=self.output, tool_call_id=self.call_id)


class Reference(Part):
    """Stands for an item of an earlier response."""

    type: Literal["item_reference"]
    id: str


def _with_type(item: Any) -> Any:
    if not isinstance(item, dict) or item.get("type"):
        return item
    return item | {"type": "item_reference" if item.keys() - {"type"} == {"id"} else "message"}


Item = MessageItem | ReasoningItem | FunctionCallItem | CustomCallItem | OutputItem
ITEMS = TypeAdapter(list[Item])
InputItem = Annotated[Item | Reference, Field(discriminator="type"), BeforeValidator(_with_type)]


def messages_of(items: Iterable[Item]) -> list[Message]:
    """A turn's reasoning, text and calls are an item each, and one message together."""
    turns: list[list[Message]] = []
    has_text = has_calls = False
    for piece in (item.message() for item in items):
        # Text ends the assistant's turn, unless the turn calls a tool.
        is_open = not has_text or has_calls or piece.tool_calls
        if not (turns and is_open and turns[-1][0].role == piece.role == "assistant"):
            turns.append([])
            has_text = has_calls = False
        turns[-1].append(piece)
        has_text |= bool(piece.content)
        has_calls |= bool(piece.tool_calls)
    return [_merged(pieces) for pieces in turns]


def _merged(pieces: list[Message]) -> Message:
    whole = {
        "content": "".join(each.content for each in pieces),
        "reasoning_content": "".join(each.reasoning_content or "" for each in pieces) or None,
        "tool_calls": [call for each in pieces for call in each.tool_calls or ()] or None,
    }
    return pieces[0].model_copy(update=whole)
