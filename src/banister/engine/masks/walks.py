"""Walks two lexer states down the token trie side by side, and reports where they differ.

Against DEAD that is a plain walk. Against a baseline that is much like the state, it skips every
subtree in which the two have met, so a state such as "any key but these" costs next to nothing.
"""

from banister.engine.lexer.derivatives import class_end, evaluate, guard_of
from banister.engine.lexer.dfa import guard_before, step
from banister.engine.lexer.nodes import DEAD, Node, can_start, first_of
from banister.engine.masks.trie import (
    FIRST_LOWER,
    LAST_LOWER,
    NO_TOKEN,
    RUN_ENDS,
    Trie,
    TrieNode,
    next_sibling_in,
)
from banister.engine.runtime.bytesets import ALL_BYTES, has_byte
from banister.engine.runtime.heap import FAR, STACK, push_triple, reserve
from banister.engine.runtime.jit import Constants, Words, kernel
from banister.engine.runtime.lists import rows_of
from banister.engine.runtime.progress import spend

# A walk leaves rows of three on the stack: (guard, byte, trie node) for a token that leaves the
# terminal before that node, and (INSIDE, state, token) for one that ends inside it.
INSIDE = 0

RARE_LETTER = ord("q")
_LONGEST_RUN, _ENDLESS = 16, FAR - 1


class Walk(Constants):
    """The options of a walk."""

    MAY_END = 1  # The terminal may end before the frontier's first byte.
    EXACT_STATES = 2  # Report a token when it ends in different states, even if both live.
    ONLY_EXITS = 4  # Report no tokens.
    SLICE_SKIPPED = 8  # Times n: skip the subtrees that lie in the slice up to n characters.


@kernel
def _report_exit(m: Words, node: int, state: int, baseline: int) -> None:
    byte = m[node + TrieNode.BYTE]
    guard = guard_before(m, guard_of(m, state), byte)
    baseline_guard = guard_before(m, guard_of(m, baseline), byte)
    if guard != baseline_guard and guard != DEAD:
        push_triple(m, guard, byte, node)
    if guard != baseline_guard and baseline_guard != DEAD:
        push_triple(m, baseline_guard, byte, node)


@kernel
def _after_any_lower(m: Words, state: int) -> int:
    """The one state that all lower-case letters give, if none ends the terminal; else DEAD."""
    after, byte = step(m, state, FIRST_LOWER), FIRST_LOWER
    guard = guard_of(m, state)
    while byte <= LAST_LOWER:
        if step(m, state, byte) != after or guard_before(m, guard, byte) != DEAD:
            return DEAD
        byte = min(class_end(m, state, byte), class_end(m, guard, byte))
    return after


@kernel
def _lower_run(m: Words, start: int) -> int:
    """How many lower-case letters the state surely takes; _ENDLESS if they leave it as it is."""
    if m[start + Node.LOWER_RUN] == 0:
        state, run = _after_any_lower(m, start), 0
        while state != DEAD and state != start and run < _LONGEST_RUN:
            state, run = _after_any_lower(m, state), run + 1
        m[start + Node.LOWER_RUN] = 1 + (_ENDLESS if state == start and run == 0 else run)
    return m[start + Node.LOWER_RUN] - 1


@kernel
def _takes_all_below(m: Words, node: int, state: int, must_rest: bool) -> bool:
    """A quick yes for the many subtrees that hold only the ends of words."""
    height = m[node + TrieNode.LOWER_HEIGHT]
    return 0 < height < FAR and _lower_run(m, state) >= (_ENDLESS if must_rest else height)


@kernel
def _report_all_below(m: Words, top: int, state: int) -> None:
    row = reserve(m, m[top + TrieNode.SKIP] - top)
    # Without a branch, since whether a node holds a token cannot be predicted.
    for node in range(top + TrieNode.SIZE, m[top + TrieNode.SKIP], TrieNode.SIZE):
        m[row], m[row + 1], m[row + 2] = INSIDE, state, m[node + TrieNode.TOKEN]
        row += 3 * (m[node + TrieNode.TOKEN] != NO_TOKEN)
    m[STACK] = row


