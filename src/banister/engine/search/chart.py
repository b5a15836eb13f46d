"""Earley's algorithm over a text with holes and slots, as a search for one way to fill them.

Each step has a queue ordered as in A*, by what was spent plus what the open rules still need. A
sweep from left to right does only the best few tasks of each gap, and later sweeps do more where
the search is stuck. So an easy filling is found in about linear time, while a search that empties
its queues has proved that there is none, unless it gave up on a part of the question.
"""

from banister.engine.earley.columns import distance_of
from banister.engine.lexer.nodes import ALL, SHORTEST
from banister.engine.runtime.heap import FAR, HEADER_WORDS, STACK, Header, allocate, clear
from banister.engine.runtime.jit import Words, kernel, long_entry
from banister.engine.runtime.lists import rows_of
from banister.engine.runtime.progress import pause
from banister.engine.runtime.tables import LASTING, start_table
from banister.engine.search.agenda import derive, offer, put_back, step_kind, step_site, take
from banister.engine.search.items import do_item, frozen_origin
from banister.engine.search.layout import Comments, Label, Origin, Search, Site, Sort, Step, Task
from banister.engine.search.threads import do_thread
from banister.engine.search.traces import trace_of

# What a search returns instead of a trace.
IMPOSSIBLE, UNDECIDED = -1, -2

# Quotas count the tasks that a sweep does in one gap.
_CROSSING_QUOTA = 10  # At the front and beyond.
_FIRST_QUOTA = 32  # Where the search is stuck. It is divided by the distance from there.
_TEXT_TURN = 12  # One task in this many comes from the queue of strings and comments.

_ENTRY_COST = 8  # Of one chart entry, in the units of `pause`.

_LEAP_MARGIN = 4  # The slots of a run that a leap leaves, in which to prepare for what follows.
_PATIENCE = 2  # After this many slots without a gain, a sweep leaps.


@kernel
def _is_gap(kind: int) -> bool:
    return kind >= Step.HOLE and kind != Step.END


@kernel
def start_search(s: Words, count: int) -> None:
    """Make room for `count` steps and a last one. Give them their kinds, then `link_steps`."""
    s[Header.TOP], s[STACK] = HEADER_WORDS, s[Header.STACK_BASE]
    clear(s, Search.WORK, HEADER_WORDS - Search.WORK)
    start_table(s, LASTING, 1 << 12)
    s[Search.STEPS], s[Search.STEP_COUNT] = allocate(s, Site.SIZE * (count + 1)), count


@kernel
def link_steps(s: Words) -> None:
    count = s[Search.STEP_COUNT]
    gaps, next_gap, run_end = 0, count + 1, count
    for at in range(count, -1, -1):
        site, kind = step_site(s, at), step_kind(s, at)
        s[site + Site.STEP], s[site + Site.GUARD], s[site + Site.NEXT_GAP] = at, ALL, next_gap
        if _is_gap(kind):
            gaps, next_gap = gaps + 1, at
        s[site + Site.GAPS_LEFT] = gaps
        if at == count or kind == Step.OPTIONAL + count:
            s[Search.TAIL] = at
        if kind != Step.SLOT:
            run_end = at
        elif at + _PATIENCE < run_end - _LEAP_MARGIN:
            s[site + Site.LEAP] = run_end - _LEAP_MARGIN


@kernel
def enter(m: Words, s: Words, state: int, at: int) -> None:
    """Let the search start from a parser state before step `at`."""
    for thread in rows_of(m, state, 2):
        core, origin = m[thread], frozen_origin(m, s, m[thread + 1])
        task = offer(m, s, Sort.THREAD, core, origin, step_site(s, at), 0, m[core + SHORTEST])
        derive(s, task, 0, Label.ENTERED, 0)
        if task != 0:
            s[task + Task.IN_NEW_COMMENT] = s[Search.COMMENTS] == Comments.BARRED_FROM_START


@kernel
def _may_enter(s: Words, site: int) -> bool:
    return s[site + Site.STEP] < s[Search.FOCUS] and s[site + Site.WITNESS] != 0


@kernel
def _meets_witness(m: Words, s: Words, task: int, site: int) -> bool:
    """Whether the task, by its lexer state and distance, may be one of the witness's threads."""
    state, at, origin = s[site + Site.WITNESS], s[site + Site.STEP], s[task + Task.ORIGIN]
    is_due = state != 0 and at >= s[Search.NEXT_MEETING] and at > s[Search.FOCUS]
    if not is_due or s[task + Task.SORT] != Sort.THREAD:
        return False
    core, owed = s[task + Task.CORE], s[origin + Origin.OWED]
    for thread in rows_of(m, state, 2):
        if m[thread] == core and distance_of(m, m[thread + 1]) == owed:
            return True
    return False


@kernel
def _best_priority(s: Words, site: int) -> int:
    """The least priority in the step's queues; above FAR if they are empty."""
    best = 3 * FAR
    for task in (s[site + Site.QUEUE], s[site + Site.TEXT_QUEUE]):
        if task != 0:
            best = min(best, s[task + Task.PRIORITY])
    return best


