"""Each example, on a model that prefers an answer which the real tool refuses."""

import runpy
import shutil

import pytest

from tests.code.support import ROOT, needs_typescript, scripted


def example(name):
    return runpy.run_path(str(ROOT / "examples" / name))


def test_python_api():
    found = example("python_api.py")
    head = found["HEAD"]
    model = scripted({head + "¦product¦([2, 3])": 0.9, head + "¦prod¦([2, 3])": 0.1})
    variables = {}
    exec(found["write"](model), variables)
    assert variables["result"] == 6


def test_query():
    end = "¦ FROM¦ singer¦ WHERE¦ age¦ >¦ 50"
    model = scripted({f"SELECT¦ artist{end}": 0.9, f"SELECT¦ name{end}": 0.1})
    found = example("query.py")["write"].__globals__
    found["QUESTION"] = []  # The scripted model reads no prompt.
    assert found["write"](model).endswith("[('Iris',)]")


@needs_typescript
def test_typescript():
    found = example("typescript.py")
    head = found["HEAD"]
    model = scripted({head + "¦ text¦;¦\n}": 0.9, head + "¦ text¦.length¦;¦\n}": 0.1})
    assert found["write"](model) == head + " text.length;\n}"


@pytest.mark.skipif(not shutil.which("rustc"), reason="needs rustc")
def test_rust():
    found = example("rust_check.py")
    head, tail = found["FRAGMENTS"]
    model = scripted({f"{head}¦x¦ + ¦y¦{tail}": 0.9, f"{head}¦a¦ + ¦b¦{tail}": 0.1})
    assert found["write"](model) == f"{head}a + b{tail}"
