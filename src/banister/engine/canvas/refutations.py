"""Proves that a canvas cannot be filled, by asking a looser question that costs less."""

from itertools import islice

from banister.engine.canvas.board import Board, Row, Witness
from banister.engine.earley.columns import (
    AWAITED,
    EDGE,
    END_ROW,
    FIRST_ROW,
    ROW_SIZE,
    STAMP,
    origin_of,
)
from banister.engine.earley.dotted_rules import ROLE
from banister.engine.runtime.heap import (
    LIST,
    STACK,
    end_of,
    intern,
    new_stamp,
    push_pair,
    sort_rows,
)
from banister.engine.runtime.jit import Words, entry
from banister.engine.search.agenda import COARSE
from banister.engine.search.templates import HOLE, Relaxation, Slots, refutes

_LONGEST_RUN = 2  # A longer run of masks becomes a hole.


def is_refuted_near(board: Board, slots: Row, at: int, reach: int, work: int) -> bool:
    """Whether the slots fail even with holes for long runs and all past `reach` masks from `at`."""
    before = (position for position in range(at - 1, -1, -1) if slots[position] is None)
    after = (position for position in range(at, slots.length) if slots[position] is None)
    start = next(islice(before, reach, None), -1) + 1
    stop = next(islice(after, reach, None), len(slots))
    template: list[bytes | Slots | None] = []
    if start > 0:
        template += [*board.template(slots, 0, slots.index(None)), HOLE]
    for piece in board.template(slots, start, stop):
        template.append(HOLE if isinstance(piece, Slots) and piece.size > _LONGEST_RUN else piece)
    if stop < slots.length:
        template.append(HOLE)
    state, rest = board.past_head([*template, board.suffix])
    return refutes(board.parser, state, rest, work, board.trie)


def lacks_room(board: Board, slots: Row, suspects: int, work: int) -> bool:
    """Whether required members do not fit: those of the list `suspects`, or with 0 all of them."""
    if not board.parser.has_bags:
        return False
    state, rest = board.whole_past_head(slots)
    return refutes(board.parser, state, rest, work, board.trie, Relaxation(COARSE, suspects))


def suspects_at(board: Board, witness: Witness, at: int) -> int:
    """The members that the witness has at a slot. A token there may take their only place."""
    return board.parser.workspace.call(_open_members, *witness.states[at : at + 2])


@entry
def _open_members(m: Words, before: int, after: int) -> int:
    """A list of the members of bags that either state is in the middle of. It may hold a 0."""
    base, stamp = m[STACK], new_stamp(m)
    for state in (before, after):
        for thread in range(state + 1, end_of(m, state), 2):
            push_pair(m, m[thread + 1], 0)
    # The pairs of a sequel and the member that led to it are their own work list.
    at = base
    while at < m[STACK]:
        sequel, at = m[at], at + 2
        if m[sequel + STAMP] != stamp:
            m[sequel + STAMP] = stamp
            for row in range(m[sequel + FIRST_ROW], m[sequel + END_ROW], ROW_SIZE):
                member = m[row + AWAITED] if m[m[row + EDGE] + ROLE] > 0 else 0
                push_pair(m, origin_of(m, sequel, row), member)
    count = (m[STACK] - base) // 2
    for pair in range(count):
        m[base + pair] = m[base + 2 * pair + 1]
    m[STACK] = base + count
    sort_rows(m, base, 1)
    return intern(m, base, LIST, 1)
