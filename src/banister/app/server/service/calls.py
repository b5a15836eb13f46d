"""Between the event loop and the model: admission, compiling, and a thread for each answer."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any, Generic, TypeVar

from fastapi import Request

from banister.app.server.bodies.common import Body
from banister.app.server.errors import ApiError
from banister.app.server.service.metrics import Metrics
from banister.app.server.service.store import Store
from banister.app.server.service.trimming import Trimmer
from banister.app.server.settings import Settings
from banister.compiling.compiler import Compiler
from banister.compiling.sources import Source, layout_of
from banister.deadlines import Deadline
from banister.decoding.model import Model
from banister.decoding.result import Done, Event
from banister.grammar.grammar import Grammar

BodyT = TypeVar("BodyT", bound=Body)
Item = TypeVar("Item")


class Service:
    def __init__(self, model: Model, settings: Settings) -> None:
        self.model = model
        self.settings = settings
        self.name = settings.served_name or model.name or "banister"
        self.metrics = Metrics(model)
        self.compiler = Compiler(settings.compile_timeout)
        self.store = Store(settings)
        self.threads = ThreadPoolExecutor(settings.max_active, "banister-request")
        self.trimmer = Trimmer()
        self._admitted = 0
        self.metrics.admitted.set_function(lambda: self._admitted)

    def admit(self, request: Request, kind: type[BodyT]) -> "Call[BodyT]":
        """Reads the request, and holds its place until the response is over."""
        body = kind.model_validate_json(request.state.body.removeprefix(b"\xef\xbb\xbf"))
        if body.model:
            self.require_model(body.model)
        for name, asked in {"max_tokens": body.asked_tokens(), "steps": body.steps}.items():
            if (asked or 0) > (limit := self.settings.max_tokens):
                message = f"{name} may be at most {limit}; raise that with --max-tokens"
                raise ApiError(400, message, "limit_exceeded", name)
        if self._admitted >= self.settings.max_active + self.settings.max_queue:
            raise ApiError(429, "the queue is full; try again, or raise --max-queue", "queue_full")
        self._admitted += 1
        request.state.exits.callback(self._release)
        return Call(self, body, request.state.exits)

    def require_model(self, name: str) -> None:
        if name != self.name:
            message = f"this server has {self.name!r}, not {name!r}"
            raise ApiError(404, message, "model_not_found", "model")

    def _release(self) -> None:
        self._admitted -= 1


def admit(request: Request, kind: type[BodyT]) -> "Call[BodyT]":
    service: Service = request.app.state.service
    return service.admit(request, kind)


class Call(Generic[BodyT]):
    """One admitted request. Its work stops when its response is over or its client has left."""

    def __init__(self, service: Service, body: BodyT, exits: ExitStack) -> None:
        self.service = service
        self.body = body
        self.warnings: set[str] = set()
        self._deadline = Deadline()
        self._exits = exits
        exits.callback(self._deadline.cancel)

    @property
    def timeout(self) -> float:
        limit = self.service.settings.timeout
        return limit if self.body.timeout is None else min(self.body.timeout, limit)

    async def grammar(self) -> Grammar | None:
        source = self.body.source()
        return await self.compile(source) if source else None

    async def compile(self, source: Source, place: str = "", **own: Any) -> Grammar:
        """Under the request's layout and `own`. `place` opens any warning."""
        layout = layout_of(self.body.layout() | own)
        grammar, warnings = await self.service.compiler.compile(source, layout)
        self.warnings |= {place + each for each in warnings}
        return grammar

    def decode(self, prompt: Any, grammar: Grammar | None, **own: Any) -> Iterator[Event]:
        """The model's events, under the request's options and `own`. For the request's thread."""
        model = self.service.model
        limits = {"timeout": self.timeout, "token_limit": self.service.settings.max_tokens}
        keywords = {**self.body.keywords(), **limits, **own}
        with closing(model.stream(prompt, grammar, **keywords)) as stream:
            for event in stream:
                if isinstance(event, Done):
                    self.service.metrics.count(event.result)
                yield event

    async def run(self, work: Callable[[], Item]) -> Item:
        """The outcome of `work`, on a thread once one is free."""

        def counted() -> Item:
            with self.service.metrics.running.track_inprogress():
                try:
                    return self._deadline.run(work)
                finally:
                    self.service.trimmer.trim_if_due()

        return await asyncio.wrap_future(self.service.threads.submit(counted))

    async def relay(self, items: Iterator[Item]) -> AsyncIterator[Item]:
        """`items`, made on a thread that never waits for the client to read them."""
        loop = asyncio.get_running_loop()
        queue: asyncio.Queue[Item | None] = asyncio.Queue()

        def pump() -> None:
            for item in items:
                loop.call_soon_threadsafe(queue.put_nowait, item)

        pumping = asyncio.ensure_future(self.run(pump))
        pumping.add_done_callback(lambda _: queue.put_nowait(None))
        self._exits.callback(pumping.cancel)
        while (item := await queue.get()) is not None:
            yield item
        await pumping
