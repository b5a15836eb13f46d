"""/v1/completions."""

from collections.abc import Iterator, Sequence
from typing import Any

from fastapi import Request
from fastapi.responses import Response

from banister.app.server.bodies.common import MAX_DRAWS
from banister.app.server.bodies.completions import CompletionBody
from banister.app.server.routes import logprobs
from banister.app.server.routes.fills import fill, is_answer
from banister.app.server.routes.replies import Json, Reply, finish_reason
from banister.app.server.service.calls import admit
from banister.decoding.options import BadArgument
from banister.decoding.result import Done, TokenLogprob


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

    def scores(tokens: Sequence[TokenLogprob], offset: int) -> Json | None:
        return None if body.alternatives() is None else logprobs.in_columns(tokens, offset)

    def choices(prompt: Any) -> Iterator[Json]:
        if body.suffix is None:
            events = call.decode(prompt, grammar, raw=True)
        else:
            events = fill(call, [prompt, body.suffix], grammar)
        sent = 0
        for event in events:
            if body.stream and is_answer(event):
                yield reply.part(text=event.text, logprobs=scores(event.logprobs, sent))
                sent += sum(map(logprobs.characters, event.logprobs))
            elif isinstance(event, Done):
                result, sent = event.result, 0
                text = result.text if body.suffix is None else result.fills[0]
                whole = {"text": text, "logprobs": scores(result.logprobs, 0)}
                fields = {"text": ""} if body.stream else whole
                yield reply.finish(result, finish_reason(result), **fields)

    return await reply.send(choice for prompt in prompts for choice in choices(prompt))
