"""The rules on imports that import-linter's contracts in pyproject.toml cannot state."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


def test_there_is_no_cycle_even_through_a_folders_init():
    graph = grimp.build_graph("banister", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "banister.app.cli" in TopologicalSorter(imports).static_order()  # Raises at a cycle.


def test_the_benchmarks_import_nothing_from_the_tests():
    sources = {path: path.read_text(encoding="utf-8") for path in BENCHMARKS.rglob("*.py")}
    importing = re.compile(r"^\s*(from|import) tests\b", re.MULTILINE)
    assert sources
    assert [path.name for path, text in sources.items() if importing.search(text)] == []
