"""/v1/fim/completions, as Mistral defined it: a fill in the shape of a chat's reply."""

from collections.abc import Iterator

from fastapi import Request
from fastapi.responses import Response

from banister.app.server.editors.bodies import FimBody
from banister.app.server.editors.suggestions import suggest
from banister.app.server.routes.fills import is_answer
from banister.app.server.routes.replies import Json, Reply, finish_reason
from banister.app.server.service.calls import admit
from banister.decoding.result import Done


async def fim_completions(request: Request) -> Response:
    call = admit(request, FimBody)
    body = call.body
    events = await suggest(call, [body.prompt, body.suffix])
    reply = Reply(call, "cmpl-", "chat.completion", "chat.completion.chunk")

    def choices() -> Iterator[Json]:
        for event in events:
            if body.stream and is_answer(event):
                yield reply.part(delta={"content": event.text})
            elif isinstance(event, Done):
                result = event.result
                whole = {"message": {"role": "assistant", "content": result.fills[0]}}
                fields = {"delta": {"content": ""}} if body.stream else whole
                yield reply.finish(result, finish_reason(result), **fields)

    return await reply.send(choices())
