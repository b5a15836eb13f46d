"""Requests to one server. They change nothing there, so each is safe to send again."""

import ssl
import time
import weakref
from collections.abc import Generator
from contextlib import closing, suppress

import httpx
from pydantic import TypeAdapter, ValidationError

from banister.backends.remote.protocol import (
    MODEL_ROUTE,
    ROWS_ROUTE,
    VERSION,
    Description,
    Failure,
    Order,
    Report,
)
from banister.decoding.options import BadArgument
from banister.errors import BanisterError, Unavailable

# The seconds before each further attempt.
PAUSES = 0.25, 1.0, 3.0
_BUSY = 408, 429, 502, 503, 504
# A request may stand in a busy server's queue for minutes.
_TIMEOUT = httpx.Timeout(600, connect=5)
_LINE: TypeAdapter[Report | Failure] = TypeAdapter(Report | Failure)
KEY_VARIABLE = "BANISTER_SERVER_KEY"


class Connection:
    def __init__(self, address: str, api_key: str | None = None) -> None:
        try:
            url = httpx.URL(address)
        except httpx.InvalidURL as error:
            raise BadArgument(f"the server's address is malformed: {error}") from None
        if url.userinfo or url.query or not url.host:
            raise BadArgument(
                "a server's address is http://HOST:PORT, with no password or query; "
                f"give its key as api_key= or in {KEY_VARIABLE}"
            )
        self._key = key = (api_key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise BadArgument("the server's key must be printable ASCII")
        self.address = address.rstrip("/").removesuffix("/v1")
        self.requests = 0
        # The key goes to this address alone: through no proxy, and after no redirect.
        self._client = httpx.Client(
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=_TIMEOUT,
            limits=httpx.Limits(max_connections=None, keepalive_expiry=2),
            verify=ssl.create_default_context() if url.scheme == "https" else True,
            follow_redirects=False,
            trust_env=False,
        )
        weakref.finalize(self, self._client.close)

    def description(self) -> Description:
        text = "".join(self._lines("GET", MODEL_ROUTE))
        with suppress(ValidationError):
            if (description := Description.model_validate_json(text)).version == VERSION:
                return description
        raise BanisterError(
            f"{self.address} does not answer as this version of Banister's plug-in does; "
            "install the same version on both sides"
        )

    def reports(self, order: Order) -> Generator[Report]:
        """The reports as they come. Closing this makes the server stop writing."""
        with closing(self._lines("POST", ROWS_ROUTE, order.model_dump_json())) as lines:
            for message in map(_LINE.validate_json, lines):
                if isinstance(message, Failure):
                    raise Unavailable(f"the server at {self.address} failed: {message.error}")
                yield message

    def _lines(self, method: str, route: str, body: str | None = None) -> Generator[str]:
        url, headers = self.address + route, {"Content-Type": "application/json"}
        for pause in *PAUSES, None:
            self.requests += 1
            try:
                with self._client.stream(method, url, content=body, headers=headers) as response:
                    if response.status_code == 200:
                        for line in response.iter_lines():
                            pause = None  # What has been given out cannot be given again.
                            yield line
                        return
                    if pause is None or response.status_code not in _BUSY:
                        raise self._refusal(response)
            except httpx.HTTPError as error:
                if pause is None or isinstance(error, httpx.ReadTimeout):
                    raise Unavailable(
                        f"cannot reach the server at {self.address}: {error!r}"
                    ) from None
            time.sleep(pause)

    def _refusal(self, response: httpx.Response) -> BanisterError:
        status, server = response.status_code, f"the server at {self.address}"
        if status in (401, 403):
            return BanisterError(f"{server} wants its key: pass api_key=, or set {KEY_VARIABLE}")
        if status in (404, 405):
            return BanisterError(
                f"{server} does not have Banister's plug-in. Install Banister beside it, and start "
                "SGLang with --grammar-backend banister, or vLLM with VLLM_PLUGINS=banister and "
                "--logits-processors banister.integrations.vllm.rows:Rows"
            )
        if response.has_redirect_location:
            place = self._without_key(response.headers["location"])
            return BanisterError(f"{server} redirects to {place}; give the final address")
        response.read()
        try:
            reason = self._without_key(Failure.model_validate_json(response.content).error)
        except ValidationError:
            reason = self._without_key(response.text)[:300]
        kind = Unavailable if status >= 500 or status in (409, *_BUSY) else BanisterError
        return kind(f"{server} answered {status}: {reason}")

    def _without_key(self, text: str) -> str:
        """A gateway may quote the request that it refuses, and errors reach logs and clients."""
        return text.replace(self._key, "[key]") if self._key else text
