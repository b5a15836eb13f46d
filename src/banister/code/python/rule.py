"""The rule behind `python_api`."""

import ast
import os
import re
import warnings
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

from banister.code.python.api import Api
from banister.code.python.catalog import Catalog, ListedCatalog, Name
from banister.code.python.guards import Guards
from banister.code.python.installed import InstalledCatalog
from banister.code.python.scanner import LineStart, scan
from banister.code.python.uses import Use, Uses
from banister.code.rule import CodeConstraint, CodeRule, Fault
from banister.decoding.options import BadArgument


def python_api(
    package: str,
    *more: str,
    deprecated: bool = True,
    exclude: Iterable[str] = (),
    names: str | os.PathLike[str] | Iterable[str] | None = None,
    aliases: Mapping[str, str] | None = None,
    run: bool | None = None,
    timeout: float = 120.0,
) -> CodeConstraint:
    """Python source in which every attribute chain on these packages exists.

    With `deprecated=False` deprecated names are left out, as are the dotted names in `exclude`.
    `names` is a list, or a file with one, that stands in for a package that is not installed.
    `aliases` gives imports that lie outside the text, such as {"np": "numpy"}. The package is
    imported, in a child process, only for what reading it cannot tell; `run` makes that always or
    never. `timeout` bounds each answer of that process.
    """
    packages = (package, *more)
    for each in packages:
        if not (isinstance(each, str) and all(map(str.isidentifier, each.split(".")))):
            raise BadArgument(f"{each!r} is not a name that can be imported")
    tops = {each.partition(".")[0] for each in packages}
    catalogs: dict[str, Catalog]
    if names is None:
        catalogs = {
            top: InstalledCatalog(top, run=run, deprecated=deprecated, timeout=timeout)
            for top in tops
        }
    elif more:
        raise BadArgument("a list of names is for one package; join several with all_of")
    else:
        catalogs = dict.fromkeys(tops, ListedCatalog(package, names))
    excluded = frozenset([exclude] if isinstance(exclude, str) else exclude)
    api = Api(packages, catalogs, excluded, deprecated, frozenset(tops if names is None else ()))
    for name in (*excluded, *(aliases or {}).values()):
        if not api.watches(name):
            raise BadArgument(f"{name!r} must be a full name that starts with {package}")
    for each in packages:
        if objection := api.objection(Name(each)):
            raise BadArgument(objection[1])
    return CodeConstraint.of("python", ApiRule(api, aliases or {}))


class ApiRule(CodeRule):
    def __init__(self, api: Api, aliases: Mapping[str, str]) -> None:
        self._api = api
        self._aliases = {top: Name(top) for top in api.catalogs}
        for alias, dotted in aliases.items():
            top, *attributes = dotted.split(".")
            self._aliases[alias] = Name(top, tuple(attributes))
        # Whole lines that were found in order, so that a prefix costs only its last line.
        self._resumable: deque[tuple[str, LineStart]] = deque(maxlen=64)

    def can_continue(self, prefix: str) -> bool:
        start = next(
            (position for lines, position in self._resumable.copy() if prefix.startswith(lines)),
            LineStart(0, self._aliases),
        )
        allowed, position = scan(self._api, prefix, start)
        if position is not start:
            self._resumable.appendleft((prefix[: position.offset], position))
        return allowed

    def fault(self, text: str) -> Fault | None:
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(text.removeprefix("\ufeff"))
        except SyntaxError as error:
            return Fault(_offset(text, error.lineno or 1, 0), error.msg)
        except (ValueError, RecursionError, MemoryError) as error:
            return Fault(None, f"Python cannot parse this text: {error}")
        uses = Uses(tree, self._aliases)
        if skipped := Guards(self._api, uses.meanings).unreached(tree):
            uses = Uses(tree, self._aliases, skipped)
        for use in uses.found:
            objection = self._api.objection(use.name, None if use.starred else uses.imported)
            if objection is None:
                continue
            step, problem = objection
            if use.starred and len(step.attributes) == 1 and not self._api.has(step):
                continue
            if other := next(self._api.similar(step), None):
                problem += f"; {other} is allowed"
            return Fault(_place(text, use, step), problem)
        return None


def _place(text: str, use: Use, step: Name) -> int:
    """Where `step` of a use is written."""
    from_end = len(use.name.steps()) - len(step.steps())
    node: Any = use.nodes[max(len(use.nodes) - 1 - from_end, 0)]
    if isinstance(node, ast.Attribute):
        return _offset(text, node.end_lineno or 1, node.end_col_offset or 0) - len(node.attr)
    return _offset(text, node.lineno, node.col_offset)


def _offset(text: str, line: int, column: int) -> int:
    """The character at a place of the ast module, whose columns count UTF-8 bytes."""
    starts = [
        int(text.startswith("\ufeff")),
        *(end.end() for end in re.finditer(r"\r\n?|\n", text)),
    ]
    start = starts[min(line, len(starts)) - 1]
    return start + len(text[start:].encode()[:column].decode(errors="ignore"))