@kernel
def _agree(m: Words, state: int, baseline: int, length: int) -> bool:
    """Whether the two differ only in a count that `length` bytes cannot reach."""
    is_far = baseline != DEAD and m[state + Node.HORIZON] > length
    return is_far and evaluate(m, state, Node.LOOSE) == baseline


@kernel
def _telling_bytes(m: Words, state: int, baseline: int) -> int:
    """A set with every byte before or after which the two may differ."""
    if m[state + Node.GUARD] != m[baseline + Node.GUARD] or m[state + Node.GUARD] == 0:
        return ALL_BYTES
    if baseline == DEAD:
        return first_of(m, state)
    return m[state + Node.EXCEPTIONS] if m[state + Node.LOOSE] == baseline else ALL_BYTES


@kernel
def _walk_subtree(m: Words, root: int, path: int, follow: int, options: int) -> None:
    """`path` holds the state and the baseline for each depth, up to date down to the root's."""
    node, end, exactly = root, m[root + TrieNode.SKIP], options & Walk.EXACT_STATES != 0
    skipped, wants_tokens = options // Walk.SLICE_SKIPPED, options & Walk.ONLY_EXITS == 0
    visited = 0
    while node < end:
        visited += 1
        if m[node + TrieNode.SLICE_LENGTH] <= skipped:
            node = m[node + TrieNode.SKIP]
            continue
        byte, above = m[node + TrieNode.BYTE], path + 2 * m[node + TrieNode.DEPTH]
        state, baseline = m[above], m[above + 1]
        differ = m[state + Node.GUARD] != m[baseline + Node.GUARD] or m[state + Node.GUARD] == 0
        if differ and (node != root or options & Walk.MAY_END != 0) and has_byte(m, follow, byte):
            _report_exit(m, node, state, baseline)
        state = step(m, state, byte)
        if baseline != DEAD:
            baseline = step(m, baseline, byte)
        if state == baseline and node != root:
            node = next_sibling_in(m, node, _telling_bytes(m, m[above], m[above + 1]))
            continue
        height = m[node + TrieNode.HEIGHT]
        if state == baseline or (not exactly and _agree(m, state, baseline, height)):
            node = m[node + TrieNode.SKIP]
            continue
        token = m[node + TrieNode.TOKEN]
        if token != NO_TOKEN and wants_tokens and (exactly or state == DEAD or baseline == DEAD):
            push_triple(m, INSIDE, state, token)
        if baseline == DEAD and _takes_all_below(m, node, state, exactly):
            if wants_tokens:
                _report_all_below(m, node, state)
            node = m[node + TrieNode.SKIP]
            continue
        m[above + 2], m[above + 3] = state, baseline
        node += TrieNode.SIZE
    spend(m, visited)


@kernel
def walk(
    m: Words, trie: int, frontier: int, state: int, baseline: int, follow: int, options: int
) -> int:
    """Walk the frontier, with exits only before a byte in `follow`. Returns the first report."""
    path = reserve(m, 2 * (m[trie + Trie.LONGEST_TOKEN] + 1))
    reports, start, telling = m[STACK], frontier + 1, _telling_bytes(m, state, baseline)
    for run in rows_of(m, m[frontier + RUN_ENDS], 1):
        lives = can_start(m, state, m[start]) or can_start(m, baseline, m[start])
        if (lives or options & Walk.MAY_END != 0) and has_byte(m, telling, m[start]):
            for row in range(start, m[run], 2):
                root = m[row + 1]
                height = m[root + TrieNode.HEIGHT] + 1
                if options & Walk.EXACT_STATES == 0 and _agree(m, state, baseline, height):
                    continue
                above = path + 2 * m[root + TrieNode.DEPTH]
                m[above], m[above + 1] = state, baseline
                _walk_subtree(m, root, path, follow, options)
        start = m[run]
    return reports


@kernel
def resting_state(m: Words, state: int) -> int:
    """The state in which a long and unusual word leaves this one, or DEAD if it never rests."""
    for _ in range(4):
        after = step(m, state, RARE_LETTER)
        if after == state:
            return state
        state = after
    return DEAD
