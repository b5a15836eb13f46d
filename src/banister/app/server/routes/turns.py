"""The assistant's next turn, which chat and responses each put into their own shape."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from banister.app.server.bodies.messages import Message
from banister.app.server.bodies.tools import OfferedTool
from banister.app.server.service.calls import Call
from banister.decoding.chat.tools import Tool
from banister.decoding.result import Called, Done, Event, Settled
from banister.errors import BanisterError


async def next_turn(call: Call[Any], messages: Sequence[Message]) -> Iterator[Event]:
    """Compiles now. The events, all of them final, are for the request's thread to make."""
    tools = [await _compiled(call, each) for each in call.body.tools]
    prompt = [each.plain() for each in messages]
    return _final(call.decode(prompt, await call.grammar(), tools=tools))


async def _compiled(call: Call[Any], offered: OfferedTool) -> Tool:
    place = f"the tool {offered.name!r}: "
    try:
        if (source := offered.source()) is None:
            return offered.tool(None)
        # Arguments are written in any order, unless the request asks for the declared one.
        grammar = await call.compile(source, place, ordered=bool(call.body.ordered))
    except BanisterError as error:
        error.args = (f"{place}{error}",)
        raise
    return offered.tool(grammar)


def _final(events: Iterator[Event]) -> Iterator[Event]:
    """Leading blanks wait for what follows: OpenAI's client parses partial JSON, and not them."""
    held: Settled | None = Settled("")
    for event in events:
        if isinstance(event, Called | Done):
            if held and (held.text or held.logprobs):
                yield held
            yield event
            held = Settled("")
        elif not isinstance(event, Settled) or not (event.text or event.logprobs):
            continue
        elif held is None or event.reasoning:
            yield event
        else:
            held = replace(
                event, text=held.text + event.text, logprobs=held.logprobs + event.logprobs
            )
            if held.text.strip():
                yield held
                held = None
