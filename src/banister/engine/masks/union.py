"""Token masks: the union of the scans that a parser state reaches."""

from banister.engine.earley.columns import AWAITED, SHAPE_OF, TERMINALS, column_after, sequel_of
from banister.engine.lexer.derivatives import under_guard
from banister.engine.lexer.nodes import FIRST
from banister.engine.masks.scans import EXITS, MASK, SCAN_STAMP, TOKENS, exits_of, scan_of
from banister.engine.masks.trie import MASK_WORDS, ROOT_FAN
from banister.engine.runtime.bytesets import overlap
from banister.engine.runtime.heap import (
    MISSING,
    STACK,
    bit,
    clear,
    end_of,
    keep,
    new_stamp,
    push,
    push_pair,
    recall,
    remember,
)
from banister.engine.runtime.jit import Words, kernel

_RECIPE = 0
_STAMP = -1


@kernel
def _scans_after(m: Words, trie: int, column: int, guard: int, fan: int) -> int:
    """A list of (scan, sequel) for the terminals of `column` that get somewhere in `fan`."""
    found = recall(m, column, fan, guard)
    if found != MISSING:
        return found
    base, terminals = m[STACK], m[m[column + SHAPE_OF] + TERMINALS]
    for index in range(terminals + 1, end_of(m, terminals)):
        terminal = m[m[index] + AWAITED]
        if overlap(m, m[terminal + FIRST], m[fan + FIRST]):
            scan = scan_of(m, trie, fan, under_guard(m, guard, terminal), False)
            stays = m[scan + EXITS] != 0 and m[m[scan + EXITS]] == 0
            push_pair(m, scan, 0 if stays else sequel_of(m, column, terminal))
    return remember(m, column, fan, guard, keep(m, base, 1))


@kernel
def _recipe(m: Words, trie: int, state: int) -> int:
    """The list of scans whose tokens the state allows."""
    base, stamp = m[STACK], new_stamp(m)
    for thread in range(state + 1, end_of(m, state), 2):
        push_pair(m, scan_of(m, trie, m[trie + ROOT_FAN], m[thread], True), m[thread + 1])
    # The (scan, sequel) pairs are their own work list. Each exit lies deeper in the trie than the
    # one before, so it ends.
    at = base
    while at < m[STACK]:
        scan, sequel = m[at], m[at + 1]
        at += 2
        exits = m[scan + EXITS]
        if exits == 0:
            exits = exits_of(m, trie, scan, m[m[column_after(m, sequel) + SHAPE_OF] + FIRST])
        for exit_ in range(exits + 1, end_of(m, exits), 2):
            column, fan = column_after(m, sequel), m[exit_ + 1]
            if overlap(m, m[m[column + SHAPE_OF] + FIRST], m[fan + FIRST]):
                further = _scans_after(m, trie, column, m[exit_], fan)
                if m[further + _STAMP] != stamp:
                    m[further + _STAMP] = stamp
                    for word in range(further + 1, end_of(m, further)):
                        push(m, m[word])
    kept = base
    for at in range(base, m[STACK], 2):
        scan = m[at]
        if m[scan + SCAN_STAMP] != stamp and (m[scan + MASK] != 0 or m[m[scan + TOKENS]] != 0):
            m[scan + SCAN_STAMP], m[kept] = stamp, scan
            kept += 1
    m[STACK] = kept
    return remember(m, state, trie, _RECIPE, keep(m, base, 0))


@kernel
def write_mask(m: Words, trie: int, state: int, out: Words, start: int, width: int) -> None:
    """Write the state's text tokens into the `width` words of `out` from `start`."""
    recipe = recall(m, state, trie, _RECIPE)
    if recipe == MISSING:
        recipe = _recipe(m, trie, state)
    words, written = m[trie + MASK_WORDS], 0
    for index in range(recipe + 1, end_of(m, recipe)):
        mask = m[m[index] + MASK]
        if mask != 0 and written == 0:
            for word in range(words):
                out[start + word] = m[mask + word]
            written = words
        elif mask != 0:
            for word in range(words):
                out[start + word] |= m[mask + word]
    clear(out, start + written, width - written)
    for index in range(recipe + 1, end_of(m, recipe)):
        tokens = m[m[index] + TOKENS]
        if tokens != 0:
            for at in range(tokens + 1, end_of(m, tokens)):
                out[start + (m[at] >> 5)] |= bit(m[at])
