"""/v1/responses."""

import json
import time
from collections import deque
from collections.abc import Iterator
from itertools import chain

from fastapi import Request
from fastapi.responses import JSONResponse, Response

from banister.app.server.bodies.items import ITEMS, Item, Reference, messages_of
from banister.app.server.bodies.messages import Message
from banister.app.server.bodies.responses import ResponsesBody
from banister.app.server.errors import ApiError
from banister.app.server.routes.output import Outputs
from banister.app.server.routes.replies import Json, details, event_stream, new_id
from banister.app.server.routes.turns import next_turn
from banister.app.server.service.calls import Call, admit
from banister.decoding.result import Done, Event, Result

# What a response repeats of its request.
_REPEATED = {
    *("instructions", "previous_response_id", "store", "metadata", "text", "reasoning"),
    *("max_output_tokens", "temperature", "top_p", "top_logprobs", "truncation", "background"),
    *("tools", "tool_choice", "parallel_tool_calls"),
}


async def responses(request: Request) -> Response:
    call = admit(request, ResponsesBody)
    body, previous = call.body, call.body.previous_response_id
    earlier = [Reference(type="item_reference", id=previous)] if previous else []
    items = call.service.store.resolve([*earlier, *body.input])
    system = [Message(role="system", content=body.instructions)] if body.instructions else []
    if not (messages := system + messages_of(items)):
        raise ApiError(400, "input is missing or empty", param="input")
    response = _Response(call, items)
    events = response.events(await next_turn(call, messages))
    if body.stream:
        return await event_stream(call, response.numbered(events), named=True)
    (last,) = await call.run(lambda: deque(events, 1))
    return JSONResponse(last["response"])


class _Response:
    """A response under way. Its last event holds the whole of it."""

    def __init__(self, call: Call[ResponsesBody], given: list[Item]) -> None:
        self._call = call
        self._given = given
        self._outputs = Outputs()
        # As JSON, so that a schema's NaN or Infinity, which no response can hold, becomes null.
        repeated = call.body.model_dump_json(include=_REPEATED, exclude_none=True, by_alias=True)
        self._head = {
            "id": new_id("resp_"),
            "object": "response",
            "created_at": int(time.time()),
            "model": call.service.name,
            **dict.fromkeys(["error", "incomplete_details", "usage", *sorted(_REPEATED)]),
            **json.loads(repeated),
        }

    def events(self, turn: Iterator[Event]) -> Iterator[Json]:
        # Nothing is sent before the model's first event, so that a bad request gets its own status.
        first = next(turn, None)
        yield self._event("created", status="in_progress")
        yield self._event("in_progress")
        for event in chain([first] if first else [], turn):
            yield from self._outputs.follow(event)
            if isinstance(event, Done):
                self._keep()
                yield self._ending(event.result)

    def numbered(self, events: Iterator[Json]) -> Iterator[Json]:
        """`events` for a stream, in which a late error is two more."""
        number = 0
        try:
            for event in events:
                yield event | {"sequence_number": number}
                number += 1
        except Exception as cause:
            if number == 0:
                raise
            error = ApiError.of(cause).body()["error"]
            # The reference has the fields at the top, and OpenAI's client raises only at "error".
            yield error | {"type": "error", "error": error, "sequence_number": number}
            failure = {"code": "server_error", "message": error["message"]}
            yield self._event("failed", error=failure) | {"sequence_number": number + 1}

    def _ending(self, result: Result) -> Json:
        usage = {
            "input_tokens": result.prompt_tokens,
            "input_tokens_details": {
                "cached_tokens": result.cached_tokens,
                "cache_write_tokens": 0,
            },
            "output_tokens": result.completion_tokens,
            "output_tokens_details": {"reasoning_tokens": result.reasoning_tokens},
            "total_tokens": result.prompt_tokens + result.completion_tokens,
        }
        fields = {"usage": usage, "banister": details(result, self._call)}
        if result.shortened:
            why = {"reason": "max_output_tokens"}
            return self._event("incomplete", incomplete_details=why, **fields)
        return self._event("completed", **fields)

    def _keep(self) -> None:
        if self._call.body.store:
            store, output = self._call.service.store, self._outputs.items()
            items = ITEMS.validate_python(output)
            for sent, item in zip(output, items, strict=True):
                store.keep(sent["id"], [item])
            store.keep(self._head["id"], self._given + items)

    def _event(self, kind: str, **fields: object) -> Json:
        response = self._head | {
            "status": kind,
            "output": self._outputs.items(),
            **fields,
        }
        return {"type": f"response.{kind}", "response": response}
