"""What happens around every request: who may ask, how much, and stopping when the client leaves."""

import secrets
import time
from collections.abc import Collection
from contextlib import ExitStack

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from banister.app.server.errors import ApiError
from banister.app.server.service.metrics import Metrics
from banister.app.server.settings import LOOPBACK, Settings

_UPLOAD_SECONDS = 60
_CLIENT_LEFT = 499


class Guard:
    """Handlers find the body in `request.state.body` and put clean-up on `request.state.exits`."""

    def __init__(
        self, app: ASGIApp, settings: Settings, metrics: Metrics, public: Collection[str]
    ) -> None:
        self._app = app
        self._settings = settings
        self._metrics = metrics
        self._public = public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = time.perf_counter()
        status = outcome = _CLIENT_LEFT

        async def watched_send(message: Message) -> None:
            nonlocal status, outcome
            status = message.get("status", status)
            if message["type"] == "http.response.body" and not message.get("more_body"):
                outcome = status
            await send(message)

        request = Request(scope, receive)
        try:
            self._check_caller(request)
            request.state.body = await self._read_body(request)
        except ApiError as error:
            await error.response()(scope, receive, watched_send)
        except ClientDisconnect:
            pass
        else:
            with ExitStack() as request.state.exits:
                await self._while_connected(scope, receive, watched_send)
        # Only a known route's path is a label: callers could invent others without end.
        path = getattr(scope.get("route"), "path", "other")
        self._metrics.requests.labels(path, outcome).inc()
        self._metrics.seconds.labels(path).observe(time.perf_counter() - started)
        return None

    def _check_caller(self, request: Request) -> None:
        if key := self._settings.api_key:
            offered = request.headers.get("authorization", "").partition(" ")[2].encode("latin-1")
            if not (
                request.scope["path"] in self._public
                or secrets.compare_digest(offered, key.encode())
            ):
                raise ApiError(401, "the API key is missing or wrong", "invalid_api_key")
            return
        # With no key, any web page could make its visitor's browser call a server on their machine,
        # directly or through a host name that it points at loopback.
        host = request.headers.get("host", "")
        origin = request.headers.get("origin")
        if origin is not None and origin.partition("://")[2] != host:
            raise ApiError(403, "pages of other sites are served only with --api-key")
        name = host.rstrip("0123456789").removesuffix(":") if ":" in host else host
        if self._settings.host in LOOPBACK and name.strip("[]").lower() not in LOOPBACK:
            raise ApiError(403, "host names other than localhost are served only with --api-key")

    async def _read_body(self, request: Request) -> bytes:
        body = bytearray()
        with anyio.move_on_after(_UPLOAD_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > (limit := self._settings.max_body):
                    message = f"the request is over {limit} bytes; raise that with --max-body"
                    raise ApiError(413, message, "request_too_large")
            return bytes(body)
        raise ApiError(408, f"the request took over {_UPLOAD_SECONDS} seconds to arrive")

    async def _while_connected(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def nothing_more() -> Message:
            await anyio.sleep_forever()
            raise AssertionError

        async with anyio.create_task_group() as tasks:

            async def watch() -> None:
                await receive()  # The body is read, so this can only be the disconnect.
                tasks.cancel_scope.cancel()

            tasks.start_soon(watch)
            await self._app(scope, nothing_more, send)
            tasks.cancel_scope.cancel()
