"""Earley's algorithm over a text with holes and slots, as a search for one way to fill them.

Each step has a queue ordered as in A*, by what was spent plus what the open rules still need. A
sweep from left to right does only the best few tasks of each gap, and later sweeps do more where
the search is stuck. So an easy filling is found in about linear time, while a search that empties
its queues has proved that there is none.
"""

from banister.engine.agenda import (
    BAG_ENDS,
    BAG_OPENS,
    BEFORE,
    CORE,
    DONE,
    END,
    FOCUS,
    GAPS_LEFT,
    GAVE_UP,
    HOLE,
    ITEM,
    KIND_OF_STEP,
    LABEL,
    NEXT_GAP,
    NO_LABEL,
    QUEUE,
    REACHED,
    SITE,
    SITE_GUARD,
    SITE_SIZE,
    SOLUTION,
    SORT,
    STEP,
    STEPS,
    SUBTASK,
    THREAD,
    VALUE,
    WORK,
    offer,
    put_back,
    step_kind,
    step_site,
    take,
)
from banister.engine.heap import (
    FAR,
    HEADER_WORDS,
    LASTING,
    STACK,
    STACK_BASE,
    TOP,
    allocate,
    end_of,
    pop,
    push,
    start_table,
)
from banister.engine.items import do_item, frozen_origin
from banister.engine.jit import Words, kernel, long_entry
from banister.engine.nodes import ALL, SHORTEST
from banister.engine.points import (
    IN_BAG,
    PLACEHOLDERS,
)
from banister.engine.threads import do_thread

# What a search returns instead of a trace.
IMPOSSIBLE, UNDECIDED = -1, -2

_LEAST_EFFORT = 16  # Tasks in a slot for each sweep.
_HOLE_SHARE = 8  # A hole gets as many as this many slots.
_SPREAD = 4  # This many gaps away from where the search is stuck, the effort is halved.


@kernel
def _trace(m: Words, s: Words) -> int:
    """The solution's labels as a list of (step, label, value), last first."""
    trace = allocate(s, 1)
    push(s, s[SOLUTION])
    while s[STACK] > s[STACK_BASE]:
        task = pop(s)
        label, value, at = BAG_OPENS, -task, 0
        if task > 0:
            label, value, before = s[task + LABEL], s[task + VALUE], s[task + BEFORE]
            if before != 0:
                push(s, before)
                at = s[s[before + SITE] + STEP]
        if label == SUBTASK:
            last = s[value + CORE]
            if s[value + SORT] == ITEM and m[last + IN_BAG] and m[last + PLACEHOLDERS]:
                label = BAG_ENDS
                push(s, -last)
            push(s, value)
        if label != NO_LABEL and label != SUBTASK:
            row = allocate(s, 3)
            s[row], s[row + 1], s[row + 2] = at, label, value
            s[trace] += 3
    return trace


@kernel
def _is_gap(kind: int) -> bool:
    return kind >= HOLE and kind != END


@kernel
def _start(m: Words, s: Words, state: int, steps: Words, count: int) -> None:
    s[TOP], s[STACK] = HEADER_WORDS, s[STACK_BASE]
    s[WORK] = s[REACHED] = s[SOLUTION] = s[GAVE_UP] = 0
    start_table(s, LASTING, 1 << 10)
    s[STEPS] = allocate(s, SITE_SIZE * (count + 1))
    gaps, next_gap = 0, count + 1
    for at in range(count, -1, -1):
        site, kind = step_site(s, at), steps[at] if at < count else END
        s[site + STEP], s[site + SITE_GUARD], s[site + KIND_OF_STEP] = at, ALL, kind
        s[site + NEXT_GAP] = next_gap
        if _is_gap(kind):
            gaps, next_gap = gaps + 1, at
        s[site + GAPS_LEFT] = gaps
    for thread in range(state + 1, end_of(m, state), 2):
        origin = frozen_origin(m, s, m[thread + 1])
        offer(s, THREAD, m[thread], origin, step_site(s, 0), 0, m[m[thread] + SHORTEST])


@kernel
def _work_on(m: Words, s: Words, at: int, quota: int, work_limit: int) -> None:
    queue, in_slot = step_site(s, at) + QUEUE, step_kind(s, at) > END
    while s[queue] != 0 and quota > 0 and s[SOLUTION] == 0 and s[WORK] <= work_limit:
        task = take(s, queue)
        if s[task + DONE] or (in_slot and put_back(s, queue, task)):
            continue
        s[task + DONE], quota = 1, quota - 1
        if s[task + SORT] == ITEM:
            do_item(m, s, task)
        else:
            do_thread(m, s, task, at)


@kernel
def _quota(s: Words, at: int, front: int, effort: int) -> int:
    """How many tasks a sweep does at a step: most near the front and the focus."""
    kind, gaps = step_kind(s, at), s[step_site(s, at) + GAPS_LEFT]
    if not _is_gap(kind):
        return FAR
    distance = abs(gaps - s[step_site(s, front) + GAPS_LEFT])
    if s[FOCUS] >= 0:
        distance = min(distance, abs(gaps - s[step_site(s, s[FOCUS]) + GAPS_LEFT]))
    quota = max(_LEAST_EFFORT if at >= front else 0, effort * _SPREAD // (_SPREAD + distance))
    return _HOLE_SHARE * quota if kind == HOLE else quota


@long_entry
def search(m: Words, s: Words, state: int, steps: Words, count: int, work_limit: int) -> int:
    """The trace of a way from `state` over the steps to a valid end; IMPOSSIBLE; or UNDECIDED."""
    _start(m, s, state, steps, count)
    # The front is the furthest step reached. Effort doubles for as long as it stands still.
    front, effort, waiting = 0, 0, True
    while waiting:
        at, waiting = 0, False
        while at <= count:
            site = step_site(s, at)
            _work_on(m, s, at, _quota(s, at, front, effort), work_limit)
            waiting |= s[site + QUEUE] != 0
            at = at + 1 if at < s[REACHED] else s[site + NEXT_GAP]
        if s[SOLUTION] != 0:
            return _trace(m, s)
        if s[WORK] > work_limit:
            return UNDECIDED
        effort = _LEAST_EFFORT if s[REACHED] > front else min(max(2 * effort, _LEAST_EFFORT), FAR)
        front, s[REACHED] = max(front, s[REACHED]), 0
    return UNDECIDED if s[GAVE_UP] else IMPOSSIBLE
