"""Landings: each lexer state in which a scan's tokens can end, with one token that gets there."""

from banister.engine.lexer.derivatives import evaluate, spare_rounds, step
from banister.engine.lexer.nodes import DEAD, LOOSE, MARK
from banister.engine.masks.scans import CLASSMATES, LANDINGS, MASK, OF_FAN, OF_STATE, model_scan
from banister.engine.masks.trie import NO_TOKEN, ROOT_FAN, TOKEN_COUNT, letters_of
from banister.engine.masks.walks import EVERY_STATE, INSIDE, report, resting_state, walk
from banister.engine.runtime.bytesets import NO_BYTES
from banister.engine.runtime.heap import (
    FAR,
    LAST_STAMP,
    STACK,
    allocate,
    end_of,
    keep,
    push_pair,
    sort_rows,
)
from banister.engine.runtime.jit import Words, kernel

_STRONGEST = -1  # The one field of a list of landings.


@kernel
def _is_printable(m: Words, trie: int, token: int) -> bool:
    (start, end), printable = letters_of(m, trie, token), True
    for letter in range(start, end):
        printable &= 32 <= m[letter] < 127
    return printable


@kernel
def _makes_better_filler(m: Words, trie: int, token: int, other: int) -> bool:
    """Printable tokens come first, then those with low ids, which are short and common."""
    if _is_printable(m, trie, other):
        return token < other and _is_printable(m, trie, token)
    return token < other or _is_printable(m, trie, token)


@kernel
def _report_inherited(m: Words, trie: int, state: int, known: int) -> None:
    """Report, for each landing of the known scan, a token that takes `state` there too."""
    for landing in range(m[known + LANDINGS] + 1, end_of(m, m[known + LANDINGS]), 2):
        token = m[landing + 1]
        while token != NO_TOKEN:
            after, (start, end) = state, letters_of(m, trie, token)
            for letter in range(start, end):
                after = step(m, after, m[letter])
            if after == m[landing]:
                report(m, INSIDE, after, token)
                break
            token = m[m[known + CLASSMATES] + token]


@kernel
def _find_landings(m: Words, trie: int, scan: int, known: int) -> None:
    base, fan, state = m[STACK], m[scan + OF_FAN], m[scan + OF_STATE]
    model = DEAD if known == 0 else m[known + OF_STATE]
    reports = walk(m, trie, fan, state, model, NO_BYTES, EVERY_STATE)
    if known != 0:
        _report_inherited(m, trie, state, known)
    # A scan that can be a model chains the tokens of each landing, the best one first.
    chains = 0
    if fan == m[trie + ROOT_FAN] and m[scan + MASK] != 0 and resting_state(m, state) == state:
        chains = allocate(m, m[trie + TOKEN_COUNT])
    # A state's mark, less the last stamp before this loop, is the place of its landing.
    top, unmarked = m[STACK], m[LAST_STAMP]
    for row in range(reports, top, 3):
        after, token = m[row + 1], m[row + 2]
        if after == DEAD:
            continue
        if m[after + MARK] <= unmarked:
            m[LAST_STAMP] += 1
            m[after + MARK] = m[LAST_STAMP]
            push_pair(m, after, NO_TOKEN)
        best = top + 2 * (m[after + MARK] - unmarked) - 1
        if m[best] == NO_TOKEN or _makes_better_filler(m, trie, token, m[best]):
            if chains != 0:
                m[chains + token] = m[best]
            m[best] = token
        elif chains != 0:
            m[chains + token], m[chains + m[best]] = m[chains + m[best]], token
    m[scan + CLASSMATES], m[scan + LANDINGS] = chains, keep(m, top, 1)
    m[STACK] = base


@kernel
def _strongest(m: Words, landings: int) -> int:
    """The landings without those whose state matches only what another's does."""
    base = m[STACK]
    for landing in range(landings + 1, end_of(m, landings), 2):
        state = m[landing]
        loose = evaluate(m, state, LOOSE)
        rank = -FAR if loose == state else -spare_rounds(m, state)
        report(m, loose, rank, landing)
    sort_rows(m, base, 3)
    top, leader = m[STACK], base
    for row in range(base, top, 3):
        if m[row] != m[leader]:
            leader = row
        counts_less = m[row + 1] != 0 and m[leader + 1] < m[row + 1]
        if row == leader or not (counts_less or m[leader + 1] == -FAR):
            push_pair(m, m[m[row + 2]], m[m[row + 2] + 1])
    strongest = keep(m, top, 0)
    m[STACK] = base
    return strongest


@kernel
def landings_of(m: Words, trie: int, scan: int) -> int:
    """A list of (state, token): whatever can follow some token can follow one of these."""
    if m[scan + LANDINGS] == 0:
        state = m[scan + OF_STATE]
        known = model_scan(m, trie, m[scan + OF_FAN], state, resting_state(m, state), 0)
        if known != 0 and m[known + LANDINGS] == 0:
            _find_landings(m, trie, known, 0)
        _find_landings(m, trie, scan, known)
    landings = m[scan + LANDINGS]
    if m[landings + _STRONGEST] == 0:
        m[landings + _STRONGEST] = _strongest(m, landings)
    return m[landings + _STRONGEST]
