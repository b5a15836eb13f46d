"""Branches that the installed version never takes. They may name what only other versions have."""

import ast
import importlib.metadata
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from banister.code.python.api import Api
from banister.code.python.catalog import Name

_MISSING_NAME_ERRORS = frozenset({"AttributeError", "ImportError", "ModuleNotFoundError"})
_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


def may_guard(words: list[str]) -> bool:
    """Whether a line of these words may open a statement that has such a branch."""
    if words[:1] == ["except"]:
        return not _MISSING_NAME_ERRORS.isdisjoint(words)
    return words[:1] in (["if"], ["elif"]) and any(
        word == "hasattr" or "version" in word.lower() for word in words
    )


class Guards:
    def __init__(self, api: Api, meanings: Mapping[ast.AST, Name]) -> None:
        self._api = api
        self._meanings = meanings

    def unreached(self, tree: ast.Module) -> set[ast.AST]:
        return {skipped for node in ast.walk(tree) for skipped in self._skipped_by(node)}

    def _skipped_by(self, statement: ast.AST) -> Iterator[ast.AST]:
        if isinstance(statement, ast.If) and (truth := self._truth(statement.test)) is not None:
            yield from statement.orelse if truth else statement.body
        elif isinstance(statement, ast.Try) and all(map(self._only_looks_up, statement.body)):
            for handler in statement.handlers:
                caught = getattr(handler.type, "elts", [handler.type])
                if any(getattr(each, "id", None) in _MISSING_NAME_ERRORS for each in caught):
                    yield handler

    def _only_looks_up(self, statement: ast.stmt) -> bool:
        """Then it cannot fail, since the names in it are checked."""
        match statement:
            case ast.Import(names=names) | ast.ImportFrom(names=names):
                return all(map(self._watched, names))
            case ast.Expr(value=value) | ast.Assign(targets=[ast.Name()], value=value):
                return self._watched(value) is not None
        return False

    def _watched(self, node: ast.AST) -> Name | None:
        name = self._meanings.get(node)
        return name if name is not None and self._api.covers(name) else None

    def _truth(self, test: ast.expr) -> bool | None:
        """None if it depends on more than the installed version."""
        match test:
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return None if (truth := self._truth(operand)) is None else not truth
            case ast.BoolOp(op=op, values=values):
                return _joined(set(map(self._truth, values)), decisive=isinstance(op, ast.Or))
            case ast.Call(func=ast.Name(id="hasattr"), args=[owner, ast.Constant(value=str(last))]):
                name = self._watched(owner)
                return None if name is None else self._api.has(name.child(last))
            case ast.Compare(left=left, ops=ops, comparators=others):
                truths = set(map(self._compared, [left, *others], ops, others))
                return _joined(truths, decisive=False)
        return None

    def _compared(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> bool | None:
        compare = _COMPARISONS.get(type(op))
        for subject, bound, order in ((left, right, 1), (right, left, -1)):
            if compare and (limit := _stated(bound)) and (version := self._installed(subject)):
                # The code may hold all of the version's numbers, or only as many as it compares.
                forms = (version, version[: len(limit)])
                truths = {compare(*(form, limit)[::order]) for form in forms}
                return truths.pop() if len(truths) == 1 else None
        return None

    def _installed(self, node: ast.expr) -> tuple[int, ...]:
        """For `np.__version__` or a variable such as `numpy_version`, bare or parsed by a call."""
        node = _unwrapped(node)
        for package in self._api.installed:
            if self._meanings.get(node) == Name(package, ("__version__",)) or (
                isinstance(node, ast.Name) and node.id.lower().strip("_") == f"{package}_version"
            ):
                return _version_of(package)
        return ()


def _joined(truths: set[bool | None], *, decisive: bool) -> bool | None:
    return decisive if decisive in truths else None if None in truths else not decisive


def _unwrapped(node: ast.expr) -> ast.expr:
    return node.args[0] if isinstance(node, ast.Call) and len(node.args) == 1 else node


def _stated(node: ast.expr) -> tuple[int, ...]:
    """The numbers of (2, 0), "2.0" or Version("2.0")."""
    match _unwrapped(node):
        case ast.Constant(value=str(text)):
            return _numbers(text)
        case ast.Tuple(elts=parts):
            return _numbers(".".join(map(ast.unparse, parts)))
    return ()


def _numbers(version: str) -> tuple[int, ...]:
    release = re.match(r"[0-9]{1,9}(\.[0-9]{1,9})*", version)
    return tuple(map(int, release[0].split("."))) if release else ()


@cache
def _version_of(package: str) -> tuple[int, ...]:
    distributions = importlib.metadata.packages_distributions().get(package)
    return _numbers(importlib.metadata.version(distributions[0])) if distributions else ()
