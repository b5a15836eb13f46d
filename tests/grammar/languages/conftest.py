import shutil

import pytest

from benchmarks.conformance.parsers import LANGUAGES, ROOT

_INSTALLED = {
    "cpp": shutil.which("g++"),
    "rust": shutil.which("rustfmt"),
    "typescript": shutil.which("node") and (ROOT / "node_modules" / "typescript").exists(),
}


@pytest.fixture
def parser(name):
    """The real parser of the language called `name`."""
    if not _INSTALLED.get(name, True):
        pytest.skip(f"the parser of {name} is not installed")
    return LANGUAGES[name]
