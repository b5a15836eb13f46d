"""`Rules` as plain data, so that a grammar from any notation can go to a server.

They are a table of nodes, each after its parts. The late check and the watch are code, and stay
with the client. The engine's kernels trust their input, so unpacking checks all of it.
"""

import json
from collections.abc import Callable
from dataclasses import fields
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from banister.engine.regex import Automaton, ByteSet, Literal, Regex
from banister.engine.rules import Bag, Body, Call, Rules, children_first
from banister.errors import GrammarError

# Loading rules holds up a server's engine, so it takes none that are larger.
MAX_PACKED_LENGTH = 2_000_000
# Kernels follow the parts of a regex by recursion.
_MAX_REGEX_DEPTH = 1000
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in get_args(Body)}
_COUNTS = "least", "most"
_LISTS = "parts", "required", "optional"


def pack_rules(rules: Rules) -> str:
    nodes = children_first([rules.start, *rules.bodies.values()])
    places = {node: place for place, node in enumerate(nodes)}
    numbers = {name: number for number, name in enumerate(rules.bodies)}

    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [places[part] for part in value]
        return places[value] if isinstance(value, Body) else value

    def row(node: Body) -> list[Any]:
        match node:
            case Call():
                return [numbers[node.rule]]
            case Literal():
                return [node.data.hex()]
            case ByteSet():
                return [f"{node.bits:064x}"]
            case Automaton():
                return [node.edges.ravel().tolist(), node.final.astype(int).tolist()]
        return [plain(getattr(node, field.name)) for field in fields(node)]

    table = [[type(node).__name__, *row(node)] for node in nodes]
    bodies = plain(list(rules.bodies.values()))
    return json.dumps([table, places[rules.start], bodies, rules.separable], separators=(",", ":"))


def unpack_rules(packed: str) -> Rules:
    try:
        _require(len(packed) <= MAX_PACKED_LENGTH, "they are too long")
        table, start, bodies, separable = json.loads(packed)
        reader = _Reader(len(bodies))
        for kind, *values in table:
            reader.add(_KINDS[kind], values)
        named: dict[Any, Body] = dict(enumerate(map(reader.node, bodies)))
        return Rules(reader.node(start), named, separable=bool(separable))
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise GrammarError(f"the packed rules are malformed: {error}") from None


class _Reader:
    def __init__(self, rules: int) -> None:
        self._rules = rules
        self._nodes: list[Any] = []
        self._depths: dict[Body, int] = {}

    def node(self, place: Any) -> Any:
        return self._nodes[_count(place)]

    def add(self, kind: Any, values: list[Any]) -> None:
        parts: list[Any] = []

        def part(place: Any) -> Any:
            parts.append(self.node(place))
            return parts[-1]

        node: Body
        if kind is Call:
            node = Call(_count(values[0], below=self._rules))
        elif kind is Literal:
            node = Literal(bytes.fromhex(*values))
        elif kind is ByteSet:
            node = ByteSet(_count(int(values[0], 16), below=1 << 256))
        elif kind is Automaton:
            node = _automaton(*values)
        else:
            named = zip(fields(kind), values, strict=True)
            node = kind(*[_field(field.name, value, part) for field, value in named])
        if isinstance(node, Regex):
            _require(all(isinstance(each, Regex) for each in parts), "a regex holds a rule")
            self._depths[node] = 1 + max(map(self._depths.__getitem__, parts), default=0)
            _require(self._depths[node] <= _MAX_REGEX_DEPTH, "a regex is nested too deeply")
        _require(not isinstance(node, Bag) or isinstance(node.separator, Regex), "no separator")
        self._nodes.append(node)


def _field(name: str, value: Any, part: Callable[[Any], Any]) -> Any:
    if value is None and name in ("most", "other"):
        return None
    if name in _LISTS:
        return [part(place) for place in value]
    return _count(value) if name in _COUNTS else part(value)


def _automaton(numbers: list[int], flags: list[int]) -> Automaton:
    edges: NDArray[np.int32] = np.array(numbers, np.int32).reshape(-1, 4)
    final = np.array(flags, np.bool_).reshape(-1)
    source, low, high, target = edges.T.astype(np.int64)
    inside = (edges >= 0).all() and (np.maximum(source, target) < len(final)).all()
    ordered = ((256 * source + low)[1:] > (256 * source + high)[:-1]).all()
    _require(final.any() and inside and ordered and ((low <= high) & (high < 256)).all(), "edges")
    return Automaton(edges, final)


def _count(value: Any, below: float = np.inf) -> int:
    _require(type(value) is int and 0 <= value < below, f"{value!r:.40} is out of range")
    return int(value)


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)
