"""Interned sets of bytes, eight words each."""

from banister.engine.runtime.heap import HEADER_WORDS, STACK, bit, push
from banister.engine.runtime.jit import Words, kernel
from banister.engine.runtime.tables import Family, intern

# The first two records of every workspace.
NO_BYTES = HEADER_WORDS
ALL_BYTES = NO_BYTES + 9
BYTE_SETS_END = ALL_BYTES + 9


@kernel
def open_set(m: Words) -> int:
    """Start an empty set on the stack, for `add_bytes` and then `close_set`."""
    for _ in range(8):
        push(m, 0)
    return m[STACK] - 8


@kernel
def add_bytes(m: Words, draft: int, low: int, high: int) -> None:
    for byte in range(low, high + 1):
        m[draft + (byte >> 5)] |= bit(byte)


@kernel
def close_set(m: Words, draft: int) -> int:
    return intern(m, draft, Family.BYTE_SET, 0)


@kernel
def has_byte(m: Words, byte_set: int, byte: int) -> bool:
    return (m[byte_set + 1 + (byte >> 5)] >> (byte & 31)) & 1 != 0


@kernel
def overlap(m: Words, first: int, second: int) -> bool:
    shared = 0
    for word in range(1, 9):
        shared |= m[first + word] & m[second + word]
    return shared != 0


@kernel
def join_sets(m: Words, first: int, second: int) -> int:
    beyond_first = beyond_second = 0
    for word in range(1, 9):
        beyond_first |= m[second + word] & ~m[first + word]
        beyond_second |= m[first + word] & ~m[second + word]
    if beyond_first == 0:
        return first
    if beyond_second == 0:
        return second
    for word in range(1, 9):
        push(m, m[first + word] | m[second + word])
    return close_set(m, m[STACK] - 8)


@kernel
def meet_sets(m: Words, first: int, second: int) -> int:
    if first == second or second == ALL_BYTES:
        return first
    for word in range(1, 9):
        push(m, m[first + word] & m[second + word])
    return close_set(m, m[STACK] - 8)


@kernel
def edges_of_set(m: Words, byte_set: int) -> int:
    """The bytes that are in the set while the byte below is not, or the other way round."""
    below = 0
    for word in range(1, 9):
        bits = m[byte_set + word]
        shifted = ((bits & 0x3FFFFFFF) << 1) | below | (bit(31) if bits & bit(30) else 0)
        push(m, bits ^ shifted)
        below = 1 if bits < 0 else 0
    return close_set(m, m[STACK] - 8)
