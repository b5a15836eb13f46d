"""The syntax tree that all dialects parse to. Anchors are written as lookarounds."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from banister.engine.regex import Ranges, Regex
from banister.grammar.pattern.classes import EVERY, inverted, listed, merged


@dataclass(eq=False, slots=True)
class Character:
    ranges: Ranges


@dataclass(eq=False, slots=True)
class Sequence:
    parts: tuple["Node", ...]


@dataclass(eq=False, slots=True)
class Alternatives:
    """One of the parts, the earlier ones preferred."""

    parts: tuple["Node", ...]


@dataclass(eq=False, slots=True)
class Repetition:
    body: "Node"
    least: int = 0
    most: int | None = None
    lazy: bool = False


@dataclass(eq=False, slots=True)
class Ahead:
    body: "Node"
    positive: bool


@dataclass(eq=False, slots=True)
class Behind:
    body: "Node"
    positive: bool


@dataclass(eq=False, slots=True)
class Atomic:
    """Only the most preferred match of `body`."""

    body: "Node"


@dataclass(eq=False, slots=True)
class Compiled:
    """What no other node can say. A match starts with one of `first`, which is EVERY if unknown."""

    regex: Regex
    first: Ranges
    nullable: bool


Node = Character | Sequence | Alternatives | Repetition | Ahead | Behind | Atomic | Compiled

ANY_CHARACTER = Character(EVERY)
ANY_TEXT = Repetition(ANY_CHARACTER)
START = Behind(ANY_CHARACTER, positive=False)
END = Ahead(ANY_CHARACTER, positive=False)
NEWLINE = listed("\n")
UNBOUNDED = 1 << 62


@lru_cache(maxsize=4096)
def single(code: int) -> Character:
    return Character(((code, code),))


def sequence(parts: list[Node]) -> Node:
    return parts[0] if len(parts) == 1 else Sequence(tuple(parts))


def alternatives(parts: list[Node]) -> Node:
    """A choice among single characters is one class, which keeps it on the quick paths."""
    sets = [part.ranges for part in parts if isinstance(part, Character)]
    if len(sets) == len(parts) > 1:
        return Character(merged(span for ranges in sets for span in ranges))
    return parts[0] if len(parts) == 1 else Alternatives(tuple(parts))


@lru_cache
def line_edge(side: type[Ahead | Behind], line_breaks: Ranges) -> Node:
    return side(Character(inverted(line_breaks)), positive=False)


@lru_cache
def word_edge(word: Ranges, present: bool) -> Node:
    letter = Character(word)
    return Alternatives(
        tuple(
            Sequence((Behind(letter, inside), Ahead(letter, inside != present)))
            for inside in (True, False)
        )
    )


def walk(*roots: Node) -> Iterator[Node]:
    """Every node, parents before their children."""
    pending = list(roots)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, Sequence | Alternatives):
            pending += node.parts
        elif not isinstance(node, Character | Compiled):
            pending.append(node.body)


def contains(node: Node, *kinds: type) -> bool:
    return any(isinstance(each, kinds) for each in walk(node))


def is_plain(node: Node) -> bool:
    """Whether what `node` matches is independent of the text around it."""
    return not contains(node, Ahead, Behind, Atomic)


def width(node: Node) -> tuple[int, int]:
    """The fewest and the most characters that `node` takes."""
    match node:
        case Character():
            return 1, 1
        case Sequence(parts) if parts:
            lows, highs = zip(*map(width, parts), strict=True)
            return sum(lows), sum(highs)
        case Alternatives(parts) if parts:
            lows, highs = zip(*map(width, parts), strict=True)
            return min(lows), max(highs)
        case Repetition(body, least, most):
            low, high = width(body)
            return low * least, high * (UNBOUNDED if most is None else most)
        case Atomic(body):
            return width(body)
        case Compiled():
            return int(not node.nullable), UNBOUNDED
    return 0, 0


def can_be_empty(node: Node) -> bool:
    match node:
        case Character():
            return False
        case Sequence(parts):
            return all(map(can_be_empty, parts))
        case Alternatives(parts):
            return any(map(can_be_empty, parts))
        case Repetition(body, least):
            return least == 0 or can_be_empty(body)
        case Atomic(body):
            return can_be_empty(body)
        case Compiled():
            return node.nullable
    return True


def outermost(node: Node, *, last: bool = False) -> Ranges:
    """The characters that may come first, or last, in a match."""
    ranges: list[tuple[int, int]] = []
    match node:
        case Character():
            return node.ranges
        case Compiled():
            return EVERY if last else node.first
        case Sequence(parts) | Alternatives(parts):
            for part in reversed(parts) if last else parts:
                ranges += outermost(part, last=last)
                if isinstance(node, Sequence) and not can_be_empty(part):
                    break
        case Repetition(most=0):
            pass
        case Repetition(body) | Atomic(body):
            return outermost(body, last=last)
    return merged(ranges)


def reach_back(node: Node) -> int:
    """How many characters before its own start `node` may look at."""
    match node:
        case Character() | Compiled():
            return 0
        case Sequence(parts) | Alternatives(parts):
            reach = taken = 0
            for part in parts:
                reach = max(reach, reach_back(part) - taken)
                taken += width(part)[0] if isinstance(node, Sequence) else 0
            return reach
        case Behind(body):
            return width(body)[1] + reach_back(body)
    return reach_back(node.body)
