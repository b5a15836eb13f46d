"""Union, intersection and difference of normal forms, with bounded growth.

Where an exact result would be too large, a larger set stands in for it and is marked loose. A
loose case is never subtracted, so the grammar can only err towards accepting, which the late check
makes good.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from banister.deadlines import check_deadline
from banister.grammar.schema import containers
from banister.grammar.schema.normal_form import (
    ANY_VALUE,
    EVERYTHING,
    NO_VALUE,
    WHOLE_KIND,
    Arrays,
    Case,
    Circular,
    Node,
    Objects,
    Shape,
    loosened,
)
from banister.grammar.schema.scalars.sets import Constants, Numbers, Strings

# How many cases of one kind a combinator may create; the parser follows them side by side.
MAX_CASES = 48
# Work is counted in members of the cases combined. Each subschema read adds to the allowance.
_BASE_ALLOWANCE, _ALLOWANCE_PER_SUBSCHEMA = 30_000, 20
# How far below a case we look to prove it empty.
_MAX_PROBE_DEPTH = 6


def union(shapes: Iterable[Shape]) -> Shape:
    """Lists of values are merged, and repeated cases dropped."""
    cases: dict[Hashable, Case] = {}
    listed: dict[Case, set[Any]] = {}
    for shape in shapes:
        for case in shape:
            if isinstance(case, Arrays | Objects):
                cases[id(case)] = case
            elif case.values is None:
                cases[case] = case
            else:
                listed.setdefault(case._replace(values=frozenset()), set()).update(case.values)
    merged = [*cases.values()]
    merged += [blank._replace(values=frozenset(values)) for blank, values in listed.items()]  # type: ignore[call-arg]
    whole = {type(case) for case in merged if case is WHOLE_KIND[type(case)]}
    return tuple(
        case
        for case in merged
        if type(case) not in whole or case is WHOLE_KIND[type(case)] or _has_annotations(case)
    )


def _has_annotations(case: Case) -> bool:
    if isinstance(case, Arrays | Objects):
        return case.seen is None or bool(case.seen or case.seen_by)
    return False


def _of_kind(shape: Shape, kind: type) -> Shape:
    return tuple(case for case in shape if type(case) is kind)


class Algebra:
    """The nodes derived while one schema is compiled, and the work that is left for it."""

    def __init__(self) -> None:
        self._intersections: dict[frozenset[Node], Node] = {}
        self._allowance = _BASE_ALLOWANCE
        self._probe_depth = 0

    def note_subschema(self) -> None:
        self._allowance += _ALLOWANCE_PER_SUBSCHEMA

    def both(self, left: Node, right: Node) -> Node:
        """Equal intersections are one node, so that those of recursive schemas come to an end."""
        if left is right or right is ANY_VALUE or left is NO_VALUE:
            return left
        if left is ANY_VALUE or right is NO_VALUE:
            return right
        parts = tuple(dict.fromkeys((left.parts or (left,)) + (right.parts or (right,))))
        key = frozenset(parts)
        if left.opposite is right or any(part.opposite in key for part in parts):
            return NO_VALUE
        if key not in self._intersections:
            self._intersections[key] = node = Node(lambda: self._intersect(parts))
            node.parts = parts
        return self._intersections[key]

    def _intersect(self, parts: Sequence[Node]) -> Shape:
        shape = EVERYTHING
        # Subtracting last lets what is known of the value rule out most ways to differ.
        for part in sorted(parts, key=lambda part: isinstance(part, _Negation)):
            if self._allowance < 0 and shape is not EVERYTHING:
                return loosened(shape)
            if isinstance(part, _Negation) and part.opposite:
                shape = self.subtract(shape, part.opposite.shape())
            else:
                shape = self.meet(shape, part.shape())
        return shape

    def negation(self, node: Node) -> Node:
        if node.opposite is None:
            node.opposite = _Negation(lambda: self.subtract(EVERYTHING, node.shape()))
            node.opposite.opposite = node
        return node.opposite

    def peek(self, node: Node) -> Shape | None:
        """The node's normal form, if it can be had from here."""
        if node.known is not None or self._probe_depth >= _MAX_PROBE_DEPTH or self._allowance < 0:
            return node.known
        self._probe_depth += 1
        try:
            return node.shape()
        except Circular:
            return None
        finally:
            self._probe_depth -= 1

    def is_empty(self, node: Node) -> bool:
        return self.peek(node) == ()

    def meet(self, left: Shape, right: Shape) -> Shape:
        if left is EVERYTHING or right is EVERYTHING:
            return right if left is EVERYTHING else left
        results = []
        for kind in dict.fromkeys(map(type, left)):
            ours, theirs = _of_kind(left, kind), _of_kind(right, kind)
            room = max(MAX_CASES, len(ours), len(theirs))
            cases: list[Case] = []
            for case in ours:
                cases += [met for other in theirs if (met := self._meet_cases(case, other))]
                if len(cases) > room or (self._allowance < 0 and min(len(ours), len(theirs)) > 1):
                    cases = [*loosened(ours)]
                    break
            results += cases
        return tuple(results) if len(results) < 2 else union([tuple(results)])

    def _meet_cases(self, left: Any, right: Any) -> Case | None:
        check_deadline()
        whole = WHOLE_KIND[type(left)]
        met: Case | None
        if left is whole or right is whole or left is right:
            met = right if left is whole else left
        elif isinstance(left, Objects):
            self._allowance -= 4 + len(left.properties) + len(right.properties)
            met = containers.meet_objects(self, left, right)
        elif isinstance(left, Arrays):
            self._allowance -= 4 + len(left.prefix) + len(right.prefix)
            met = containers.meet_arrays(self, left, right)
        else:
            self._allowance -= 2
            met = left.meet(right)
        return met

    def subtract(self, left: Shape, right: Shape) -> Shape:
        return union(self._subtract_all(case, _of_kind(right, type(case))) for case in left)

    def _subtract_all(self, case: Case, others: Iterable[Case], room: int = MAX_CASES) -> Shape:
        pieces: Shape = (case,)
        for other in others:
            if self._allowance < 0:
                return loosened(pieces)
            smaller = union(self._subtract_case(piece, other) for piece in pieces)
            pieces = smaller if len(smaller) <= room else loosened(pieces)
        return pieces

    def _subtract_case(self, left: Any, right: Any) -> Shape:
        if right is WHOLE_KIND[type(right)] or (left is right and not right.loose):
            return ()
        if not self._meet_cases(left, right):
            return (left,)
        pieces: Sequence[Case] | None
        if right.loose:
            pieces = None
        elif isinstance(left, Objects):
            pieces = containers.subtract_objects(self, left, right)
            self._allowance -= len(pieces or ()) * (4 + len(left.properties) // 4)
        elif isinstance(left, Arrays):
            pieces = containers.subtract_arrays(self, left, right)
        else:
            pieces = [piece for opposite in right.opposites() if (piece := left.meet(opposite))]
        return loosened((left,)) if pieces is None else tuple(pieces)

    def exactly_one(self, branches: Sequence[Shape]) -> Shape:
        """The values that are in one of `branches` and in no other."""
        results = []
        for kind in WHOLE_KIND:
            owned = [
                (i, case) for i, shape in enumerate(branches) for case in _of_kind(shape, kind)
            ]
            tags = self._tags([case for _, case in owned]) if len(owned) > 1 else [[0]] * len(owned)
            holders: dict[Hashable, list[int]] = {}
            for position, each in enumerate(tags):
                for tag in each:
                    holders.setdefault(tag, []).append(position)
            for (branch, case), each in zip(owned, tags, strict=True):
                if self._allowance < 0 and any(len(holders[tag]) > 1 for tag in each):
                    results.append(loosened((case,)))
                    continue
                near = sorted({position for tag in each for position in holders[tag]})
                rivals = [owned[position][1] for position in near if owned[position][0] != branch]
                results.append(self._subtract_all(case, rivals, max(MAX_CASES // len(owned), 4)))
        return union(results)

    def _tags(self, cases: Sequence[Case]) -> list[Iterable[Hashable]]:
        """Marks for cases of one kind, such that two which share no mark share no value.

        They spare a long list of constants, or a tagged union, from being compared in pairs.
        """
        objects = [case for case in cases if isinstance(case, Objects)]
        best: list[Iterable[Hashable]] = [[0]] * len(cases)
        if not objects:
            values = [finite_values((case,)) for case in cases]
            return best if None in values else [each or () for each in values]
        variety = 1
        for name in sorted(frozenset.intersection(*(case.required for case in objects))):
            values = [finite_values(self.peek(case.properties[name])) for case in objects]
            if None not in values and len(set(values)) > variety:
                best, variety = [each or () for each in values], len(set(values))
        return best


class _Negation(Node):
    __slots__ = ()


def finite_values(shape: Shape | None) -> frozenset[Hashable] | None:
    """The values of `shape`, if it lists them and they are scalars."""
    if shape is None:
        return None
    values: frozenset[Hashable] = frozenset()
    for case in shape:
        if not isinstance(case, Constants | Numbers | Strings) or case.values is None:
            return None
        values |= case.values
    return values
