"""The playground's page, and the stream of all that a decoder does, withdrawn text included."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import PurePath

from fastapi import Request
from fastapi.responses import Response

from banister.app.server.playground.body import PlaygroundBody
from banister.app.server.playground.snippets import snippets
from banister.app.server.routes.replies import Json, details, event_stream
from banister.app.server.service.calls import admit
from banister.decoding.diffusion.events import Snapshot
from banister.decoding.result import Done, TextEvent
from banister.engine.parser import parser_for
from banister.errors import Unsatisfiable
from banister.grammar.diagnosis import hidden_slip
from banister.grammar.grammar import Grammar

_PAGE = files(__name__) / "page"
FILES = {"/": "index.html"} | {f"/playground/{each.name}": each.name for each in _PAGE.iterdir()}
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


async def file(request: Request) -> Response:
    name = FILES[request.scope["route"].path]
    return Response((_PAGE / name).read_bytes(), 200, _HEADERS, _MEDIA_TYPES[PurePath(name).suffix])


async def events(request: Request) -> Response:
    call = admit(request, PlaygroundBody)
    body, grammar = call.body, await call.grammar()

    def described() -> Iterator[Json]:
        if grammar and body.fragments:
            call.warnings |= _slips(grammar, body.fragments)
        code = snippets(body, call.service, str(request.base_url))
        yield {"event": "Started", "warnings": sorted(call.warnings), "snippets": code}
        for event in call.decode(body.prompt, grammar, fragments=body.fragments):
            if isinstance(event, Done):
                result = event.result
                fields = {"text": result.text, "fills": result.fills, "tokens": len(result.tokens)}
                yield {"event": "Done", **fields, **details(result, call)}
            elif isinstance(event, Snapshot):
                marks = {"given": [*event.given], "fresh": [*event.fresh]}
                yield {"event": "Snapshot", "slots": event.slots, **marks}
            elif isinstance(event, TextEvent) and not event.reasoning:
                yield {"event": type(event).__name__, "text": event.text, "hole": event.hole}

    return await event_stream(call, described())


def _slips(grammar: Grammar, fragments: Sequence[str]) -> set[str]:
    """Raises, with the place, if no filling is valid. Warns if each seems to hide given code."""
    if reason := grammar.explain(fragments):
        raise Unsatisfiable(reason)
    pieces = [fragment.encode() for fragment in fragments]
    slip = grammar.language and hidden_slip(parser_for(grammar.rules), pieces)
    return {f"{slip.splitlines()[0]}, unless a fill hides it"} if slip else set()
