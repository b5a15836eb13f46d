"""From a language file to rules. docs/internals/languages.md describes these files."""

from collections.abc import Callable, Hashable

from banister.engine.rules import Body, Call, Chain, Choice, Loop, Rules
from banister.grammar.languages.syntax import (
    Alternatives,
    Name,
    Node,
    Repeated,
    Series,
    read_definitions,
)
from banister.grammar.languages.tokens import Tokens

# The pairs (old, new) of the enclosing uses of `where`. A rule is built once for each context.
_Context = frozenset[tuple[str, str]]


def read_language(source: str, check: Callable[[str], str | None] | None = None) -> Rules:
    """The rules of a language file. Its author sees to it that any two tokens can be parted."""
    return _Loader(source).rules(check)


class _Loader:
    def __init__(self, source: str) -> None:
        self._definitions = read_definitions("LEAD: EMPTY\n" + source)
        self._tokens = Tokens(self._definitions)
        self._calls: dict[tuple[Name, _Context], Call] = {}
        self._unbuilt: list[tuple[Name, _Context]] = []

    def rules(self, check: Callable[[str], str | None] | None) -> Rules:
        start = self._body(Name("start"), frozenset())
        bodies: dict[Hashable, Body] = {}
        while self._unbuilt:
            use, context = self._unbuilt.pop()
            node = self._definitions[use.name].applied_to(use.arguments)
            bodies[self._calls[use, context].rule] = self._body(node, context)
        return Rules(start, bodies, check, separable=True)

    def _body(self, node: Node, context: _Context) -> Body:
        match node:
            case Series(parts):
                return Chain([self._body(part, context) for part in parts])
            case Alternatives(parts):
                return self._choice(parts, context)
            case Repeated(body, least, most):
                return Loop(self._body(body, context), least, most)
            case Name("EMPTY"):
                return Chain(())
            case Name("NOTHING"):
                return Choice(())
            case Name("bare", (inner,)):
                return self._body(
                    inner, _rebound(_rebound(context, "GAP", "EMPTY"), "LEAD", "EMPTY")
                )
            case Name("where", (inner, Name(old), Name(new))):
                return self._body(inner, _rebound(context, old, new))
        return self._choice((node,), context)

    def _choice(self, parts: tuple[Node, ...], context: _Context) -> Body:
        """One of `parts`, where those that are single tokens become one terminal."""
        renamed = dict(context)
        tokens = []
        bodies: list[Body] = []
        for part in parts:
            if isinstance(part, Name) and part.name in renamed:
                part = Name(renamed[part.name], part.arguments)
            if isinstance(part, Name) and part.name in ("EMPTY", "NOTHING", "bare", "where"):
                bodies.append(self._body(part, context))
            elif self._tokens.is_token(part):
                tokens.append(part)
            elif isinstance(part, Name):
                bodies.append(self._call(part, context))
            else:
                bodies.append(self._body(part, context))
        if tokens:
            lead, gap = (renamed.get(name, name) for name in ("LEAD", "GAP"))
            bodies.append(self._tokens.terminal(lead, tokens, gap))
        return bodies[0] if len(bodies) == 1 else Choice(bodies)

    def _call(self, use: Name, context: _Context) -> Call:
        if (use, context) not in self._calls:
            self._calls[use, context] = Call((use.name, len(self._calls)))
            self._unbuilt.append((use, context))
        return self._calls[use, context]


def _rebound(context: _Context, old: str, new: str) -> _Context:
    kept = frozenset(pair for pair in context if pair[0] != old)
    return kept if old == new else kept | {(old, new)}
