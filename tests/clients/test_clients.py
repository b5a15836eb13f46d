"""Client libraries, as they come and with their defaults, against a server on loopback.

`make test-clients` installs them in a folder of their own, and names it in BANISTER_CLIENTS.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.app.agent import PERSON, agent
from tests.app.scripted import serving

CLIENTS = os.environ.get("BANISTER_CLIENTS")
PROGRAMS = Path(__file__).with_name("programs")
WEATHER = "4 degrees in Oslo"
EXPECTED = {"person": PERSON, "loop": f"It is {WEATHER}.", "report": {"weather": WEATHER}}
# Some clients would send traces, or ask for their newest version, elsewhere.
QUIET = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "DO_NOT_TRACK": "1",
}

pytestmark = pytest.mark.skipif(not CLIENTS, reason="`make test-clients` runs these")


@pytest.fixture(scope="module")
def address():
    with serving(agent()) as address:
        yield address


@pytest.mark.parametrize("program", sorted(PROGRAMS.glob("with_*")), ids=lambda path: path.stem)
def test_a_structured_answer_and_a_tool_loop(address, program, tmp_path):
    clients = Path(CLIENTS).absolute()
    if program.suffix == ".py":
        command = [clients / "bin/python", program]
    else:
        # Node looks for packages beside the program.
        (tmp_path / "node_modules").symlink_to(clients / "node_modules")
        command = ["node", shutil.copy(program, tmp_path)]
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), **QUIET}
    environment |= {"OPENAI_BASE_URL": f"{address}/v1", "OPENAI_API_KEY": "unused"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr

    outcomes = dict(map(json.loads, done.stdout.splitlines()))
    assert outcomes == {errand: EXPECTED[errand.split()[0]] for errand in outcomes}
    for manner in "whole", "streamed":
        errands = {errand.split()[0] for errand in outcomes if manner in errand}
        assert errands > {"person"}
