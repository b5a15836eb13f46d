"""Token transitions: each lexer state in which a split's tokens can end, with one such token.

In a slot, the search needs only one token from each of these equivalence classes.
"""

from banister.engine.lexer.derivatives import evaluate
from banister.engine.lexer.dfa import spare_rounds, step
from banister.engine.lexer.nodes import DEAD, Node
from banister.engine.masks.splits import Split, baseline_split
from banister.engine.masks.trie import NO_TOKEN, Trie, bytes_of
from banister.engine.masks.walks import INSIDE, Walk, resting_state, walk
from banister.engine.runtime.bytesets import NO_BYTES
from banister.engine.runtime.heap import (
    FAR,
    STACK,
    Header,
    allocate,
    new_stamp,
    push_pair,
    push_triple,
)
from banister.engine.runtime.jit import Words, kernel
from banister.engine.runtime.lists import keep, rows_of, sort_rows


@kernel
def _is_printable(m: Words, trie: int, token: int) -> bool:
    (start, end), printable = bytes_of(m, trie, token), True
    for at in range(start, end):
        printable &= 32 <= m[at] < 127
    return printable


@kernel
def _makes_better_filler(m: Words, trie: int, token: int, other: int) -> bool:
    """Printable tokens come first, then those with low ids, which are short and common."""
    if _is_printable(m, trie, other):
        return token < other and _is_printable(m, trie, token)
    return token < other or _is_printable(m, trie, token)


@kernel
def _report_inherited(m: Words, trie: int, state: int, known: int) -> None:
    """Report, for each transition of the known split, a token that takes `state` there too."""
    next_in_class = m[known + Split.NEXT_IN_CLASS]
    for transition in rows_of(m, m[known + Split.ALL_TRANSITIONS], 2):
        token = m[transition + 1]
        while token != NO_TOKEN:
            after, (start, end) = state, bytes_of(m, trie, token)
            for at in range(start, end):
                after = step(m, after, m[at])
            if after == m[transition]:
                push_triple(m, INSIDE, after, token)
                break
            token = m[next_in_class + token]


@kernel
def _find_transitions(m: Words, trie: int, split: int, known: int) -> None:
    """List the split's transitions, as a difference from those of `known` if there is one."""
    base, frontier, state = m[STACK], m[split + Split.FRONTIER], m[split + Split.STATE]
    baseline = DEAD if known == 0 else m[known + Split.STATE]
    reports = walk(m, trie, frontier, state, baseline, NO_BYTES, Walk.EXACT_STATES)
    if known != 0:
        _report_inherited(m, trie, state, known)
    # A split that can be a baseline chains the tokens of each class, the best one first.
    chains, has_mask = 0, m[split + Split.MASK] != 0
    if has_mask and frontier == m[trie + Trie.ROOT] and resting_state(m, state) == state:
        chains = allocate(m, m[trie + Trie.TOKEN_COUNT])
    # A state's mark, less the last stamp before this loop, is the place of its transition.
    top, unmarked = m[STACK], m[Header.LAST_STAMP]
    for row in range(reports, top, 3):
        after, token = m[row + 1], m[row + 2]
        if after == DEAD:
            continue
        if m[after + Node.MARK] <= unmarked:
            m[after + Node.MARK] = new_stamp(m)
            push_pair(m, after, NO_TOKEN)
        place = top + 2 * (m[after + Node.MARK] - unmarked) - 1
        best = m[place]
        if best == NO_TOKEN or _makes_better_filler(m, trie, token, best):
            m[place] = token
            if chains != 0:
                m[chains + token] = best
        elif chains != 0:
            m[chains + token], m[chains + best] = m[chains + best], token
    m[split + Split.NEXT_IN_CLASS], m[split + Split.ALL_TRANSITIONS] = chains, keep(m, top, 0)
    m[STACK] = base


@kernel
def _strongest(m: Words, transitions: int) -> int:
    """The transitions without those whose state matches only what another's does."""
    base = m[STACK]
    for transition in rows_of(m, transitions, 2):
        state = m[transition]
        loose = evaluate(m, state, Node.LOOSE)
        rank = -FAR if loose == state else -spare_rounds(m, state)
        push_triple(m, loose, rank, transition)
    sort_rows(m, base, 3)
    top, leader = m[STACK], base
    for row in range(base, top, 3):
        if m[row] != m[leader]:
            leader = row
        counts_less = m[row + 1] != 0 and m[leader + 1] < m[row + 1]
        if row == leader or not (counts_less or m[leader + 1] == -FAR):
            transition = m[row + 2]
            push_pair(m, m[transition], m[transition + 1])
    strongest = keep(m, top, 0)
    m[STACK] = base
    return strongest


@kernel
def transitions_of(m: Words, trie: int, split: int) -> int:
    """A list of (state, token): whatever can follow some token can follow one of these."""
    if m[split + Split.TRANSITIONS] == 0:
        state, known = m[split + Split.STATE], 0
        if m[split + Split.FRONTIER] == m[trie + Trie.ROOT] and resting_state(m, state) != DEAD:
            known = baseline_split(m, trie, state, 0)
        if known != 0 and m[known + Split.ALL_TRANSITIONS] == 0:
            _find_transitions(m, trie, known, 0)
        if m[split + Split.ALL_TRANSITIONS] == 0:
            _find_transitions(m, trie, split, known)
        m[split + Split.TRANSITIONS] = _strongest(m, m[split + Split.ALL_TRANSITIONS])
    return m[split + Split.TRANSITIONS]
