"""The server over real sockets, with scripted models."""

import gc
import json
import os
import re
import socket
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock
from urllib.parse import urlsplit

import anyio
import httpx
import openai
import pytest

from banister.app.server.service import pauses
from banister.compiling.compiler import Compiler
from banister.compiling.sources import Source
from benchmarks.common.reciter import reciter
from tests.app.scripted import SLIP, chooser, serving, wait_until

SCRIPT = "one, two. three"
HI = [{"role": "user", "content": "hi"}]
CHAT = "/v1/chat/completions"
TAG = {"type": "structural_tag", "format": {"type": "const_string", "value": "tag"}}

# The client marks /v1/completions as deprecated, but editors still call it.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")


class Gate:
    """Holds the pass that reads `text` until it is opened."""

    def __init__(self):
        self.text = None
        self.reached, self.opened = threading.Event(), threading.Event()
        self.seen = []

    def close_at(self, text):
        self.text = text
        self.reached.clear()
        self.opened.clear()

    def __call__(self, text):
        self.seen.append(text)
        if self.text and text.endswith(self.text):
            self.reached.set()
            assert self.opened.wait(60)
        if text.startswith(b"crash"):
            raise RuntimeError("a secret of the server's")


@pytest.fixture(scope="module")
def site():
    gate = Gate()
    settings = {"max_active": 4, "max_queue": 1, "max_body": 20_000, "max_tokens": 300}
    with serving(reciter(SCRIPT, gate), **settings) as address:
        yield address, gate


@pytest.fixture
def gate(site):
    site[1].seen.clear()
    yield site[1]
    site[1].opened.set()


@pytest.fixture(scope="module")
def web(site):
    with httpx.Client(base_url=site[0], timeout=300, trust_env=False) as client:
        yield client


@pytest.fixture(scope="module")
def client(site):
    with openai.OpenAI(base_url=f"{site[0]}/v1", api_key="none", max_retries=0) as client:
        yield client


def metric(web, name):
    return float(re.search(rf"^banister_{name} (\S+)$", web.get("/metrics").text, re.M)[1])


def tool(name, **properties):
    parameters = {"type": "object", "properties": properties, "required": [*properties]}
    parameters["additionalProperties"] = False
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def function(**fields):
    return {"type": "function", "function": {"name": "f", **fields}}


def test_models_and_health(client, web):
    assert [model.id for model in client.models.list()] == ["test"]
    assert client.models.retrieve("test").id == "test"
    assert web.get("/health").json() == {"status": "ok"}
    with pytest.raises(openai.NotFoundError):
        client.chat.completions.create(model="other", messages=HI)


def test_free_text_with_usage_and_finish_reasons(client):
    whole = client.chat.completions.create(model="test", messages=HI)
    assert (whole.choices[0].message.content, whole.choices[0].finish_reason) == (SCRIPT, "stop")
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (3, len(SCRIPT))
    cut = client.chat.completions.create(model="test", messages=HI, max_completion_tokens=3)
    assert (cut.choices[0].message.content, cut.choices[0].finish_reason) == ("one", "length")


@pytest.mark.parametrize(("stop", "expected"), [("o. t", "one, tw"), ("three!", SCRIPT)])
def test_stop_strings(client, stop, expected):
    request = {"model": "test", "prompt": ">", "stop": stop, "n": 2, "temperature": 0}
    assert [each.text for each in client.completions.create(**request).choices] == [expected] * 2
    chunks = [chunk.choices[0] for chunk in client.completions.create(**request, stream=True)]
    assert "".join(chunk.text for chunk in chunks if chunk.index == 1) == expected


@pytest.mark.parametrize(
    ("path", "body"), [(CHAT, {"messages": HI}), ("/v1/completions", {"prompt": "Count: "})]
)
def test_a_stopped_answer_counts_its_prompt(web, path, body):
    whole, stopped = (web.post(path, json={**body, "stop": stop}).json() for stop in (None, "two"))
    assert stopped["usage"]["completion_tokens"] == len("one, two")
    assert stopped["usage"]["prompt_tokens"] == whole["usage"]["prompt_tokens"] > 0


