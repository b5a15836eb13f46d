"""The mask cache: how one lexer state splits the tokens of a frontier.

Some tokens end inside the terminal; they are kept as a list or a ready bit mask. Others exit it;
the places where they do are kept as new frontiers, by guard. No grammar is involved, so all the
grammars that share a terminal share its splits.

Most states that take many tokens are walked as a difference from a baseline: the state they come to
rest in, or for "at most 40 more characters" that of their loose form.
"""

from banister.engine.lexer.derivatives import evaluate, guard_of
from banister.engine.lexer.nodes import ALL, DEAD, Node, can_start
from banister.engine.masks import slices
from banister.engine.masks.trie import NO_TOKEN, Trie, make_frontier, twin_of
from banister.engine.masks.walks import INSIDE, RARE_LETTER, Walk, resting_state, walk
from banister.engine.runtime.bytesets import ALL_BYTES, NO_BYTES
from banister.engine.runtime.heap import (
    FAR,
    STACK,
    allocate,
    bit,
    copy,
    push,
    push_pair,
    push_triple,
)
from banister.engine.runtime.jit import Constants, Words, kernel
from banister.engine.runtime.lists import compare_rows, keep, rows_of, sort_rows
from banister.engine.runtime.tables import MISSING, recall, remember

_MOST_EXITS = 6000  # Sorting more would stall a mask, as for a terminal that can end anywhere.


class Split(Constants):
    FRONTIER, STATE, OPTIONS, STAMP = range(4)
    TOKENS, MASK = 4, 5  # It has one of the two.
    EXITS = 6  # A list of (guard, frontier); zero if they are not known yet or it is crowded.
    CROWDED = 7  # The exits are too many to keep without knowing what follows the terminal.
    TRANSITIONS, ALL_TRANSITIONS, NEXT_IN_CLASS, SIZE = range(8, 12)  # For the search.


@kernel
def _keep_tokens(m: Words, trie: int, split: int, reports: int, start: int, switch: bool) -> None:
    """Give the split the mask `start`, if any, with the reported tokens set or else switched."""
    top, words = m[STACK], m[trie + Trie.MASK_WORDS]
    for row in range(reports, top, 3):
        token = m[row + 2] if m[row] == INSIDE else NO_TOKEN
        while token != NO_TOKEN:
            push(m, token)
            token = twin_of(m, trie, token)
    if start == 0 and 8 * (m[STACK] - top) <= words:
        m[split + Split.TOKENS] = keep(m, top, 0)
        return
    mask = start if m[STACK] == top else allocate(m, words)
    if start != 0 and mask != start:
        copy(m, start, mask, words)
    for index in range(top, m[STACK]):
        word = mask + (m[index] >> 5)
        m[word] = m[word] ^ bit(m[index]) if switch else m[word] | bit(m[index])
    m[split + Split.MASK], m[STACK] = mask, top


@kernel
def _switch_exits(m: Words, reports: int, baseline_exits: int) -> int:
    """Push the rows that are in the baseline's exits or in the sorted reports, but not in both."""
    top = m[STACK]
    for exit_ in rows_of(m, baseline_exits, 2):
        for row in rows_of(m, m[exit_ + 1], 2):
            push_triple(m, m[exit_], m[row], m[row + 1])
            while reports < top and compare_rows(m, reports, m[STACK] - 3, 3) < 0:
                copy(m, reports, m[STACK] - 3, 3)
                push_triple(m, m[exit_], m[row], m[row + 1])
                reports += 3
            if reports < top and compare_rows(m, reports, m[STACK] - 3, 3) == 0:
                m[STACK] -= 3
                reports += 3
    for word in range(reports, top):
        push(m, m[word])
    return top


@kernel
def _drop_tokens(m: Words, reports: int) -> int:
    """Leave only the exits among the reports, and count them."""
    kept = reports
    for row in range(reports, m[STACK], 3):
        if m[row] != INSIDE:
            copy(m, row, kept, 3)
            kept += 3
    m[STACK] = kept
    return (kept - reports) // 3


@kernel
def _keep_exits(m: Words, reports: int, baseline_exits: int) -> int:
    sort_rows(m, reports, 3)
    row = reports if baseline_exits == 0 else _switch_exits(m, reports, baseline_exits)
    exits = m[STACK]
    while row < exits:
        guard, base = m[row], m[STACK]
        while row < exits and m[row] == guard:
            push_pair(m, m[row + 1], m[row + 2])
            row += 3
        push_pair(m, guard, make_frontier(m, base))
    return keep(m, exits, 0)


