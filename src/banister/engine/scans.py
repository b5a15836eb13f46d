"""Scans: what one lexer state does to all the tokens of a fan.

Some tokens end inside the terminal; they are kept as a list or a ready bit mask. Others outlast
it; the places where they leave are kept as new fans, by guard. No grammar is involved, so all the
grammars that share a terminal share its scans.

A state such as "a string of at most 40 more characters" or "any key but these" is scanned as a
difference from its loose form, and the walk skips each subtree where the two must agree.
"""

from banister.engine.bytesets import has_byte
from banister.engine.derivatives import evaluate, guard_before, guard_of, step
from banister.engine.heap import (
    MISSING,
    STACK,
    allocate,
    bit,
    compare_rows,
    copy,
    end_of,
    keep,
    new_stamp,
    push,
    push_pair,
    recall,
    remember,
    sort_rows,
)
from banister.engine.jit import Words, kernel
from banister.engine.nodes import DEAD, FIRST, HORIZON, LOOSE, MARK
from banister.engine.trie import (
    BYTE,
    DEPTH,
    HEIGHT,
    LONGEST_TOKEN,
    MASK_WORDS,
    NO_TOKEN,
    ROOT_FAN,
    RUN_ENDS,
    SKIP,
    SPELLINGS,
    TOKEN,
    TRIE_NODE_SIZE,
    TWINS,
    make_fan,
)

# A scan. It has either TOKENS or a MASK. EXITS lists (guard, fan); LANDINGS lists (state, token).
TOKENS, MASK, EXITS, LANDINGS, SCAN_STAMP, SCAN_SIZE = range(6)

# A walk leaves rows of three on the stack: (guard, byte, trie node) for a token that leaves the
# terminal before that node, and (_INSIDE, state, token) for one that ends inside it.
_INSIDE = 0


@kernel
def _report(m: Words, first: int, second: int, third: int) -> None:
    push_pair(m, first, second)
    push(m, third)


@kernel
def _walk_subtree(m: Words, root: int, path: int, may_end: bool, exact: bool) -> None:
    """Report where the two states that `path` holds for the root's depth treat tokens apart.

    With `exact`, a token is reported whenever it ends in different states.
    """
    node, end = root, m[root + SKIP]
    while node < end:
        byte, above = m[node + BYTE], path + 2 * m[node + DEPTH]
        state, model = m[above], m[above + 1]
        if may_end or node != root:
            guard, model_guard = guard_of(m, state), guard_of(m, model)
            if guard != model_guard:
                guard, model_guard = (
                    guard_before(m, guard, byte),
                    guard_before(m, model_guard, byte),
                )
                if guard != model_guard and guard != DEAD:
                    _report(m, guard, byte, node)
                if guard != model_guard and model_guard != DEAD:
                    _report(m, model_guard, byte, node)
        state = step(m, state, byte)
        if model != DEAD:
            model = step(m, model, byte)
        agree = state == model
        if not agree and not exact and model != DEAD and m[state + HORIZON] > m[node + HEIGHT]:
            agree = evaluate(m, state, LOOSE) == model
        if agree:
            node = m[node + SKIP]
            continue
        if m[node + TOKEN] != NO_TOKEN and (exact or state == DEAD or model == DEAD):
            _report(m, _INSIDE, state, m[node + TOKEN])
        m[above + 2], m[above + 3] = state, model
        node += TRIE_NODE_SIZE


@kernel
def _walk(m: Words, trie: int, fan: int, state: int, model: int, may_end: bool, exact: bool) -> int:
    """Walk the fan, and return where on the stack the reports start."""
    path = m[STACK]
    for _ in range(m[trie + LONGEST_TOKEN] + 1):
        push_pair(m, 0, 0)
    reports, start = m[STACK], fan + 1
    for run in range(m[fan + RUN_ENDS] + 1, end_of(m, m[fan + RUN_ENDS])):
        byte = m[start]
        if may_end or has_byte(m, m[state + FIRST], byte) or has_byte(m, m[model + FIRST], byte):
            for row in range(start, m[run], 2):
                above = path + 2 * m[m[row + 1] + DEPTH]
                m[above], m[above + 1] = state, model
                _walk_subtree(m, m[row + 1], path, may_end, exact)
        start = m[run]
    return reports


@kernel
def _keep_tokens(m: Words, trie: int, scan: int, reports: int, model_mask: int) -> None:
    """Give the scan the reported tokens, or the model's mask with those tokens switched."""
    top, words = m[STACK], m[trie + MASK_WORDS]
    for row in range(reports, top, 3):
        token = m[row + 2] if m[row] == _INSIDE else NO_TOKEN
        while token != NO_TOKEN:
            push(m, token)
            token = m[m[trie + TWINS] + token]
    if model_mask == 0 and 8 * (m[STACK] - top) <= words:
        m[scan + TOKENS] = keep(m, top, 0)
        return
    mask = model_mask if m[STACK] == top else allocate(m, words)
    if model_mask != 0 and mask != model_mask:
        copy(m, model_mask, mask, words)
    for index in range(top, m[STACK]):
        word = mask + (m[index] >> 5)
        m[word] = m[word] | bit(m[index]) if model_mask == 0 else m[word] ^ bit(m[index])
    m[scan + MASK], m[STACK] = mask, top


