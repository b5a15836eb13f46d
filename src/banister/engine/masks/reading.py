"""The entries that read text and tokens from a parser state, and say what can come next."""

from banister.engine.earley.columns import column_after, next_bytes
from banister.engine.earley.states import (
    NO_STATE,
    close_state,
    is_accepting,
    least_distance,
    read_byte,
    read_bytes,
    start_state,
)
from banister.engine.lexer.dfa import is_comment, step
from banister.engine.lexer.nodes import ALL, Node
from banister.engine.lexer.rounds import next_count, skip_rounds
from banister.engine.masks.trie import Trie, bytes_of
from banister.engine.masks.union import write_mask
from banister.engine.runtime.heap import FAR, STACK, bit, clear
from banister.engine.runtime.jit import Words, entry, kernel
from banister.engine.runtime.lists import push_words, rows_of
from banister.engine.runtime.progress import check_in, is_due, pause
from banister.engine.runtime.tables import MISSING, Family, is_interned, recall

_SHORT = 32  # Fewer bytes are read one by one, unless a count is still above _VAST.
_VAST = 1000
_STRIDE = 1024  # The most bytes skipped at once. If they lead nowhere, they are read again.

begin, accepting = entry(start_state), entry(is_accepting)


@entry
def is_state(m: Words, number: int) -> bool:
    return number == NO_STATE or is_interned(m, number, Family.STATE)


@kernel
def _read(m: Words, state: int, text: bytes, start: int, end: int) -> int:
    base, at = push_words(m, state), start
    while at < end:
        lexer_state, is_alone = m[base], m[STACK] == base + 2
        is_counted = is_alone and end - at > 2 and m[lexer_state + Node.HORIZON] < FAR
        if is_counted and (end - at > _SHORT or next_count(m, lexer_state) > _VAST):
            follow = next_bytes(m, column_after(m, m[base + 1]))
            m[base], at = skip_rounds(m, lexer_state, follow, text, at, min(at + _STRIDE, end - 1))
        if not read_byte(m, base, text[at]):
            return -at
        at += 1
        if is_due(m):
            state = close_state(m, base)
            pause(m, 0)
            base = push_words(m, state)
    return close_state(m, base)


@entry
def read(m: Words, state: int, text: bytes, length: int, has_lock: bool) -> int:
    """The state after the text; or, if byte i kills it, minus i."""
    check_in(m, has_lock)
    return _read(m, state, text, 0, length)


@entry
def shortest_tail(m: Words, state: int, text: bytes, length: int) -> int:
    """Where an end of the text starts that surely is a shortest ending for the state; else -1."""
    start = length - least_distance(m, state)
    after = _read(m, state, text, start, length) if start >= 0 else NO_STATE
    return start if after > 0 and is_accepting(m, after) else -1


@entry
def forced(m: Words, state: int, out: Words, most: int) -> int:
    """Write the bytes, at most `most`, that every completion starts with, and count them."""
    count = 0
    while count < most and not is_accepting(m, state):
        after = NO_STATE
        for byte in range(256):
            base = push_words(m, state)
            if read_byte(m, base, byte):
                if after != NO_STATE:
                    m[STACK] = base
                    return count
                out[count], after = byte, close_state(m, base)
        if after == NO_STATE:
            break
        state, count = after, count + 1
    return count


@entry
def in_comment(m: Words, state: int) -> bool:
    found = False
    for thread in rows_of(m, state, 2):
        found |= is_comment(m, m[thread])
    return found


@entry
def passes(m: Words, guard: int, byte: int) -> bool:
    return step(m, guard, byte) == ALL


@entry
def next_states(m: Words, state: int, out: Words) -> None:
    """Write the state after each of the 256 bytes."""
    for byte in range(256):
        base = push_words(m, state)
        read_byte(m, base, byte)
        out[byte] = close_state(m, base)


@entry
def successors(m: Words, trie: int, state: int, mask: Words, out: Words) -> None:
    """Write the state after each token of the mask."""
    for token in range(m[trie + Trie.TOKEN_COUNT]):
        if mask[token >> 5] & bit(token):
            pause(m, 0)
            start, end = bytes_of(m, trie, token)
            out[token] = read_bytes(m, state, start, end) if start < end else NO_STATE


@entry
def knows_mask(m: Words, trie: int, state: int) -> bool:
    return state == NO_STATE or recall(m, state, trie, 0) != MISSING


@entry
def fill_mask(m: Words, trie: int, state: int, out: Words, width: int, has_lock: bool) -> bool:
    """Write the mask of text tokens, and say whether the rules let the text end here."""
    check_in(m, has_lock)
    if state == NO_STATE:
        clear(out, 0, width)
        return False
    write_mask(m, trie, state, out, width)
    return is_accepting(m, state)
