"""Earley's algorithm over a text with holes and slots, as a search for one way to fill them.

Each step has a queue ordered as in A*, by what was spent plus what the open rules still need. A
sweep from left to right does only the best few tasks of each gap, and later sweeps do more where
the search is stuck. So an easy filling is found in about linear time, while a search that empties
its queues has proved that there is none, unless it GAVE_UP on a part of the question.
"""

from banister.engine.earley.columns import debt_of
from banister.engine.lexer.nodes import ALL, SHORTEST
from banister.engine.runtime.heap import (
    FAR,
    HEADER_WORDS,
    LASTING,
    STACK,
    STACK_BASE,
    TOP,
    allocate,
    clear,
    end_of,
    start_table,
)
from banister.engine.runtime.jit import Words, kernel, long_entry
from banister.engine.search.agenda import (
    CORE,
    DONE,
    EFFORT,
    END,
    ENTERED,
    FOCUS,
    FOUND,
    FRONT,
    GAPS_LEFT,
    GAVE_UP,
    GUIDE,
    HOLE,
    ITEM,
    KIND_OF_STEP,
    LEAP,
    NEXT_GAP,
    NEXT_MEETING,
    OPTIONAL,
    ORIGIN,
    OWED,
    PRIORITY,
    PROSE_QUEUE,
    QUEUE,
    REACHED,
    SITE_GUARD,
    SITE_SIZE,
    SLOT,
    SORT,
    STEP,
    STEP_COUNT,
    STEPS,
    SWEEP_AT,
    TAIL,
    THREAD,
    WAITING,
    WORK,
    derive,
    offer,
    put_back,
    step_kind,
    step_site,
    take,
)
from banister.engine.search.items import do_item, frozen_origin
from banister.engine.search.threads import do_thread
from banister.engine.search.traces import trace_of

# What a search returns instead of a trace.
IMPOSSIBLE, UNDECIDED = -1, -2

# Efforts count the tasks that a sweep does in one slot.
_CROSSING_EFFORT = 10  # At the front and beyond.
_FIRST_EFFORT = 32  # Where the search is stuck. It is divided by the distance from there.
_LEAST_EFFORT = 4  # Less is not worth starting on.
_HOLE_SHARE = 8  # A hole gets as many as this many slots.
_PROSE_TURN = 12  # One task in this many comes from the prose queue.

_LANDING_ROOM = 4  # The slots of a run that a leap leaves, in which to prepare for what follows.
_PATIENCE = 2  # After this many slots without a gain, a sweep skips the rest of a run.


@kernel
def _is_gap(kind: int) -> bool:
    return kind >= HOLE and kind != END


@kernel
def start_search(s: Words, count: int) -> None:
    """Make room for `count` steps and a last one. Give them their kinds, then `link_steps`."""
    s[TOP], s[STACK] = HEADER_WORDS, s[STACK_BASE]
    clear(s, WORK, HEADER_WORDS - WORK)
    start_table(s, LASTING, 1 << 12)
    s[STEPS], s[STEP_COUNT] = allocate(s, SITE_SIZE * (count + 1)), count


@kernel
def link_steps(s: Words) -> None:
    count = s[STEP_COUNT]
    gaps, next_gap, run_end = 0, count + 1, count
    for at in range(count, -1, -1):
        site, kind = step_site(s, at), step_kind(s, at)
        s[site + STEP], s[site + SITE_GUARD], s[site + NEXT_GAP] = at, ALL, next_gap
        if _is_gap(kind):
            gaps, next_gap = gaps + 1, at
        s[site + GAPS_LEFT] = gaps
        if at == count or kind == OPTIONAL + count:
            s[TAIL] = at
        if kind != SLOT:
            run_end = at
        elif at + _PATIENCE < run_end - _LANDING_ROOM:
            s[site + LEAP] = run_end - _LANDING_ROOM


@kernel
def enter(m: Words, s: Words, state: int, at: int) -> None:
    """Let the search start from a parser state before step `at`."""
    for thread in range(state + 1, end_of(m, state), 2):
        core, origin = m[thread], frozen_origin(m, s, m[thread + 1])
        task = offer(m, s, THREAD, core, origin, step_site(s, at), 0, m[core + SHORTEST])
        derive(s, task, 0, ENTERED, 0)


@kernel
def _may_enter(s: Words, at: int) -> bool:
    return at < s[FOCUS] and s[step_site(s, at) + GUIDE] != 0


@kernel
def _meets_guide(m: Words, s: Words, task: int, at: int) -> bool:
    """Whether the task is a thread that, by lexer state and debt, may be one of the guide's."""
    guide, owed = s[step_site(s, at) + GUIDE], s[s[task + ORIGIN] + OWED]
    if guide != 0 and s[task + SORT] == THREAD and at >= s[NEXT_MEETING] and at > s[FOCUS]:
        for thread in range(guide + 1, end_of(m, guide), 2):
            if m[thread] == s[task + CORE] and debt_of(m, m[thread + 1]) == owed:
                return True
    return False


