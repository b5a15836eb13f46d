"""What the endpoints' replies have in common."""

import json
import time
import uuid
from collections.abc import AsyncIterator, Iterator
from typing import Any

from fastapi.responses import JSONResponse, Response, StreamingResponse

from banister.app.server.errors import ApiError
from banister.app.server.service.calls import Call
from banister.decoding.result import Result

Json = dict[str, Any]


def new_id(kind: str) -> str:
    return kind + uuid.uuid4().hex[:24]


def details(result: Result, call: Call[Any]) -> Json:
    names = ("passes", "backtracks", "exact", "shortened", "confidence", "valid_mass")
    return {name: getattr(result, name) for name in names} | {
        # A turn ends with the first call that is cut.
        "cut": (result.tool_calls[-1] if result.tool_calls else result).cut,
        "warnings": sorted(call.warnings),
    }


class Reply:
    """An OpenAI reply under way: its head, and the tokens it has used."""

    def __init__(self, call: Call[Any], id_prefix: str, whole: str, chunk: str) -> None:
        self._call = call
        self._head = {
            "id": new_id(id_prefix),
            "object": chunk if call.body.stream else whole,
            "created": int(time.time()),
            "model": call.service.name,
        }
        self._read = self._cached = self._written = self._reasoned = 0
        self.index = 0
        """Of the choice being written."""

    def part(self, **fields: Any) -> Json:
        return {"index": self.index, "logprobs": None, **fields, "finish_reason": None}

    def finish(self, result: Result, reason: str, **fields: Any) -> Json:
        """The last, or only, part of the present choice."""
        choice = self.part(**fields) | {"finish_reason": reason}
        choice["banister"] = details(result, self._call)
        if self.index % self._call.body.n == 0:
            self._read += result.prompt_tokens
            self._cached += result.cached_tokens
        self._written += result.completion_tokens
        self._reasoned += result.reasoning_tokens
        self.index += 1
        return choice

    async def send(self, choices: Iterator[Json]) -> Response:
        if self._call.body.stream:
            return await event_stream(self._call, self._chunks(choices), last="[DONE]")
        listed = await self._call.run(lambda: list(choices))
        return JSONResponse({**self._head, "choices": listed, "usage": self._usage()})

    def _chunks(self, choices: Iterator[Json]) -> Iterator[Json]:
        for choice in choices:
            yield {**self._head, "choices": [choice]}
        if self._call.body.stream_options.include_usage:
            yield {**self._head, "choices": [], "usage": self._usage()}

    def _usage(self) -> Json:
        return {
            "prompt_tokens": self._read,
            "completion_tokens": self._written,
            "total_tokens": self._read + self._written,
            "prompt_tokens_details": {"cached_tokens": self._cached},
            "completion_tokens_details": {"reasoning_tokens": self._reasoned},
        }


def finish_reason(result: Result, whole: str = "stop") -> str:
    """A cut answer is valid all the same, so only "length" keeps a client from trusting it."""
    return "length" if result.shortened else whole


async def event_stream(
    call: Call[Any], items: Iterator[Json], last: str | None = None, named: bool = False
) -> Response:
    """Server-sent events. The status waits for the first, so that an early error gets its own.

    With `named`, each event is named after its "type".
    """
    relayed = call.relay(items)
    first = await anext(relayed)

    async def lines() -> AsyncIterator[str]:
        yield _event(first, named)
        try:
            async for item in relayed:
                yield _event(item, named)
        except Exception as error:
            yield _event(ApiError.of(error).body())
        if last is not None:
            yield f"data: {last}\n\n"

    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(lines(), media_type="text/event-stream", headers=headers)


def _event(item: Json, named: bool = False) -> str:
    name = f"event: {item['type']}\n" if named else ""
    return f"{name}data: {json.dumps(item)}\n\n"