def test_requests_for_one_costly_constraint_leave_room_for_others():
    costly, cheap, started = Source("regex", "costly"), Source("regex", "cheap"), []

    async def compile_apart(order):
        started.append(order[0])
        if order[0] == costly:
            await anyio.sleep_forever()

    async def ask():
        compiler = Compiler(timeout=1)
        compiler._compile_apart = compile_apart
        async with anyio.create_task_group() as requests:
            for source in [costly] * 8 + [cheap]:
                requests.start_soon(compiler.compile, source, None)
            await anyio.wait_all_tasks_blocked()
            requests.cancel_scope.cancel()

    anyio.run(ask)
    assert started == [costly, cheap]


def test_a_long_constraint_is_kept_once_it_has_come_twice():
    started = []

    async def compile_apart(order):
        started.append(order[0].text[0])

    async def ask():
        compiler = Compiler(timeout=1)
        compiler._compile_apart = compile_apart
        for letter in "aabcdbeabd":
            await compiler.compile(Source("regex", letter * 100_000), None)

    anyio.run(ask)
    assert "".join(started) == "abcdbed"


def test_what_a_long_collection_kept_is_set_aside_and_later_collected(monkeypatch):
    class Cycle:
        def __init__(self):
            self.own = self

    monkeypatch.setattr(pauses, "_LONG_COLLECTION", -1)
    monkeypatch.setattr(pauses, "time", clock := Mock(thread_time=float, monotonic=float))
    cycle = Cycle()
    is_alive = weakref.ref(cycle)
    gc.callbacks.append(freezer := pauses.Freezer())
    try:
        gc.collect()
        del cycle
        gc.collect()
        assert is_alive()
        clock.monotonic = lambda: 3600
        gc.collect()
        assert not is_alive()
    finally:
        gc.callbacks.remove(freezer)
        gc.unfreeze()


@pytest.mark.parametrize(
    ("fields", "pattern"),
    [
        ({"structured_outputs": {"regex": "[0-9]{3}"}}, "[0-9]{3}"),
        ({"structured_outputs": {"choice": ["up", "down"]}}, "up|down"),
        ({"structured_outputs": {"json": {"const": 7}}}, r"\s*7\s*"),
        ({"structured_outputs": {"json": '{"const": 7}'}}, r"\s*7\s*"),
        ({"structured_outputs": {"json_object": True}}, r"(?s)\s*\{.*\}\s*"),
        ({"structured_outputs": {"grammar": 'root ::= "g"'}}, "g"),
        ({"structured_outputs": {"grammar": 'start: "l"'}}, "l"),
        ({"response_format": {"type": "json_object"}}, r"(?s)\s*\{.*\}\s*"),
        ({"response_format": {"type": "json_schema", "schema": {"const": 7}}}, r"\s*7\s*"),
        ({"response_format": TAG}, "tag"),
        ({"structured_outputs": {"structural_tag": json.dumps(TAG)}}, "tag"),
        ({"structural_tag": json.dumps(TAG), "prediction": {"content": "x"}}, "tag"),
        ({"guided_regex": "a", "model": "", "cache_prompt": True, "min_tokens": 0}, "a"),
        ({"guided_regex": "a", "add_generation_prompt": True, "skip_special_tokens": True}, "a"),
        ({"structured_outputs": {"regex": "a", "json": None, "whitespace_pattern": None}}, "a"),
        ({"guided_regex": "old", "stream_options": {"include_usage": None}}, "old"),
        ({"grammar": 'root ::= "g"', "frequency_penalty": 0, "user": "u", "seed": None}, "g"),
    ],
)
def test_each_dialect_constrains(web, fields, pattern):
    reply = web.post(CHAT, json={"messages": HI, "max_tokens": 12, "n": 2, **fields}).json()
    assert [choice["index"] for choice in reply["choices"]] == [0, 1]
    assert all(re.fullmatch(pattern, choice["message"]["content"]) for choice in reply["choices"])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("path", "body"),
    [
        (CHAT, {"messages": HI}),
        ("/v1/completions", {"prompt": ">"}),
        ("/v1/completions", {"prompt": "o", "suffix": "e"}),
        ("/infill", {"input_prefix": "o", "input_suffix": "e"}),
    ],
)
def test_every_route_says_length_of_a_cut_answer(web, path, body, stream):
    body = {**body, "stream": stream, "structured_outputs": {"regex": "[a-z, .]+e"}}
    for max_tokens, reason in (4, "length"), (40, "stop"):
        reply = web.post(path, json={**body, "max_tokens": max_tokens}).text
        assert re.findall(r'"finish_reason": ?"(\w+)"', reply) == [reason]


