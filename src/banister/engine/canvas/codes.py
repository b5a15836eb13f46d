"""A canvas's slots and witnesses as kernels read them: arrays of codes.

A code is a token, MASK, or minus the address of a list of given bytes. The text after the last slot
counts as one more slot. A witness has no masks, and `states[i]` is its state before slot i.
"""

from banister.engine.earley.states import NO_STATE, is_accepting, read_letters
from banister.engine.masks.trie import letters_of
from banister.engine.runtime.heap import LIST, STACK, end_of, intern, push, reserve
from banister.engine.runtime.jit import Words, entry, kernel

MASK = -1


@entry
def code_of_text(m: Words, text: bytes, length: int) -> int:
    base = m[STACK]
    for index in range(length):
        push(m, text[index])
    return -intern(m, base, LIST, 1)


@kernel
def letters_of_code(m: Words, trie: int, code: int) -> tuple[int, int]:
    if code < 0:
        return 1 - code, end_of(m, -code)
    return letters_of(m, trie, code)


@kernel
def reread(
    m: Words, trie: int, codes: Words, states: Words, count: int, start: int, stop: int
) -> bool:
    """If codes that changed from `start` to `stop` still spell a valid text, update the states."""
    base, state, slot = reserve(m, count - start), states[start], start
    while slot < count and state != NO_STATE:
        first, end = letters_of_code(m, trie, codes[slot])
        state, after = read_letters(m, state, first, end), slot + 1
        # Padding, which may be most of the canvas, is passed in one step.
        while first == end and after < count and codes[after] == codes[slot]:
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


@entry
def splice(
    m: Words, trie: int, codes: Words, states: Words, count: int, start: int, stop: int
) -> bool:
    return reread(m, trie, codes, states, count, start, stop)
