"""Requests as llama.vim, llama.vscode and Continue build them, and replies as they read them."""

import json
import re

import httpx
import pytest

from benchmarks.common.reciter import reciter
from benchmarks.speed.keystrokes import request
from tests.app.scripted import noisy_denoiser, serving

ABOVE = ["import os", "", "", "def count_the_rows_of(table_of_rows):", "    rows = table_of_rows"]
TYPED = "    return len("
VIM = request(ABOVE, TYPED, ["", "def other():", "    pass"], [])
VSCODE = {name: VIM[name] for name in VIM.keys() - {"stop"}} | {"n_cmpl": 3, "top_p": 0.99}
WARMING = {
    "id_slot": 0,
    "input_prefix": "",
    "input_suffix": "",
    "prompt": "",
    "n_predict": 0,
    "temperature": 0.0,
    "samplers": [],
    "stream": False,
    "cache_prompt": True,
    "t_max_prompt_ms": 1,
    "t_max_predict_ms": 1,
    "response_fields": [""],
    "input_extra": [{"text": "LIMIT = 3\n", "time": [12, 34], "filename": "limits.py"}],
}
CONTINUE = {"stream": True, "temperature": 0.01, "stop": ["<fim_prefix>", "/src/", "```"]}
BEFORE = "\n".join([*ABOVE, TYPED])


@pytest.fixture(scope="module")
def seen():
    return []


@pytest.fixture(scope="module")
def web(seen):
    model = reciter(f"{TYPED}rows)\n\ndef other():\n    pass\n", seen.append)
    with serving(model) as address, httpx.Client(base_url=address, timeout=300) as client:
        yield client


def events(response):
    lines = (line.removeprefix("data: ") for line in response.text.split("\n\n"))
    return [json.loads(line) for line in lines if line not in ("", "[DONE]")]


def test_llama_vim_gets_the_fields_that_it_names(web):
    fields = ["content", "timings/prompt_n", "timings/predicted_per_second", "tokens_cached"]
    response = web.post("/infill", json=VIM | {"response_fields": [*fields, "no/such"]})
    assert re.search(r'"content"\s*:"', response.text)
    assert list(response.json()) == fields
    assert response.json()["content"] == "rows)"
    assert response.json()["timings/prompt_n"] == len(BEFORE)


def test_llama_vscode_gets_three_fills_with_the_likeliest_first(web):
    replies = web.post("/infill", json=VSCODE).json()
    assert [each["index"] for each in replies] == [0, 1, 2]
    assert replies[0]["content"] == "rows)"
    assert all("def" not in each["content"] for each in replies)


def test_a_warming_request_reads_the_start_of_the_next_prompt(web, seen):
    seen.clear()
    assert web.post("/infill", json=WARMING).json() == {}
    web.post("/infill", json=VIM | {"input_extra": WARMING["input_extra"]})
    assert b"limits.py\nLIMIT = 3\n" in seen[0]
    assert seen[1] == seen[0] + BEFORE.encode()


@pytest.mark.parametrize(
    ("path", "hint"),
    [
        ("/infill?language=python", {}),
        ("/infill", {"language": "python", "stop": ["```"]}),
        ("/infill", {"filename": "rows.py"}),
        ("/infill", {"input_extra": [{"filename": "rows.py", "text": "\n".join([*ABOVE, TYPED])}]}),
    ],
)
def test_a_known_language_keeps_the_file_parsing(web, path, hint):
    hasty = VIM | hint | {"n_predict": 3}
    reply = web.post(path, json=hasty).json()
    assert (reply["content"], reply["banister"]["warnings"]) == ("ro)", [])
    broken = hasty | {"input_suffix": VIM["input_suffix"] + "def cut(\n"}
    reply = web.post(path, json=broken).json()
    assert reply["content"] == "ro)"
    assert "not valid python" in reply["banister"]["warnings"][0]


def test_llama_vim_can_instruct(web):
    chat = {"model": "", "id_slot": 1, "stop": [], "cache_prompt": True}
    messages = [{"role": "system", "content": "Edit."}, {"role": "user", "content": ""}]
    warming = {"samplers": [], "n_predict": 0, "stream": False, "response_fields": [""]}
    asking = {"min_p": 0.1, "temperature": 0.1, "samplers": ["min_p", "temperature"]}
    for fields, start in (warming, ""), (asking, TYPED):
        reply = web.post("/v1/chat/completions", json=chat | fields | {"messages": messages})
        assert reply.json()["choices"][0]["message"]["content"][: len(TYPED)] == start


def test_continue_gets_a_fill_for_markers_that_the_model_lacks(web):
    prompt = f"<fim_prefix>{BEFORE}<fim_suffix>)\n<fim_middle>"
    response = web.post("/completion", json=CONTINUE | {"prompt": prompt, "n_predict": 4096})
    assert "".join(event["content"] for event in events(response)) == "rows"


def test_any_other_prompt_is_continued(web):
    reply = web.post("/completion", json={"prompt": TYPED, "stop": ["\n"], "mirostat": 0}).json()
    assert reply["content"] == "rows)"
    assert web.post("/completion", json={"prompt": "a", "mirostat": 2}).status_code == 400


def test_mistrals_route_answers_as_a_chat(web):
    body = {"model": "test", "prompt": BEFORE, "suffix": ")\n", "max_tokens": 4096}
    chunks = events(web.post("/v1/fim/completions", json=body | CONTINUE))
    assert "".join(chunk["choices"][0]["delta"]["content"] for chunk in chunks) == "rows"
    [choice] = web.post("/v1/fim/completions", json=body).json()["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == ("rows", "stop")


def test_a_diffusion_model_fills_too():
    with serving(noisy_denoiser()) as address:
        warmed = httpx.post(f"{address}/infill", json=WARMING, timeout=300)
        reply = httpx.post(f"{address}/infill", json=VIM | {"n_predict": 4}, timeout=300).json()
    assert warmed.status_code == 200
    assert reply["text"] == BEFORE + reply["content"] + VIM["input_suffix"]
