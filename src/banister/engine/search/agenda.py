"""The agenda of a chart search: its tasks, and the priority queues that order them."""

from banister.engine.lexer.nodes import ALL, can_start
from banister.engine.runtime.heap import allocate
from banister.engine.runtime.jit import Words, kernel
from banister.engine.runtime.tables import MISSING, recall, remember
from banister.engine.search.layout import Link, Origin, Search, Site, Sort, Step, Task

_TWIN_PENALTY = 20
_LEVEL_PENALTY = 6  # Tokens that hold several terminals are many, and seldom needed.


@kernel
def step_site(s: Words, step: int) -> int:
    return s[Search.STEPS] + Site.SIZE * step


@kernel
def step_kind(s: Words, step: int) -> int:
    site = step_site(s, step)
    return s[site + Site.KIND]


@kernel
def step_of(s: Words, task: int) -> int:
    site = s[task + Task.SITE]
    return s[site + Site.STEP]


@kernel
def site_at(s: Words, step: int, frontier: int, guard: int) -> int:
    if frontier == 0 and guard == ALL:
        return step_site(s, step)
    site = recall(s, -1 - step, frontier, guard)
    if site == MISSING:
        site = remember(s, -1 - step, frontier, guard, allocate(s, Site.SHORT_SIZE))
        s[site + Site.STEP], s[site + Site.FRONTIER], s[site + Site.GUARD] = step, frontier, guard
    return site


@kernel
def add_link(s: Words, head: int, task: int, detail: int) -> None:
    link = allocate(s, Link.SIZE)
    s[link + Link.TASK], s[link + Link.DETAIL], s[link + Link.NEXT] = task, detail, s[head]
    s[head] = link


@kernel
def new_task(s: Words, sort: int, core: int, origin: int, site: int, spent: int) -> int:
    task = allocate(s, Task.SIZE)
    s[task + Task.SORT], s[task + Task.CORE], s[task + Task.ORIGIN] = sort, core, origin
    s[task + Task.SITE], s[task + Task.SPENT] = site, spent
    return task


@kernel
def derive(s: Words, task: int, before: int, label: int, value: int) -> None:
    """Record what the task grew from. Task 0, one that was not needed, is left alone."""
    if task != 0:
        s[task + Task.BEFORE], s[task + Task.LABEL], s[task + Task.VALUE] = before, label, value


@kernel
def _meld(s: Words, newer: int, older: int) -> int:
    """Join two pairing heaps. A tie goes to the newer, so equal tasks are done depth first."""
    if newer == 0 or older == 0:
        return newer + older
    if s[older + Task.PRIORITY] < s[newer + Task.PRIORITY]:
        newer, older = older, newer
    s[older + Task.SIBLING], s[newer + Task.CHILD] = s[newer + Task.CHILD], older
    return newer


@kernel
def takes_any_text(m: Words, state: int) -> bool:
    """A guess at whether the state is in a string or comment: it takes "?" and accented letters."""
    return can_start(m, state, 0x3F) and can_start(m, state, 0xC3)


@kernel
def offer(
    m: Words, s: Words, sort: int, core: int, origin: int, site: int, spent: int, left: int
) -> int:
    """Queue a task with at least `left` still to spend, unless one as good is known: then 0."""
    s[Search.WORK] += 1
    penalty = _LEVEL_PENALTY * max(s[site + Site.LEVEL] - 1, 0)
    priority = min(s[origin + Origin.OUTER] + spent + left + penalty, 1 << 30)
    known = recall(s, core, origin, site + sort)
    if known != MISSING:
        if s[known + Task.DONE] or s[known + Task.PRIORITY] <= priority:
            return 0
        s[known + Task.DONE] = 1
    task = remember(s, core, origin, site + sort, new_task(s, sort, core, origin, site, spent))
    s[task + Task.PRIORITY] = priority
    at = s[site + Site.STEP]
    # Strings and comments survive most given text, so they must get their turn in a slot. But they
    # come in many variants, which would crowd out all else.
    is_text = sort == Sort.THREAD and step_kind(s, at) >= Step.SLOT and takes_any_text(m, core)
    queue = step_site(s, at) + (Site.TEXT_QUEUE if is_text else Site.QUEUE)
    s[queue], s[Search.REACHED] = _meld(s, task, s[queue]), max(s[Search.REACHED], at)
    return task


@kernel
def put_back(s: Words, queue: int, task: int) -> bool:
    """Requeue a task, once, if it differs from earlier ones only in where its symbols began."""
    if s[task + Task.RANKED]:
        return False
    core, origin = s[task + Task.CORE], s[task + Task.ORIGIN]
    signature = -3 - s[origin + Origin.SIGNATURE]
    site = -1 - step_of(s, task) if s[task + Task.SORT] == Sort.THREAD else s[task + Task.SITE]
    twins = remember(s, core, site, signature, recall(s, core, site, signature) + 1)
    if twins > 0:
        s[task + Task.PRIORITY] += _TWIN_PENALTY * twins
        s[task + Task.RANKED], s[task + Task.CHILD] = 1, 0
        s[queue] = _meld(s, task, s[queue])
    return twins > 0


@kernel
def take(s: Words, queue: int) -> int:
    """Remove the most promising task from a queue that is not empty."""
    task = s[queue]
    child, pairs = s[task + Task.CHILD], 0
    while child != 0:
        second = s[child + Task.SIBLING]
        following = s[second + Task.SIBLING] if second != 0 else 0
        pair = _meld(s, child, second)
        s[pair + Task.SIBLING], pairs, child = pairs, pair, following
    s[queue] = 0
    while pairs != 0:
        following = s[pairs + Task.SIBLING]
        s[queue], pairs = _meld(s, pairs, s[queue]), following
    return task
