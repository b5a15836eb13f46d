"""Messages in OpenAI's form, as chat templates take them."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice, takewhile
from typing import Any, NamedTuple

from banister.decoding.chat.formats import THINK, Calls, Thinking
from banister.decoding.options import BadArgument
from banister.decoding.prompts import content_of

Message = dict[str, Any]


class Prefill(NamedTuple):
    """An assistant's turn that the model is to continue."""

    text: str = ""
    thought: str = ""
    is_open: bool = False
    """It ends within its reasoning."""

    @classmethod
    def of(cls, given: Mapping[str, Any], thinking: Thinking | None) -> "Prefill":
        thinking = thinking or THINK
        [message] = normalised([given], thinking)
        text, thought = message["content"], message.get(thinking.key, "")
        if not thought and text.startswith(thinking.start):
            return cls(thought=text.removeprefix(thinking.start), is_open=True)
        return cls(text, thought)

    @property
    def reasons(self) -> bool:
        return self.is_open or bool(self.thought)


def normalised(given: Iterable[Mapping[str, Any]], thinking: Thinking | None) -> list[Message]:
    """Content is text, arguments are objects, results name their tool, and nothing is None."""
    messages: list[Message] = []
    names: dict[str, str] = {}
    for each in given:
        message = {key: value for key, value in each.items() if value is not None}
        if message.get("role") == "developer":
            message["role"] = "system"
        if message.get("role") == "tool":
            if not _is_text(result := each.get("content", "")):
                message["content"] = json.dumps(result, ensure_ascii=False, default=str)
            message["tool_call_id"] = str(message.get("tool_call_id", ""))
            message.setdefault("name", names.get(message["tool_call_id"], "tool"))
        message["content"] = content_of(message)
        if calls := message.pop("tool_calls", None):
            message["tool_calls"] = list(map(_call, calls if isinstance(calls, list) else [None]))
            names |= {call["id"]: call["function"]["name"] for call in message["tool_calls"]}
        if thinking and message.get("role") == "assistant":
            _set_reasoning_apart(message, thinking)
        messages.append(message)
    return messages


def append(messages: list[Message], role: str, text: str) -> None:
    """Some templates refuse two messages of one role in a row."""
    if messages and messages[-1]["role"] == role:
        text = f"{messages.pop()['content']}\n\n{text}"
    messages.append({"role": role, "content": text})


def with_one_system(messages: list[Message]) -> list[Message]:
    """The opening system messages become one, and later ones join the user's words."""
    shown: list[Message] = []
    has_begun = follows_system = False
    for message in messages:
        is_system = message["role"] == "system"
        has_begun |= not is_system
        if is_system or (follows_system and message["role"] == "user"):
            append(shown, "user" if has_begun else "system", message["content"])
        else:
            shown.append(message)
        follows_system = is_system and has_begun
    return shown


def fitted(messages: list[Message], calls: Calls) -> list[Message]:
    """The messages within what the template of `calls` can show."""
    if calls.short_ids:
        messages = list(map(_with_short_ids, messages))
    if calls.parallel:
        return messages
    # Such a template shows one call a message, so each call is followed by its own result.
    apart: list[Message] = []
    shown = -1
    for index, message in enumerate(messages):
        if several := message.get("tool_calls"):
            results = list(takewhile(_is_result, islice(messages, index + 1, None)))
            order = {call["id"]: place for place, call in enumerate(several)}
            results.sort(key=lambda result: order.get(result["tool_call_id"], 0))
            for place, call in enumerate(several):
                said = {"role": "assistant", "content": ""} if place else message
                apart += [said | {"tool_calls": [call]}, *results[place : place + 1]]
            apart += results[len(several) :]
            shown = index + len(results)
        elif index > shown:
            apart.append(message)
    return apart


def _is_result(message: Message) -> bool:
    return bool(message["role"] == "tool")


def _is_text(content: Any) -> bool:
    parts = content if isinstance(content, list) and content else [None]
    return isinstance(content, str) or all(
        isinstance(part, Mapping) and "type" in part and "text" in part for part in parts
    )


def _call(given: Any) -> Message:
    fields = isinstance(given, Mapping) and (given.get("function") or given.get("custom") or given)
    if not (isinstance(fields, Mapping) and isinstance(fields.get("name"), str)):
        raise BadArgument("a message's tool_calls must be a list of calls, each with a name")
    arguments = {"input": fields["input"]} if "input" in fields else fields.get("arguments") or {}
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            arguments = json.loads(arguments)
    if not isinstance(arguments, Mapping):
        arguments = {"input": arguments}
    function = {"name": fields["name"], "arguments": dict(arguments)}
    return {"id": str(given.get("id", "")), "type": "function", "function": function}


def _set_reasoning_apart(message: Message, thinking: Thinking) -> None:
    keys = "reasoning_content", "reasoning", "thinking"
    given = [text for key in keys if isinstance(text := message.pop(key, None), str) and text]
    thought, closed, answer = message["content"].partition(thinking.end)
    if closed and thought.lstrip().startswith(thinking.start):
        given.append(thought.lstrip().removeprefix(thinking.start).strip("\n"))
        message["content"] = answer.lstrip("\n")
    # gpt-oss's template has one place for both beside a call.
    if given and not (thinking.answers and message["content"] and "tool_calls" in message):
        message[thinking.key] = given[0]


def _with_short_ids(message: Message) -> Message:
    if "tool_calls" in message:
        calls = [call | {"id": _short(call["id"])} for call in message["tool_calls"]]
        return message | {"tool_calls": calls}
    if "tool_call_id" in message:
        return message | {"tool_call_id": _short(message["tool_call_id"])}
    return message


def _short(name: str) -> str:
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()
    return name if re.fullmatch("[A-Za-z0-9]{9}", name) else digest[:9]
