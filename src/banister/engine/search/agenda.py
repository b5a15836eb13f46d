"""The records of a chart search, and the queues that order its work.

They live in a scratch heap, by convention named `s`, that each search starts afresh.
"""

from banister.engine.lexer.nodes import ALL, FIRST
from banister.engine.runtime.bytesets import has_byte
from banister.engine.runtime.heap import FREE_HEADER, MISSING, allocate, recall, remember
from banister.engine.runtime.jit import Words, kernel

# The scratch heap's header goes on with the search's settings, and then its progress.
TRIE, GRAMMAR, RELAXED, SUSPECTS = range(FREE_HEADER, FREE_HEADER + 4)
SWALLOW_PRICE, SWALLOW_LIMIT, FOCUS = range(SUSPECTS + 1, SUSPECTS + 4)
# TAIL is the first step from which the input may be skipped to its end.
STEPS, STEP_COUNT, TAIL = range(FOCUS + 1, FOCUS + 4)
WORK, REACHED, FOUND, GAVE_UP = range(TAIL + 1, TAIL + 5)
SWEEP_AT, FRONT, EFFORT, WAITING, NEXT_MEETING = range(GAVE_UP + 1, GAVE_UP + 6)

# How a search may be relaxed, to refute sooner. FORGETFUL drops counts and the members seen.
# COARSE, which is for slots without holes, keeps the members but takes any text for one that may
# repeat, and so for optional ones too; given a list of SUSPECTS, it requires only those.
EXACT, FORGETFUL, COARSE = range(3)

# A step of the input is a byte or one of these. OPTIONAL + i is a slot that may instead be
# skipped, with all steps up to step i. WALL is where the input was cut short.
HOLE, END, WALL, SLOT, OPTIONAL = range(256, 261)

# A site is a place where a terminal can start: before a step or in its hole, or in a fan of its
# slot; the text from there must match the guard. LEVEL counts the terminals that have ended in the
# slot on the way there.
STEP, FAN, SITE_GUARD, LEVEL, _SHORT_SITE_SIZE = range(5)
# Each step has one site without fan or guard, which also holds the step's kind, its queues, and
# where it stands among the holes and slots. In a long run of slots, LEAP is a step near its end.
KIND_OF_STEP, QUEUE, PROSE_QUEUE, GAPS_LEFT, NEXT_GAP, LEAP = range(4, 10)
# A search that mends a witness knows at which steps a canvas's slots begin, and the witness's state
# there, the GUIDE. Before the focus it may start from a guide, and after it meet one.
SLOT_INDEX, GUIDE, SITE_SIZE = range(10, 13)

# An origin is a symbol predicted at a site, or a sequel from before the input. OUTER is the least
# cost of all that stands around the symbol, and FOLLOW holds the bytes that can come after it.
# PARENT is the item by which it was reached most cheaply, SIGNATURE a hash of that stack of points,
# and OWED the part of OUTER that is still to be written.
OUTER, OWED, PARENT, FOLLOW, SIGNATURE, WAITERS, RETURNS, SEQUEL, ORIGIN_SIZE = range(9)

# A task is an Earley item, whose core is a point, or a thread, whose core is a lexer state. SPENT
# counts from its origin. It grew from the task BEFORE, by the LABEL and VALUE.
CORE, ORIGIN, SITE, SPENT, SORT, SWALLOWED, BEFORE, LABEL, VALUE = range(9)
PRIORITY, DONE, RANKED, _CHILD, _SIBLING, TASK_SIZE = range(9, 15)
ITEM, THREAD, BOUND_THREAD = range(3)  # A bound thread may not end before it has read more.

# What a label's value is.
NO_LABEL = 0
SUBTASK = 1  # The task that ended the symbol.
WROTE = 2  # A token written in each slot since the task before.
PLACED = 3  # Nothing: the label is a bag's placeholder.
BAG_OPENS = 4  # Only in a trace: the last point of the bag whose placeholders follow.
BAG_ENDS = 5
WALKED = 6  # The way, in a closure, whose bytes were written in a hole.
ENTERED = 7  # Nothing: the task is a thread of a state from which the search started.
SPACED = 8  # SPACED + b stands for the blank b, needed unless what follows matches this guard.

# A link of a list of waiting items, each with its edge, or of ended tasks, each with its site.
TASK, DETAIL, NEXT_LINK, LINK_SIZE = range(4)

_TWIN_PENALTY = 20
_LEVEL_PENALTY = 6  # Tokens that hold several terminals are many, and seldom needed.


@kernel
def step_site(s: Words, step: int) -> int:
    return s[STEPS] + SITE_SIZE * step


