"""Proves that a canvas cannot be filled, by asking a looser question that costs less."""

from itertools import islice

from banister.engine.canvas.board import Board, SlotList, Witness
from banister.engine.earley.columns import Cont, Waiter, origin_of, waiters_of
from banister.engine.earley.dotted_rules import Edge
from banister.engine.runtime.heap import STACK, new_stamp, push_pair
from banister.engine.runtime.jit import Words, entry
from banister.engine.runtime.lists import rows_of, sort_rows
from banister.engine.runtime.tables import Family, intern
from banister.engine.search.templates import HOLE, refutes


def is_refuted_near(board: Board, slots: SlotList, at: int, reach: int, work: int) -> bool:
    """Whether the slots fail even with holes for masks and all past `reach` masks from `at`."""
    before = (position for position in range(at - 1, -1, -1) if slots[position] is None)
    after = (position for position in range(at, slots.length) if slots[position] is None)
    start = next(islice(before, reach, None), -1) + 1
    stop = next(islice(after, reach, None), len(slots))
    head = [*board.template(slots, 0, slots.index(None)), HOLE] if start > 0 else []
    pieces = [*head, *board.template(slots, start, stop), *[HOLE] * (stop < slots.length)]
    template = [piece if isinstance(piece, bytes) else HOLE for piece in pieces]
    return refutes(board.parser, *board.past_head([*template, board.suffix]), work)


def lacks_room(board: Board, slots: SlotList, suspects: int, work: int) -> bool:
    """Whether required members do not fit: those of the list `suspects`, or with 0 all of them."""
    if not board.parser.has_bags:
        return False
    state, rest = board.whole_past_head(slots)
    return refutes(board.parser, state, rest, work, board.trie, suspects)


def suspects_at(board: Board, witness: Witness, at: int) -> int:
    """The members that the witness has at a slot. A token there may take their only place."""
    return board.parser.workspace.call(_open_members, *witness.states[at : at + 2])


@entry
def _open_members(m: Words, before: int, after: int) -> int:
    """A list of the members of bags that either state is in the middle of. It may hold a 0."""
    base, stamp = m[STACK], new_stamp(m)
    for state in (before, after):
        for thread in rows_of(m, state, 2):
            push_pair(m, m[thread + 1], 0)
    # The pairs of a continuation and the member that led to it are their own work list.
    at = base
    while at < m[STACK]:
        cont, at = m[at], at + 2
        if m[cont + Cont.STAMP] != stamp:
            m[cont + Cont.STAMP] = stamp
            for waiter in waiters_of(m, cont):
                edge = m[waiter + Waiter.EDGE]
                member = m[waiter + Waiter.SYMBOL] if m[edge + Edge.ROLE] > 0 else 0
                push_pair(m, origin_of(m, cont, waiter), member)
    count = (m[STACK] - base) // 2
    for pair in range(count):
        m[base + pair] = m[base + 2 * pair + 1]
    m[STACK] = base + count
    sort_rows(m, base, 1)
    return intern(m, base, Family.LIST, 1)
