"""Every use that a finished Python text makes of imported names, by Python's scope rules."""

import ast
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from banister.code.python.catalog import Name

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
# When a variable was bound, and to which import or assigned expression, if to any.
_Binding = tuple[int, Name | ast.expr | None]


class Use(NamedTuple):
    name: Name
    nodes: list[ast.expr | ast.stmt | ast.alias]
    """Where the last steps of the name are written, one node each."""
    starred: bool = False
    """It is a use only if a star import supplies its first name."""


@dataclass
class _Scope:
    parent: "_Scope | None" = None
    kind: type = ast.Module
    bindings: dict[str, list[_Binding]] = field(default_factory=dict)
    outer_variables: set[str] = field(default_factory=set)


class _Mention(NamedTuple):
    time: int
    scope: _Scope
    variable: ast.Name
    chain: list[ast.Attribute]


class Uses:
    """A variable means what it was last bound to before the use, or else what it is first bound to.

    Binding None does not count: that is how code marks an optional import as absent. An assigned
    chain is followed if it is the variable's only binding.
    """

    def __init__(
        self, tree: ast.Module, aliases: Mapping[str, Name], skipped: Container[ast.AST] = ()
    ) -> None:
        self.found: list[Use] = []
        self.imported: set[str] = set()
        self.meanings: dict[ast.AST, Name] = {}
        """For each imported name and each whole chain on one."""
        self._aliases = aliases
        self._star: Name | None = None
        self._time = 0
        self._assigned: dict[ast.AST, ast.expr] = {}
        self._mentions: list[Use | _Mention] = []
        # An explicit stack, since a long sum is a deep tree.
        pending: list[tuple[ast.AST, _Scope]] = [(tree, _Scope())]
        while pending:
            self._time += 1
            node, scope = pending.pop()
            if node not in skipped:
                pending += reversed(list(self._visit(node, scope)))
        for mention in self._mentions:
            if use := mention if isinstance(mention, Use) else self._resolved(mention):
                self.found.append(use)
                if not use.starred:
                    self.meanings[use.nodes[-1]] = use.name

    def _resolved(self, mention: _Mention) -> Use | None:
        time, scope, variable, chain = mention
        attributes = tuple(link.attr for link in chain)
        if bindings := _bindings(scope, variable.id):
            earlier = [binding for binding in bindings if binding[0] < time]
            root = (earlier or bindings[:1])[-1][1]
            if isinstance(root, ast.expr):
                root = self.meanings.get(root) if len(bindings) == 1 else None
        elif (root := self._aliases.get(variable.id)) is None and self._star is not None:
            return Use(
                Name(self._star.module, (variable.id, *attributes)), [variable, *chain], True
            )
        return root and Use(Name(root.module, root.attributes + attributes), [variable, *chain])

    def _visit(self, node: ast.AST, scope: _Scope) -> Iterator[tuple[ast.AST, _Scope]]:
        """Notes what `node` itself binds or uses, and gives its children in running order."""
        children: Iterable[ast.AST | None] = ast.iter_child_nodes(node)
        match node:
            case ast.Import() | ast.ImportFrom():
                self._import(node, scope)
                return
            case ast.Name(ctx=ast.Store()):
                self._bind(scope, node.id, self._assigned.get(node))
            case ast.Attribute() | ast.Name():
                chain: list[ast.Attribute] = []
                while isinstance(node, ast.Attribute):
                    chain.insert(0, node)
                    node = node.value
                if isinstance(node, ast.Name):
                    self._mentions.append(_Mention(self._time, scope, node, chain))
                    return
                children = [node]
            case ast.arg():
                self._bind(scope, node.arg)
                return
            case ast.Global() | ast.Nonlocal():
                scope.outer_variables.update(node.names)
            case ast.Assign(targets=[ast.Name()], value=ast.Constant(value=None)):
                return
            case ast.Assign():
                self._assigned.update(dict.fromkeys(node.targets, node.value))
                children = [node.value, *node.targets]
            case ast.AnnAssign(target=ast.Name(), value=None):
                children = [node.annotation]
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
                self._star = name = Name(node.module)
            else:
                name = Name(node.module, (alias.name,))
                self._bind(scope, alias.asname or alias.name, name)
            self.imported.add(str(name))
            self._mentions.append(
                Use(name, [alias] if isinstance(node, ast.Import) else [node, alias])
            )

    def _bind(self, scope: _Scope, variable: str, value: Name | ast.expr | None = None) -> None:
        while scope.parent and variable in scope.outer_variables:
            scope = scope.parent
            while scope.parent and variable not in scope.bindings:
                scope = scope.parent
        scope.bindings.setdefault(variable, []).append((self._time, value))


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


def _bindings(scope: _Scope, variable: str) -> list[_Binding]:
    """Those of the nearest scope that binds `variable`. A class's are hidden from its methods."""
    each: _Scope | None = scope
    while each is not None:
        if variable in each.bindings and (each is scope or each.kind is not ast.ClassDef):
            return each.bindings[variable]
        each = each.parent
    return []
