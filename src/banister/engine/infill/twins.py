"""Varies a filling until `Rules.twins` finds no repeat in it.

A round changes all the repeats at once, each so that the parser leaves it in the same state as
before. Few of them collide again, so the cost is little more than in proportion to the text.
"""

import random
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

from banister.engine.earley.states import NO_STATE
from banister.engine.infill.bytewise import rejoin, visible_steps, wander
from banister.engine.infill.hints import joined
from banister.engine.parser import Parser

_ALPHABETS = (b"abcdefghijklmnopqrstuvwxyz", b"0123456789", b"ABCDEFGHIJKLMNOPQRSTUVWXYZ")
_SPLICES, _DETOURS = 24, 8  # Tried for one repeat in one round.
_VISITS = 24  # For a detour's way back.
# It gives up after this many changes, and two for each repeat, that do not mend a tenth of them.
_PATIENCE = 100
_FUTILE = 20  # What a round counts for that changes nothing.


class _Spot(NamedTuple):
    """The part of a repeat that one hole has written, and an offset just past the repeat."""

    start: int
    stop: int
    hole: int
    beyond: int


def without_twins(
    parser: Parser, head: bytes, state: int, fragments: Sequence[bytes], fills: list[bytes]
) -> list[bytes]:
    """`fills`, with as few repeats as were found. A hole precedes each fragment."""
    varier, fewest, wasted = _Varier(parser), None, 0
    while parser.twins and (twins := parser.twins(text := head + joined(fills, fragments))):
        if fewest is None or len(twins) < 0.9 * fewest:
            fewest, wasted = len(twins), 0
        sizes = map(len, chain(*zip(fills, fragments, strict=True)))
        edges = list(accumulate(sizes, initial=len(head)))
        starts, stops = edges[:-1:2], edges[1::2]
        choices = [
            _spots(later, starts, stops) or _spots(old, starts, stops) for later, old in twins
        ]
        wasted += len(twins)
        if not all(choices) or wasted > _PATIENCE + 2 * len(twins):
            break
        spots = sorted(map(varier.rng.choice, choices))
        pieces: list[list[bytes]] = [[] for _ in fills]
        for spot, new in varier.changes(text, len(head), state, spots):
            pieces[spot.hole] += text[starts[spot.hole] : spot.start], new
            starts[spot.hole] = spot.stop
        wasted += 0 if any(pieces) else _FUTILE
        fills = [b"".join(own) + text[a:b] for own, a, b in zip(pieces, starts, stops, strict=True)]
    return fills


def _spots(span: range, starts: list[int], stops: list[int]) -> list[_Spot]:
    holes = range(bisect_left(stops, span.start), bisect_right(starts, span.stop))
    return [
        _Spot(max(starts[hole], span.start), min(stops[hole], span.stop), hole, span.stop + 1)
        for hole in holes
    ]


class _Varier:
    def __init__(self, parser: Parser) -> None:
        self.parser, self.rng = parser, random.Random(0)
        # Repeats tend to be alike, so what was last tried is tried first: where, and with what.
        self._last = 0, _ALPHABETS[0]

    def changes(
        self, text: bytes, at: int, state: int, spots: list[_Spot]
    ) -> Iterator[tuple[_Spot, bytes]]:
        """New text for those spots that do not overlap. The parser is in `state` at `at`."""
        read, longest = self.parser.read, len(str(len(spots)))
        for spot in spots:
            if spot.start >= at:
                before = read(state, text[at : spot.start])
                old, rest = text[spot.start : spot.stop], text[spot.stop : spot.beyond]
                at, state = spot.beyond, read(before, old + rest)
                for new in self._variants(before, old, longest):
                    if read(before, new + rest) == state:
                        yield spot, new
                        break

    def _variants(self, state: int, old: bytes, longest: int) -> Iterator[bytes]:
        """Texts that may stand for `old`: with letters or digits put in, then with detours."""
        rng = self.rng
        for attempt in range(_SPLICES):
            if attempt:
                self._last = rng.randint(0, len(old)), rng.choice(_ALPHABETS)
            offset, alphabet = self._last
            word = bytes(rng.choices(alphabet, k=rng.randint(1, longest)))
            overwrites = attempt > 0 and rng.random() < 0.5
            if (new := old[:offset] + word + old[offset + overwrites * len(word) :]) != old:
                yield new
        states = list(accumulate((bytes([b]) for b in old), self.parser.read, initial=state))
        forks = [at for at in range(len(old)) if len(visible_steps(self.parser, states[at])) > 1]
        for offset in rng.choices(forks, k=_DETOURS) if forks else ():
            opening = wander(self.parser, states[offset], rng, rng.randint(1, 3))
            ahead = {state: at for at, state in enumerate(states) if at > offset}
            after = self.parser.read(states[offset], opening)
            if after != NO_STATE and (way := rejoin(self.parser, after, ahead, _VISITS)):
                yield old[:offset] + opening + way[0] + old[ahead[way[1]] :]
