"""Finds a canvas's witness, and repairs it when a new token disagrees with it.

Search times have heavy tails, and a canvas that is hard in one way is often easy in another. So
several attempts take turns, the cheapest first: detours, refutations, and exact searches from
nothing.
"""

from collections.abc import Iterator

from banister.engine.canvas.board import Board, SlotList, Witness
from banister.engine.canvas.detours import detour
from banister.engine.canvas.refutations import is_refuted_near, lacks_room, suspects_at
from banister.engine.canvas.splicing import MASK
from banister.engine.infill.comments import hidden_pieces
from banister.engine.infill.hints import descend
from banister.engine.infill.slots import fill_slots
from banister.engine.runtime.heap import FAR
from banister.engine.search.effort import Effort, Verdict
from banister.engine.search.layout import Comments
from banister.engine.search.templates import SlotRun

# Just crossing the canvas takes work, so a search of all of it gets more for each slot.
_SLOTS_PER_WORK = 4_000
_NEAR = 48  # The slots on each side of a change that the first detour sees.
_LEAST_NEAR_WORK = 1500


def solve(board: Board, slots: SlotList, work: int) -> Witness | Verdict:
    """Find a witness from nothing."""
    if not board.is_well_formed(slots, range(len(slots))):
        return Verdict.IMPOSSIBLE
    crossing = work * len(slots) // _SLOTS_PER_WORK
    found = afresh(board, slots, Effort(work // 6 + crossing, swallow_price=0))
    if found is not Verdict.UNDECIDED:
        return found
    if is_refuted_near(board, slots, len(slots), FAR, work // 10 + crossing):
        return Verdict.IMPOSSIBLE
    if lacks_room(board, slots, 0, work // 6 + crossing):
        return Verdict.IMPOSSIBLE
    # Some canvases are easy only if given text goes into comments and strings, and others only if
    # it stays out of them.
    return afresh(board, slots, Effort(work + crossing, swallow_price=30))


def repair(
    board: Board, slots: SlotList, witness: Witness, at: int, work: int
) -> Witness | Verdict:
    """Find a witness for well-formed slots, given one that agrees with all but the one at `at`."""
    token = slots.ids[at]
    if token == witness.ids[at]:
        return witness
    if at <= witness.length or token in board.stops:
        stop = max(at + 1, witness.length) if token in board.stops else at + 1
        new = [board.padding[0] if id_ == MASK else id_ for id_ in slots.ids[at:stop]]
        spliced = board.splice(witness, at, new)
        if spliced is not None:
            return spliced
    near_work = max(work // 80, min(work, _LEAST_NEAR_WORK))
    found = detour(board, slots, witness, at, _NEAR, Effort(near_work, swallow_price=1))
    if found is not Verdict.UNDECIDED:
        return found
    crossing = work * slots.length // _SLOTS_PER_WORK
    if is_refuted_near(board, slots, at, 1, work // 12):
        return Verdict.IMPOSSIBLE
    if lacks_room(board, slots, suspects_at(board, witness, at), work // 6 + crossing):
        return Verdict.IMPOSSIBLE
    found = detour(board, slots, witness, at, FAR, Effort(work // 3, swallow_price=3))
    if found is not Verdict.UNDECIDED:
        return found
    focus = sum(isinstance(piece, SlotRun) for piece in board.template(slots, 0, at))
    return afresh(board, slots, Effort(work + crossing, swallow_price=0, focus=focus))


def without_comments(board: Board, slots: SlotList, witness: Witness, work: int) -> Witness:
    """The witness, with a detour around each comment that its masks open over another slot."""
    least, start = work // 32, 0
    while None in slots:
        rest = zip(slots.ids[start:], witness.ids[start:], strict=True)
        pieces = ((own != MASK, board.text_of(filled)) for own, filled in rest)
        hidden = next(hidden_pieces(board.parser, witness.states[start], pieces), None)
        if hidden is None:
            break
        effort = Effort(max(work, least), comments=Comments.BARRED_FROM_START)
        found = detour(board, slots, witness, start + hidden, FAR, effort)
        if isinstance(found, Verdict):
            work //= 2  # Where one comment is needed, many may be.
        else:
            witness = found
        start += hidden + 1
    return witness


def hinted(board: Board, slots: SlotList, witness: Witness, work: int) -> Witness:
    """The witness with the rules' hints written into masks, as far as that helps."""

    def moves(witness: Witness, hint: bytes) -> Iterator[Witness]:
        tokens = board.parser.tokenise(board.trie, hint) or []
        for start in range(min(witness.length + 1, len(slots) - len(tokens) + 1)):
            found: Witness | Verdict = witness
            tried = slots.copy()
            for at, token in enumerate(tokens, start):
                tried.put(at, token)
                is_free = slots[at] is None and board.is_well_formed(tried, [at])
                if isinstance(found, Verdict) or not is_free:
                    break
                found = repair(board, tried, found, at, work)
            if isinstance(found, Witness) and found is not witness:
                yield found

    return descend(witness, lambda each: board.parser.hints(board.text(each)), moves)


def afresh(board: Board, slots: SlotList, effort: Effort) -> Witness | Verdict:
    """Search the whole canvas, without regard to any witness."""
    state, template = board.whole_past_head(slots)
    found = fill_slots(board.parser, board.trie, state, template, effort)
    if isinstance(found, Verdict):
        return found
    gaps = [piece for piece in template if isinstance(piece, SlotRun)]
    written = (
        token
        for gap, tokens in zip(gaps, found, strict=True)
        for token in (*tokens, *board.padding * (gap.size - len(tokens)))
    )
    new = [next(written, *board.padding) if id_ == MASK else id_ for id_ in slots.ids]
    return board.splice(board.blank_witness(slots), 0, new) or Verdict.UNDECIDED
