"""Every use that a finished Python text makes of imported names, by Python's scope rules."""

import ast
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from banister.code.python.catalog import Name

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Use(NamedTuple):
    name: Name
    nodes: list[ast.expr | ast.stmt | ast.alias]
    """Where the last steps of the name are written, one node each."""


@dataclass
class _Scope:
    parent: "_Scope | None" = None
    kind: type = ast.Module
    # For each variable, when it was bound, and to which import if to any.
    bindings: dict[str, list[tuple[int, Name | None]]] = field(default_factory=dict)
    outer_variables: set[str] = field(default_factory=set)


class Uses:
    """A variable means what it was last bound to before the use, or else what it is first bound to.

    Binding None does not count: that is how code marks an optional import as absent.
    """

    def __init__(self, tree: ast.Module, aliases: Mapping[str, Name]) -> None:
        self.imported: set[str] = set()
        self.starred: list[Name] = []
        self._aliases = aliases
        self._time = 0
        self._found: list[Use | tuple[int, _Scope, str, list[ast.Attribute]]] = []
        # An explicit stack, since a long sum is a deep tree.
        pending: list[tuple[ast.AST, _Scope]] = [(tree, _Scope())]
        while pending:
            self._time += 1
            pending += reversed(list(self._visit(*pending.pop())))

    def __iter__(self) -> Iterator[tuple[Use, bool]]:
        """Each use, and whether it is one only if a star import supplies its first name."""
        for found in self._found:
            if isinstance(found, Use):
                yield found, False
                continue
            time, scope, variable, chain = found
            attributes = tuple(link.attr for link in chain)
            bindings = _bindings(scope, variable)
            if bindings:
                earlier = [binding for binding in bindings if binding[0] < time]
                root = (earlier or bindings[:1])[-1][1]
            else:
                root = self._aliases.get(variable)
            if root is not None:
                yield Use(Name(root.module, root.attributes + attributes), list(chain)), False
            elif not bindings and self.starred:
                yield Use(Name(self.starred[-1].module, (variable, *attributes)), list(chain)), True

    def _visit(self, node: ast.AST, scope: _Scope) -> Iterator[tuple[ast.AST, _Scope]]:
        """Notes what `node` itself binds or uses, and gives its children in running order."""
        children: Iterable[ast.AST | None] = ast.iter_child_nodes(node)
        match node:
            case ast.Import() | ast.ImportFrom():
                self._import(node, scope)
                return
            case ast.Attribute():
                chain: list[ast.Attribute] = []
                while isinstance(node, ast.Attribute):
                    chain.insert(0, node)
                    node = node.value
                if isinstance(node, ast.Name):
                    self._found.append((self._time, scope, node.id, chain))
                children = [node]
            case ast.Name(ctx=ast.Store()):
                self._bind(scope, node.id)
            case ast.arg():
                self._bind(scope, node.arg)
                return
            case ast.Global() | ast.Nonlocal():
                scope.outer_variables.update(node.names)
            case ast.Assign(targets=[ast.Name()], value=ast.Constant(value=None)):
                return
            case ast.Assign():
                children = [node.value, *node.targets]
            case ast.AnnAssign():
                children = [node.annotation, node.value, node.target]
            case ast.For() | ast.AsyncFor():
                children = [node.iter, node.target, *node.body, *node.orelse]
            case ast.NamedExpr():
                yield node.value, scope
                while scope.parent and issubclass(scope.kind, _Comprehension):
                    scope = scope.parent
                children = [node.target]
            case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)):
                self._bind(scope, name)
            case ast.MatchStar(name=str(name)) | ast.MatchMapping(rest=str(name)):
                self._bind(scope, name)
            case _ if isinstance(node, _Function | ast.ClassDef | _Comprehension):
                outside, children = _split(node)
                yield from ((child, scope) for child in outside if child is not None)
                if hasattr(node, "name"):
                    yield ast.Name(node.name, ast.Store()), scope
                scope = _Scope(scope, type(node))
        yield from ((child, scope) for child in children if child is not None)

    def _import(self, node: ast.Import | ast.ImportFrom, scope: _Scope) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                name, top = Name(alias.name), alias.name.partition(".")[0]
                self._bind(scope, alias.asname or top, name if alias.asname else Name(top))
            elif node.level or node.module is None:
                self._bind(scope, alias.asname or alias.name)
                continue
            elif alias.name == "*":
                self.starred.append(name := Name(node.module))
            else:
                name = Name(node.module, (alias.name,))
                self._bind(scope, alias.asname or alias.name, name)
            self.imported.add(str(name))
            self._found.append(
                Use(name, [alias] if isinstance(node, ast.Import) else [node, alias])
            )

    def _bind(self, scope: _Scope, variable: str, name: Name | None = None) -> None:
        while scope.parent and variable in scope.outer_variables:
            scope = scope.parent
            while scope.parent and variable not in scope.bindings:
                scope = scope.parent
        scope.bindings.setdefault(variable, []).append((self._time, name))


def _split(
    node: _Function | ast.ClassDef | _Comprehension,
) -> tuple[list[ast.AST | None], list[ast.AST | None]]:
    """The children that run outside the node's scope, and those that run inside it."""
    if isinstance(node, ast.ClassDef):
        return [*node.decorator_list, *node.bases, *node.keywords], [*node.body]
    if isinstance(node, _Comprehension):
        first, *later = node.generators
        results = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        return [first.iter], [first.target, *first.ifs, *later, *results]
    parameters = [each for each in ast.iter_child_nodes(node.args) if isinstance(each, ast.arg)]
    outside: list[ast.AST | None] = [*node.args.defaults, *node.args.kw_defaults]
    if isinstance(node, ast.Lambda):
        return outside, [*parameters, node.body]
    outside += [*node.decorator_list, *(each.annotation for each in parameters), node.returns]
    return outside, [*parameters, *node.body]


def _bindings(scope: _Scope, variable: str) -> list[tuple[int, Name | None]]:
    """Those of the nearest scope that binds `variable`. A class's are hidden from its methods."""
    each: _Scope | None = scope
    while each is not None:
        if variable in each.bindings and (each is scope or each.kind is not ast.ClassDef):
            return each.bindings[variable]
        each = each.parent
    return []
