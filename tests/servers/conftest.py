"""Run by `make test-servers`, which installs the servers. They are slow, so calls go together."""

from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from tests.servers import launching

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def pytest_addoption(parser):
    parser.addoption("--environments", type=Path, help="holds an environment for each server")
    parser.addoption("--data", type=Path, help="the folder of public data")


@pytest.fixture(scope="session")
def environments(pytestconfig):
    return pytestconfig.getoption("environments").absolute()


@pytest.fixture(scope="session")
def data(pytestconfig):
    return pytestconfig.getoption("data")


@pytest.fixture(scope="session")
def checkpoint():
    files = ["config.json", "generation_config.json", "model.safetensors", "tokenizer*.json"]
    return snapshot_download(MODEL, allow_patterns=files)


@pytest.fixture(scope="session")
def start(environments, checkpoint, tmp_path_factory):
    def start(host, *options, model=checkpoint, port=None):
        folder = tmp_path_factory.mktemp(host)
        return launching.running(host, environments, model, folder, *options, port=port)

    return start


@pytest.fixture(scope="session", params=["sglang", "vllm"])
def server(request, start):
    with start(request.param) as running:
        yield running
