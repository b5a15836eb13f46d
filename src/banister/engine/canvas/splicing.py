"""Splices tokens into a witness, and reads on only until the old reading is met again.

Kernels see slots as ids: a token, MASK, or minus the address of a list of given bytes. The text
after the last slot counts as one more slot. A witness has no masks, and `states[i]` is its state
before slot i.
"""

from banister.engine.earley.states import NO_STATE, is_accepting, read_bytes
from banister.engine.masks.trie import bytes_of
from banister.engine.runtime.heap import STACK, push, reserve
from banister.engine.runtime.jit import Words, entry, kernel
from banister.engine.runtime.lists import end_of
from banister.engine.runtime.tables import Family, intern

MASK = -1


@entry
def id_of_text(m: Words, text: bytes, length: int) -> int:
    base = m[STACK]
    for index in range(length):
        push(m, text[index])
    return -intern(m, base, Family.LIST, 1)


@kernel
def bytes_of_id(m: Words, trie: int, id_: int) -> tuple[int, int]:
    if id_ < 0:
        return 1 - id_, end_of(m, -id_)
    return bytes_of(m, trie, id_)


@kernel
def reread(
    m: Words, trie: int, ids: Words, states: Words, count: int, start: int, stop: int
) -> bool:
    """If ids that changed from `start` to `stop` still spell a valid text, update the states."""
    base, state, slot = reserve(m, count - start), states[start], start
    while slot < count and state != NO_STATE:
        first, end = bytes_of_id(m, trie, ids[slot])
        state, after = read_bytes(m, state, first, end), slot + 1
        # Padding, which may be most of the canvas, is passed in one step.
        while first == end and after < count and ids[after] == ids[slot]:
            after += 1
        for index in range(base + slot - start, base + after - start):
            m[index] = state
        slot = after
        # From a state that the old witness also had here, the rest goes as it did.
        if slot >= stop and state == states[slot]:
            break
    valid = state != NO_STATE and (slot < count or is_accepting(m, state))
    for index in range(slot - start if valid else 0):
        states[start + 1 + index] = m[base + index]
    m[STACK] = base
    return valid


splice = entry(reread)