def test_a_slip_that_the_draft_says_to_ignore_is_reported(web):
    for _ in "compiled", "remembered":
        reply = web.post(CHAT, json={"messages": HI, "json_schema": SLIP}).json()
        (warning,) = reply["choices"][0]["banister"]["warnings"]
        assert "tpye" in warning


def test_rank():
    model = chooser({"panda": 0.6, "panel": 0.1, "bear": 0.3})
    with serving(model) as address, httpx.Client(base_url=address, trust_env=False) as web:
        for asked in {"prompt": "?"}, {"messages": [{"role": "user", "content": "Which?"}]}:
            reply = web.post("/v1/rank", json={**asked, "choices": ["panel", "bear"]}).json()
            assert reply["text"] == "bear"
            assert reply["probabilities"] == pytest.approx({"bear": 0.75, "panel": 0.25}, abs=1e-3)
        refused = web.post("/v1/rank", json={"prompt": "?", "choices": ["a"], "guided_regex": "b"})
        assert "guided_regex" in refused.json()["error"]["message"]


def test_the_last_message_may_be_the_answers_start(client):
    request = {
        "model": "",
        "messages": [*HI, {"role": "assistant", "content": "one, t"}],
        "extra_body": {"continue_final_message": True, "add_generation_prompt": False},
    }
    assert client.chat.completions.create(**request).choices[0].message.content == "wo. three"
    chunks = client.chat.completions.create(**request, stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "wo. three"


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(
        "import httpx\n"
        "from tests.app.scripted import chooser, serving, uniform\n"
        "with serving(uniform()) as address:\n"
        "    url, body = address + '/v1/completions', {'prompt': 'a', 'guided_regex': 'b'}\n"
        "    reply = httpx.post(url, json=body, trust_env=False, timeout=300)\n"
        "print(reply.json()['choices'][0]['text'])\n"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"], capture_output=True, env=environment, timeout=500
    )
    assert done.stdout == b"b\n", done.stderr.decode()


def test_text_is_streamed_while_the_model_is_in_its_first_quarter():
    answer = json.dumps({"story": " ".join(map(str, range(33)))})
    schema = {"type": "object", "properties": {"story": {"type": "string"}}}
    gate = Gate()
    gate.close_at(answer[: len(answer) // 4].encode())
    with (
        serving(reciter(answer, gate)) as address,
        openai.OpenAI(base_url=f"{address}/v1", api_key="none", max_retries=0) as client,
    ):
        chunks = client.chat.completions.create(
            model="test",
            messages=HI,
            response_format={"type": "json_schema", "json_schema": {"name": "s", "schema": schema}},
            stream=True,
            stream_options={"include_usage": True},
        )
        first = next(text for chunk in chunks if (text := chunk.choices[0].delta.content))
        gate.opened.set()
        *rest, last = chunks
    assert first + "".join(chunk.choices[0].delta.content or "" for chunk in rest) == answer
    assert last.usage.completion_tokens == len(answer)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"logit_bias": {str(ord("t")): -100, "256": 10}}, "one, "),
        ({"stop_token_ids": [ord(".")]}, "one, two"),
        ({"frequency_penalty": 30, "logit_bias": {"256": 5}}, "one, tw"),
        ({"presence_penalty": 30, "logit_bias": {"256": 5}}, "one, tw"),
        ({"temperature": 50, "min_p": 0.9}, SCRIPT),
        ({"logit_bias": {"256": 30}, "min_tokens": 3}, "one"),
        ({"guided_regex": "[a-z, ]+wo.*", "stop": ["e,", ". "]}, "one, two"),
    ],
)
def test_sampling_fields_reach_the_model(web, fields, expected):
    reply = web.post("/v1/completions", json={"prompt": ">", **fields}).json()
    assert reply["choices"][0]["text"] == expected


@pytest.mark.parametrize("stream", [False, True])
def test_log_probabilities_of_a_completion(client, stream):
    reply = client.completions.create(model="test", prompt=">", logprobs=2, stream=stream)
    parts = [each.choices[0].logprobs for each in (reply if stream else [reply])]
    columns = [
        zip(part.text_offset, part.tokens, part.token_logprobs, part.top_logprobs, strict=True)
        for part in filter(None, parts)
    ]
    rows = [row for column in columns for row in column]
    assert [row[:2] for row in rows] == list(enumerate(SCRIPT))
    assert all(len(top) == 2 and top[token] == value > -1e-3 for _, token, value, top in rows)


