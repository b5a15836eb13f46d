"""llama.cpp's /infill."""

from collections.abc import Iterator

from fastapi import Request
from fastapi.responses import JSONResponse, Response

from banister.app.files import interleave
from banister.app.server.editors.bodies import InfillBody
from banister.app.server.routes.fills import fill, is_answer
from banister.app.server.routes.replies import Json, details, event_stream, finish_reason
from banister.app.server.service.calls import admit
from banister.decoding.options import BadArgument
from banister.decoding.result import Done, Result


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
        for event in fill(call, fragments, grammar, instruction):
            if body.stream and is_answer(event):
                yield {"content": event.text, "hole": event.hole, "stop": False}
            elif isinstance(event, Done):
                yield summary(event.result)

    if body.stream:
        return await event_stream(call, parts())
    return JSONResponse((await call.run(lambda: list(parts())))[0])


def _fragments(body: InfillBody) -> list[str]:
    one_hole = body.input_prefix is not None or body.input_suffix is not None or bool(body.prompt)
    if one_hole == (body.fragments is not None):
        raise BadArgument("give either input_prefix and input_suffix, or fragments")
    if body.fragments and len(body.fragments) > 2 and any(body.stop):
        raise BadArgument("stop goes with one hole only")
    # llama.cpp puts `prompt` at the start of the fill, and does not send it back.
    return body.fragments or [(body.input_prefix or "") + body.prompt, body.input_suffix or ""]
