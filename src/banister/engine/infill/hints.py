"""Local search that changes a filling until `Rules.hints` has nothing more to say."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from banister.engine.parser import Parser

T = TypeVar("T")

# Steps that leave as many hints as before: some faults take two changes.
_LEVEL_STEPS = 4


def descend(
    start: T, hints_for: Callable[[T], Sequence[bytes]], moves: Callable[[T, bytes], Iterator[T]]
) -> T:
    """The best filling found. `moves` gives the derivable ones with a hint written somewhere."""
    rng, patience = random.Random(0), _LEVEL_STEPS
    current, hints = start, hints_for(start)
    while hints:
        level = []
        for moved in (each for hint in dict.fromkeys(hints) for each in moves(current, hint)):
            left = hints_for(moved)
            if len(left) < len(hints):
                current, hints = moved, left
                break
            if len(left) == len(hints):
                level.append((moved, left))
        else:
            if not level or patience == 0:
                break
            (current, hints), patience = rng.choice(level), patience - 1
    return current


def joined(fills: Sequence[bytes], fragments: Sequence[bytes]) -> bytes:
    """Each fill, followed by the fragment after its hole."""
    return b"".join(fill + given for fill, given in zip(fills, fragments, strict=True))


def hinted_fills(
    parser: Parser,
    head: bytes,
    state: int,
    fragments: Sequence[bytes],
    fills: list[bytes],
    fits: Callable[[int, bytes], bool] = lambda hole, fill: True,
) -> list[bytes]:
    """`fills` with hints inserted. `state` is after `head`, and a hole precedes each fragment."""

    def moves(fills: list[bytes], hint: bytes) -> Iterator[list[bytes]]:
        for hole, fill in reversed(list(enumerate(fills))):
            for offset in range(len(fill), -1, -1):
                longer = fill[:offset] + hint + fill[offset:]
                moved = [*fills[:hole], longer, *fills[hole + 1 :]]
                end = parser.read(state, joined(moved, fragments))
                if parser.is_accepting(end) and fits(hole, longer):
                    yield moved

    return descend(fills, lambda fills: parser.hints(head + joined(fills, fragments)), moves)
