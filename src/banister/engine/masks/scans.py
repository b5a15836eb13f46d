"""Scans: what one lexer state does to all the tokens of a fan.

Some tokens end inside the terminal; they are kept as a list or a ready bit mask. Others outlast
it; the places where they leave are kept as new fans, by guard. No grammar is involved, so all the
grammars that share a terminal share its scans.

Most states that take many tokens are scanned as a difference from a model: the state they come to
rest in, or for "at most 40 more characters" that of their loose form.
"""

from banister.engine.lexer.derivatives import evaluate, guard_of
from banister.engine.lexer.nodes import ALL, DEAD, FIRST, HORIZON, LOOSE
from banister.engine.masks.slices import (
    ANY_LENGTH,
    LONGEST_COUNTED,
    MAY_STOP,
    NO_LONGER,
    prose_mask,
    prose_taken,
)
from banister.engine.masks.trie import MASK_WORDS, NO_TOKEN, ROOT_FAN, TWINS, make_fan
from banister.engine.masks.walks import (
    INSIDE,
    MAY_END,
    ONLY_EXITS,
    PROSE_SKIPPED,
    RARE_LETTER,
    report,
    resting_state,
    walk,
)
from banister.engine.runtime.bytesets import ALL_BYTES, NO_BYTES, has_byte
from banister.engine.runtime.heap import (
    FAR,
    MISSING,
    STACK,
    allocate,
    bit,
    compare_rows,
    copy,
    end_of,
    keep,
    push,
    push_pair,
    recall,
    remember,
    sort_rows,
)
from banister.engine.runtime.jit import Words, kernel

# A scan, of a state in a fan. It has either TOKENS or a MASK. EXITS lists (guard, fan), or is
# zero if they are not known yet or the scan is CROWDED: they are too many to keep without knowing
# what follows the terminal.
OF_FAN, OF_STATE, OPTIONS, TOKENS, MASK, EXITS, LANDINGS, CLASSMATES, SCAN_STAMP = range(9)
CROWDED, _SCAN_SIZE = 9, 10
_MOST_EXITS = 6000


@kernel
def _keep_tokens(m: Words, trie: int, scan: int, reports: int, start: int, switch: bool) -> None:
    """Give the scan the mask `start`, if any, with the reported tokens set or else switched."""
    top, words = m[STACK], m[trie + MASK_WORDS]
    for row in range(reports, top, 3):
        token = m[row + 2] if m[row] == INSIDE else NO_TOKEN
        while token != NO_TOKEN:
            push(m, token)
            token = m[m[trie + TWINS] + token]
    if start == 0 and 8 * (m[STACK] - top) <= words:
        m[scan + TOKENS] = keep(m, top, 0)
        return
    mask = start if m[STACK] == top else allocate(m, words)
    if start != 0 and mask != start:
        copy(m, start, mask, words)
    for index in range(top, m[STACK]):
        word = mask + (m[index] >> 5)
        m[word] = m[word] ^ bit(m[index]) if switch else m[word] | bit(m[index])
    m[scan + MASK], m[STACK] = mask, top


@kernel
def _switch_exits(m: Words, reports: int, model_exits: int) -> int:
    """Push the rows that are in the model's exits or in the sorted reports, but not in both."""
    top = m[STACK]
    for exit_ in range(model_exits + 1, end_of(m, model_exits), 2):
        fan = m[exit_ + 1]
        for row in range(fan + 1, end_of(m, fan), 2):
            report(m, m[exit_], m[row], m[row + 1])
            while reports < top and compare_rows(m, reports, m[STACK] - 3, 3) < 0:
                copy(m, reports, m[STACK] - 3, 3)
                report(m, m[exit_], m[row], m[row + 1])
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
def _keep_exits(m: Words, reports: int, model_exits: int) -> int:
    sort_rows(m, reports, 3)
    row = reports if model_exits == 0 else _switch_exits(m, reports, model_exits)
    exits = m[STACK]
    while row < exits:
        guard, base = m[row], m[STACK]
        while row < exits and m[row] == guard:
            push_pair(m, m[row + 1], m[row + 2])
            row += 3
        push_pair(m, guard, make_fan(m, base))
    return keep(m, exits, 0)


