"""The names of an installed package: read where reading is sure, and remembered on disk."""

import hashlib
import importlib.util
import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any, cast

import platformdirs

from banister.code.python.catalog import Name, Status
from banister.code.python.source import Source
from banister.code.worker import CHILDREN, ToolError, Worker


class InstalledCatalog:
    """With `run` None, what source cannot tell is asked of a child process that imports it.

    That is everything in a package with compiled modules, whose stubs list the names of every
    platform and leave out private ones.
    """

    def __init__(self, package: str, *, run: bool | None, deprecated: bool, timeout: float) -> None:
        places = _places(package)
        files = [file for place in places for file in _files(place)]
        compiled = not files or any(file.endswith(tuple(EXTENSION_SUFFIXES)) for file in files)
        self._run = True if run is None and compiled else run
        self._finds_deprecated = not deprecated
        self._source = Source(package, [place.parent for place in places])
        program = str(CHILDREN / "inspect_package.py")
        search_path = json.dumps([os.path.abspath(entry) for entry in sys.path])
        self._process = Worker(
            f"the import of {package}",
            [sys.executable, "-P", "-B", program, package, search_path],
            timeout,
        )
        own_files = [program, *_files(Path(__file__).parent)]
        stamps = [
            (file, (stat := os.stat(file)).st_mtime_ns, stat.st_size) for file in files + own_files
        ]
        digest = hashlib.sha256(repr((sys.version, sys.prefix, run, deprecated, stamps)).encode())
        self._file = platformdirs.user_cache_path("banister") / "api" / package / digest.hexdigest()
        self._answers: dict[str, Any] = {}
        # A line may be cut short by a kill, and the folder may be missing: both only lose time.
        with suppress(OSError):
            for line in self._file.read_bytes().splitlines():
                with suppress(ValueError):
                    self._answers.update(json.loads(line))

    def status(self, name: Name) -> Status:
        return cast(Status, self._remembered(self._status, name))

    def members(self, name: Name) -> Sequence[str] | None:
        return cast(list[str] | None, self._remembered(self._members, name))

    def _status(self, name: Name) -> Any:
        status, sure = ("missing", False) if self._run else self._source.status(name)
        if not sure and self._run is not False:
            status = self._process.ask(about="status", name=name)
        if status != "missing" and self._finds_deprecated and self._source.is_deprecated(name):
            return "deprecated"
        return status

    def _members(self, name: Name) -> Any:
        members, sure = (None, False) if self._run else self._source.members(name)
        if sure or self._run is False:
            return members
        return self._process.ask(about="members", name=name)

    def _remembered(self, question: Callable[[Name], Any], name: Name) -> Any:
        key = f"{question.__name__} {name.module}:{'.'.join(name.attributes)}"
        if key not in self._answers:
            self._answers[key] = question(name)
            with suppress(OSError):
                self._file.parent.mkdir(parents=True, exist_ok=True)
                with self._file.open("a") as file:
                    file.write("\n" + json.dumps({key: self._answers[key]}))
        return self._answers[key]


def _places(package: str) -> list[Path]:
    """The folders or the one file of a top-level package. A built-in module has none."""
    spec = importlib.util.find_spec(package)
    if spec is None:
        raise ToolError(
            f"the package {package!r} is not installed: install it, or give a file of its names"
        )
    if spec.submodule_search_locations:
        return list(map(Path, spec.submodule_search_locations))
    return [Path(spec.origin)] if spec.origin and spec.has_location else []


def _files(place: Path) -> list[str]:
    if place.is_file():
        return [str(place)]
    suffixes = (".py", ".pyi", *EXTENSION_SUFFIXES)
    return sorted(
        os.path.join(folder, name)
        for folder, _, names in os.walk(place)
        for name in names
        if name.endswith(suffixes)
    )