@kernel
def step_kind(s: Words, step: int) -> int:
    return s[step_site(s, step) + KIND_OF_STEP]


@kernel
def site_at(s: Words, step: int, fan: int, guard: int) -> int:
    if fan == 0 and guard == ALL:
        return step_site(s, step)
    site = recall(s, -1 - step, fan, guard)
    if site == MISSING:
        site = remember(s, -1 - step, fan, guard, allocate(s, _SHORT_SITE_SIZE))
        s[site + STEP], s[site + FAN], s[site + SITE_GUARD] = step, fan, guard
    return site


@kernel
def add_link(s: Words, head: int, task: int, detail: int) -> None:
    link = allocate(s, LINK_SIZE)
    s[link + TASK], s[link + DETAIL], s[link + NEXT_LINK] = task, detail, s[head]
    s[head] = link


@kernel
def new_task(s: Words, sort: int, core: int, origin: int, site: int, spent: int) -> int:
    task = allocate(s, TASK_SIZE)
    s[task + SORT], s[task + CORE], s[task + ORIGIN] = sort, core, origin
    s[task + SITE], s[task + SPENT] = site, spent
    return task


@kernel
def derive(s: Words, task: int, before: int, label: int, value: int) -> None:
    """Record what the task grew from. Task 0, one that was not needed, is left alone."""
    if task != 0:
        s[task + BEFORE], s[task + LABEL], s[task + VALUE] = before, label, value


@kernel
def _meld(s: Words, newer: int, older: int) -> int:
    """Join two pairing heaps. A tie goes to the newer, so equal tasks are done depth first."""
    if newer == 0 or older == 0:
        return newer + older
    if s[older + PRIORITY] < s[newer + PRIORITY]:
        newer, older = older, newer
    s[older + _SIBLING], s[newer + _CHILD] = s[newer + _CHILD], older
    return newer


@kernel
def takes_any_text(m: Words, state: int) -> bool:
    """A guess at whether the state is in a string or comment: it takes "?" and accented letters."""
    return has_byte(m, m[state + FIRST], 0x3F) and has_byte(m, m[state + FIRST], 0xC3)


@kernel
def offer(
    m: Words, s: Words, sort: int, core: int, origin: int, site: int, spent: int, left: int
) -> int:
    """Queue a task with at least `left` still to spend, unless one as good is known: then 0."""
    s[WORK] += 1
    penalty = _LEVEL_PENALTY * max(s[site + LEVEL] - 1, 0)
    priority = min(s[origin + OUTER] + spent + left + penalty, 1 << 30)
    known = recall(s, core, origin, site + sort)
    if known != MISSING:
        if s[known + DONE] or s[known + PRIORITY] <= priority:
            return 0
        s[known + DONE] = 1
    task = remember(s, core, origin, site + sort, new_task(s, sort, core, origin, site, spent))
    s[task + PRIORITY] = priority
    at = s[site + STEP]
    # Strings and comments survive most given text, so they must get their turn in a slot. But they
    # come in many variants, which would crowd out all else.
    is_prose = sort == THREAD and step_kind(s, at) >= SLOT and takes_any_text(m, core)
    queue = step_site(s, at) + (PROSE_QUEUE if is_prose else QUEUE)
    s[queue], s[REACHED] = _meld(s, task, s[queue]), max(s[REACHED], at)
    return task


@kernel
def put_back(s: Words, queue: int, task: int) -> bool:
    """Requeue a task, once, if it differs from earlier ones only in where its symbols began."""
    if s[task + RANKED]:
        return False
    core, signature = s[task + CORE], -3 - s[s[task + ORIGIN] + SIGNATURE]
    site = -1 - s[s[task + SITE] + STEP] if s[task + SORT] == THREAD else s[task + SITE]
    twins = remember(s, core, site, signature, recall(s, core, site, signature) + 1)
    if twins > 0:
        s[task + PRIORITY] += _TWIN_PENALTY * twins
        s[task + RANKED], s[task + _CHILD] = 1, 0
        s[queue] = _meld(s, task, s[queue])
    return twins > 0


@kernel
def take(s: Words, queue: int) -> int:
    """Remove the most promising task from a queue that is not empty."""
    task = s[queue]
    child, pairs = s[task + _CHILD], 0
    while child != 0:
        second = s[child + _SIBLING]
        following = s[second + _SIBLING] if second != 0 else 0
        pair = _meld(s, child, second)
        s[pair + _SIBLING], pairs, child = pairs, pair, following
    s[queue] = 0
    while pairs != 0:
        following = s[pairs + _SIBLING]
        s[queue], pairs = _meld(s, pairs, s[queue]), following
    return task
