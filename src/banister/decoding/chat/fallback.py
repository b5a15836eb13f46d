"""Tools for a model whose template has no call format that is known.

It gets two prompts. Under the first, which lists the tools, it only chooses calls. If it makes
none, it answers under the second, which has the results so far and no word about tools or markup.
"""

import json
from collections.abc import Sequence
from typing import Any

from banister.decoding.chat.messages import Message, append
from banister.decoding.chat.tools import Tool
from banister.decoding.result import Result, ToolCall

_SURE_OF_CALL, _SURE_OF_VALUE = 0.9, 0.7
# It keeps close to what SmolLM2 was trained on, and comes first so that calls share its cache.
_INSTRUCTION = """\
You are an expert in composing functions. Make the function calls that the question needs.
If none of the functions can be used, point it out and refuse to answer. If the question lacks \
the required parameters, point that out too.
Write calls as <tool_call>[{"name": "func_name", "arguments": {"argument": "value"}}, ...]\
</tool_call>

You have access to the following tools:
"""


def for_calls(messages: Sequence[Message], tools: Sequence[Tool], system: bool) -> list[Message]:
    """`system` says whether the template has that role."""
    listed = _json([tool.shown["function"] for tool in tools])
    role = "system" if system else "user"
    shown = [{"role": role, "content": f"{_INSTRUCTION}<tools>{listed}</tools>"}]
    for message in messages:
        if calls := message.get("tool_calls"):
            text = f"<tool_call>{_json([call['function'] for call in calls])}</tool_call>"
            append(shown, "assistant", text)
        elif message["role"] == "tool":
            append(shown, "user", f"<tool_response>{message['content']}</tool_response>")
        else:
            append(
                shown, role if message["role"] == "system" else message["role"], message["content"]
            )
    return shown


def for_answer(messages: Sequence[Message]) -> list[Message]:
    shown = _with_results(messages)
    if messages and messages[-1]["role"] == "tool":
        # Without this, a small model mostly answers that it cannot look anything up.
        append(shown, "user", "Answer briefly from this result.")
    return shown


def _with_results(messages: Sequence[Message]) -> list[Message]:
    """Each result joins the user's words. A model would copy calls from turns of its own."""
    if not any(each["role"] == "tool" or "tool_calls" in each for each in messages):
        return list(messages)
    shown: list[Message] = []
    waiting: list[Message] = []
    for message in messages:
        if "tool_calls" in message:
            waiting = list(message["tool_calls"])
        elif message["role"] == "tool":
            own = [call for call in waiting if call["id"] == message["tool_call_id"]] or waiting
            arguments = waiting.pop(waiting.index(own[0]))["function"]["arguments"] if own else {}
            about = ", ".join(f"{key}: {_json(value)}" for key, value in arguments.items())
            append(
                shown, "user", f"The result of {message['name']} ({about}): {message['content']}"
            )
        else:
            append(shown, message["role"], message["content"])
    return shown


def for_mending(messages: Sequence[Message], tool: Tool, draft: str) -> list[Message]:
    """Asks again for what the model wrote freely for `tool`, and got wrong."""
    what = "input" if tool.custom else "arguments"
    request = f"Write only the {what} for {tool.name}. {tool.description}\nA draft:\n{draft}"
    shown = _with_results(messages)
    append(shown, "user", request)
    return shown


def answered(messages: Sequence[Message]) -> list[Message]:
    """The name and arguments of each call since the user last spoke."""
    calls: list[Message] = []
    for message in messages:
        if message["role"] == "user":
            calls = []
        calls += [call["function"] for call in message.get("tool_calls", ())]
    return calls


def said(messages: Sequence[Message]) -> str:
    """Where arguments come from: all that the model reads but the list of tools."""
    return "\n".join(message["content"] for message in messages)


def is_meant(chance: float, tool: Tool, arguments: Result) -> bool:
    """Whether a call stands, given the model's probability of making any.

    Small models lean toward a call even where no tool fits, and then have to guess its arguments.
    """
    required = tool.shown["function"]["parameters"].get("required", ())
    shares = [
        share
        for pointer, share in arguments.confidence.items()
        if not required or pointer.split("/")[1:2] in ([key] for key in required)
    ]
    return chance >= _SURE_OF_CALL or min(shares, default=0) >= _SURE_OF_VALUE


def essence(call: ToolCall) -> Message:
    """A new call in the form of `answered`."""
    arguments = {"input": call.text} if call.custom else json.loads(call.text)
    return {"name": call.name, "arguments": arguments}


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
