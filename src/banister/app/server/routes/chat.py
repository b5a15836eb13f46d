"""/v1/chat/completions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fastapi import Request
from fastapi.responses import Response

from banister.app.server.bodies.chat import ChatBody
from banister.app.server.routes import logprobs
from banister.app.server.routes.replies import Json, Reply, finish_reason
from banister.app.server.routes.turns import next_turn
from banister.app.server.service.calls import admit
from banister.decoding.chat.messages import Prefill
from banister.decoding.result import Called, Done, Event, Result, Settled, TokenLogprob


async def chat_completions(request: Request) -> Response:
    call = admit(request, ChatBody)
    body = call.body
    events = await next_turn(call, body.messages)
    if body.continue_final_message:
        start = Prefill.of(body.messages[-1].plain(), call.service.model.template.thinking)
        events = _without_start(events, len(start.text))
    reply = Reply(call, "chatcmpl-", "chat.completion", "chat.completion.chunk")
    return await reply.send((_deltas if body.stream else _choices)(events, body, reply))


def _choices(events: Iterator[Event], body: ChatBody, reply: Reply) -> Iterator[Json]:
    for result in (event.result for event in events if isinstance(event, Done)):
        message = result.message
        if result.tool_calls and not result.text:
            message["content"] = None
        if body.functions and result.tool_calls:
            message["function_call"] = message.pop("tool_calls")[0]["function"]
        scores = _logprobs(result.logprobs, body)
        yield reply.finish(result, _reason(result, body), message=message, logprobs=scores)


def _deltas(events: Iterator[Event], body: ChatBody, reply: Reply) -> Iterator[Json]:
    opened, calls = False, 0
    for event in events:
        if not opened:
            opened = True
            yield reply.part(delta={"role": "assistant", "content": ""})
        match event:
            case Settled(reasoning=True):
                yield reply.part(delta={"reasoning_content": event.text})
            case Settled():
                scores = _logprobs(event.logprobs, body)
                yield reply.part(delta={"content": event.text}, logprobs=scores)
            case Called() if body.functions:
                yield reply.part(delta={"function_call": event.call.as_dict()["function"]})
            case Called():
                yield reply.part(delta={"tool_calls": [{"index": calls, **event.call.as_dict()}]})
                calls += 1
            case Done():
                yield reply.finish(event.result, _reason(event.result, body), delta={})
                opened, calls = False, 0


def _reason(result: Result, body: ChatBody) -> str:
    called = "function_call" if body.functions else "tool_calls"
    return finish_reason(result, called if result.tool_calls else "stop")


def _logprobs(tokens: Sequence[TokenLogprob], body: ChatBody) -> Json | None:
    asked = body.alternatives() is not None
    return {"content": logprobs.listed(tokens), "refusal": None} if asked else None


def _without_start(events: Iterator[Event], length: int) -> Iterator[Event]:
    """The events of each draw without the first `length` characters of its text."""
    left = length
    for event in events:
        if isinstance(event, Done):
            left = length
            yield Done(replace(event.result, text=event.result.text[length:]))
        elif isinstance(event, Settled) and not event.reasoning:
            if event.text[left:] or event.logprobs:
                yield replace(event, text=event.text[left:])
            left = max(0, left - len(event.text))
        else:
            yield event
