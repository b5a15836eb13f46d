"""Which names a package has, wherever that knowledge comes from."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from banister.decoding.options import BadArgument

# A "submodule" can be imported, but is no attribute of its package until it has been.
Status = Literal["present", "submodule", "deprecated", "missing"]


class Name(NamedTuple):
    """A module as `import` names it, and a chain of attributes on it."""

    module: str
    attributes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ".".join((self.module, *self.attributes))

    def child(self, attribute: str) -> "Name":
        return Name(self.module, (*self.attributes, attribute))

    def steps(self) -> list["Name"]:
        """Each name on the way from the top package to this one."""
        parts = self.module.split(".")
        modules = [Name(".".join(parts[:count])) for count in range(1, len(parts) + 1)]
        counts = range(1, len(self.attributes) + 1)
        return modules + [Name(self.module, self.attributes[:count]) for count in counts]


class Catalog(Protocol):
    """It is asked about a name only if the steps before that name exist."""

    def status(self, name: Name) -> Status: ...

    def members(self, name: Name) -> Sequence[str] | None:
        """All that may follow `name` and a dot, and perhaps more. None if it cannot be listed."""


class ListedCatalog:
    """The names of a list. Anything may follow a name that has no members in the list."""

    def __init__(self, package: str, names: str | os.PathLike[str] | Iterable[str]) -> None:
        listed = _read(Path(names)) if isinstance(names, str | os.PathLike) else list(names)
        for name in listed:
            if not (isinstance(name, str) and all(map(str.isidentifier, name.split(".")))):
                raise BadArgument(f"{name!r} in the list of names is not a dotted name")
        roots = {name.partition(".")[0] for name in listed}
        if len(roots) != 1:
            raise BadArgument(
                f"the list must hold names that all start with {package}, or all with one alias"
            )
        self._members: dict[str, dict[str, None]] = {}
        for name in listed:
            parent = package.partition(".")[0]
            for part in name.split(".")[1:]:
                self._members.setdefault(parent, {})[part] = None
                parent += f".{part}"

    def status(self, name: Name) -> Status:
        parent, _, last = str(name).rpartition(".")
        return "present" if last in self._members.get(parent, (last,)) else "missing"

    def members(self, name: Name) -> Sequence[str] | None:
        return list(self._members.get(str(name), ())) or None


def _read(file: Path) -> list[str]:
    """A JSON list, or one name a line."""
    try:
        text = file.read_text(encoding="utf-8-sig")
        return list(json.loads(text)) if text.lstrip().startswith("[") else text.split()
    except (OSError, ValueError) as error:
        raise BadArgument(f"cannot read the names in {file}: {error}") from None
