"""Finds a canvas's witness, and mends it when a new token disagrees with it.

Search times have heavy tails, and a canvas that is hard in one way is often easy in another. So
several attempts take turns, the cheapest first: detours, refutations, and exact searches from
nothing.
"""

import enum
from collections.abc import Iterator
from typing import NamedTuple

from banister.engine.canvas.board import Board, Row, Witness
from banister.engine.canvas.codes import MASK
from banister.engine.canvas.detours import detour
from banister.engine.canvas.refutations import is_refuted_near, lacks_room, suspects_at
from banister.engine.infill.hints import descend
from banister.engine.infill.slots import fill_slots
from banister.engine.runtime.heap import FAR
from banister.engine.search.templates import Effort, Slots, Verdict


class _Way(enum.Enum):
    DETOUR = enum.auto()
    AFRESH = enum.auto()
    REFUTE = enum.auto()
    ROOM_FOR_SUSPECTS = enum.auto()
    ROOM_FOR_ALL = enum.auto()


class _Attempt(NamedTuple):
    way: _Way
    share: int  # It gets the work divided by this.
    reach: int = FAR  # On each side of the change: slots for a detour, masks for a refutation.
    swallow_price: int = 0


_MENDING = (
    _Attempt(_Way.DETOUR, 80, reach=48, swallow_price=1),
    _Attempt(_Way.REFUTE, 80, reach=0),
    _Attempt(_Way.DETOUR, 3),
    _Attempt(_Way.REFUTE, 12, reach=1),
    _Attempt(_Way.ROOM_FOR_SUSPECTS, 6),
    _Attempt(_Way.DETOUR, 3, swallow_price=3),
    _Attempt(_Way.AFRESH, 4, swallow_price=3),
    _Attempt(_Way.REFUTE, 6, reach=16),
    _Attempt(_Way.ROOM_FOR_ALL, 3),
    _Attempt(_Way.AFRESH, 1),
)
# Some canvases are easy only if given text stays out of comments and strings, and some only if it
# goes into them.
_SOLVING = (
    _Attempt(_Way.AFRESH, 20, swallow_price=30),
    _Attempt(_Way.ROOM_FOR_ALL, 6),
    _Attempt(_Way.AFRESH, 6),
    _Attempt(_Way.REFUTE, 10),
    _Attempt(_Way.AFRESH, 1, swallow_price=30),
)
# Just crossing the canvas takes work, so a search of all of it gets the work once more for each so
# many slots.
_SLOTS_PER_SOLVING, _SLOTS_PER_MENDING = 16_000, 4_000


def solve(board: Board, slots: Row, work: int) -> Witness | Verdict:
    """Find a witness from nothing."""
    if not board.is_well_formed(slots, range(len(slots))):
        return Verdict.IMPOSSIBLE
    crossing = work * len(slots) // _SLOTS_PER_SOLVING
    for attempt in _SOLVING:
        found = _try_whole(attempt, board, slots, len(slots), work // attempt.share + crossing)
        if found is not Verdict.UNDECIDED:
            break
    return found


def mend(board: Board, slots: Row, witness: Witness, at: int, work: int) -> Witness | Verdict:
    """Find a witness for well-formed slots, given one that agrees with all but the one at `at`."""
    token = slots.codes[at]
    if token == witness.codes[at]:
        return witness
    if at <= witness.length or token in board.stops:
        stop = max(at + 1, witness.length) if token in board.stops else at + 1
        new = [board.padding[0] if code == MASK else code for code in slots.codes[at:stop]]
        spliced = board.splice(witness, at, new)
        if spliced is not None:
            return spliced
    for attempt in _MENDING:
        crosses = attempt.way not in (_Way.DETOUR, _Way.REFUTE)
        share = work // attempt.share + crosses * work * slots.length // _SLOTS_PER_MENDING
        found = _try_mending(attempt, board, slots, witness, at, share)
        if found is not Verdict.UNDECIDED:
            break
    return found


def hinted(board: Board, slots: Row, witness: Witness, work: int) -> Witness:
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
                found = mend(board, tried, found, at, work)
            if isinstance(found, Witness) and found is not witness:
                yield found

    return descend(witness, lambda each: board.parser.hints(board.text(each)), moves)


def _try_mending(
    attempt: _Attempt, board: Board, slots: Row, witness: Witness, at: int, work: int
) -> Witness | Verdict:
    if attempt.way is _Way.DETOUR:
        return detour(board, slots, witness, at, attempt.reach, Effort(work, attempt.swallow_price))
    if attempt.way is _Way.ROOM_FOR_SUSPECTS:
        return _verdict(lacks_room(board, slots, suspects_at(board, witness, at), work))
    return _try_whole(attempt, board, slots, at, work)


def _try_whole(
    attempt: _Attempt, board: Board, slots: Row, at: int, work: int
) -> Witness | Verdict:
    """Make an attempt that needs no witness."""
    if attempt.way is _Way.REFUTE:
        return _verdict(is_refuted_near(board, slots, at, attempt.reach, work))
    if attempt.way is _Way.ROOM_FOR_ALL:
        return _verdict(lacks_room(board, slots, 0, work))
    focus = sum(isinstance(piece, Slots) for piece in board.template(slots, 0, at))
    return _afresh(board, slots, Effort(work, attempt.swallow_price, focus=focus))


def _verdict(is_refuted: bool) -> Verdict:
    return Verdict.IMPOSSIBLE if is_refuted else Verdict.UNDECIDED


def _afresh(board: Board, slots: Row, effort: Effort) -> Witness | Verdict:
    state, template = board.whole_past_head(slots)
    found = fill_slots(board.parser, board.trie, state, template, effort)
    if isinstance(found, Verdict):
        return found
    gaps = [piece for piece in template if isinstance(piece, Slots)]
    written = (
        token
        for gap, tokens in zip(gaps, found, strict=True)
        for token in (*tokens, *board.padding * (gap.size - len(tokens)))
    )
    new = [next(written, *board.padding) if code == MASK else code for code in slots.codes]
    return board.splice(board.blank_witness(slots), 0, new) or Verdict.UNDECIDED
