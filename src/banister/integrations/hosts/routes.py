"""The two routes that `banister.load(URL)` calls, over any engine that can run a `Guide`."""

import asyncio
import uuid
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from banister.backends.remote.protocol import (
    MODEL_ROUTE,
    ROWS_ROUTE,
    VERSION,
    Description,
    Failure,
    Order,
    digest_of,
    unpack_mask,
)
from banister.engine.vocabulary import Vocabulary
from banister.errors import BanisterError, Unavailable
from banister.integrations.hosts.guide import Assignment, rules_of


@dataclass
class Served:
    """A host's model."""

    name: str
    tokenizer: Any
    vocabulary: Vocabulary
    max_length: int
    write: Callable[[list[int], Assignment], AsyncGenerator[str]]
    """Has the engine write after a prompt, and yields its guide's lines. Closing it aborts."""
    chat_template: str | None = None
    """The one that the server was told to use instead of the tokenizer's."""

    @cached_property
    def digest(self) -> str:
        return digest_of(self.vocabulary)

    def description(self) -> str:
        tokenizer = self.tokenizer
        backend = getattr(tokenizer, "backend_tokenizer", None)
        special = tokenizer.special_tokens_map
        settings: dict[str, Any] = {name: str(token) for name, token in special.items()}
        settings["chat_template"] = self.chat_template or getattr(tokenizer, "chat_template", None)
        return Description(
            version=VERSION,
            name=self.name,
            max_length=self.max_length,
            end_tokens=list(self.vocabulary.end_tokens),
            digest=self.digest,
            tokenizer=backend and backend.to_str(),
            tokenizer_settings=settings,
        ).model_dump_json(ensure_ascii=True)

    def assignments(self, body: bytes) -> list[tuple[list[int], Assignment]]:
        """The runs of an order with their prompts. Nothing malformed gets as far as the engine."""
        order, size, assigned = Order.model_validate_json(body), len(self.vocabulary), []
        if (order.name, order.digest) != (self.name, self.digest):
            raise Unavailable(f"it now runs {self.name}, not {order.name}; load it again")
        for index, run in enumerate(order.runs):
            prompt = order.prompt + run.tail
            if not 0 < len(prompt) <= self.max_length:
                raise ValueError(f"a prompt takes 1 to {self.max_length} tokens, not {len(prompt)}")
            if max(*prompt, *run.expected, *run.reserved, 0) >= size:
                raise ValueError(f"a token is outside the {size} tokens")
            if run.mask is not None:
                unpack_mask(run.mask, size)
            for packed in run.grammars:
                rules_of(packed)
            run.tail, run.length = [], min(run.length, self.max_length + 1 - len(prompt))
            assigned.append((prompt, Assignment.of(uuid.uuid4().hex, index, prompt, run)))
        return assigned


def router(served: Callable[[], Served]) -> APIRouter:
    """`served` is called for each request. It raises if the server was not started for these."""
    routes = APIRouter(include_in_schema=False)

    @routes.get(MODEL_ROUTE)
    async def model() -> Response:
        try:
            description = await run_in_threadpool(lambda: served().description())
        except BanisterError as error:
            return _refusal(error)
        return Response(description, media_type="application/json")

    @routes.post(ROWS_ROUTE)
    async def rows(request: Request) -> Response:
        body = await request.body()
        try:
            runs = await run_in_threadpool(lambda: served().assignments(body))
        except (BanisterError, ValueError) as error:
            return _refusal(error)
        return StreamingResponse(_merged(served(), runs), media_type="application/x-ndjson")

    return routes


def _refusal(error: Exception) -> Response:
    status = 409 if isinstance(error, Unavailable) else 400
    return Response(_failure(error), status, media_type="application/json")


def _failure(error: Exception) -> str:
    return Failure(error=f"{error!s:.1000}" or repr(error)).model_dump_json(ensure_ascii=True)


async def _merged(served: Served, runs: list[tuple[list[int], Assignment]]) -> AsyncGenerator[str]:
    lines: asyncio.Queue[str | None] = asyncio.Queue()

    async def write(prompt: list[int], assignment: Assignment) -> None:
        try:
            async with aclosing(served.write(prompt, assignment)) as written:
                async for line in written:
                    lines.put_nowait(line)
        except Exception as error:
            lines.put_nowait(_failure(error))
        finally:
            lines.put_nowait(None)

    tasks = [asyncio.create_task(write(*run)) for run in runs]
    try:
        for _ in tasks:
            while (line := await lines.get()) is not None:
                yield line + "\n"
    finally:
        for task in tasks:
            task.cancel()