def test_a_suffix_gives_a_fill_that_makes_the_whole_valid(client):
    request = {"model": "test", "prompt": "y = abs(", "suffix": ")\n", "max_tokens": 4}
    whole = {"structured_outputs": {"regex": r"y = abs\([0-9]\)\n"}}
    assert re.fullmatch(
        "[0-9]", client.completions.create(**request, extra_body=whole).choices[0].text
    )
    alone = {"structured_outputs": {"regex": "[0-9]$"}}
    with pytest.raises(openai.BadRequestError, match="scope"):
        client.completions.create(**request, extra_body=alone)
    fill = client.completions.create(**request, extra_body={**alone, "scope": "fill"})
    assert re.fullmatch("[0-9]", fill.choices[0].text)


def test_infill_with_one_hole_and_with_several(web):
    one = {"input_prefix": "a", "input_suffix": "c", "grammar": 'root ::= "abc"', "n_predict": 3}
    assert web.post("/infill", json=one).json()["content"] == "b"
    several = {"fragments": ["a", "c", "e"], "grammar": 'root ::= "abcde"'}
    reply = web.post("/infill", json=several).json()
    assert (reply["fills"], reply["text"]) == (["b", "d"], "abcde")
    lines = web.post("/infill", json={**several, "stream": True}).text.split("\n\n")
    *pieces, last = [json.loads(line.removeprefix("data: ")) for line in lines if line]
    assert [(piece["hole"], piece["content"]) for piece in pieces] == [(0, "b"), (1, "d")]
    assert last["stop"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "messages.0"),
        ({"temperature": "hot"}, "temperature"),
        ({"temperature": -1}, "temperature"),
        ({"n": 1000}, "n"),
        ({"max_tokens": 301}, "--max-tokens"),
        ({"steps": 10**9}, "--max-tokens"),
        ({"messages": [{"role": "user", "content": 0}]}, "messages.0.content"),
        ({"tool_choice": "any"}, "'any'"),
        ({"tool_choice": tool("absent")}, "absent"),
        ({"method": "best"}, "adaptive"),
        ({"logit_bias": {"one": 5}}, "logit_bias"),
        ({"verbosity": "low"}, "verbosity"),
        ({"response_format": {"type": "text", "format": TAG["format"]}}, "structural_tag"),
        ({"respons_format": {}}, "respons_format"),
        ({"response_format": {"type": "json_schema"}}, "json_schema"),
        ({"structured_outputs": {"regexp": "a"}}, "regexp"),
        ({"structured_outputs": {"regex": "("}}, "column"),
        ({"structured_outputs": {"regex": 1}}, "regex"),
        ({"structured_outputs": {"regex": "a", "choice": ["a"]}}, "one constraint"),
        ({"structured_outputs": {"regex": "aaa"}, "max_tokens": 2}, ""),
        ({"structured_outputs": {"json": {"type": "colour"}}}, "colour"),
        ({"tool_choice": "required"}, "tools"),
        ({"response_format": {"type": "json_object", "shema": {}}}, "shema"),
        ({"response_format": {"type": "text", "regex": "a"}}, "regex"),
        ({"structured_outputs": {"json_object": {"const": 1}}}, "json_object"),
        ({"structured_outputs": {"json": {}, "whitespace_pattern": " "}}, "max_blanks"),
        ({"structured_outputs": {"disable_any_whitespace": True}, "max_blanks": 2}, "contradicts"),
        ({"language": "json", "max_blanks": 0}, "only under a schema"),
        ({"json_schema": {}, "max_blanks": "few"}, "natural"),
        ({"json_schema": {"age": "integer"}}, "dict of types"),
        ({"tools": [tool("sound"), tool("broken", x={"$ref": "#/gone"})]}, "'broken'"),
        ({"tools": [function(parameters={"city": 3})]}, "city"),
        ({"tools": [function(input_schema={"type": "object"})]}, "input_schema"),
        ({"add_generation_prompt": False}, "continue_final_message"),
        ({"continue_final_message": True}, "assistant"),
        ({"check": "true"}, "check"),
        ({"api": "json"}, "api"),
    ],
)
def test_bad_requests_get_openai_shaped_errors(web, fields, message, stream):
    reply = web.post(CHAT, json={"messages": HI, "stream": stream, **fields})
    assert reply.status_code == 400
    assert reply.json()["error"].keys() == {"message", "type", "param", "code"}
    assert message in reply.json()["error"]["message"]


