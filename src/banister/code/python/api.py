"""The names that code may use: what the catalogs have, less what the user leaves out."""

import difflib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from banister.code.python.catalog import Catalog, Name


@dataclass(frozen=True)
class Api:
    packages: tuple[str, ...]
    catalogs: Mapping[str, Catalog]
    """By top-level package."""
    excluded: frozenset[str]
    allows_deprecated: bool
    installed: frozenset[str]
    """The top-level packages whose names come from the installed version, not from a list."""

    def watches(self, module: str) -> bool:
        return module.partition(".")[0] in self.catalogs

    def covers(self, name: Name) -> bool:
        return any(f"{name}.".startswith(f"{package}.") for package in self.packages)

    def has(self, name: Name) -> bool | None:
        """What `hasattr` finds, whatever is left out. None if that depends on other imports."""
        for step in name.steps():
            if (status := self._catalog(step).status(step)) in ("missing", "submodule"):
                return False if status == "missing" else None
        return True

    def objection(
        self, name: Name, imported: Collection[str] | None = None
    ) -> tuple[Name, str] | None:
        """The first step of `name` that may not be used, and why.

        `imported` holds the modules that the code imports, once they are all known.
        """
        for step in name.steps() if self.covers(name) else ():
            status = self._catalog(step).status(step)
            if status == "missing":
                return step, f"{step} does not exist"
            if str(step) in self.excluded:
                return step, f"{step} is excluded"
            if status == "deprecated" and not self.allows_deprecated:
                return step, f"{step} is deprecated"
            # Any other submodule that the code imports may import this one in turn.
            alone = imported is not None and not any(
                module.startswith(f"{step.module}.") for module in imported
            )
            if status == "submodule" and alone:
                return step, f"{step} must be imported before it is used"
        return None

    def can_extend(self, name: Name) -> bool:
        """Whether the last step of `name`, which may be empty, is the start of an allowed one."""
        *_, parent, _ = name.steps()
        if not self.covers(parent):
            return True
        if self.objection(parent) is not None:
            return False
        start = str(name).rpartition(".")[2]
        members = self._catalog(parent).members(parent) if start else None
        return members is None or any(
            self.objection(_renamed(name, member)) is None
            for member in members
            if member.startswith(start)
        )

    def similar(self, name: Name) -> Iterator[str]:
        """Allowed names that are spelled nearly as `name` is."""
        if len(steps := name.steps()) > 1:
            members = self._catalog(name).members(steps[-2]) or ()
            last = str(name).rpartition(".")[2]
            for member in difflib.get_close_matches(last, members, cutoff=0.75):
                if self.objection(other := _renamed(name, member)) is None:
                    yield str(other)

    def _catalog(self, name: Name) -> Catalog:
        return self.catalogs[name.module.partition(".")[0]]


def _renamed(name: Name, last: str) -> Name:
    if name.attributes:
        return Name(name.module, (*name.attributes[:-1], last))
    return Name(f"{name.module.rpartition('.')[0]}.{last}")
