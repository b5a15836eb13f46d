"""Tool calls for any model, whatever its chat template knows of them.

The model first picks a function's name, and then writes its arguments under that function's own
schema. Both steps, and earlier calls and their results, are put to it as ordinary messages.
"""

import json
from collections.abc import Sequence

from banister.app.server.bodies.chat import ChatBody, Function, Message
from banister.app.server.service.calls import Call
from banister.compiling.sources import Source
from banister.decoding.options import BadArgument
from banister.grammar.grammar import Grammar

Messages = list[dict[str, str]]

_NO_PARAMETERS = {"type": "object", "properties": {}, "additionalProperties": False}
_PLAIN = {"$schema", "title", "description", "type", "properties", "required"}
_ROLES = {"developer": "system", "tool": "user"}
NO_FUNCTION = "no function"


def plain_messages(messages: Sequence[Message]) -> Messages:
    plain: Messages = []
    for message in messages:
        text = "".join(part.text for part in message.content)
        for call in message.tool_calls or ():
            text += f"\nI call {call.function.name}({call.function.arguments})"
        role = _ROLES.get(message.role, message.role)
        if message.role == "tool":
            plain = with_request(plain, f"The call returned: {text}")
        else:
            plain.append({"role": role, "content": text})
    return plain


def with_request(messages: Messages, text: str) -> Messages:
    """`text` as the user's last words. Some templates refuse two user messages in a row."""
    if messages and messages[-1]["role"] == "user":
        return [*messages[:-1], {"role": "user", "content": f"{messages[-1]['content']}\n\n{text}"}]
    return [*messages, {"role": "user", "content": text}]


def offered_functions(body: ChatBody) -> dict[str, Function]:
    """Those that `tool_choice` leaves open, by name."""
    functions = {tool.function.name: tool.function for tool in body.tools}
    if len(functions) < len(body.tools) or NO_FUNCTION in functions:
        raise BadArgument(f"each tool needs a name of its own, other than {NO_FUNCTION!r}")
    choice = body.tool_choice
    if choice.tools is not None:
        names = [tool.function.name for tool in choice.tools]
        if unknown := [name for name in names if name not in functions]:
            raise BadArgument(f"tool_choice names {unknown[0]!r}, which is not among the tools")
        functions = {name: functions[name] for name in names}
    if choice.mode == "required" and not functions:
        raise BadArgument('tool_choice "required" needs tools')
    return {} if choice.mode == "none" else functions


async def arguments_grammar(function: Function, call: Call[ChatBody]) -> Grammar:
    schema, place = function.parameters or _NO_PARAMETERS, f"the tool {function.name!r}: "
    # This is how clients describe a function that takes nothing.
    if schema.get("properties") == {} and schema.keys() <= _PLAIN and not call.body.extra_keys:
        schema = {**schema, "additionalProperties": False}
    if "type" not in schema:
        # First as it came: with a "type", any dict would pass for a schema.
        await call.compile(Source.of("schema", schema), place)
    return await call.compile(Source.of("schema", {"type": "object", **schema}), place)


def ask_for_name(messages: Messages, functions: Sequence[Function], optional: bool) -> Messages:
    lines = ["You can call these functions:", *map(_describe, functions)]
    lines.append("Answer with only the name of the function to call next.")
    if optional:
        lines.append(f'If you can answer without one, say "{NO_FUNCTION}".')
    return with_request(messages, "\n".join(lines))


def ask_for_arguments(messages: Messages, function: Function) -> Messages:
    about = f" ({function.description})" if function.description else ""
    return with_request(messages, f"Write the arguments for the function {function.name}{about}.")


def _describe(function: Function) -> str:
    parameters = json.dumps(function.parameters or {}, ensure_ascii=False)
    return f"- {function.name}: {function.description or ''} Parameters: {parameters}"
