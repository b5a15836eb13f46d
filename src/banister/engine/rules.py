"""The one form that every notation compiles to: context-free rules over regex terminals.

There is no separate lexer. A text is valid when it can be cut into terminals that the rules
derive; longest match and ignored blanks are written into the terminals themselves.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Protocol

from banister.engine.regex import Regex
from banister.engine.vocabulary import Vocabulary


@dataclass(eq=False, slots=True)
class Call:
    rule: Hashable


@dataclass(eq=False, slots=True)
class Chain:
    """The parts in order. With no parts, the empty text."""

    parts: Sequence["Body"]


@dataclass(eq=False, slots=True)
class Choice:
    """One of the parts. With no parts, no text at all."""

    parts: Sequence["Body"]


@dataclass(eq=False, slots=True)
class Loop:
    body: "Body"
    least: int = 0
    most: int | None = None


@dataclass(eq=False, slots=True)
class Bag:
    """Members in any order, with `separator` between them and from `least` to `most` in all.

    Each of `required` stands once, each of `optional` at most once, and `other` any number of
    times. The engine tracks the members seen and their count, so nothing is written out. Neither
    a member nor the separator may be empty or look beyond its own end.
    """

    separator: Regex
    required: Sequence["Body"] = ()
    optional: Sequence["Body"] = ()
    other: "Body | None" = None
    least: int = 0
    most: int | None = None


# A regex in a body is one terminal. One that can be empty must not look ahead when it is.
Body = Regex | Call | Chain | Choice | Loop | Bag


class Watch(Protocol):
    """Follows a text from left to right, to stop early some of what the late check would refuse."""

    @property
    def start(self) -> Any: ...

    def after(self, position: Any, data: bytes, /) -> Any:
        """The immutable position after bytes that the rules allow; None to refuse them."""

    def barrier(self, vocabulary: Vocabulary, /) -> Callable[[Any], Iterable[int]]:
        """A function from a position to the tokens that `after` would refuse there."""

    def verdict(self, position: Any, /) -> bool | None:
        """Whether the late check passes a text that ends here, if that is known without it."""


@dataclass(eq=False, frozen=True)
class Rules:
    """A language: what `start` derives and `check` has no objection to.

    `check` holds the rules that no grammar can express. It sees only texts that `start` derives,
    returns what is wrong or None, and must be picklable. `hints` helps the search for a text that
    passes: it lists short texts that may mend one if written into a hole. It lists fewer as the
    faults get fewer, and none for a text that passes. `twins` lists each span of a text that must
    differ from an earlier span and does not, with that one. `dooms` is true of a start that no
    ending can make pass, where that is plain to see.

    A terminal that looks beyond its end can rule out all that the rules allow after it, so exact
    masks need a search. `separable` promises that this never happens, for instance because a
    blank may follow every such terminal, and so spares that search.
    """

    start: Body
    bodies: Mapping[Hashable, Body]
    check: Callable[[str], str | None] | None = None
    separable: bool = False
    watch: Watch | None = None
    hints: Callable[[str], Sequence[str]] | None = None
    twins: Callable[[bytes], Sequence[tuple[range, range]]] | None = None
    dooms: Callable[[bytes], bool] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # With each node pickled before its parent, no depth of nesting overflows the stack.
        nodes = children_first([self.start, *self.bodies.values()])
        return _unpickled, (nodes, *(getattr(self, field.name) for field in fields(self)))


def _unpickled(_: object, *arguments: Any) -> Rules:
    return Rules(*arguments)


def children_first(roots: list[Body]) -> list[Body]:
    ordered: dict[Body, None] = {}
    pending = [(root, False) for root in roots]
    while pending:
        node, expanded = pending.pop()
        if expanded:
            ordered[node] = None
        elif node not in ordered:
            pending.append((node, True))
            for value in (getattr(node, field.name) for field in fields(node)):
                parts = value if isinstance(value, list | tuple) else [value]
                pending += [(part, False) for part in parts if isinstance(part, Body)]
    return list(ordered)
