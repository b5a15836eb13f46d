"""What is certain about the array or object at a place in a text, whichever rule derives it."""

import weakref
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(slots=True)
class Outline:
    """One rule for an array or object. Nothing can follow the key `last`, or `most` members."""

    is_object: bool
    most: int | None = None
    last: str | None = None
    unique: bool = False
    # The rules for the containers under each declared key, and under None for all other members.
    inner: dict[bytes | None, Sequence[Hashable]] = field(default_factory=dict)

    def add(self, names: Sequence[str], rules: Sequence[Hashable]) -> None:
        keys: list[bytes | None] = [*map(encoded, names)]
        for key in keys or [None]:
            self.inner[key] = (*{*self.inner[key], *rules},) if key in self.inner else rules


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


class Places(dict[frozenset[Hashable], "Place"]):
    """The place for each set of rules, made when a text first reaches it."""

    def __init__(self, outlines: Mapping[Hashable, Outline]) -> None:
        self.outlines = outlines

    def __missing__(self, rules: frozenset[Hashable]) -> "Place":
        # The proxy avoids a cycle, which would keep all of a grammar until a full collection.
        return self.setdefault(rules, Place(rules, weakref.proxy(self)))


class Place:
    """What a set of outlines has in common."""

    def __init__(self, rules: Iterable[Hashable], places: Places) -> None:
        self._places = places
        self._own = own = [places.outlines[rule] for rule in rules] or [Outline(is_object=False)]
        self._children: dict[tuple[bytes | None, bool], Place] = {}
        self._named = {key for each in own for key in each.inner}
        # The grammar itself lets each of these keys stand only once.
        self.declared = self._named.intersection(*(each.inner for each in own))
        self.unique = all(each.unique for each in own)
        self._ends = {(each.most, each.last and encoded(each.last)) for each in own}

    def is_full(self, count: int, key: bytes | None) -> bool:
        """Whether no member can follow the `count`th, which has this key."""
        return all(count == most or (key and key == last) for most, last in self._ends)

    def child(self, key: bytes | None, is_object: bool) -> "Place":
        key = key if key in self._named else None
        if (key, is_object) not in self._children:
            rules = frozenset(
                rule
                for each in self._own
                for rule in each.inner.get(key, each.inner.get(None, ()))
                if self._places.outlines[rule].is_object == is_object
            )
            self._children[key, is_object] = self._places[rules]
        return self._children[key, is_object]
