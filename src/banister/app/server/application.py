"""The routes, and running them on Uvicorn."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from banister.app.server import playground
from banister.app.server.editors.llama_server import completion, infill
from banister.app.server.editors.mistral import fim_completions
from banister.app.server.errors import ApiError
from banister.app.server.routes.chat import chat_completions
from banister.app.server.routes.completions import completions
from banister.app.server.routes.rank import rank
from banister.app.server.routes.responses import responses
from banister.app.server.service.calls import Service
from banister.app.server.service.guard import Guard
from banister.app.server.service.pauses import shorten_pauses
from banister.app.server.settings import Settings
from banister.compiling.sources import Source
from banister.decoding.model import Model
from banister.decoding.options import BadArgument
from banister.errors import BanisterError
from banister.grammar.schema.options import Layout

Handler = Callable[[Request], Awaitable[Response]]


def create_app(model: Model, settings: Settings | None = None) -> FastAPI:
    """The ASGI application that serves `model`."""
    service = Service(model, settings or Settings())
    card = {"id": service.name, "object": "model", "created": int(time.time()), "owned_by": "user"}

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        # Readies the engine, the vocabulary and two compiling processes: one may get a costly job.
        sources = [Source.of("schema", {"type": kind}) for kind in ("object", "array")]
        with suppress(BanisterError):
            compiling = (service.compiler.compile(source, Layout()) for source in sources)
            compiled, _ = await asyncio.gather(*compiling)
            compiled.grammar.matcher(model.vocabulary)
        yield
        service.threads.shutdown(wait=False, cancel_futures=True)
        service.compiler.close()

    # FastAPI's own documentation pages load scripts from elsewhere.
    app = FastAPI(openapi_url=None, lifespan=lifespan)
    app.state.service = service
    for kind in (HTTPException, ApiError):
        app.add_exception_handler(kind, lambda _, error: ApiError.of(error).response())
    app.add_middleware(
        Guard,
        settings=service.settings,
        metrics=service.metrics,
        public={"/health", *playground.FILES},
    )

    handlers: dict[str, Handler] = {
        "/v1/chat/completions": chat_completions,
        "/v1/completions": completions,
        "/v1/responses": responses,
        "/v1/rank": rank,
        "/v1/fim/completions": fim_completions,
        "/infill": infill,
        "/completion": completion,
        "/completions": completion,
        "/playground/events": playground.events,
    }
    for path, handler in handlers.items():
        app.post(path)(_with_shaped_errors(handler))
    for path in playground.FILES:
        app.get(path)(playground.file)

    @app.get("/playground/model")
    async def describe_model() -> dict[str, Any]:
        return {"name": service.name, "methods": model.options_type.METHODS}

    @app.get("/v1/models")
    async def list_models() -> dict[str, Any]:
        return {"object": "list", "data": [card]}

    @app.get("/v1/models/{name:path}")
    async def get_model(name: str) -> dict[str, Any]:
        service.require_model(name)
        return card

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app


def _with_shaped_errors(handler: Handler) -> Handler:
    async def handle(request: Request) -> Response:
        try:
            return await handler(request)
        except Exception as error:
            return ApiError.of(error).response()

    return handle


def listen(settings: Settings) -> socket.socket:
    """The socket to serve on. Taken before the model loads, a busy port is reported at once."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        place = f"{settings.host}, port {settings.port}"
        raise BadArgument(f"cannot listen on {place}: {error.strerror}") from None


def address_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def create_server(model: Model, settings: Settings) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(model, settings),
        log_level="warning",
        timeout_graceful_shutdown=5,
        # Longer than clients keep an idle connection, or one would be reset as it is used again.
        timeout_keep_alive=75,
    )
    return uvicorn.Server(config)


def serve_on(listener: socket.socket, model: Model, settings: Settings) -> None:
    """Gives this process to the server, until it is told to stop."""
    server = create_server(model, settings)
    shorten_pauses()
    server.run([listener])
