"""A package's names as its source files and stubs tell them, without running anything."""

import ast
import re
import symtable
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from banister.code.python.catalog import Name, Status
from banister.code.python.deprecation import is_deprecated

# Code that makes or removes names in ways that reading cannot follow.
_DYNAMIC = re.compile(
    r"^\s*(def )?__getattr__\b|^del\b|\b(globals\(\)|exec\(|vars\(\)|sys\.modules\b)", re.MULTILINE
)
_MODULE_ATTRIBUTES = {
    *dir(ModuleType),
    *vars(ModuleType("")),
    "__file__",
    "__path__",
    "__cached__",
    "__builtins__",
}


class Reading(NamedTuple):
    members: list[str] | None
    sure: bool


class Source:
    def __init__(self, package: str, search_paths: Sequence[Path]) -> None:
        self._package = package
        self._search_paths = search_paths
        self._readings: dict[Name, Reading] = {}

    def status(self, name: Name) -> tuple[Status, bool]:
        """The status as far as reading tells, and whether that is sure."""
        *before, _ = name.steps()
        if not before:
            return "present", True
        members, sure = self._reading(before[-1])
        if name.attributes:
            found = members is None or name.attributes[-1] in members
        else:
            found = members is None or self._find(name) is not None
        if sure and name.attributes:
            sure = not _is_conditional(self._find(before[-1]), name.attributes[-1])
        if found and sure and before == [Name(self._package)] and name.attributes:
            target = self._find(name)
            if target is not None and target.is_module and target.path not in self._loaded:
                return "submodule", sure
        return "present" if found else "missing", sure

    def members(self, name: Name) -> Reading:
        """Also those under `if TYPE_CHECKING`, where Griffe puts what its `else` binds as well."""
        members, sure = self._reading(name)
        if members is not None and (found := self._find(name)).is_module:
            members = sorted({*members, *found.members})
        return Reading(members, sure)

    def _reading(self, name: Name) -> Reading:
        if name not in self._readings:
            self._readings[name] = self._read(self._find(name))
        return self._readings[name]

    def is_deprecated(self, name: Name) -> bool:
        found = self._find(name)
        return found is not None and is_deprecated(found)

    @cached_property
    def _modules(self) -> Any:
        import griffe

        # Griffe logs whatever it cannot follow; here that only makes a reading unsure.
        loader = griffe.GriffeLoader(search_paths=self._search_paths, allow_inspection=False)
        with griffe.logger.disable(), suppress(ImportError, griffe.LoadingError):
            loader.expand_wildcards(loader.load(self._package, try_relative_path=False))  # type: ignore[arg-type]
        return loader.modules_collection

    @cached_property
    def _loaded(self) -> set[str]:
        """The dotted names that importing the package may import."""
        loaded, pending = set(), [self._package]
        while pending:
            if (path := pending.pop()) not in loaded:
                loaded.add(path)
                pending.append(path.rpartition(".")[0])
                if (module := self._find(Name(path))) is not None:
                    aliases = (each for each in module.members.values() if each.is_alias)
                    pending += [*module.imports.values(), *(each.target_path for each in aliases)]
        return loaded

    def _find(self, name: Name) -> Any:
        """The definition of `name`, or None if it is not in the package's source."""
        import griffe

        try:
            found = self._modules
            for part in name.module.split("."):
                found = found.members[part]
            if not found.is_module:
                return None
            for attribute in name.attributes:
                found = found.final_target if found.is_alias else found
                found = _unshadowed(found, attribute)
            return found.final_target if found.is_alias else found
        except (KeyError, griffe.AliasResolutionError, griffe.CyclicAliasError):
            return None

    def _read(self, found: Any) -> Reading:
        if found is None:
            return Reading(None, False)
        if found.is_module:
            return _read_module(found)
        if _is_rebound(found):
            return Reading(None, False)
        if found.is_class:
            return _read_class(found)
        if found.is_function:
            plain = not found.decorators and not re.search(
                rf"\b{found.name}\.\w+ *=", found.module.source
            )
            return Reading(dir(_read_class), True) if plain else Reading(None, False)
        try:
            return Reading(dir(ast.literal_eval(str(found.value or "?"))), True)
        except (ValueError, SyntaxError, TypeError):
            return Reading(None, False)


def _unshadowed(parent: Any, attribute: str) -> Any:
    """After `from .sort import sort`, the attribute is the function, no longer its module."""
    found = parent.all_members[attribute]
    if parent.is_module and parent.imports.get(attribute) == f"{found.path}.{attribute}":
        return found.members[attribute]
    return found


def _is_conditional(owner: Any, attribute: str) -> bool:
    """Whether a module binds `attribute` in an indented block, or imports it from one that does."""
    import griffe

    member = owner.members.get(attribute) if owner.is_module else None
    with suppress(griffe.AliasResolutionError, griffe.CyclicAliasError):
        while member is not None and member.parent is not None and member.parent.is_module:
            line = (member.alias_lineno if member.is_alias else member.lineno) or 0
            if "".join(member.parent.lines[line - 1 : line])[:1].isspace():
                return True
            member = member.target if member.is_alias else None
    return False


def _is_rebound(found: Any) -> bool:
    """Whether the definition is one of several, such as a stand-in for a failed import."""
    bindings = re.findall(rf"(?m)^\s*(?:def |class |global ){found.name}\b", found.module.source)
    if found.is_attribute:
        bindings += re.findall(rf"\b{found.name}\b *(?::.*)?=", found.module.source)
    return found.parent.is_module and (len(bindings) > 1 or found.name in found.parent.imports)


def _read_module(module: Any) -> Reading:
    names = set(_MODULE_ATTRIBUTES)
    if not isinstance(module.filepath, Path):
        return Reading(sorted(names | set(module.members)), False)
    source = module.source
    names |= {
        name
        for name, member in module.members.items()
        if member.runtime and (name not in module.imports or _is_bound(name, module))
    }
    # Griffe passes over names that loops, `with` and unpacking bind.
    names |= _bound_names(source) - set(module.members)
    foreign_star = any(name.endswith("/*") for name in module.members)
    if foreign_star:
        return Reading(None, False)
    if "__getattr__" in names or "sys.modules" in source:
        names |= set(module.members)
    return Reading(sorted(names), module.filepath.suffix == ".py" and not _DYNAMIC.search(source))


def _is_bound(name: str, module: Any) -> bool:
    """What a stub imports for its annotations is not in the module, unless it is exported."""
    return name in (module.exports or ()) or bool(re.search(rf"\b{name}\b", module.source))


def _bound_names(source: str) -> set[str]:
    try:
        symbols = symtable.symtable(source.removeprefix("\ufeff"), "", "exec").get_symbols()
    except SyntaxError:
        return set()
    return {each.get_name() for each in symbols if each.is_assigned() or each.is_declared_global()}


def _read_class(found: Any) -> Reading:
    try:
        family = [found, *found.mro()]
    except ValueError:
        return Reading(None, False)
    if any(len(each.resolved_bases) < len(each.bases) or each.keywords for each in family):
        return Reading(None, False)
    names = [
        name
        for each in family
        for name, member in each.members.items()
        if member.is_alias or not member.is_attribute or member.labels != {"instance-attribute"}
    ]
    sure = not any(
        each.decorators or "__slots__" in each.members for each in family
    ) and not re.search(rf"\b{found.name}\.\w+ *=|setattr\(", found.module.source)
    return Reading(sorted({*names, *dir(type), "__weakref__"}), sure)
