"""Token masks: the union of the splits that a parser state reaches."""

from banister.engine.earley.columns import column_after, cont_of, expected, next_bytes
from banister.engine.lexer.dfa import under_guard
from banister.engine.lexer.nodes import FIRST
from banister.engine.lexer.rounds import within_reach
from banister.engine.masks.splits import Split, exits_of, split_of
from banister.engine.masks.trie import Trie
from banister.engine.runtime.bytesets import overlap
from banister.engine.runtime.heap import STACK, bit, clear, new_stamp, push_pair
from banister.engine.runtime.jit import Words, kernel
from banister.engine.runtime.lists import keep, push_words, rows_of
from banister.engine.runtime.progress import spend
from banister.engine.runtime.tables import MISSING, recall, remember

_STAMP = -1


@kernel
def _splits_after(m: Words, trie: int, column: int, guard: int, frontier: int) -> int:
    """A list of (split, continuation) for the column's terminals that can start in `frontier`."""
    found = recall(m, column, frontier, guard)
    if found != MISSING:
        return found
    base = m[STACK]
    for index in expected(m, column):
        terminal = m[index]
        if overlap(m, m[terminal + FIRST], m[frontier + FIRST]):
            split = split_of(m, trie, frontier, under_guard(m, guard, terminal), False)
            exits = m[split + Split.EXITS]
            stays = exits != 0 and m[exits] == 0
            push_pair(m, split, 0 if stays else cont_of(m, column, terminal))
    return remember(m, column, frontier, guard, keep(m, base, 1))


@kernel
def _find_splits(m: Words, trie: int, state: int) -> int:
    """The list of splits whose tokens the state allows."""
    base, stamp = m[STACK], new_stamp(m)
    for thread in rows_of(m, state, 2):
        near = within_reach(m, m[thread], m[trie + Trie.LONGEST_TOKEN])
        push_pair(m, split_of(m, trie, m[trie + Trie.ROOT], near, True), m[thread + 1])
    # The (split, continuation) pairs are their own work list. Each exit lies deeper in the trie
    # than the one before, so it ends.
    at = base
    while at < m[STACK]:
        split, cont = m[at], m[at + 1]
        at += 2
        spend(m, 4)
        exits = m[split + Split.EXITS]
        if exits == 0:
            exits = exits_of(m, trie, split, next_bytes(m, column_after(m, cont)))
        for exit_ in rows_of(m, exits, 2):
            column, frontier = column_after(m, cont), m[exit_ + 1]
            if overlap(m, next_bytes(m, column), m[frontier + FIRST]):
                further = _splits_after(m, trie, column, m[exit_], frontier)
                if m[further + _STAMP] != stamp:
                    m[further + _STAMP] = stamp
                    push_words(m, further)
    kept = base
    for at in range(base, m[STACK], 2):
        split = m[at]
        tokens = m[split + Split.TOKENS]
        if m[split + Split.STAMP] != stamp and (m[split + Split.MASK] != 0 or m[tokens] != 0):
            m[split + Split.STAMP], m[kept] = stamp, split
            kept += 1
    m[STACK] = kept
    return remember(m, state, trie, 0, keep(m, base, 0))


@kernel
def splits_of(m: Words, trie: int, state: int) -> int:
    splits = recall(m, state, trie, 0)
    return _find_splits(m, trie, state) if splits == MISSING else splits


@kernel
def write_mask(m: Words, trie: int, state: int, out: Words, width: int) -> None:
    """Write the state's text tokens into the `width` words of `out`."""
    splits, words, written = splits_of(m, trie, state), m[trie + Trie.MASK_WORDS], 0
    for index in rows_of(m, splits, 1):
        split = m[index]
        mask = m[split + Split.MASK]
        if mask != 0 and written == 0:
            for word in range(words):
                out[word] = m[mask + word]
            written = words
        elif mask != 0:
            for word in range(words):
                out[word] |= m[mask + word]
    clear(out, written, width - written)
    for index in rows_of(m, splits, 1):
        split = m[index]
        if m[split + Split.TOKENS] != 0:
            for at in rows_of(m, m[split + Split.TOKENS], 1):
                out[m[at] >> 5] |= bit(m[at])
