"""Local repair by a detour: a filling that leaves the witness before a change, and meets it after.

The search starts at the change, from the witness's state there. While it is stuck it also starts
from masks further and further left. Each thread that looks like the witness's proposes its tokens,
which are then read. So its cost follows the length of the detour, not that of the canvas.
"""

from array import array

from banister.engine.canvas.board import Board, SlotList, Witness
from banister.engine.canvas.splicing import MASK, bytes_of_id, reread
from banister.engine.runtime.jit import Constants, Words, kernel, long_entry
from banister.engine.runtime.lists import end_of
from banister.engine.search.agenda import step_of, step_site
from banister.engine.search.chart import enter, find, link_steps, start_search
from banister.engine.search.effort import Effort, Verdict
from banister.engine.search.layout import Search, Site, Sort, Step, Task
from banister.engine.search.templates import run_chart
from banister.engine.search.traces import trace_of


class _Window(Constants):
    FIRST, LAST, COUNT = range(3)  # The search sees the slots from FIRST up to LAST, of COUNT.
    START, STOP = 3, 4  # The witness is wrong from START up to STOP.
    # Masks may take the end token PADDING from SPARE on, and must from LENGTH on. Without end
    # tokens there are no such masks.
    SPARE, LENGTH, PADDING = range(5, 8)


def detour(
    board: Board, slots: SlotList, witness: Witness, at: int, reach: int, effort: Effort
) -> Witness | Verdict:
    """Repair the witness at slot `at`, within `reach` slots of the change."""
    count, start, length = len(slots.ids), min(at, witness.length), slots.length
    stop, spare = at + 1, board.first_spare(slots)
    if at >= witness.length or slots[at] in board.stops:
        # Where the text's length changes, so does every slot between its old and its new end.
        stop, length = count, min(length, spare + reach)
    last = stop + reach if stop + reach < length else count
    window = [max(start - reach, 0), last, count, start, stop, spare, length]
    ids, states = witness.ids[:], witness.states[:]
    given = array("i", [*window, *(board.padding or [MASK])]), slots.ids, witness.ids
    found = run_chart(board.parser, effort, board.trie, _search, (*given, ids, states))
    if isinstance(found, Verdict):
        return found if length == slots.length else Verdict.UNDECIDED
    return board.witness(ids, states)


@kernel
def _count_steps(m: Words, trie: int, window: Words, slots: Words) -> int:
    count = 0
    for slot in range(window[_Window.FIRST], window[_Window.LAST]):
        if slots[slot] == MASK:
            count += slot < window[_Window.LENGTH]
        else:
            first, end = bytes_of_id(m, trie, slots[slot])
            count += end - first
    return count


@kernel
def _lay_out(m: Words, s: Words, window: Words, slots: Words, states: Words) -> None:
    """Make steps of the window's slots, from right to left, with the focus at the change."""
    at = run_end = _count_steps(m, s[Search.TRIE], window, slots)
    start_search(s, at)
    is_whole = window[_Window.LAST] == window[_Window.COUNT]
    s[step_site(s, at) + Site.KIND] = Step.END if is_whole else Step.CUT
    for slot in range(window[_Window.LAST] - 1, window[_Window.FIRST] - 1, -1):
        after, is_mask = at, slots[slot] == MASK
        if not is_mask:
            first, end = bytes_of_id(m, s[Search.TRIE], slots[slot])
            at = run_end = at - (end - first)
            for offset in range(end - first):
                s[step_site(s, at + offset) + Site.KIND] = m[first + offset]
        elif slot < window[_Window.LENGTH]:
            at -= 1
            kind = Step.SLOT if slot < window[_Window.SPARE] else Step.OPTIONAL + run_end
            s[step_site(s, at) + Site.KIND] = kind
        if at < after:
            s[step_site(s, at) + Site.SLOT] = slot
            if slot >= window[_Window.STOP] or (is_mask and slot < window[_Window.START]):
                s[step_site(s, at) + Site.WITNESS] = states[slot]
        if slot == window[_Window.START]:
            s[Search.FOCUS] = s[Search.FRONT] = s[Search.SWEEP_AT] = at
    link_steps(s)
    s[Search.WAITING] = 1  # The first sweep starts at the focus, and so misses the masks before it.
    # A refusal is proved only if no mask lies before the window.
    for slot in range(window[_Window.FIRST]):
        if slots[slot] == MASK:
            s[Search.GAVE_UP] = 1
            break


@kernel
def _slot_at(s: Words, step: int) -> int:
    return s[step_site(s, step) + Site.SLOT]


@kernel
def _propose(
    s: Words, window: Words, slots: Words, ids: Words, found: int, trace: int
) -> tuple[int, int]:
    """Write the tokens of the trace that leads to `found`, and say which slots they span."""
    entered, start, stop = end_of(s, trace) - 3, window[_Window.START], window[_Window.COUNT]
    if s[entered] != s[Search.FOCUS]:
        start = _slot_at(s, s[entered])
    if s[found + Task.SORT] != Sort.ITEM:
        stop = _slot_at(s, step_of(s, found))
    for slot in range(start, stop):
        ids[slot] = window[_Window.PADDING] if slots[slot] == MASK else slots[slot]
    for row in range(trace + 1, entered, 3):
        ids[_slot_at(s, s[row])] = s[row + 2]
    return start, stop


@long_entry
def _search(
    m: Words,
    s: Words,
    window: Words,
    slots: Words,
    old: Words,
    ids: Words,
    states: Words,
    work: int,
) -> int:
    """The trace of a detour, with `ids` and `states` made the new witness; or a verdict."""
    _lay_out(m, s, window, slots, states)
    enter(m, s, states[window[_Window.START]], s[Search.FOCUS])
    # A call that ran out of room may have left a proposal behind.
    start, stop = window[_Window.FIRST], window[_Window.LAST]
    while True:
        for slot in range(start, stop):
            ids[slot] = old[slot]
        found = find(m, s, work)
        if found < 0:
            return found
        trace = trace_of(m, s, found)
        start, stop = _propose(s, window, slots, ids, found, trace)
        if reread(m, s[Search.TRIE], ids, states, window[_Window.COUNT], start, stop):
            return trace
        # Threads would propose the same again until they have crossed a mask.
        site = step_site(s, step_of(s, found))
        is_mask = s[site + Site.KIND] >= Step.SLOT
        next_mask = s[site + Site.STEP] if is_mask else s[site + Site.NEXT_GAP]
        s[Search.NEXT_MEETING], s[Search.WORK] = next_mask + 1, s[Search.WORK] + stop - start
