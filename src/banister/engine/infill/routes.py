"""Long closings that share their ends.

A decoder needs a closing after every token. Where 5,000 items are still owed, finding each anew
would take quadratic time and memory, so only the way back to a known closing is searched for.
"""

import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice
from typing import Any

from banister.engine.infill.bytewise import rejoin
from banister.engine.parser import Parser
from banister.engine.vocabulary import Vocabulary

_MOST_VISITS = 400


class Route(Sequence[int]):
    """A closing as a linked list. Its length, its start and its `rest` take constant time."""

    __slots__ = ("_length", "_token", "rest", "routes")

    def __init__(self, routes: "Routes", token: int = 0, rest: "Route | None" = None) -> None:
        self.routes, self._token = routes, token
        self.rest: Route = self if rest is None else rest
        self._length: int = 0 if rest is None else len(rest) + 1

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[int]:
        route = self
        while route._length:
            yield route._token
            route = route.rest

    def __getitem__(self, index: Any) -> Any:
        places = range(self._length)[index]
        if isinstance(places, int):
            return next(islice(self, places, None))
        return list(islice(self, places.start, places.stop, places.step))


@dataclass(eq=False)
class Routes:
    """The closings of one text, by the states that they start from.

    Routes and these point to each other, so they must not keep the parser's memory alive.
    """

    parser: Parser
    vocabulary: Vocabulary
    # Whether they leave room for what a late rule asks, which a search by the rules would not.
    are_late: bool = False
    _known: dict[int, Route] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.parser = weakref.proxy(self.parser)

    def add(self, start: int, tokens: Sequence[int], rest: Route | None = None) -> Route:
        """`tokens`, which lead from `start` to where `rest` begins, or else to a valid end."""
        spellings = (self.vocabulary.tokens[token] or b"" for token in tokens)
        states = list(accumulate(spellings, self.parser.read, initial=start))
        route = Route(self) if rest is None else rest
        self._known.setdefault(states.pop(), route)
        for token, state in zip(reversed(tokens), reversed(states), strict=True):
            route = Route(self, token, route)
            if len(route) < len(self._known.setdefault(state, route)):
                self._known[state] = route
        return route

    def starting_at(self, state: int) -> Route | None:
        """None if no short way leads to a known closing."""
        if state in self._known:
            return self._known[state]
        if (found := rejoin(self.parser, state, self._known, _MOST_VISITS)) is None:
            return None
        tokens = self.parser.tokenise(self.parser.trie(self.vocabulary), found[0])
        return None if tokens is None else self.add(state, tokens, self._known[found[1]])
