"""The playground's Python, curl and command line, run as they stand."""

import json
import shutil
import subprocess

import httpx
import pytest

import banister
from benchmarks.common import toy_models as toys
from tests.app.scripted import serving

AWKWARD = "- it's \"$HOME\" `x` \\n '''\né\\"
REQUESTS = [
    {"prompt": AWKWARD, "structured_outputs": {"schema": '{\n"enum": ["it\'s", "b\\\\", 1.5]\n}'}},
    {"prompt": "a\nb", "structured_outputs": {"choices": ["-a", "$b", "c d"]}, "method": "mask"},
    {"structured_outputs": {"regex": r"[a-z]{6}\$"}, "temperature": 1, "seed": 3, "max_tokens": 9},
    {
        "fragments": ["a'\n", "\n"],
        "prompt": "x",
        "structured_outputs": {"lark": r"start: /a'\s\d\s/"},
    },
]
# Prints its arguments, with a lasting file in place of each pipe.
SPY = """banister() { for each; do
  if [[ $each == /dev/fd/* ]]; then cat "$each" > "${each##*/}"; each=${each##*/}; fi
  printf '%s\\0' "$each"
done; }
"""

pytestmark = pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")


@pytest.fixture(scope="module")
def model():
    model = banister.Model.from_causal(toys.random_rows(len(toys.BYTES), 0), toys.BYTES)
    model.name = "my/model"
    return model


@pytest.fixture(scope="module")
def address(model):
    with serving(model) as address:
        yield address


def bash(script):
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("body", REQUESTS)
def test_each_form_gives_the_pages_answer(address, model, body, run, monkeypatch):
    body = {"max_tokens": 8, "method": "mask"} | body
    stream = httpx.post(f"{address}/playground/events", json=body, timeout=300).text
    started, *_, done = (json.loads(line[6:]) for line in stream.split("\n\n") if line)
    snippets, printed = started["snippets"], []

    reply = json.loads(bash(snippets["curl"].replace("curl", "curl --noproxy '*'", 1)))
    assert reply.get("choices", [reply])[0]["text"] == done["text"]

    monkeypatch.setattr(banister, "load", lambda *_, **__: model)
    exec(snippets["python"], {"print": printed.append})
    assert printed == [done["text"]]

    assert run(*bash(SPY + snippets["command"]).split("\0")[:-1]).out.decode() == done["text"]


def test_they_load_the_model_by_its_own_name_and_keep_the_seed(address):
    body = {"structured_outputs": {"regex": "a"}, "temperature": 0, "seed": 7}
    stream = httpx.post(f"{address}/playground/events", json=body, timeout=300).text
    snippets = json.loads(stream.split("\n\n")[0][6:])["snippets"]
    assert "load('my/model')" in snippets["python"] and "grammar, seed=7)" in snippets["python"]
    assert "--model my/model" in snippets["command"] and "--seed 7" in snippets["command"]
