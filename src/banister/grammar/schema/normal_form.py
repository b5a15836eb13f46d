"""The normal form of a schema: a union of cases, each for one kind of JSON value.

Arrays and objects name their members by nodes, whose own normal forms are worked out only when
asked for. That is what lets recursive schemas be intersected and negated.
"""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from banister.deadlines import check_deadline
from banister.grammar.schema.document import Place
from banister.grammar.schema.scalars.sets import (
    ALL_CONSTANTS,
    ALL_NUMBERS,
    ALL_STRINGS,
    Constants,
    Numbers,
    Strings,
)
from banister.grammar.schema.scalars.traits import Trait


class Circular(Exception):
    """A node's normal form depends on itself."""

    place: Place | None = None


class Node:
    """A set of JSON values. It is the intersection of `parts`, or the complement of `opposite`."""

    __slots__ = ("_build", "known", "opposite", "parts")

    def __init__(self, source: "Shape | Callable[[], Shape]") -> None:
        self.known: Shape | None = source if isinstance(source, tuple) else None
        self._build: Callable[[], Shape] | None = None if isinstance(source, tuple) else source
        self.parts: tuple[Node, ...] = ()
        self.opposite: Node | None = None

    def shape(self) -> "Shape":
        if self.known is None:
            build, self._build = self._build, None
            if build is None:
                raise Circular
            try:
                check_deadline()
                self.known = build()
            finally:
                self._build = build if self.known is None else None
        return self.known


NO_VALUE = Node(())
ANY_VALUE = Node(())

# A set of names, and a set of values to go with them.
Members = tuple[Strings, Node]


class Tally(NamedTuple):
    """From index `start` on, between `least` and `most` items are in `node`."""

    node: Node
    least: int = 1
    most: int | None = None
    start: int = 0


class Arrays(NamedTuple):
    """For unevaluatedItems, the first `seen` items (None: all) are evaluated, and those in one of
    `seen_by` too."""

    prefix: tuple[Node, ...] = ()
    rest: Node = ANY_VALUE
    least: int = 0
    most: int | None = None
    tallies: tuple[Tally, ...] = ()
    unique: bool = False
    seen: int | None = 0
    seen_by: tuple[Node, ...] = ()
    loose: bool = False

    def item(self, index: int) -> Node:
        return self.prefix[index] if index < len(self.prefix) else self.rest


class Objects(NamedTuple):
    """`properties` says all about its names, which include the `required` ones. Any other name
    obeys each of `rules` whose strings it is among. Each of `demands` asks for some member,
    declared or not, with such a name and such a value.

    For unevaluatedProperties, the names in `seen` (None: all) are evaluated, and those with one of
    the traits in `seen_by` too.

    The last three say what the author asked for, and change no object's validity: whether some
    names were listed, the patterns for further ones (None: any), and other keys for a property.
    """

    properties: Mapping[str, Node] = MappingProxyType({})
    required: frozenset[str] = frozenset()
    rules: tuple[Members, ...] = ()
    least: int = 0
    most: int | None = None
    demands: tuple[Members, ...] = ()
    seen: frozenset[str] | None = frozenset()
    seen_by: tuple[Trait, ...] = ()
    loose: bool = False
    declares: bool = False
    invites: tuple[Trait, ...] | None = ()
    aliases: tuple[tuple[str, str], ...] = ()


Scalars = Constants | Numbers | Strings
Case = Scalars | Arrays | Objects
Shape = tuple[Case, ...]

ALL_ARRAYS, ALL_OBJECTS = Arrays(), Objects()
EVERYTHING: Shape = (ALL_CONSTANTS, ALL_NUMBERS, ALL_STRINGS, ALL_ARRAYS, ALL_OBJECTS)
WHOLE_KIND = {type(case): case for case in EVERYTHING}
ANY_VALUE.known = EVERYTHING
ANY_VALUE.opposite, NO_VALUE.opposite = NO_VALUE, ANY_VALUE


def loosened(shape: Shape) -> Shape:
    return tuple(case._replace(loose=True) for case in shape)
