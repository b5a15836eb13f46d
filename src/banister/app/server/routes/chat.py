"""/v1/chat/completions, and /v1/rank."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from fastapi import Request
from fastapi.responses import JSONResponse, Response

from banister.app.ranking import ranked
from banister.app.server.bodies.chat import ChatBody, Function, RankBody
from banister.app.server.routes import tools
from banister.app.server.routes.replies import Json, Reply, finish_reason, new_id
from banister.app.server.service.calls import Call, admit
from banister.decoding.result import Done, Event, Settled
from banister.errors import LimitExceeded
from banister.grammar.grammar import Grammar


async def chat_completions(request: Request) -> Response:
    call = admit(request, ChatBody)
    functions = tools.offered_functions(call.body)
    arguments = {
        name: await tools.arguments_grammar(function, call) for name, function in functions.items()
    }
    reply = Reply(call, "chatcmpl-", "chat.completion", "chat.completion.chunk")
    return await reply.send(
        _Chat(call, reply, await call.grammar(), functions, arguments).choices()
    )


async def rank(request: Request) -> Response:
    call = admit(request, RankBody)
    body, model = call.body, call.service.model
    prompt = tools.plain_messages(body.messages) if body.messages else body.prompt or ""
    raw = body.messages is None
    shares = await call.run(
        lambda: ranked(model, prompt, body.choices, raw=raw, timeout=call.timeout)
    )
    return JSONResponse(
        {"model": call.service.name, "text": next(iter(shares)), "probabilities": shares}
    )


@dataclass
class _Chat:
    call: Call[ChatBody]
    reply: Reply
    grammar: Grammar | None
    functions: Mapping[str, Function]
    arguments: Mapping[str, Grammar]

    def choices(self) -> Iterator[Json]:
        body = self.call.body
        messages = tools.plain_messages(body.messages)
        prefix, unsent = body.prefix, 0
        if body.continue_final_message:
            prefix = messages.pop()["content"]
            unsent = len(prefix)
        names = self._pick_functions(messages)
        for name in dict.fromkeys(names):
            n = names.count(name)
            if name == tools.NO_FUNCTION:
                events = self.call.decode(messages, self.grammar, n=n, prefix=prefix)
                yield from self._format(_without_start(events, unsent), None)
            else:
                prompt = tools.ask_for_arguments(messages, self.functions[name])
                yield from self._format(self.call.decode(prompt, self.arguments[name], n=n), name)

    def _pick_functions(self, messages: tools.Messages) -> list[str]:
        """What each of the n choices calls."""
        optional = not self.functions or self.call.body.tool_choice.mode == "auto"
        names = [*self.functions, tools.NO_FUNCTION] if optional else [*self.functions]
        if len(names) == 1:
            return names * self.call.body.n
        prompt = tools.ask_for_name(messages, [*self.functions.values()], optional)
        room = max(len(self.call.service.model.prompter.encode_text(name)) for name in names) + 2
        events = self.call.decode(prompt, Grammar.from_choices(names), max_tokens=room)
        results = [event.result for event in events if isinstance(event, Done)]
        if any(result.shortened for result in results):
            raise LimitExceeded("timeout or max_passes ran out before the model picked a function")
        return [result.text for result in results]

    def _format(self, events: Iterator[Event], function: str | None) -> Iterator[Json]:
        streaming, opened = self.call.body.stream, False
        for event in _without_blank_start(events):
            if streaming and not opened and isinstance(event, Settled | Done):
                opened = True
                yield self.reply.part(delta=_message("", "", function, index=0))
            if streaming and isinstance(event, Settled) and event.text:
                yield self.reply.part(delta=_delta(event, function))
            elif isinstance(event, Done):
                result, opened = event.result, False
                reason = finish_reason(result, "tool_calls" if function else "stop")
                if streaming:
                    yield self.reply.finish(result, reason, delta={})
                else:
                    message = _message(result.text, result.reasoning, function)
                    yield self.reply.finish(result, reason, message=message)


def _without_start(events: Iterator[Event], length: int) -> Iterator[Event]:
    """The events of each draw without the first `length` characters of its text."""
    left = length
    for event in events:
        if isinstance(event, Done):
            left = length
            yield Done(replace(event.result, text=event.result.text[length:]))
        elif isinstance(event, Settled) and not event.reasoning:
            yield Settled(event.text[left:])
            left = max(0, left - len(event.text))
        else:
            yield event


def _without_blank_start(events: Iterator[Event]) -> Iterator[Event]:
    """Leading blanks wait for what follows: OpenAI's client parses partial JSON, and not them."""
    blanks: str | None = ""
    for event in events:
        if isinstance(event, Done):
            yield from (Settled(blanks or ""), event)
            blanks = ""
        elif blanks is None or not isinstance(event, Settled) or event.reasoning:
            yield event
        elif (blanks := blanks + event.text).strip():
            yield Settled(blanks)
            blanks = None


def _message(text: str, reasoning: str, function: str | None, **position: int) -> Json:
    message: Json = {"role": "assistant", "content": None if function else text}
    if reasoning:
        message["reasoning_content"] = reasoning
    if function:
        called = {"name": function, "arguments": text}
        message["tool_calls"] = [
            {**position, "id": new_id("call_"), "type": "function", "function": called}
        ]
    return message


def _delta(event: Settled, function: str | None) -> Json:
    if event.reasoning:
        return {"reasoning_content": event.text}
    if function:
        return {"tool_calls": [{"index": 0, "function": {"arguments": event.text}}]}
    return {"content": event.text}
