"""llama-server's own routes: /infill and /completion."""

import time
from collections.abc import Iterator
from typing import Any

from fastapi import Request
from fastapi.responses import JSONResponse, Response

from banister.app.files import interleave
from banister.app.server.editors.bodies import InfillBody, LlamaCompletionBody
from banister.app.server.editors.suggestions import suggest, with_excerpts
from banister.app.server.routes.fills import fill, is_answer
from banister.app.server.routes.replies import Json, details, event_stream, finish_reason
from banister.app.server.service.calls import Call, admit
from banister.decoding.causal.infill.fim import split_prompt
from banister.decoding.result import Done, Event, Result


async def infill(request: Request) -> Response:
    call = admit(request, InfillBody)
    body, fragments = call.body, call.body.given()
    # The address is all that llama.vim lets its users change for each kind of file.
    body.language = body.language or request.query_params.get("language")
    if body.fragments:
        instruction = with_excerpts(body.editing(), body.instruction)
        events = fill(call, fragments, await call.grammar(), instruction)
    else:
        events = await suggest(call, fragments, body.instruction)
    return await _reply(call, events, fragments)


async def completion(request: Request) -> Response:
    """A prompt in any family's fill-in-the-middle format is put into the model's own."""
    call = admit(request, LlamaCompletionBody)
    prompt = call.body.prompt
    if parts := isinstance(prompt, str) and split_prompt(prompt):
        lead, *fragments = parts
        call.body.scope = "text" if call.body.language else "fill"
        tokens = call.service.model.prompter.encode(lead, raw=True)
        return await _reply(call, await suggest(call, fragments, tokens), fragments)
    return await _reply(call, call.decode(prompt, await call.grammar(), raw=True))


async def _reply(
    call: Call[Any], events: Iterator[Event], fragments: list[str] | None = None
) -> Response:
    body = call.body

    def parts() -> Iterator[Json]:
        index, started = 0, time.monotonic()
        for event in events:
            if body.stream and is_answer(event):
                yield {"index": index, "content": event.text, "hole": event.hole, "stop": False}
            elif isinstance(event, Done):
                summary = _summary(call, event.result, fragments) | {"index": index}
                summary["timings"] = _timings(event.result, time.monotonic() - started)
                yield _select(summary, body.response_fields)
                index += 1

    if body.stream:
        return await event_stream(call, parts())
    replies = await call.run(lambda: list(parts()))
    return JSONResponse(replies if body.n > 1 else replies[0])


def _summary(call: Call[Any], result: Result, fragments: list[str] | None) -> Json:
    holes = fragments and {"fills": result.fills, "text": interleave(fragments, result.fills)}
    return {
        "content": "" if call.body.stream else result.fills[0] if fragments else result.text,
        **(holes or {}),
        "stop": True,
        "stop_type": "limit" if result.shortened else "word" if result.stop else "eos",
        "finish_reason": finish_reason(result),
        "model": call.service.name,
        "tokens_predicted": len(result.tokens),
        "tokens_evaluated": result.prompt_tokens,
        "tokens_cached": result.prompt_tokens + len(result.tokens),
        "banister": details(result, call),
    }


def _timings(result: Result, seconds: float) -> Json:
    timings: Json = {"cache_n": result.cached_tokens}
    for name, count, spent in (
        ("prompt", result.prompt_tokens - result.cached_tokens, result.prompt_seconds),
        ("predicted", len(result.tokens), seconds - result.prompt_seconds),
    ):
        timings[f"{name}_n"], timings[f"{name}_ms"] = count, 1000 * spent
        timings[f"{name}_per_token_ms"] = 1000 * spent / count if count else 0.0
        timings[f"{name}_per_second"] = count / spent if spent else 0.0
    return timings


def _select(summary: Json, paths: list[str]) -> Json:
    """With `response_fields`, only those, each under its whole path, as in "timings/prompt_n"."""
    nested = {
        f"{name}/{key}": value
        for name, part in summary.items()
        if isinstance(part, dict)
        for key, value in part.items()
    }
    known = summary | nested
    return {path: known[path] for path in paths if path in known} if paths else summary
