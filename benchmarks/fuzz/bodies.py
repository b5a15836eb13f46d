"""Request bodies, sent to the application within this process. A status of 500 is a fault.

An input that starts with "{" is a body's own text. Any other is read as edits to a good request.
"""

import asyncio
import copy
import json
import logging
from collections.abc import Iterator
from functools import cache
from typing import Any

import httpx
from pydantic import BaseModel

from banister.app.server.application import create_app
from banister.app.server.settings import Settings
from benchmarks.common.reciter import reciter
from benchmarks.fuzz.values import ValueReader

_USER = {"role": "user", "content": [{"type": "text", "text": "a"}]}
_SCHEMA = {"type": "object", "properties": {"a": {"enum": [1]}}}
_FUNCTION = {"name": "f", "parameters": _SCHEMA}
_CALL = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
_TURNS = [
    {"role": "assistant", "tool_calls": [_CALL]},
    {"role": "tool", "tool_call_id": "a", "content": "b"},
]
_FORMAT = {"type": "json_schema", "json_schema": {"name": "a", "schema": _SCHEMA}}
_TAG = {"type": "tag", "begin": "a", "content": {"type": "regex", "pattern": "a"}, "end": "b"}
_ITEMS = [
    {"role": "user", "content": "a"},
    {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "a", "output": "b"},
]
_REQUESTS: list[tuple[str, dict[str, Any]]] = [
    ("/v1/chat/completions", {"messages": [_USER], "response_format": _FORMAT}),
    ("/v1/chat/completions", {"messages": [_USER], "stream": True, "logprobs": True}),
    (
        "/v1/chat/completions",
        {"messages": [_USER, *_TURNS], "tools": [{"type": "function", "function": _FUNCTION}]},
    ),
    (
        "/v1/chat/completions",
        {"messages": [_USER], "response_format": {"type": "structural_tag", "format": _TAG}},
    ),
    ("/v1/completions", {"prompt": "a", "structured_outputs": {"regex": "a+"}, "stop": ["b"]}),
    ("/v1/completions", {"prompt": "a", "suffix": "b", "logit_bias": {"1": 1}}),
    ("/v1/responses", {"input": _ITEMS, "tools": [{"type": "function", **_FUNCTION}]}),
    ("/v1/responses", {"input": "a", "text": {"format": {"type": "json_object"}}, "stream": True}),
    ("/v1/rank", {"prompt": "a", "choices": ["a", "b"]}),
    ("/v1/fim/completions", {"prompt": "a", "suffix": "b"}),
    ("/infill", {"input_prefix": "a", "input_suffix": "b", "input_extra": [{"text": "a"}]}),
    ("/completion", {"prompt": "a", "grammar": 'root ::= "a"'}),
    ("/playground/events", {"prompt": "a", "fragments": ["a", "b"]}),
]
_SCALARS = [None, True, False, 0, 1, 2, -1, 0.5, 1e308, 10**30, float("nan"), [], {}, _SCHEMA]
_SCALARS += ["", "a", "f", "1", "é", "\ud800", "\0", "{", "(", "json", "auto", "required", "none"]
_SCALARS += ["system", "assistant", "tool", "text", "function", "custom", "mask", "exact", "low"]
_SCALARS += ["sequence", "or", "any_text", "triggered_tags", "json_schema", "grammar", "lark"]


def _fields(kind: type[BaseModel]) -> Iterator[str]:
    for each in kind.__subclasses__():
        if each.__module__.startswith("banister.app.server"):
            yield from (field.alias or name for name, field in each.model_fields.items())
        yield from _fields(each)


_KEYS = sorted({*_fields(BaseModel), "regex", "choice", "json", "elements", "tags", "1", "x"})
SEEDS = [*(chr(index) for index in range(len(_REQUESTS))), json.dumps(_REQUESTS[0][1])]
WORDS = [f'"{key}":' for key in _KEYS]


def _containers(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        yield value
        for member in value.values() if isinstance(value, dict) else value:
            yield from _containers(member)


def _edited(data: bytes) -> tuple[str, bytes]:
    reader = ValueReader(data, _SCALARS)
    path, body = copy.deepcopy(reader.pick(_REQUESTS))
    for _ in range(reader.pick(range(4))):
        place = reader.pick([body, *_containers(body)])
        value = copy.deepcopy(reader.value(_KEYS, 6))
        if isinstance(place, list):
            place.insert(reader.pick([0, len(place)]), value)
        elif place and reader.pick([False, True]):
            del place[key := reader.pick(list(place))]
            place |= {} if value is None else {key: value}
        else:
            place[reader.pick(_KEYS)] = value
    return path, json.dumps(body).encode()


class _Failures(logging.Handler):
    """The server logs each error that it has no name for, also within a stream."""

    def emit(self, record: logging.LogRecord) -> None:
        _errors.append(record.exc_info[1] if record.exc_info else RuntimeError(record.getMessage()))


_errors: list[Any] = []
logging.getLogger("uvicorn.error").addHandler(_Failures(logging.ERROR))


@cache
def _client() -> tuple[asyncio.Runner, httpx.AsyncClient]:
    app = create_app(reciter("ab"), Settings(max_tokens=12, timeout=1, compile_timeout=300))
    transport = httpx.ASGITransport(app)
    return asyncio.Runner(), httpx.AsyncClient(transport=transport, base_url="http://localhost")


def run(data: bytes) -> None:
    is_text = data.startswith(b"{")
    path, body = (_REQUESTS[len(data) % len(_REQUESTS)][0], data) if is_text else _edited(data)
    (runner, client), headers = _client(), {"content-type": "application/json"}
    _errors.clear()
    response = runner.run(client.post(path, content=body, headers=headers))
    for error in _errors:
        error.add_note(f"{path} {body!r}")
        raise error
    assert response.status_code < 500, (path, body)
