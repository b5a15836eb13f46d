"""Walks two lexer states down the token trie side by side, and reports where they differ.

Against DEAD that is a plain walk. Against a model that is much like the state, it skips every
subtree in which the two have met, so a state such as "any key but these" costs next to nothing.
"""

from banister.engine.bytesets import has_byte
from banister.engine.derivatives import evaluate, guard_before, guard_of, step
from banister.engine.heap import STACK, end_of, reserve
from banister.engine.jit import Words, kernel
from banister.engine.nodes import DEAD, FIRST, GUARD, HORIZON, LOOSE
from banister.engine.trie import (
    BYTE,
    DEPTH,
    HEIGHT,
    LONGEST_TOKEN,
    NO_TOKEN,
    PROSE_LENGTH,
    RUN_ENDS,
    SKIP,
    TOKEN,
    TRIE_NODE_SIZE,
)

# A walk leaves rows of three on the stack: (guard, byte, trie node) for a token that leaves the
# terminal before that node, and (INSIDE, state, token) for one that ends inside it.
INSIDE = 0

# Options of a walk.
MAY_END = 1  # The terminal may end before the fan's first byte.
EVERY_STATE = 2  # Report a token when it ends in different states, even if both live.
PROSE_SKIPPED = 4  # Times n: skip the subtrees that hold only prose of at most n characters.

RARE_LETTER = ord("q")


@kernel
def report(m: Words, first: int, second: int, third: int) -> None:
    row = reserve(m, 3)
    m[row], m[row + 1], m[row + 2] = first, second, third


@kernel
def _report_exit(m: Words, node: int, state: int, model: int) -> None:
    byte = m[node + BYTE]
    guard = guard_before(m, guard_of(m, state), byte)
    model_guard = guard_before(m, guard_of(m, model), byte)
    if guard != model_guard and guard != DEAD:
        report(m, guard, byte, node)
    if guard != model_guard and model_guard != DEAD:
        report(m, model_guard, byte, node)


@kernel
def _walk_subtree(m: Words, root: int, path: int, follow: int, options: int) -> None:
    """`path` holds the state and the model for each depth, up to date down to the root's."""
    node, end, every_state = root, m[root + SKIP], options & EVERY_STATE != 0
    skipped = options // PROSE_SKIPPED
    while node < end:
        if m[node + PROSE_LENGTH] <= skipped:
            node = m[node + SKIP]
            continue
        byte, above = m[node + BYTE], path + 2 * m[node + DEPTH]
        state, model = m[above], m[above + 1]
        differ = m[state + GUARD] != m[model + GUARD] or m[state + GUARD] == 0
        if differ and (node != root or options & MAY_END != 0) and has_byte(m, follow, byte):
            _report_exit(m, node, state, model)
        state = step(m, state, byte)
        if model != DEAD:
            model = step(m, model, byte)
        agree = state == model
        if model != DEAD and not (agree or every_state) and m[state + HORIZON] > m[node + HEIGHT]:
            agree = evaluate(m, state, LOOSE) == model
        if agree:
            node = m[node + SKIP]
            continue
        if m[node + TOKEN] != NO_TOKEN and (every_state or state == DEAD or model == DEAD):
            report(m, INSIDE, state, m[node + TOKEN])
        m[above + 2], m[above + 3] = state, model
        node += TRIE_NODE_SIZE


@kernel
def walk(m: Words, trie: int, fan: int, state: int, model: int, follow: int, options: int) -> int:
    """Walk the fan, reporting exits only before a byte in `follow`. Returns the first report."""
    path = reserve(m, 2 * (m[trie + LONGEST_TOKEN] + 1))
    reports, start = m[STACK], fan + 1
    for run in range(m[fan + RUN_ENDS] + 1, end_of(m, m[fan + RUN_ENDS])):
        lives = has_byte(m, m[state + FIRST], m[start]) or has_byte(m, m[model + FIRST], m[start])
        if lives or options & MAY_END:
            for row in range(start, m[run], 2):
                above = path + 2 * m[m[row + 1] + DEPTH]
                m[above], m[above + 1] = state, model
                _walk_subtree(m, m[row + 1], path, follow, options)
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
