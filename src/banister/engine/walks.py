"""Walks two lexer states down the token trie side by side, and reports where they differ.

Against DEAD that is a plain walk. Against a model that is much like the state, it skips every
subtree in which the two have met, so a state such as "any key but these" costs next to nothing.
"""

from banister.engine.bytesets import has_byte
from banister.engine.derivatives import evaluate, guard_before, guard_of, step
from banister.engine.heap import STACK, end_of, push, push_pair, reserve
from banister.engine.jit import Words, kernel
from banister.engine.nodes import DEAD, HORIZON, LOOSE
from banister.engine.trie import (
    CHILD_BYTE,
    CHILD_NODE,
    CHILD_PROSE_LENGTH,
    CHILD_SIZE,
    CHILDREN,
    HEIGHT,
    LONGEST_TOKEN,
    NO_TOKEN,
    PROSE_LENGTH,
    RUN_ENDS,
    TOKEN,
)

# A walk leaves rows of three on the stack: (guard, byte, trie node) for a token that leaves the
# terminal before that node, and (INSIDE, state, token) for one that ends inside it.
INSIDE = 0

# Options of a walk.
MAY_END = 1  # The terminal may end before the fan's first byte.
EVERY_STATE = 2  # Report a token when it ends in different states, even if both live.
PROSE_SKIPPED = 4  # Times n: skip the subtrees that hold only prose of at most n characters.

# A frame of the walk: the two states after a node, and the children still to do.
_STATE, _MODEL, _NEXT, _END, _FRAME_SIZE = range(5)

RARE_LETTER = ord("q")


@kernel
def report(m: Words, first: int, second: int, third: int) -> None:
    push_pair(m, first, second)
    push(m, third)


@kernel
def _report_exit(m: Words, node: int, byte: int, state: int, model: int) -> None:
    guard = guard_before(m, guard_of(m, state), byte)
    model_guard = guard_before(m, guard_of(m, model), byte)
    if guard != model_guard and guard != DEAD:
        report(m, guard, byte, node)
    if guard != model_guard and model_guard != DEAD:
        report(m, model_guard, byte, node)


@kernel
def _enter(m: Words, frame: int, node: int, state: int, model: int, options: int) -> bool:
    """Take the node in these states, and set up the frame for its children unless they agree."""
    every_state = options & EVERY_STATE != 0
    within_horizon = model != DEAD and not every_state and m[state + HORIZON] > m[node + HEIGHT]
    if within_horizon and evaluate(m, state, LOOSE) == model:
        return False
    if m[node + TOKEN] != NO_TOKEN and (every_state or state == DEAD or model == DEAD):
        report(m, INSIDE, state, m[node + TOKEN])
    children = m[node + CHILDREN]
    m[frame + _STATE], m[frame + _MODEL] = state, model
    m[frame + _NEXT], m[frame + _END] = children + 1, end_of(m, children)
    return True


@kernel
def _walk_below(m: Words, top: int, follow: int, options: int) -> None:
    """Walk the subtree whose root has just been entered in the frame `top`."""
    frame, skipped = top, options // PROSE_SKIPPED
    while frame >= top:
        state, model, entered = m[frame + _STATE], m[frame + _MODEL], False
        exits_differ = guard_of(m, state) != guard_of(m, model)
        child, end = m[frame + _NEXT], m[frame + _END]
        while child < end and not entered:
            byte, node = m[child + CHILD_BYTE], m[child + CHILD_NODE]
            if m[child + CHILD_PROSE_LENGTH] > skipped:
                if exits_differ and has_byte(m, follow, byte):
                    _report_exit(m, node, byte, state, model)
                after = step(m, state, byte)
                model_after = DEAD if model == DEAD else step(m, model, byte)
                if after != model_after:
                    entered = _enter(m, frame + _FRAME_SIZE, node, after, model_after, options)
            child += CHILD_SIZE
        m[frame + _NEXT] = child
        frame += _FRAME_SIZE if entered else -_FRAME_SIZE


@kernel
def walk(m: Words, trie: int, fan: int, state: int, model: int, follow: int, options: int) -> int:
    """Walk the fan, reporting exits only before a byte in `follow`. Returns the first report."""
    frames = reserve(m, _FRAME_SIZE * (m[trie + LONGEST_TOKEN] + 1))
    reports, start, skipped = m[STACK], fan + 1, options // PROSE_SKIPPED
    exits_differ = options & MAY_END != 0 and guard_of(m, state) != guard_of(m, model)
    for run in range(m[fan + RUN_ENDS] + 1, end_of(m, m[fan + RUN_ENDS])):
        byte = m[start]
        after, model_after = step(m, state, byte), DEAD if model == DEAD else step(m, model, byte)
        for row in range(start, m[run] if exits_differ or after != model_after else start, 2):
            node = m[row + 1]
            if m[node + PROSE_LENGTH] > skipped:
                if exits_differ and has_byte(m, follow, byte):
                    _report_exit(m, node, byte, state, model)
                if after != model_after and _enter(m, frames, node, after, model_after, options):
                    _walk_below(m, frames, follow, options)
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
