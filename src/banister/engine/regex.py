"""Regular expressions over bytes: the terminals of the rule form.

Beyond the usual operators there are intersection, complement, lookahead, longest match and
explicit automata. Nothing is expanded here: the engine derives states as the text needs them, so
a count of a million or an exponential automaton costs only what is visited.

Nodes compare by identity. Reuse an object where you can: it is then loaded only once.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from banister.deadlines import check_deadline

# Inclusive ranges of code points.
Ranges = tuple[tuple[int, int], ...]
MAX_CODE_POINT = 0x10FFFF


@dataclass(eq=False, slots=True)
class Literal:
    data: bytes


@dataclass(eq=False, slots=True)
class ByteSet:
    """One byte b for which bit b of `bits` is set."""

    bits: int


@dataclass(eq=False, slots=True)
class Concat:
    parts: Sequence["Regex"]


@dataclass(eq=False, slots=True)
class Union:
    parts: Sequence["Regex"]


@dataclass(eq=False, slots=True)
class Intersection:
    parts: Sequence["Regex"]


@dataclass(eq=False, slots=True)
class Complement:
    """Every byte string, valid UTF-8 or not, that `body` does not match."""

    body: "Regex"


@dataclass(eq=False, slots=True)
class Repeat:
    body: "Regex"
    least: int = 0
    most: int | None = None


@dataclass(eq=False, slots=True)
class Rest:
    """Matches no bytes, where `body` matches all the rest of the text, beyond the terminal too."""

    body: "Regex"


@dataclass(eq=False, slots=True)
class Longest:
    """A match of `body`, where `rival` has no longer match from the same start."""

    body: "Regex"
    rival: "Regex"


@dataclass(eq=False, slots=True)
class Automaton:
    """A deterministic automaton that starts in state 0. Every state must lead to a final one.

    Each row of `edges` is (source, lowest byte, highest byte, target); rows are sorted.
    """

    edges: NDArray[np.int32]
    final: NDArray[np.bool_]


Regex = (
    Literal
    | ByteSet
    | Concat
    | Union
    | Intersection
    | Complement
    | Repeat
    | Rest
    | Longest
    | Automaton
)

EMPTY = Literal(b"")
NOTHING = ByteSet(0)
ANYTHING = Complement(NOTHING)


def byte_range(low: int, high: int) -> ByteSet:
    return ByteSet((2 << high) - (1 << low))


def without(body: Regex, excluded: Regex) -> Regex:
    return Intersection((body, Complement(excluded)))


def followed_by(body: Regex) -> Regex:
    return Rest(Concat((body, ANYTHING)))


def not_followed_by(body: Regex) -> Regex:
    return Rest(Complement(Concat((body, ANYTHING))))


def one_of(options: Iterable[bytes]) -> Regex:
    """Exactly these byte strings, in time linear in their total length."""
    sources, heads, tails = [], [], []
    # The path of the previous option, in runs of consecutive states: (depth, state less depth).
    runs, previous, count = [(-1, 0)], b"", 0
    for option in sorted(set(options)):
        check_deadline()
        shared = 0
        while shared < len(previous) and previous[shared] == option[shared]:
            shared += 1
        while runs[-1][0] >= shared:
            runs.pop()
        if option:
            sources.append(runs[-1][1] + shared)
            heads.append(count)
            tails.append(option[shared:])
            runs.append((shared, count - shared))
            count += len(option) - shared
        else:
            heads.append(-1)
        previous = option
    if not heads:
        return NOTHING
    final = np.zeros(count + 1, np.bool_)
    final[0] = heads[0] < 0
    heads = heads[int(final[0]) :]
    final[[*heads[1:], count]] = True
    table = np.empty((count, 4), np.int32)
    table[:, 0] = np.arange(count)
    table[:, 3] = table[:, 0] + 1
    table[heads, 0] = sources
    table[:, 1] = table[:, 2] = np.frombuffer(b"".join(tails), np.uint8)
    return Automaton(table[np.argsort(table[:, 0], kind="stable")], final)


@lru_cache(maxsize=4096)
def characters(ranges: Ranges) -> Regex:
    """The UTF-8 form of one character from `ranges`. Surrogates have none."""
    return _factor(
        [
            sequence
            for low, high in ranges
            for first, last in _SAME_LENGTH
            if max(low, first) <= min(high, last)
            for sequence in _byte_ranges(
                chr(max(low, first)).encode(), chr(min(high, last)).encode()
            )
        ]
    )


_SAME_LENGTH = ((0, 0x7F), (0x80, 0x7FF), (0x800, 0xD7FF), (0xE000, 0xFFFF), (0x10000, 0x10FFFF))


def _byte_ranges(low: bytes, high: bytes) -> Iterator[Ranges]:
    """Cover the equally long encodings from `low` to `high` with products of byte ranges."""
    if not low:
        yield ()
        return
    floor, ceiling = b"\x80" * (len(low) - 1), b"\xbf" * (len(low) - 1)
    first, last = low[0], high[0]
    if first == last:
        yield from (((first, first), *tail) for tail in _byte_ranges(low[1:], high[1:]))
        return
    if low[1:] != floor:
        yield from _byte_ranges(low, low[:1] + ceiling)
        first += 1
    if high[1:] != ceiling:
        yield from _byte_ranges(high[:1] + floor, high)
        last -= 1
    if first <= last:
        yield ((first, last), *[(0x80, 0xBF)] * len(floor))


def _factor(sequences: list[Ranges]) -> Regex:
    """The union of products of byte ranges, sharing their first bytes."""
    last_bytes = 0
    tails: dict[tuple[int, int], list[Ranges]] = {}
    for sequence in sequences:
        if len(sequence) == 1:
            last_bytes |= byte_range(*sequence[0]).bits
        else:
            tails.setdefault(sequence[0], []).append(sequence[1:])
    longer = [Concat((byte_range(*head), _factor(tail))) for head, tail in tails.items()]
    return Union([ByteSet(last_bytes), *longer]) if longer else ByteSet(last_bytes)
