"""Errors in OpenAI's shape."""

import logging
from typing import Any

from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from banister.errors import BanisterError, GrammarError, LimitExceeded, Unavailable, Unsatisfiable

_CODES = {
    GrammarError: "invalid_constraint",
    Unsatisfiable: "unsatisfiable",
    LimitExceeded: "limit_exceeded",
}
_TYPES = {
    401: "authentication_error",
    429: "rate_limit_error",
    500: "server_error",
    502: "server_error",
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class ApiError(Exception):
    def __init__(
        self, status: int, message: str, code: str | None = None, param: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param

    @classmethod
    def of(cls, error: Exception) -> "ApiError":
        """What a client is told of `error`. The details of our own faults go only to the log."""
        match error:
            case ApiError():
                return error
            case Unavailable():
                logging.getLogger("uvicorn.error").error("%s", error)
                return cls(502, "the model's server failed; this server's log says why")
            case BanisterError():
                code = next(
                    (code for kind, code in _CODES.items() if isinstance(error, kind)), None
                )
                return cls(400, str(error), code)
            case ValidationError():
                first = error.errors()[0]
                param = ".".join(map(str, first["loc"])) or None
                unknown = first["type"] == "extra_forbidden"
                problem = "this server has no such parameter" if unknown else first["msg"]
                return cls(400, f"{param or 'body'}: {problem}", param=param)
            case HTTPException():
                return cls(error.status_code, error.detail)
        logging.getLogger("uvicorn.error").error("a request failed", exc_info=error)
        return cls(500, "the server failed; its log says why")

    def body(self) -> dict[str, Any]:
        message = str(self).encode(errors="backslashreplace").decode()
        kind = _TYPES.get(self.status, "invalid_request_error")
        return {"error": {"message": message, "type": kind, "param": self.param, "code": self.code}}

    def response(self) -> JSONResponse:
        return JSONResponse(self.body(), self.status, _HEADERS.get(self.status))