@pytest.mark.parametrize(
    ("path", "content", "status"),
    [
        (CHAT, b"{", 400),
        (CHAT, b"[]", 400),
        (CHAT, b"\xff", 400),
        (CHAT, b"[" * 9000, 400),
        (CHAT, b'{"messages": [{"role": "user", "content": "\\ud800"}]}', 400),
        (CHAT, b" " * 20_001, 413),
        ("/v1/completions", b'{"prompt": [999]}', 400),
        ("/infill", b"{}", 400),
        ("/nowhere", b"{}", 404),
        ("/health", b"{}", 405),
    ],
    ids=range(10),
)
def test_malformed_bodies(web, path, content, status):
    reply = web.post(path, content=content)
    assert (reply.status_code, reply.json()["error"]["type"]) == (status, "invalid_request_error")


def test_a_request_cannot_name_a_file(web, tmp_path):
    (tmp_path / "s.json").write_text('{"const": 1}')
    (tmp_path / "g.lark").write_text('A: "a"')
    for constraint in [
        {"json": {"$ref": (tmp_path / "s.json").as_uri()}},
        {"json": str(tmp_path / "s.json")},
        {"language": str(tmp_path / "g")},
        {"lark": f"%import {str(tmp_path).replace('/', '.')}.g.A\nstart: A"},
    ]:
        assert (
            web.post(CHAT, json={"messages": HI, "structured_outputs": constraint}).status_code
            == 400
        )


def test_a_fault_of_the_model_is_not_told_to_the_client(web):
    reply = web.post("/v1/completions", json={"prompt": "crash"})
    assert (reply.status_code, reply.json()["error"]["type"]) == (500, "server_error")
    assert "secret" not in reply.text


def test_requests_share_passes_and_the_queue_is_bounded(web, gate):
    passes, queries = metric(web, "passes_total"), metric(web, "pass_queries_total")
    gate.close_at(b"hi\n")
    with ThreadPoolExecutor(5) as pool:
        replies = [pool.submit(web.post, CHAT, json={"messages": HI}) for _ in range(5)]
        wait_until(lambda: metric(web, "requests_admitted") == 5)
        assert web.post(CHAT, json={"messages": HI}).status_code == 429
        gate.opened.set()
    assert {each.result().json()["choices"][0]["message"]["content"] for each in replies} == {
        SCRIPT
    }
    assert metric(web, "passes_total") - passes < metric(web, "pass_queries_total") - queries


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (CHAT, {}),
        (CHAT, {"stream": True}),
        ("/v1/rank", {"choices": [f"{SCRIPT}!", f"{SCRIPT}?", "one, three"]}),
    ],
)
def test_work_stops_when_the_client_leaves(site, web, gate, path, fields):
    gate.close_at(b"one,")
    body = json.dumps({"messages": HI, **fields})
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", urlsplit(site[0]).port)) as connection:
        connection.sendall((head + body).encode())
        assert gate.reached.wait(60)
    wait_until(lambda: metric(web, "requests_admitted") == 0)
    gate.opened.set()
    wait_until(lambda: metric(web, "requests_running") == 0)
    assert not any(b"two" in text for text in gate.seen)


def test_without_a_key_other_sites_pages_are_refused(site, web):
    assert web.get("/v1/models", headers={"Origin": site[0]}).status_code == 200
    assert web.get("/v1/models", headers={"Origin": "https://site.example"}).status_code == 403
    assert web.get("/v1/models", headers={"Host": "site.example:80"}).status_code == 403


def test_the_api_key_and_the_compile_limit():
    with (
        serving(reciter(SCRIPT), api_key="sesame", compile_timeout=0) as address,
        httpx.Client(base_url=address, timeout=300, trust_env=False) as web,
    ):
        assert web.get("/health").status_code == web.get("/").status_code == 200
        for headers in [{}, {"Authorization": "Bearer sesam"}, {"Authorization": b"Bearer \xe9"}]:
            assert web.get("/metrics", headers=headers).status_code == 401
            assert web.post(CHAT, json={"messages": HI}, headers=headers).status_code == 401
        web.headers["Authorization"] = "Bearer sesame"
        assert web.post(CHAT, json={"messages": HI}).status_code == 200
        refused = web.post(CHAT, json={"messages": HI, "guided_regex": "a"}).json()
        assert "--compile-timeout" in refused["error"]["message"]
