"""The playground's page, and the stream of all that a decoder does, withdrawn text included."""

from collections.abc import Iterator
from importlib.resources import files
from typing import Literal

from fastapi import Request
from fastapi.responses import Response
from pydantic import Field

from banister.app.server.bodies.common import Body
from banister.app.server.routes.replies import Json, details, event_stream
from banister.app.server.service.calls import admit
from banister.decoding.diffusion.events import Snapshot
from banister.decoding.result import Done

FILES = {
    "/": ("index.html", "text/html"),
    "/playground/page.css": ("page.css", "text/css"),
    "/playground/page.js": ("page.js", "text/javascript"),
    "/playground/views.js": ("views.js", "text/javascript"),
    "/playground/examples.js": ("examples.js", "text/javascript"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


class PlaygroundBody(Body):
    prompt: str = ""
    fragments: list[str] | None = Field(None, min_length=2, max_length=65)
    n: Literal[1] = 1


async def file(request: Request) -> Response:
    name, media_type = FILES[request.scope["route"].path]
    return Response(files(__name__).joinpath(name).read_bytes(), 200, _HEADERS, media_type)


async def events(request: Request) -> Response:
    call = admit(request, PlaygroundBody)
    grammar = await call.grammar()

    def described() -> Iterator[Json]:
        for event in call.decode(call.body.prompt, grammar, fragments=call.body.fragments):
            if isinstance(event, Done):
                result = event.result
                fields: Json = {"text": result.text, "tokens": len(result.tokens)}
                fields |= details(result, call)
            elif isinstance(event, Snapshot):
                fields = {"slots": event.slots, "given": [*event.given], "fresh": [*event.fresh]}
            else:
                fields = vars(event)
            yield {"event": type(event).__name__, **fields}

    return await event_stream(call, described())
