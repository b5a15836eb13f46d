"""Detours: fillings that leave a witness before a changed slot, and meet it again after.

The search starts at the change, from the witness's state there. While it is stuck it also starts
from masks further and further left. Each thread that looks like the witness's proposes its tokens,
which are then read. So its cost follows the length of the detour, not that of the canvas.
"""

from array import array

from banister.engine.canvas.board import Board, Row, Witness
from banister.engine.canvas.codes import MASK, letters_of_code, reread
from banister.engine.runtime.heap import end_of
from banister.engine.runtime.jit import Words, kernel, long_entry
from banister.engine.search.agenda import (
    END,
    FOCUS,
    FRONT,
    GAVE_UP,
    GUIDE,
    ITEM,
    KIND_OF_STEP,
    NEXT_GAP,
    NEXT_MEETING,
    OPTIONAL,
    SITE,
    SLOT,
    SLOT_INDEX,
    SORT,
    STEP,
    SWEEP_AT,
    TRIE,
    WAITING,
    WALL,
    WORK,
    step_site,
)
from banister.engine.search.chart import enter, find, link_steps, start_search
from banister.engine.search.templates import Effort, Verdict, run_chart
from banister.engine.search.traces import trace_of

# A window. The search sees the slots from _FIRST up to _LAST, of _COUNT in all. The witness is
# wrong from _START up to _STOP. Masks may take the end token _PADDING from _SPARE on, and must from
# _LENGTH on. Without end tokens there are no such masks.
_FIRST, _START, _STOP, _LAST, _COUNT, _SPARE, _LENGTH, _PADDING = range(8)


def detour(
    board: Board, slots: Row, witness: Witness, at: int, reach: int, effort: Effort
) -> Witness | Verdict:
    """Mend the witness at slot `at`, within `reach` slots of the change."""
    count, start, length = len(slots.codes), min(at, witness.length), slots.length
    stop, spare = at + 1, board.first_spare(slots)
    if slots[at] in board.stops or at >= witness.length:
        # Where the text's length changes, so does every slot between its old and its new end.
        stop, length = count, min(length, spare + reach)
    last = stop + reach if stop + reach < length else count
    window = [max(start - reach, 0), start, stop, last, count, spare, length]
    codes, states = witness.codes[:], witness.states[:]
    given = array("i", [*window, *(board.padding or [MASK])]), slots.codes, witness.codes
    found = run_chart(board.parser, effort, board.trie, _search, (*given, codes, states))
    if isinstance(found, Verdict):
        return found if length == slots.length else Verdict.UNDECIDED
    return board.witness(codes, states)


@kernel
def _count_steps(m: Words, trie: int, window: Words, slots: Words) -> int:
    count = 0
    for slot in range(window[_FIRST], window[_LAST]):
        if slots[slot] == MASK:
            count += slot < window[_LENGTH]
        else:
            first, end = letters_of_code(m, trie, slots[slot])
            count += end - first
    return count


@kernel
def _lay_out(m: Words, s: Words, window: Words, slots: Words, states: Words) -> None:
    """Make steps of the window's slots, from right to left, with the focus at the change."""
    at = run_end = _count_steps(m, s[TRIE], window, slots)
    start_search(s, at)
    s[step_site(s, at) + KIND_OF_STEP] = END if window[_LAST] == window[_COUNT] else WALL
    for slot in range(window[_LAST] - 1, window[_FIRST] - 1, -1):
        after, is_mask = at, slots[slot] == MASK
        if not is_mask:
            first, end = letters_of_code(m, s[TRIE], slots[slot])
            at = run_end = at - (end - first)
            for offset in range(end - first):
                s[step_site(s, at + offset) + KIND_OF_STEP] = m[first + offset]
        elif slot < window[_LENGTH]:
            at -= 1
            kind = SLOT if slot < window[_SPARE] else OPTIONAL + run_end
            s[step_site(s, at) + KIND_OF_STEP] = kind
        if at < after:
            s[step_site(s, at) + SLOT_INDEX] = slot
            if slot >= window[_STOP] or (is_mask and slot < window[_START]):
                s[step_site(s, at) + GUIDE] = states[slot]
        if slot == window[_START]:
            s[FOCUS] = s[FRONT] = s[SWEEP_AT] = at
    link_steps(s)
    s[WAITING] = 1  # The first sweep starts at the focus, and so misses the guides before it.
    # A refusal is proved only if no mask lies before the window.
    for slot in range(window[_FIRST]):
        if slots[slot] == MASK:
            s[GAVE_UP] = 1
            break


@kernel
def _propose(
    s: Words, window: Words, slots: Words, codes: Words, found: int, trace: int
) -> tuple[int, int]:
    """Write the tokens of the trace that leads to `found`, and say which slots they span."""
    entered, start, stop = end_of(s, trace) - 3, window[_START], window[_COUNT]
    if s[entered] != s[FOCUS]:
        start = s[step_site(s, s[entered]) + SLOT_INDEX]
    if s[found + SORT] != ITEM:
        stop = s[s[found + SITE] + SLOT_INDEX]
    for slot in range(start, stop):
        codes[slot] = window[_PADDING] if slots[slot] == MASK else slots[slot]
    for row in range(trace + 1, entered, 3):
        codes[s[step_site(s, s[row]) + SLOT_INDEX]] = s[row + 2]
    return start, stop


@long_entry
def _search(
    m: Words,
    s: Words,
    window: Words,
    slots: Words,
    old: Words,
    codes: Words,
    states: Words,
    work: int,
) -> int:
    """The trace of a detour, with `codes` and `states` made the new witness; or a verdict."""
    _lay_out(m, s, window, slots, states)
    enter(m, s, states[window[_START]], s[FOCUS])
    # A call that ran out of room may have left a proposal behind.
    start, stop = window[_FIRST], window[_LAST]
    while True:
        for slot in range(start, stop):
            codes[slot] = old[slot]
        found = find(m, s, work)
        if found < 0:
            return found
        trace = trace_of(m, s, found)
        start, stop = _propose(s, window, slots, codes, found, trace)
        if reread(m, s[TRIE], codes, states, window[_COUNT], start, stop):
            return trace
        # Threads would propose the same again until they have crossed a mask.
        site = step_site(s, s[s[found + SITE] + STEP])
        next_mask = s[site + (STEP if s[site + KIND_OF_STEP] >= SLOT else NEXT_GAP)]
        s[NEXT_MEETING], s[WORK] = next_mask + 1, s[WORK] + stop - start
