"""/v1/completions, and llama.cpp's /infill."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeGuard

from fastapi import Request
from fastapi.responses import JSONResponse, Response

from banister.app.files import interleave
from banister.app.server.bodies import MAX_DRAWS, CompletionBody, InfillBody
from banister.app.server.replies import Json, Reply, details, event_stream, finish_reason
from banister.app.server.service import Call, admit
from banister.decoding.options import BadArgument
from banister.decoding.result import Done, Event, Result, Settled
from banister.engine.regex import Literal
from banister.engine.rules import Chain, Rules
from banister.errors import Unsatisfiable
from banister.grammar.grammar import Grammar


async def completions(request: Request) -> Response:
    call = admit(request, CompletionBody)
    body = call.body
    prompts: list[Any] = [body.prompt]
    if isinstance(body.prompt, list) and body.prompt and not isinstance(body.prompt[0], int):
        prompts = body.prompt
    if len(prompts) * body.n > MAX_DRAWS:
        raise BadArgument(f"prompts times n must be at most {MAX_DRAWS}")
    if body.suffix is not None and not isinstance(prompts[0], str):
        raise BadArgument("a suffix goes with a prompt of text, not of token ids")
    grammar = await call.grammar()
    reply = Reply(call, "cmpl-", "text_completion", "text_completion")

    def choices(prompt: Any) -> Iterator[Json]:
        if body.suffix is None:
            events = call.decode(prompt, grammar, raw=True)
        else:
            events = _fill(call, [prompt, body.suffix], grammar)
        for event in events:
            if body.stream and _is_answer(event):
                yield reply.part(text=event.text)
            elif isinstance(event, Done):
                result = event.result
                text = result.text if body.suffix is None else result.fills[0]
                yield reply.finish(result, finish_reason(result), text="" if body.stream else text)

    return await reply.send(choice for prompt in prompts for choice in choices(prompt))


async def infill(request: Request) -> Response:
    call = admit(request, InfillBody)
    body = call.body
    fragments = _fragments(body)
    grammar = await call.grammar()
    context = [f"{each.filename}\n{each.text}".lstrip("\n") for each in body.input_extra]
    instruction = "\n\n".join(filter(None, [*context, body.instruction]))

    def summary(result: Result) -> Json:
        return {
            "content": "" if body.stream else result.fills[0],
            "fills": result.fills,
            "text": interleave(fragments, result.fills),
            "stop": True,
            "stop_type": "limit" if result.shortened else "eos",
            "finish_reason": finish_reason(result),
            "model": call.service.name,
            "tokens_predicted": len(result.tokens),
            "tokens_evaluated": result.prompt_tokens,
            "banister": details(result, call),
        }

    def parts() -> Iterator[Json]:
        for event in _fill(call, fragments, grammar, instruction):
            if body.stream and _is_answer(event):
                yield {"content": event.text, "hole": event.hole, "stop": False}
            elif isinstance(event, Done):
                yield summary(event.result)

    if body.stream:
        return await event_stream(call, parts())
    return JSONResponse((await call.run(lambda: list(parts())))[0])


def _is_answer(event: Event) -> TypeGuard[Settled]:
    return isinstance(event, Settled) and bool(event.text) and not event.reasoning


def _fragments(body: InfillBody) -> list[str]:
    one_hole = body.input_prefix is not None or body.input_suffix is not None or bool(body.prompt)
    if one_hole == (body.fragments is not None):
        raise BadArgument("give either input_prefix and input_suffix, or fragments")
    if body.fragments and len(body.fragments) > 2 and any(body.stop):
        raise BadArgument("stop goes with one hole only")
    # llama.cpp puts `prompt` at the start of the fill, and does not send it back.
    return body.fragments or [(body.input_prefix or "") + body.prompt, body.input_suffix or ""]


def _fill(
    call: Call[Any], fragments: Sequence[str], grammar: Grammar | None, instruction: str = ""
) -> Iterator[Event]:
    if grammar is not None and call.body.scope == "fill":
        if len(fragments) != 2:
            raise BadArgument('the scope "fill" goes with one hole only')
        grammar = _Framed(grammar.for_writing(**call.body.layout()), *fragments).whole()
    try:
        yield from call.decode(instruction, grammar, fragments=fragments)
    except Unsatisfiable as error:
        if call.body.scope == "fill":
            raise
        raise Unsatisfiable(
            f'{error}\nThe constraint covers the given text too, unless you send "scope": "fill".'
        ) from None


@dataclass(frozen=True)
class _Framed:
    """The texts of `inner`, between two given texts."""

    inner: Grammar
    before: str
    after: str

    def whole(self) -> Grammar:
        rules = self.inner.rules
        start = Chain([Literal(self.before.encode()), rules.start, Literal(self.after.encode())])
        return Grammar(Rules(start, rules.bodies, self._objection))

    def _objection(self, text: str) -> str | None:
        # In the frame, a lookahead would read on into the given text, so the fill is judged alone.
        return self.inner.explain(text[len(self.before) : len(text) - len(self.after)])
