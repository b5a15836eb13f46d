"""The manual's examples run, and what it links to and names exists.

A page's examples run in order in one folder, and the Python ones share their names. `make test`
runs the quick Python ones. `make test-docs` runs all, with the shell commands. A comment above an
example changes that:

    <!-- file: NAME -->       It is saved under that name.
    <!-- slow: REASON -->     Only `make test-docs` runs it.
    <!-- not run: REASON -->  Only its syntax is checked.

Benchmarks take public data and up to hours, so their commands too are only checked.
"""

import os
import re
import signal
import subprocess
import sys
import sysconfig
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType

import pytest

import banister
from benchmarks.common.llama_builds import gguf_file

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
RUN_ALL = bool(os.environ.get("BANISTER_ALL_EXAMPLES"))

EXAMPLE = re.compile(
    r"^(?:<!-- (?P<mark>file|slow|not run): (?P<detail>.+) -->\n+)?"
    r"```(?P<language>\w+)\n(?P<code>(?s:.*?))^```$",
    re.MULTILINE,
)
BLOCK = re.compile(r"^```(?s:.*?)^```$", re.MULTILINE)
LOCAL_LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)")
BENCHMARK = re.compile(r"(?:`|benchmarks\.)((?:answers|conformance|papers|speed)\.(?!csv)[a-z_]+)")
MAKE_TARGET = re.compile(r"(?:^|`)make ([a-z-]+)(?=`| +#| [A-Z]+=|$)", re.MULTILINE)
# The tests' environment has every extra, so the steps that set one up do nothing.
SHELL = "set -e; pip() { :; }; make() { :; }\n"


def read(path):
    return path.read_text(encoding="utf-8")


def over(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def links(page):
    prose = re.sub(r"`[^`\n]+`", "", BLOCK.sub("", read(page)))
    return [
        ((page.parent / path).resolve() if path else page, anchor)
        for path, anchor in LOCAL_LINK.findall(prose)
    ]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def load_once():
    return cache(banister.load)


@pytest.fixture
def names(load_once, tmp_path, monkeypatch):
    """The globals of a page's examples, which run as in a user's project."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(banister, "load", load_once)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    (tmp_path / "node_modules").symlink_to(ROOT / "node_modules")
    module = ModuleType("example")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    return vars(module)


@contextmanager
def serving(script):
    """Keeps a server up for the page's later examples, from when it has printed its address."""
    with subprocess.Popen(
        ["bash", "-c", script], stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as server:
        printed = ""
        while "API at" not in printed:
            line = server.stderr.readline()
            assert line, f"the server did not start:\n{printed}"
            printed += line
        try:
            yield
        finally:
            os.killpg(server.pid, signal.SIGTERM)
            server.communicate()


def run_shell(script, servers):
    if "model.gguf" in script and not Path("model.gguf").exists():
        Path("model.gguf").symlink_to(gguf_file("HuggingFaceTB/SmolLM2-135M-Instruct", "F32"))
    if "banister serve" in script:
        servers.enter_context(serving(SHELL + script))
    else:
        subprocess.run(["bash", "-c", SHELL + script], check=True)


@over([page for page in PAGES if EXAMPLE.search(read(page))])
def test_examples_run(page, names):
    text = read(page)
    with ExitStack() as servers:
        for example in EXAMPLE.finditer(text):
            mark, detail, language, code = example.groups()
            if mark == "file":
                Path(detail).write_text(code, encoding="utf-8")
            if language == "python":
                lines_above = "\n" * text.count("\n", 0, example.start("code"))
                program = compile(lines_above + code, page, "exec")
                if not mark or (mark == "slow" and RUN_ALL):
                    exec(program, names)
            elif language == "sh":
                subprocess.run(["bash", "-n", "-c", code], check=True)
                if RUN_ALL and mark in (None, "slow") and "-m benchmarks." not in code:
                    run_shell(code, servers)


@over(PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_index_links_to_every_page():
    index = DOCS / "README.md"
    assert set(DOCS.rglob("*.md")) - {target for target, _ in links(index)} == {index}


@over(PAGES)
def test_the_benchmarks_and_make_targets_that_a_page_names_exist(page):
    text = read(page)
    for module in BENCHMARK.findall(text):
        path = ROOT.joinpath("benchmarks", *module.split("."))
        assert path.is_dir() or path.with_suffix(".py").exists()
    targets = re.search(r"\.PHONY:(.+)", read(ROOT / "Makefile"))[1].split()
    assert set(MAKE_TARGET.findall(text)) <= set(targets)


def test_the_pages_that_the_source_names_exist():
    sources = [*ROOT.glob("src/**/*.py"), *ROOT.glob("benchmarks/**/*.py")]
    named = {name for source in sources for name in re.findall(r"docs/[\w/-]+\.md", read(source))}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []
