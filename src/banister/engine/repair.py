"""Finds a canvas's witness, and mends it when a new token disagrees with it.

At first only a window around the token is solved again: from the witness's state on its left, to
the shortest text that closes the witness's state on its right. Wider windows alternate with
attempts to prove a refusal, up to the exact search of the whole canvas.
"""

from array import array
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple, cast

from banister.engine.agenda import COARSE, FORGETFUL
from banister.engine.board import Board, Row, Witness
from banister.engine.heap import FAR
from banister.engine.hints import descend
from banister.engine.search import (
    HOLE,
    Effort,
    Filler,
    Slots,
    Template,
    Verdict,
    refutes,
    shortest_ending,
)
from banister.engine.slots import fill_slots
from banister.engine.states import NO_STATE


class _Attempt(NamedTuple):
    reach: int  # The masks on each side of the new token that are solved again.
    share: int  # It gets the work limit divided by this.
    swallow_price: int | None = None  # None for an attempt to refute.
    relaxed: int = FORGETFUL  # How it tries to refute.
    run_ends: int = FAR  # In a long run of masks, all but this many at each end are filler.


# Some canvases are easy only if given text stays out of comments and strings, and some only if it
# goes into them, so the attempts alternate.
_LOCAL = (
    _Attempt(1, 300, swallow_price=30, run_ends=1),
    _Attempt(0, 120),
    _Attempt(3, 120, swallow_price=30, run_ends=3),
    _Attempt(8, 60, swallow_price=0, run_ends=8),
    _Attempt(1, 30),
    _Attempt(24, 30, swallow_price=30, run_ends=8),
)
_GLOBAL = (
    _Attempt(FAR, 20, swallow_price=30, run_ends=8),
    _Attempt(FAR, 6, relaxed=COARSE),
    _Attempt(FAR, 6, swallow_price=0, run_ends=16),
    _Attempt(FAR, 10),
    _Attempt(FAR, 1, swallow_price=30),
)
_LONGEST_LINE = 32  # In slots.
_SLOTS_PER_LIMIT = 16_000  # Just crossing a window takes work, which comes on top.


def solve(board: Board, slots: Row, work: int) -> Witness | Verdict:
    """Find a witness from nothing."""
    if not board.is_well_formed(slots, range(len(slots))):
        return Verdict.IMPOSSIBLE
    blank = Witness(
        [b""] * len(slots), array("i", [board.start] + [NO_STATE] * len(slots)), len(slots)
    )
    return _try(_GLOBAL, board, slots, blank, range(len(slots)), len(slots), work)


def mend(board: Board, slots: Row, witness: Witness, at: int, work: int) -> Witness | Verdict:
    """Find a witness for well-formed slots, given one that agrees with all but the one at `at`."""
    token = slots[at]
    assert token is not None
    if token == witness.tokens[at]:
        return witness
    # Where the text's length changes, so does every slot between its old and its new end.
    moves_end = token in board.stops or at >= witness.length
    changed = range(min(at, witness.length), len(slots) if moves_end else at + 1)
    if at <= witness.length or token in board.stops:
        new = [board.padding[0] if slot is None else slot for slot in slots[at : changed.stop]]
        found = board.splice(witness, at, new)
        if found is not None:
            return found
    if at <= witness.length and not slots.has_mask_before(at):
        given = next(iter(board.template(slots, at, len(slots))), b"")
        if isinstance(given, bytes) and board.parser.read(witness.states[at], given) == NO_STATE:
            return Verdict.IMPOSSIBLE
    return _try(_LOCAL + _GLOBAL, board, slots, witness, changed, at, work)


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


def _try(
    attempts: tuple[_Attempt, ...],
    board: Board,
    slots: Row,
    witness: Witness,
    changed: range,
    at: int,
    work: int,
) -> Witness | Verdict:
    for attempt in attempts:
        if attempt.relaxed == COARSE and not board.parser.has_bags:
            continue
        if attempt.swallow_price is None:
            if _is_refuted(board, slots, at, attempt, work // attempt.share):
                return Verdict.IMPOSSIBLE
            continue
        window = _widened(slots, changed, attempt.reach)
        if window.stop >= witness.length:
            window = range(window.start, len(slots))
        before = _with_fillers(board.template(slots, window.start, at), attempt.run_ends)
        effort = Effort(
            work // attempt.share + work * len(window) // _SLOTS_PER_LIMIT,
            attempt.swallow_price,
            focus=sum(not isinstance(piece, bytes) for piece in before),
        )
        found = _solve_window(board, slots, witness, window, attempt.run_ends, effort)
        if found is not Verdict.UNDECIDED:
            return found
    return Verdict.UNDECIDED


def _solve_window(
    board: Board, slots: Row, witness: Witness, window: range, run_ends: int, effort: Effort
) -> Witness | Verdict:
    exact = board.template(slots, window.start, window.stop)
    template = list(_with_fillers(exact, run_ends))
    to_the_end = window.stop == len(slots)
    is_exact = (
        to_the_end and len(template) == len(exact) and not slots.has_mask_before(window.start)
    )
    template.append(_stand_in(board, witness, window.stop))
    found = fill_slots(board.parser, board.trie, witness.states[window.start], template, effort)
    if isinstance(found, Verdict):
        return found if is_exact else Verdict.UNDECIDED
    gaps = [piece for piece in template if isinstance(piece, Slots | Filler)]
    written = (
        token
        for gap, tokens in zip(gaps, found, strict=True)
        for token in (*tokens, *board.padding * (gap.size - len(tokens)))
    )
    given = slots[window.start : window.stop]
    new = [next(written, *board.padding) if slot is None else slot for slot in given]
    return board.splice(witness, window.start, new) or Verdict.UNDECIDED


def _stand_in(board: Board, witness: Witness, start: int) -> bytes:
    """A short text in place of all from slot `start` on: the rest of the line, and an ending.

    Without the line's end, a new line comment would seem to take care of the ending too.
    """
    text = b""
    for stop in range(start, min(start + _LONGEST_LINE, witness.length)):
        text += board.spell(witness.tokens[stop])
        if b"\n" in text or stop + 1 == start + _LONGEST_LINE:
            return text + (shortest_ending(board.parser, witness.states[stop + 1]) or b"")
    return text + board.suffix


def _is_refuted(board: Board, slots: Row, at: int, attempt: _Attempt, work: int) -> bool:
    """Try to refute the slots, with holes for long runs and all past `reach` masks from `at`."""
    masks = [position for position, slot in enumerate(slots) if slot is None]
    left, reach = bisect_left(masks, at), attempt.reach
    longest_run = 2 if attempt.relaxed == FORGETFUL else FAR
    start = masks[left - reach - 1] + 1 if left > reach else 0
    stop = masks[left + reach] if left + reach < len(masks) else len(slots)
    template: list[bytes | Slots | None] = []
    if start > 0:
        template += [*board.template(slots, 0, masks[0]), HOLE]
    for piece in board.template(slots, start, stop):
        template.append(HOLE if isinstance(piece, Slots) and piece.size > longest_run else piece)
    if stop < slots.length:
        template.append(HOLE)
    head = template.pop(0) if template and isinstance(template[0], bytes) else b""
    state = board.parser.read(board.start, cast(bytes, head))
    return refutes(
        board.parser, state, [*template, board.suffix], work, board.trie, attempt.relaxed
    )


def _widened(slots: Row, window: range, reach: int) -> range:
    """The window with `reach` more masks on each side, and the given slots after the last."""
    start, stop, masks = window.start, window.stop, 0
    for position in range(start - 1, -1, -1):
        if slots[position] is None:
            start, masks = position, masks + 1
            if masks == reach:
                break
    masks = 0
    while stop < len(slots) and (masks < reach or slots[stop] is not None):
        masks += slots[stop] is None
        stop += 1
    return range(start, stop)


def _with_fillers(template: Template, run_ends: int) -> Iterator[bytes | Slots | Filler | None]:
    for piece in template:
        if isinstance(piece, Slots) and not piece.optional and piece.size > 2 * run_ends + 2:
            yield from (Slots(run_ends), Filler(piece.size - 2 * run_ends), Slots(run_ends))
        else:
            yield piece