@kernel
def _scan_against(m: Words, trie: int, fan: int, state: int, options: int, known: int) -> int:
    """Scan `state`, as a difference from the `known` scan if there is one."""
    base, scan = m[STACK], allocate(m, _SCAN_SIZE)
    m[scan + OF_FAN], m[scan + OF_STATE], m[scan + OPTIONS] = fan, state, options
    model, mask, exits = DEAD, 0, 0
    if known != 0:
        model, mask, exits = m[known + OF_STATE], m[known + MASK], m[known + EXITS]
    postponed, skipped = known != 0 and exits == 0, 0
    if known == 0 and fan == m[trie + ROOT_FAN] and has_byte(m, m[state + FIRST], RARE_LETTER):
        length, findings = prose_taken(m, trie, state)
        if length > 0:
            mask, postponed = prose_mask(m, trie, length), findings & MAY_STOP != 0
            skipped = PROSE_SKIPPED * (ANY_LENGTH if findings & NO_LONGER else length)
    follow = NO_BYTES if postponed else ALL_BYTES
    reports = walk(m, trie, fan, state, model, follow, options + skipped)
    _keep_tokens(m, trie, scan, reports, mask, known != 0)
    count = _drop_tokens(m, reports)
    if count == 0 and known != 0:
        m[scan + EXITS], m[scan + CROWDED] = exits, m[known + CROWDED]
    elif count > _MOST_EXITS or (postponed and guard_of(m, state) == ALL):
        m[scan + CROWDED] = 1
    elif not postponed:
        m[scan + EXITS] = _keep_exits(m, reports, exits)
    m[STACK] = base
    return remember(m, fan, state, options, scan)


@kernel
def model_scan(m: Words, trie: int, fan: int, state: int, model: int, options: int) -> int:
    """The scan of `model`, if `state` gains by being scanned as a difference from it; else 0."""
    # Only in the root fan is each node reached once, and only a model with a mask saves work.
    if model == state or model == DEAD or fan != m[trie + ROOT_FAN]:
        return 0
    options = options if guard_of(m, model) != DEAD else 0
    scan = recall(m, fan, model, options)
    if scan == MISSING:
        scan = _scan_against(m, trie, fan, model, options, 0)
    return scan if m[scan + MASK] != 0 else 0


@kernel
def scan_of(m: Words, trie: int, fan: int, state: int, may_end: bool) -> int:
    """The scan of a fan. Only with `may_end` can the terminal end before the fan's first byte."""
    options = MAY_END if may_end and guard_of(m, state) != DEAD else 0
    scan = recall(m, fan, state, options)
    if scan != MISSING:
        return scan
    model = resting_state(m, state)
    if model == DEAD and LONGEST_COUNTED < m[state + HORIZON] < FAR:
        model = resting_state(m, evaluate(m, state, LOOSE))
    return _scan_against(
        m, trie, fan, state, options, model_scan(m, trie, fan, state, model, options)
    )


@kernel
def _exits_before(m: Words, trie: int, scan: int, follow: int, most: int) -> int:
    """A list of the exits before a byte in `follow`; 0 if there are more than `most`."""
    base, fan, state = m[STACK], m[scan + OF_FAN], m[scan + OF_STATE]
    reports = base
    if follow != NO_BYTES:
        reports = walk(m, trie, fan, state, DEAD, follow, m[scan + OPTIONS] + ONLY_EXITS)
    exits = _keep_exits(m, reports, 0) if m[STACK] - reports <= 3 * most else 0
    m[STACK] = base
    return exits


@kernel
def exits_of(m: Words, trie: int, scan: int, follow: int) -> int:
    """A list of (guard, fan) that holds at least the exits before a byte in `follow`."""
    if m[scan + EXITS] == 0 and not m[scan + CROWDED]:
        m[scan + EXITS] = _exits_before(m, trie, scan, ALL_BYTES, _MOST_EXITS)
        m[scan + CROWDED] = m[scan + EXITS] == 0
    exits = m[scan + EXITS] if m[scan + EXITS] != 0 else recall(m, scan, follow, 0)
    if exits == MISSING:
        exits = remember(m, scan, follow, 0, _exits_before(m, trie, scan, follow, FAR))
    return exits