@kernel
def _work_on(m: Words, s: Words, at: int, quota: int, work_limit: int) -> None:
    site, in_slot = step_site(s, at), step_kind(s, at) >= Step.SLOT
    pause(m, 1)
    if quota > 0 and _may_enter(s, site):
        enter(m, s, s[site + Site.WITNESS], at)
        s[site + Site.WITNESS] = 0
    while quota > 0 and s[Search.FOUND] == 0 and s[Search.WORK] <= work_limit:
        queue = site + Site.QUEUE
        if s[queue] == 0 or (s[site + Site.TEXT_QUEUE] != 0 and quota % _TEXT_TURN == 0):
            queue = site + Site.TEXT_QUEUE
        if s[queue] == 0:
            break
        task = take(s, queue)
        if s[task + Task.DONE] or (in_slot and put_back(s, queue, task)):
            continue
        s[task + Task.DONE], quota, work = 1, quota - 1, s[Search.WORK]
        if s[task + Task.SORT] == Sort.ITEM:
            do_item(m, s, task)
        else:
            do_thread(m, s, task, at)
        pause(m, _ENTRY_COST * (1 + s[Search.WORK] - work))
        if s[Search.FOUND] == 0 and _meets_witness(m, s, task, site):
            s[Search.FOUND] = task
    if s[site + Site.QUEUE] != 0 or s[site + Site.TEXT_QUEUE] != 0 or _may_enter(s, site):
        s[Search.WAITING] = 1


@kernel
def _gaps_between(s: Words, first: int, second: int) -> int:
    return abs(s[step_site(s, first) + Site.GAPS_LEFT] - s[step_site(s, second) + Site.GAPS_LEFT])


@kernel
def _quota(s: Words, at: int) -> int:
    """How many tasks a sweep does at a step: most near the front and the focus."""
    if not _is_gap(step_kind(s, at)):
        return FAR
    distance = _gaps_between(s, at, s[Search.FRONT])
    if s[Search.FOCUS] >= 0:
        distance = min(distance, _gaps_between(s, at, s[Search.FOCUS]))
    return max(s[Search.QUOTA] // (1 + distance), _CROSSING_QUOTA if at >= s[Search.FRONT] else 0)


@kernel
def _sweep(m: Words, s: Words, work_limit: int) -> None:
    """Go on with the present sweep, up to its end or to a task that is found."""
    # In a long run that is new ground: the best priority at the slot before, and for how many
    # slots it has not improved.
    best, idle = FAR, 0
    while s[Search.SWEEP_AT] <= s[Search.STEP_COUNT]:
        at = s[Search.SWEEP_AT]
        site, before, best = step_site(s, at), best, FAR
        if s[site + Site.LEAP] != 0 and at >= s[Search.FRONT]:
            best = _best_priority(s, site)
        idle = idle + 1 if before <= best < FAR // 2 else 0
        _work_on(m, s, at, _quota(s, at), work_limit)
        if s[Search.TAIL] <= at < s[Search.STEP_COUNT]:
            _work_on(m, s, s[Search.STEP_COUNT], FAR, work_limit)
        if s[Search.FOUND] != 0:
            return
        if idle >= _PATIENCE and s[Search.REACHED] >= s[site + Site.LEAP] > 0:
            s[Search.SWEEP_AT], s[Search.WAITING] = s[site + Site.LEAP], 1
        else:
            s[Search.SWEEP_AT] = at + 1 if at < s[Search.REACHED] else s[site + Site.NEXT_GAP]


@kernel
def find(m: Words, s: Words, work_limit: int) -> int:
    """The next task that ends the text or meets the witness; IMPOSSIBLE; or UNDECIDED."""
    s[Search.FOUND] = 0
    while True:
        _sweep(m, s, work_limit)
        if s[Search.FOUND] != 0:
            return s[Search.FOUND]
        if not s[Search.WAITING]:
            return UNDECIDED if s[Search.GAVE_UP] else IMPOSSIBLE
        if s[Search.WORK] > work_limit:
            return UNDECIDED
        # The front is the furthest step reached, short of the tail. The quota doubles for as
        # long as it stands still.
        reached = min(s[Search.REACHED], s[Search.TAIL])
        stuck = reached <= s[Search.FRONT]
        s[Search.QUOTA] = min(max(2 * s[Search.QUOTA] * stuck, _FIRST_QUOTA), FAR)
        s[Search.FRONT] = max(s[Search.FRONT], reached)
        s[Search.SWEEP_AT] = s[Search.REACHED] = s[Search.WAITING] = s[Search.NEXT_MEETING] = 0


@long_entry
def search(m: Words, s: Words, state: int, steps: Words, count: int, work_limit: int) -> int:
    """The trace of a way from `state` over the steps to a valid end; IMPOSSIBLE; or UNDECIDED."""
    start_search(s, count)
    for at in range(count + 1):
        s[step_site(s, at) + Site.KIND] = steps[at] if at < count else Step.END
    link_steps(s)
    enter(m, s, state, 0)
    found = find(m, s, work_limit)
    return found if found < 0 else trace_of(m, s, found)
