"""/v1/rank."""

from fastapi import Request
from fastapi.responses import JSONResponse, Response

from banister.app.ranking import ranked
from banister.app.server.bodies.chat import RankBody
from banister.app.server.service.calls import admit


async def rank(request: Request) -> Response:
    call = admit(request, RankBody)
    body, model = call.body, call.service.model
    prompt = [each.plain() for each in body.messages] if body.messages else body.prompt or ""
    raw = body.messages is None
    shares = await call.run(
        lambda: ranked(model, prompt, body.choices, raw=raw, timeout=call.timeout)
    )
    return JSONResponse(
        {"model": call.service.name, "text": next(iter(shares)), "probabilities": shares}
    )