@kernel
def _best_priority(s: Words, site: int) -> int:
    """The least priority in the step's queues; above FAR if they are empty."""
    best = 3 * FAR
    for queue in (site + QUEUE, site + PROSE_QUEUE):
        if s[queue] != 0:
            best = min(best, s[s[queue] + PRIORITY])
    return best


@kernel
def _work_on(m: Words, s: Words, at: int, quota: int, work_limit: int) -> None:
    site, in_slot = step_site(s, at), step_kind(s, at) >= SLOT
    if quota > 0 and _may_enter(s, at):
        enter(m, s, s[site + GUIDE], at)
        s[site + GUIDE] = 0
    while quota > 0 and s[FOUND] == 0 and s[WORK] <= work_limit:
        queue = site + QUEUE
        if s[queue] == 0 or (s[site + PROSE_QUEUE] != 0 and quota % _PROSE_TURN == 0):
            queue = site + PROSE_QUEUE
        if s[queue] == 0:
            break
        task = take(s, queue)
        if s[task + DONE] or (in_slot and put_back(s, queue, task)):
            continue
        s[task + DONE], quota = 1, quota - 1
        if s[task + SORT] == ITEM:
            do_item(m, s, task)
        else:
            do_thread(m, s, task, at)
        if s[FOUND] == 0 and _meets_guide(m, s, task, at):
            s[FOUND] = task
    if s[site + QUEUE] != 0 or s[site + PROSE_QUEUE] != 0 or _may_enter(s, at):
        s[WAITING] = 1


@kernel
def _quota(s: Words, at: int) -> int:
    """How many tasks a sweep does at a step: most near the front and the focus."""
    kind, gaps = step_kind(s, at), s[step_site(s, at) + GAPS_LEFT]
    if not _is_gap(kind):
        return FAR
    distance = abs(gaps - s[step_site(s, s[FRONT]) + GAPS_LEFT])
    if s[FOCUS] >= 0:
        distance = min(distance, abs(gaps - s[step_site(s, s[FOCUS]) + GAPS_LEFT]))
    quota = max(s[EFFORT] // (1 + distance), _CROSSING_EFFORT if at >= s[FRONT] else 0)
    if quota < _LEAST_EFFORT:
        return 0
    return _HOLE_SHARE * quota if kind == HOLE else quota


@kernel
def _sweep(m: Words, s: Words, work_limit: int) -> None:
    """Go on with the present sweep, up to its end or to a task that is found."""
    # In a long run that is new ground: the best priority at the slot before, and for how many
    # slots it has not improved. A slot of the tail has a price, which is left out of that.
    best, idle = FAR, 0
    while s[SWEEP_AT] <= s[STEP_COUNT]:
        at = s[SWEEP_AT]
        site, quota, in_tail = step_site(s, at), _quota(s, at), s[TAIL] <= at < s[STEP_COUNT]
        before, best = best, FAR
        if (s[site + LEAP] != 0 or in_tail) and at >= s[FRONT]:
            best = _best_priority(s, site) - in_tail * at
        idle = idle + 1 if before <= best < FAR // 2 else 0
        _work_on(m, s, at, quota, work_limit)
        if in_tail:
            _work_on(m, s, s[STEP_COUNT], FAR, work_limit)
        if s[FOUND] != 0:
            return
        if idle >= _PATIENCE and in_tail and quota == _CROSSING_EFFORT:
            s[SWEEP_AT], s[WAITING] = s[STEP_COUNT], 1
        elif idle >= _PATIENCE and s[REACHED] >= s[site + LEAP] > 0:
            s[SWEEP_AT], s[WAITING] = s[site + LEAP], 1
        else:
            s[SWEEP_AT] = at + 1 if at < s[REACHED] else s[site + NEXT_GAP]


@kernel
def find(m: Words, s: Words, work_limit: int) -> int:
    """The next task that ends the text or meets a guide; IMPOSSIBLE; or UNDECIDED."""
    s[FOUND] = 0
    while True:
        _sweep(m, s, work_limit)
        if s[FOUND] != 0:
            return s[FOUND]
        if not s[WAITING]:
            return UNDECIDED if s[GAVE_UP] else IMPOSSIBLE
        if s[WORK] > work_limit:
            return UNDECIDED
        # The front is the furthest step reached, short of the tail. Effort doubles for as long as
        # it stands still.
        reached = min(s[REACHED], s[TAIL])
        stuck = reached <= s[FRONT]
        s[EFFORT] = min(max(2 * s[EFFORT] * stuck, _FIRST_EFFORT), FAR)
        s[FRONT] = max(s[FRONT], reached)
        s[SWEEP_AT] = s[REACHED] = s[WAITING] = s[NEXT_MEETING] = 0


@long_entry
def search(m: Words, s: Words, state: int, steps: Words, count: int, work_limit: int) -> int:
    """The trace of a way from `state` over the steps to a valid end; IMPOSSIBLE; or UNDECIDED."""
    start_search(s, count)
    for at in range(count + 1):
        s[step_site(s, at) + KIND_OF_STEP] = steps[at] if at < count else END
    link_steps(s)
    enter(m, s, state, 0)
    found = find(m, s, work_limit)
    return found if found < 0 else trace_of(m, s, found)