@kernel
def _switch_exits(m: Words, reports: int, model_exits: int) -> int:
    """Push the rows that are in the model's exits or in the sorted reports, but not in both."""
    top = m[STACK]
    for exit_ in range(model_exits + 1, end_of(m, model_exits), 2):
        fan = m[exit_ + 1]
        for row in range(fan + 1, end_of(m, fan), 2):
            _report(m, m[exit_], m[row], m[row + 1])
            while reports < top and compare_rows(m, reports, m[STACK] - 3, 3) < 0:
                copy(m, reports, m[STACK] - 3, 3)
                _report(m, m[exit_], m[row], m[row + 1])
                reports += 3
            if reports < top and compare_rows(m, reports, m[STACK] - 3, 3) == 0:
                m[STACK] -= 3
                reports += 3
    for word in range(reports, top):
        push(m, m[word])
    return top


@kernel
def _keep_exits(m: Words, reports: int, model_exits: int) -> int:
    kept = reports
    for row in range(reports, m[STACK], 3):
        if m[row] != _INSIDE:
            copy(m, row, kept, 3)
            kept += 3
    m[STACK] = kept
    if kept == reports and model_exits != 0:
        return model_exits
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
def _scan_against(m: Words, trie: int, fan: int, state: int, may_end: bool, model: int) -> int:
    """Scan `state`, as a difference from the scan of `model` unless that is DEAD."""
    base, scan = m[STACK], allocate(m, SCAN_SIZE)
    known = scan if model == DEAD else recall(m, fan, model, int(may_end))
    reports = _walk(m, trie, fan, state, model, may_end, False)
    _keep_tokens(m, trie, scan, reports, m[known + MASK])
    m[scan + EXITS] = _keep_exits(m, reports, m[known + EXITS])
    m[STACK] = base
    return remember(m, fan, state, int(may_end), scan)


@kernel
def _model_for(m: Words, trie: int, fan: int, state: int, may_end: bool) -> int:
    """The scanned state from which this one is best scanned as a difference, or DEAD."""
    # Only in the root fan is each node reached once, and only a state that takes much gains.
    letters = m[state + FIRST]
    if fan != m[trie + ROOT_FAN] or not (has_byte(m, letters, 101) and has_byte(m, letters, 116)):
        return DEAD
    model = evaluate(m, state, LOOSE)
    if model == state:
        return DEAD
    scan = recall(m, fan, model, int(may_end))
    if scan == MISSING:
        scan = _scan_against(m, trie, fan, model, may_end, DEAD)
    return model if m[scan + MASK] != 0 else DEAD


@kernel
def scan_of(m: Words, trie: int, fan: int, state: int, may_end: bool) -> int:
    """The scan of a fan. Only with `may_end` can the terminal end before the fan's first byte."""
    may_end = may_end and guard_of(m, state) != DEAD
    scan = recall(m, fan, state, int(may_end))
    if scan != MISSING:
        return scan
    return _scan_against(m, trie, fan, state, may_end, _model_for(m, trie, fan, state, may_end))


@kernel
def _plainness(m: Words, trie: int, token: int) -> int:
    """Lower for a token that makes better filler: printable, then common."""
    spelling = m[trie + SPELLINGS] + token
    for letter in range(m[spelling], m[spelling + 1]):
        if not 32 <= m[letter] < 127:
            return token + (1 << 28)
    return token


@kernel
def _lands_as_model(m: Words, trie: int, state: int, landings: int) -> bool:
    for landing in range(landings + 1, end_of(m, landings), 2):
        after, spelling = state, m[trie + SPELLINGS] + m[landing + 1]
        for letter in range(m[spelling], m[spelling + 1]):
            after = step(m, after, m[letter])
        if after != m[landing]:
            return False
    return True


@kernel
def _find_landings(m: Words, trie: int, fan: int, state: int, model: int, known: int) -> int:
    base = m[STACK]
    reports = _walk(m, trie, fan, state, model, False, True)
    if model != DEAD:
        for landing in range(known + 1, end_of(m, known), 2):
            _report(m, _INSIDE, m[landing], m[landing + 1])
    top, stamp = m[STACK], new_stamp(m)
    for row in range(reports, top, 3):
        after, token = m[row + 1], m[row + 2]
        if m[row] == _INSIDE and after != DEAD:
            # A state's mark is this walk's stamp plus the place of its landing.
            if m[after + MARK] < stamp:
                m[after + MARK] = stamp + m[STACK] - top
                push_pair(m, after, token)
                new_stamp(m)
                new_stamp(m)
            best = top + m[after + MARK] - stamp + 1
            if token < m[best] or m[best] < 256:
                better = _plainness(m, trie, token) < _plainness(m, trie, m[best])
                m[best] = token if better else m[best]
    landings = keep(m, top, 0)
    m[STACK] = base
    return landings


@kernel
def landings_of(m: Words, trie: int, fan: int, state: int, scan: int) -> int:
    """Each state in which a token of the scan can end, with one such token."""
    if m[scan + LANDINGS] == 0:
        model, known = _model_for(m, trie, fan, state, False), 0
        if model != DEAD:
            model_scan = recall(m, fan, model, 0)
            if m[model_scan + LANDINGS] == 0:
                m[model_scan + LANDINGS] = _find_landings(m, trie, fan, model, DEAD, 0)
            known = m[model_scan + LANDINGS]
            if not _lands_as_model(m, trie, state, known):
                model = DEAD
        m[scan + LANDINGS] = _find_landings(m, trie, fan, state, model, known)
    return m[scan + LANDINGS]
