"""Settings shared by every test."""

import os
import re
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

# Tests run on several workers at once; a thread pool in each would only make them fight for cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Ray lowers its workers' priority, and beside other tests they would hardly run.
os.environ.setdefault("RAY_worker_niceness", "0")
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")

# Property tests draw the same cases on every run, and none is timed: a first call may compile.
settings.register_profile(
    "banister",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("banister")

# What the "test" extra has beyond "test-core". `make test` installs it all, and so skips nothing.
OPTIONAL = """
    accelerate anyio fastapi gguf httpx huggingface_hub jinja2 joblib llama_cpp llguidance openai
    peft playwright prometheus_client psutil pyarrow ray rdkit safetensors sentencepiece starlette
    tokenizers torch transformers uvicorn
"""
ABSENT = {module for module in OPTIONAL.split() if find_spec(module) is None}


@pytest.fixture(autouse=True)
def ample_grace(monkeypatch):
    """Whether a text is closed after a timeout must not depend on the machine's speed."""
    monkeypatch.setattr("banister.deadlines.GRACE", 60)


def skip_if_for_an_absent_module(error):
    """Knows Python's own error, and the one that Banister raises for a missing extra."""
    named = re.search(r"No module named '(\w+)|extra \((\w+) is not installed", str(error))
    if named and (module := named[1] or named[2]) in ABSENT:
        pytest.skip(f"needs {module}")


class Module(pytest.Module):
    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            skip_if_for_an_absent_module(error)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except Exception as error:
        skip_if_for_an_absent_module(error)
        raise


pytest_runtest_setup = pytest_runtest_call
