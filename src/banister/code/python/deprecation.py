"""The ways in which source marks a whole definition as deprecated."""

import ast
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

_NOTICE = re.compile(r"^\.\. deprecated::|\Adeprecated\b", re.MULTILINE | re.IGNORECASE)
_HEADING = re.compile(r"^(?:-{3,}|={3,})$", re.MULTILINE)
_MARK = re.compile(r"(?:\w+\.)*_?deprecated?")

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def is_deprecated(found: Any) -> bool:
    """For a Griffe object. A notice under a heading is about one part, such as an argument."""
    if found.docstring and _NOTICE.search(_HEADING.split(found.docstring.value)[0]):
        return True
    if not (found.is_function or found.is_class):
        return False
    path = found.path.removeprefix(f"{found.module.path}.").split(".")
    for suffix in (".py", ".pyi"):
        overloads = _definitions(found.filepath.with_suffix(suffix), path)
        if overloads and all(map(_is_marked, overloads)):
            return True
    return False


def _definitions(file: Path, path: list[str]) -> list[_Definition]:
    if not file.exists():
        return []
    body, found = _statements(file, file.stat().st_mtime_ns), []
    for name in path:
        found = [each for each in body if isinstance(each, _Definition) and each.name == name]
        body = found[-1].body if found else []
    return found


@lru_cache(maxsize=32)
def _statements(file: Path, _version: int) -> list[ast.stmt]:
    try:
        return ast.parse(file.read_bytes()).body
    except SyntaxError:  # A stub may be written for a later Python.
        return []


def _is_marked(definition: _Definition) -> bool:
    """By a decorator, or by a warning that every call gives."""
    decorators = (getattr(each, "func", each) for each in definition.decorator_list)
    calls = (each.value for each in definition.body if isinstance(each, ast.Expr))
    return any(_MARK.fullmatch(ast.unparse(each)) for each in decorators) or any(
        isinstance(call, ast.Call)
        and ast.unparse(call.func).endswith("warn")
        and "DeprecationWarning" in ast.unparse(call)
        for call in calls
    )
