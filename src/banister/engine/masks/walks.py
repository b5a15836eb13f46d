"""Walks two lexer states down the token trie side by side, and reports where they differ.

Against DEAD that is a plain walk. Against a model that is much like the state, it skips every
subtree in which the two have met, so a state such as "any key but these" costs next to nothing.
"""

from banister.engine.lexer.derivatives import class_end, evaluate, guard_before, guard_of, step
from banister.engine.lexer.nodes import DEAD, FIRST, GUARD, HORIZON, LOOSE, LOWER_RUN
from banister.engine.masks.trie import (
    BYTE,
    DEPTH,
    FIRST_LOWER,
    HEIGHT,
    LAST_LOWER,
    LONGEST_TOKEN,
    LOWER_HEIGHT,
    NO_TOKEN,
    PROSE_LENGTH,
    RUN_ENDS,
    SKIP,
    TOKEN,
    TRIE_NODE_SIZE,
)
from banister.engine.runtime.bytesets import has_byte
from banister.engine.runtime.heap import FAR, STACK, end_of, reserve
from banister.engine.runtime.jit import Words, kernel

# A walk leaves rows of three on the stack: (guard, byte, trie node) for a token that leaves the
# terminal before that node, and (INSIDE, state, token) for one that ends inside it.
INSIDE = 0

# Options of a walk.
MAY_END = 1  # The terminal may end before the fan's first byte.
EVERY_STATE = 2  # Report a token when it ends in different states, even if both live.
ONLY_EXITS = 4  # Report no tokens.
PROSE_SKIPPED = 8  # Times n: skip the subtrees that hold only prose of at most n characters.

RARE_LETTER = ord("q")
_LONGEST_RUN, _ENDLESS = 16, FAR - 1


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
    if m[start + LOWER_RUN] == 0:
        state, run = _after_any_lower(m, start), 0
        while state != DEAD and state != start and run < _LONGEST_RUN:
            state, run = _after_any_lower(m, state), run + 1
        m[start + LOWER_RUN] = 1 + (_ENDLESS if state == start and run == 0 else run)
    return m[start + LOWER_RUN] - 1


@kernel
def _takes_all_below(m: Words, node: int, state: int, must_rest: bool) -> bool:
    """A quick yes for the many subtrees that hold only the ends of words."""
    height = m[node + LOWER_HEIGHT]
    return 0 < height < FAR and _lower_run(m, state) >= (_ENDLESS if must_rest else height)


@kernel
def _report_all_below(m: Words, top: int, state: int) -> None:
    row = reserve(m, m[top + SKIP] - top)
    # Without a branch, since whether a node holds a token cannot be predicted.
    for node in range(top + TRIE_NODE_SIZE, m[top + SKIP], TRIE_NODE_SIZE):
        m[row], m[row + 1], m[row + 2] = INSIDE, state, m[node + TOKEN]
        row += 3 * (m[node + TOKEN] != NO_TOKEN)
    m[STACK] = row


@kernel
def _agree(m: Words, state: int, model: int, length: int) -> bool:
    """Whether the state differs from the model only in a count that `length` bytes cannot reach."""
    return model != DEAD and m[state + HORIZON] > length and evaluate(m, state, LOOSE) == model


@kernel
def _walk_subtree(m: Words, root: int, path: int, follow: int, options: int) -> None:
    """`path` holds the state and the model for each depth, up to date down to the root's."""
    node, end, every_state = root, m[root + SKIP], options & EVERY_STATE != 0
    skipped, wants_tokens = options // PROSE_SKIPPED, options & ONLY_EXITS == 0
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
        if state == model or (not every_state and _agree(m, state, model, m[node + HEIGHT])):
            node = m[node + SKIP]
            continue
        differs = every_state or state == DEAD or model == DEAD
        if m[node + TOKEN] != NO_TOKEN and wants_tokens and differs:
            report(m, INSIDE, state, m[node + TOKEN])
        if model == DEAD and _takes_all_below(m, node, state, every_state):
            if wants_tokens:
                _report_all_below(m, node, state)
            node = m[node + SKIP]
            continue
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
                root = m[row + 1]
                if options & EVERY_STATE == 0 and _agree(m, state, model, m[root + HEIGHT] + 1):
                    continue
                above = path + 2 * m[root + DEPTH]
                m[above], m[above + 1] = state, model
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
