"""The manual's Python examples run, and its links lead somewhere.

A page's examples run in order and share their names. One that cannot run here has a line
`<!-- not run: reason -->` above it, and is only compiled.
"""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLE = re.compile(r"^(<!-- not run: .+ -->\n+)?```python\n((?s:.*?))^```$", re.MULTILINE)
CODE = re.compile(r"^```(?s:.*?)^```$|`[^`\n]+`", re.MULTILINE)
LOCAL_LINK = re.compile(r"\]\((?!\w+:)([^)#\s]+)")


def read(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(read(page))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = ModuleType("example")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    text = read(page)
    for example in EXAMPLE.finditer(text):
        lines_above = "\n" * text.count("\n", 0, example.start(2))
        code = compile(lines_above + example[2], page, "exec")
        if not example[1]:
            exec(code, vars(module))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = LOCAL_LINK.findall(CODE.sub("", read(page)))
    assert [target for target in targets if not (page.parent / target).exists()] == []