@kernel
def _split_against(m: Words, trie: int, frontier: int, state: int, options: int, known: int) -> int:
    """The split by `state`, found as a difference from the `known` one if there is one."""
    base, split = m[STACK], allocate(m, Split.SIZE)
    m[split + Split.FRONTIER], m[split + Split.STATE] = frontier, state
    m[split + Split.OPTIONS] = options
    baseline, mask, exits = DEAD, 0, 0
    if known != 0:
        baseline = m[known + Split.STATE]
        mask, exits = m[known + Split.MASK], m[known + Split.EXITS]
    postponed, skipped = known != 0 and exits == 0, 0
    if known == 0 and frontier == m[trie + Trie.ROOT] and can_start(m, state, RARE_LETTER):
        length, findings = slices.slice_taken(m, trie, state)
        if length > 0:
            mask, postponed = slices.slice_mask(m, trie, length), findings & slices.MAY_STOP != 0
            skipped = Walk.SLICE_SKIPPED * (
                slices.ANY_LENGTH if findings & slices.NO_LONGER else length
            )
    follow = NO_BYTES if postponed else ALL_BYTES
    reports = walk(m, trie, frontier, state, baseline, follow, options + skipped)
    _keep_tokens(m, trie, split, reports, mask, known != 0)
    count = _drop_tokens(m, reports)
    if count == 0 and known != 0:
        m[split + Split.EXITS], m[split + Split.CROWDED] = exits, m[known + Split.CROWDED]
    elif count > _MOST_EXITS or (postponed and guard_of(m, state) == ALL):
        m[split + Split.CROWDED] = 1
    elif not postponed:
        m[split + Split.EXITS] = _keep_exits(m, reports, exits)
    m[STACK] = base
    return remember(m, frontier, state, options, split)


@kernel
def baseline_split(m: Words, trie: int, state: int, options: int) -> int:
    """A split of the whole trie from which that of `state` differs little; or 0."""
    baseline, root = resting_state(m, state), m[trie + Trie.ROOT]
    if baseline == DEAD and slices.LONGEST_COUNTED < m[state + Node.HORIZON] < FAR:
        baseline = resting_state(m, evaluate(m, state, Node.LOOSE))
    if baseline == state or baseline == DEAD:
        return 0
    options = options if guard_of(m, baseline) != DEAD else 0
    split = recall(m, root, baseline, options)
    if split == MISSING:
        split = _split_against(m, trie, root, baseline, options, 0)
    return split if m[split + Split.MASK] != 0 else 0  # A short list of tokens saves no work.


@kernel
def split_of(m: Words, trie: int, frontier: int, state: int, may_end: bool) -> int:
    """Only with `may_end` can the terminal end before the frontier's first byte."""
    options = Walk.MAY_END if may_end and guard_of(m, state) != DEAD else 0
    split = recall(m, frontier, state, options)
    if split != MISSING:
        return split
    # A difference needs each token to be reached once, which holds only from the root.
    known = baseline_split(m, trie, state, options) if frontier == m[trie + Trie.ROOT] else 0
    return _split_against(m, trie, frontier, state, options, known)


@kernel
def _exits_before(m: Words, trie: int, split: int, follow: int, most: int) -> int:
    """A list of the exits before a byte in `follow`; 0 if there are more than `most`."""
    base, frontier, state = m[STACK], m[split + Split.FRONTIER], m[split + Split.STATE]
    reports, options = base, m[split + Split.OPTIONS] + Walk.ONLY_EXITS
    if follow != NO_BYTES:
        reports = walk(m, trie, frontier, state, DEAD, follow, options)
    exits = _keep_exits(m, reports, 0) if m[STACK] - reports <= 3 * most else 0
    m[STACK] = base
    return exits


@kernel
def exits_of(m: Words, trie: int, split: int, follow: int) -> int:
    """A list of (guard, frontier) that holds at least the exits before a byte in `follow`."""
    if m[split + Split.EXITS] == 0 and not m[split + Split.CROWDED]:
        m[split + Split.EXITS] = _exits_before(m, trie, split, ALL_BYTES, _MOST_EXITS)
        m[split + Split.CROWDED] = m[split + Split.EXITS] == 0
    exits = m[split + Split.EXITS] if m[split + Split.EXITS] != 0 else recall(m, split, follow, 0)
    if exits == MISSING:
        exits = remember(m, split, follow, 0, _exits_before(m, trie, split, follow, FAR))
    return exits
