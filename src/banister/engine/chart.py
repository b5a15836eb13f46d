"""Earley's algorithm over a text with holes and slots, as a search for one way to fill them.

Nothing is determinised and no lexing is listed: threads run the terminals along the input, wander
freely in a hole, and jump by whole tokens in a slot. Each step has a queue ordered as in A*, by
what was spent plus what the open rules still need. A sweep does only the best few tasks of each
hole and slot, and the next sweep goes on with twice as many. So an easy filling is found in about
linear time, while a search that empties its queues has proved that there is none.
"""

from banister.engine.agenda import (
    BAG_ENDS,
    BAG_OPENS,
    BEFORE,
    BOUND_THREAD,
    CORE,
    DETAIL,
    DONE,
    END,
    FAN,
    FILLER,
    GAVE_UP,
    HOLE,
    ITEM,
    KIND_OF_STEP,
    LABEL,
    NEXT_LINK,
    NO_LABEL,
    OPTIONAL,
    ORIGIN,
    ORIGIN_SIZE,
    OUTER,
    PLACED,
    QUEUE,
    RELAXED,
    RETURNS,
    SEQUEL,
    SITE,
    SITE_GUARD,
    SITE_SIZE,
    SLOT,
    SOLUTION,
    SORT,
    SPACED,
    SPENT,
    STARTERS,
    STEP,
    STEP_COUNT,
    STEPS,
    SUBTASK,
    SWALLOW_LIMIT,
    SWALLOWED,
    TASK,
    THREAD,
    TRIE,
    VALUE,
    WAITERS,
    WORK,
    WROTE,
    add_link,
    derive,
    new_task,
    offer,
    site_at,
    step_kind,
    step_site,
    take,
)
from banister.engine.bytesets import has_byte, overlap
from banister.engine.columns import (
    EDGE,
    END_ROW,
    FIRST_ROW,
    IN_COLUMN,
    POINT,
    ROW_SIZE,
    debt_of,
    origin_of,
)
from banister.engine.derivatives import evaluate, guard_before, guard_of, moves, step, under_guard
from banister.engine.heap import (
    FAR,
    HEADER_WORDS,
    MISSING,
    STACK,
    STACK_BASE,
    TABLE_USED,
    TOP,
    allocate,
    end_of,
    pop,
    push,
    recall,
    remember,
    start_table,
)
from banister.engine.jit import Words, kernel, long_entry
from banister.engine.nodes import ALL, DEAD, ENDS, FIRST, LOOSE, SHORTEST, has
from banister.engine.points import (
    AFTER_MEMBER,
    BAG,
    EDGE_SIZE,
    FINAL,
    IN_BAG,
    PHASE,
    PLACEHOLDER,
    PLACEHOLDERS,
    RECURSIVE_TAIL,
    ROLE,
    START,
    SYMBOL,
    UNCOUNTED,
    bag_point_after,
    cost,
    edges_of,
    is_rule,
    point_after,
    unseen_bag_point,
)
from banister.engine.scans import EXITS, landings_of, scan_of
from banister.engine.trie import ROOT_FAN

# What a search returns instead of a trace.
IMPOSSIBLE, UNDECIDED = -1, -2

_HARMLESS = 2  # After the keys that `derivatives` uses.


@kernel
def _can_start(m: Words, s: Words, site: int, first: int) -> bool:
    """Whether one of the bytes in `first` can come next."""
    if s[site + FAN] != 0:
        return overlap(m, first, m[s[site + FAN] + FIRST])
    kind = step_kind(s, s[site + STEP])
    return has_byte(m, first, kind) if kind < HOLE else kind != END


@kernel
def _offer_item(m: Words, s: Words, point: int, origin: int, site: int, spent: int) -> int:
    if m[point + IN_BAG] and s[RELAXED]:
        point = unseen_bag_point(m, m[point + BAG], m[point + PHASE], UNCOUNTED)
    can_end = m[point + SHORTEST] == 0 or m[point + FINAL] != 0
    if m[point + SHORTEST] == FAR or not (can_end or _can_start(m, s, site, m[point + FIRST])):
        return 0
    return offer(s, ITEM, point, origin, site, spent, m[point + SHORTEST])


@kernel
def _frozen_origin(m: Words, s: Words, sequel: int) -> int:
    origin = recall(s, sequel, 0, 0)
    if origin == MISSING:
        origin = remember(s, sequel, 0, 0, allocate(s, ORIGIN_SIZE))
        s[origin + SEQUEL], s[origin + OUTER] = sequel, debt_of(m, sequel)
    return origin


@kernel
def _advance(m: Words, s: Words, waiter: int, ended: int) -> None:
    """Move a waiting item over the symbol that a task has ended. Both are links."""
    item, edge, task, site = (
        s[waiter + TASK],
        s[waiter + DETAIL],
        s[ended + TASK],
        s[ended + DETAIL],
    )
    member = m[edge + ROLE] >= 0 and not s[RELAXED]
    if member and s[item + SITE] == site and _takes_placeholders(s, site):
        return
    spent = s[item + SPENT] + s[task + SPENT]
    if s[task + SORT] == ITEM:
        spent += m[s[task + CORE] + SHORTEST]  # The members that its placeholders stand for.
    after = point_after(m, s[item + CORE], edge)
    derive(s, _offer_item(m, s, after, s[item + ORIGIN], site, spent), item, SUBTASK, task)


@kernel
def _takes_placeholders(s: Words, site: int) -> bool:
    return s[site + SITE_GUARD] == ALL and step_kind(s, s[site + STEP]) == HOLE


@kernel
def _end_symbol(m: Words, s: Words, task: int, site: int) -> None:
    origin = s[task + ORIGIN]
    if recall(s, origin, site, -1) != MISSING:
        return
    remember(s, origin, site, -1, task)
    sequel = s[origin + SEQUEL]
    if sequel != 0 and m[sequel + IN_COLUMN] == 0:
        at = s[site + STEP]
        at += step_kind(s, at) == HOLE and has(m, s[site + SITE_GUARD], ENDS)
        if step_kind(s, at) == END:
            s[SOLUTION] = task
    elif sequel != 0 and s[origin + WAITERS] == 0:
        for row in range(m[sequel + FIRST_ROW], m[sequel + END_ROW], ROW_SIZE):
            earlier = _frozen_origin(m, s, origin_of(m, sequel, row))
            item = new_task(s, ITEM, m[row + POINT], earlier, 0, 0)
            add_link(s, origin + WAITERS, item, m[row + EDGE])
    add_link(s, origin + RETURNS, task, site)
    waiter = s[origin + WAITERS]
    while waiter != 0:
        _advance(m, s, waiter, s[origin + RETURNS])
        waiter = s[waiter + NEXT_LINK]


@kernel
def _await_symbol(m: Words, s: Words, item: int, edge: int) -> None:
    symbol, site = m[edge + SYMBOL], s[item + SITE]
    after = point_after(m, s[item + CORE], edge)
    outer = min(s[s[item + ORIGIN] + OUTER] + s[item + SPENT] + m[after + SHORTEST], FAR)
    origin = recall(s, symbol, site, -2)
    if origin == MISSING:
        origin = remember(s, symbol, site, -2, allocate(s, ORIGIN_SIZE))
        s[origin + OUTER] = FAR + 1
    if outer < s[origin + OUTER]:
        s[origin + OUTER] = outer
        if is_rule(m, symbol):
            _offer_item(m, s, m[symbol + START], origin, site, 0)
        else:
            state = under_guard(m, s[site + SITE_GUARD], symbol)
            offer(s, BOUND_THREAD, state, origin, site, 0, cost(m, symbol))
    add_link(s, origin + WAITERS, item, edge)
    ended = s[origin + RETURNS]
    while ended != 0:
        _advance(m, s, s[origin + WAITERS], ended)
        ended = s[ended + NEXT_LINK]


@kernel
def _do_item(m: Words, s: Words, item: int) -> None:
    point, origin, site, spent = s[item + CORE], s[item + ORIGIN], s[item + SITE], s[item + SPENT]
    edges = edges_of(m, point)
    for edge in range(edges + 1, end_of(m, edges), EDGE_SIZE):
        symbol = m[edge + SYMBOL]
        if cost(m, symbol) != 0 and not _can_start(m, s, site, m[symbol + FIRST]):
            continue
        if m[edge + ROLE] == RECURSIVE_TAIL:
            # The callee takes over the caller's origin, so right recursion takes linear time.
            derive(s, _offer_item(m, s, m[symbol + START], origin, site, spent), item, NO_LABEL, 0)
        else:
            _await_symbol(m, s, item, edge)
    wants_member = m[point + IN_BAG] != 0 and m[point + PHASE] != AFTER_MEMBER
    if wants_member and not s[RELAXED] and _takes_placeholders(s, site):
        after = bag_point_after(m, point, PLACEHOLDER)
        derive(s, _offer_item(m, s, after, origin, site, spent), item, PLACED, 0)
    if m[point + FINAL]:
        _end_symbol(m, s, item, site)


@kernel
def _move(m: Words, s: Words, thread: int, sort: int, state: int, at: int, price: int) -> int:
    """Offer the thread in a new state before step `at`."""
    origin, spent = s[thread + ORIGIN], s[thread + SPENT] + price
    moved = offer(s, sort, state, origin, step_site(s, at), spent, m[state + SHORTEST])
    if moved != 0:
        s[moved + BEFORE], s[moved + SWALLOWED] = thread, s[thread + SWALLOWED]
    return moved


@kernel
def _write(m: Words, s: Words, thread: int, choices: int, at: int, price: int) -> None:
    """Offer the thread in each state of a list of (state, what to write to get there)."""
    for choice in range(choices + 1, end_of(m, choices), 2):
        moved = _move(m, s, thread, THREAD, m[choice], at, price)
        if moved != 0:
            s[moved + LABEL], s[moved + VALUE], s[moved + SWALLOWED] = WROTE, m[choice + 1], 1


@kernel
def _is_punctuation(byte: int) -> bool:
    return 32 < byte < 128 and not (48 <= byte <= 57 or 97 <= byte | 32 <= 122 or byte == 95)


@kernel
def _read_text(m: Words, s: Words, thread: int, at: int) -> None:
    """Run the thread along given bytes, until it dies or could end."""
    # SWALLOWED is 0 until the thread writes something, then 1 + the given punctuation it has read.
    state, swallowed, start = s[thread + CORE], s[thread + SWALLOWED], at
    while step_kind(s, at) < HOLE:
        byte = step_kind(s, at)
        if at > start and guard_before(m, guard_of(m, state), byte) != DEAD:
            break
        state = step(m, state, byte)
        if state == DEAD:
            return
        swallowed += swallowed > 0 and _is_punctuation(byte)
        if swallowed > s[SWALLOW_LIMIT] + 1:
            s[GAVE_UP] = 1
            return
        at += 1
    s[WORK] += (at - start) >> 4
    moved = _move(m, s, thread, THREAD, state, at, 2 * (swallowed - s[thread + SWALLOWED]))
    if moved != 0:
        s[moved + SWALLOWED] = swallowed


@kernel
def _is_harmless(m: Words, guard: int, starters: int) -> bool:
    """Whether the guard lets every terminal follow, and the end of the text."""
    if guard == ALL or guard == DEAD:
        return guard == ALL
    verdict = recall(m, guard, starters, _HARMLESS)
    if verdict == MISSING:
        harmless = has(m, guard, ENDS)
        for byte in range(256):
            harmless = harmless and (not has_byte(m, starters, byte) or step(m, guard, byte) == ALL)
        verdict = remember(m, guard, starters, _HARMLESS, int(harmless))
    return verdict == 1


@kernel
def _end_in_hole(m: Words, s: Words, thread: int, at: int) -> None:
    state = s[thread + CORE]
    guard = guard_of(m, state)
    if guard == DEAD:
        return
    if _is_harmless(m, guard, s[STARTERS]):
        _end_symbol(m, s, thread, step_site(s, at))
        return
    # Where one more blank lifts the guard, all guards share the hole's one site.
    for blank in (32, 10):
        if _is_harmless(m, guard_of(m, step(m, state, blank)), s[STARTERS]):
            spaced = new_task(s, THREAD, state, s[thread + ORIGIN], 0, s[thread + SPENT])
            derive(s, spaced, thread, SPACED + blank, guard)
            _end_symbol(m, s, spaced, step_site(s, at))
            return
    _end_symbol(m, s, thread, site_at(s, at, 0, guard))


@kernel
def _do_thread_in_hole(m: Words, s: Words, thread: int, at: int) -> None:
    state = s[thread + CORE]
    if s[RELAXED] and evaluate(m, state, LOOSE) != state:
        _move(m, s, thread, s[thread + SORT], evaluate(m, state, LOOSE), at, 0)
        return
    _write(m, s, thread, moves(m, state), at, 1)
    # What ends where the hole does, ends in the hole: so the thread leaves it bound.
    if step_kind(s, at + 1) < HOLE:
        _read_text(m, s, thread, at + 1)
    elif step_kind(s, at + 1) != END:
        _move(m, s, thread, BOUND_THREAD, state, at + 1, 0)
    if s[thread + SORT] == THREAD:
        _end_in_hole(m, s, thread, at)


@kernel
def _do_thread_in_slot(m: Words, s: Words, thread: int, at: int) -> None:
    state, fan, trie = s[thread + CORE], s[s[thread + SITE] + FAN], s[TRIE]
    optional = step_kind(s, at) >= OPTIONAL
    if optional and fan == 0:
        _move(m, s, thread, s[thread + SORT], state, step_kind(s, at) - OPTIONAL, 0)
    if fan == 0:
        fan = m[trie + ROOT_FAN]
    scan = scan_of(m, trie, fan, state, s[thread + SORT] == THREAD)
    _write(m, s, thread, landings_of(m, trie, fan, state, scan), at + 1, int(optional))
    for exit_ in range(m[scan + EXITS] + 1, end_of(m, m[scan + EXITS]), 2):
        _end_symbol(m, s, thread, site_at(s, at, m[exit_ + 1], m[exit_]))


@kernel
def _do_filler(m: Words, s: Words, thread: int, at: int) -> None:
    state, trie = s[thread + CORE], s[TRIE]
    root = m[trie + ROOT_FAN]
    landings = landings_of(m, trie, root, state, scan_of(m, trie, root, state, True))
    for landing in range(landings + 1, end_of(m, landings), 2):
        if m[landing] == state:
            derive(s, _move(m, s, thread, THREAD, state, at + 1, 0), thread, WROTE, m[landing + 1])


@kernel
def _do_thread(m: Words, s: Words, thread: int, at: int) -> None:
    kind, state, may_end = step_kind(s, at), s[thread + CORE], s[thread + SORT] == THREAD
    if kind == HOLE:
        _do_thread_in_hole(m, s, thread, at)
    elif kind >= SLOT:
        _do_thread_in_slot(m, s, thread, at)
    elif kind == FILLER:
        _do_filler(m, s, thread, at)
    elif kind != END:
        _read_text(m, s, thread, at)
        guard = guard_before(m, guard_of(m, state), kind) if may_end else DEAD
        if guard != DEAD:
            _end_symbol(m, s, thread, site_at(s, at, 0, guard))
    elif may_end and has(m, state, ENDS):
        _end_symbol(m, s, thread, step_site(s, at))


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
def _start(m: Words, s: Words, state: int, steps: Words, count: int) -> None:
    s[TOP], s[STACK], s[TABLE_USED] = HEADER_WORDS, s[STACK_BASE], 0
    s[WORK] = s[SOLUTION] = s[GAVE_UP] = 0
    start_table(s, 1 << 10)
    s[STEPS], s[STEP_COUNT] = allocate(s, SITE_SIZE * (count + 1)), count
    for at in range(count + 1):
        site = step_site(s, at)
        s[site + STEP], s[site + SITE_GUARD] = at, ALL
        s[site + KIND_OF_STEP] = steps[at] if at < count else END
    for thread in range(state + 1, end_of(m, state), 2):
        origin = _frozen_origin(m, s, m[thread + 1])
        offer(s, THREAD, m[thread], origin, step_site(s, 0), 0, m[m[thread] + SHORTEST])


@long_entry
def search(m: Words, s: Words, state: int, steps: Words, count: int, work_limit: int) -> int:
    """The trace of a way from `state` over the steps to a valid end; IMPOSSIBLE; or UNDECIDED."""
    _start(m, s, state, steps, count)
    quota, waiting = 16, True
    while waiting:
        waiting = False
        for at in range(count + 1):
            queue, kind = step_site(s, at) + QUEUE, step_kind(s, at)
            allowed = FAR if kind < HOLE or kind == END else 8 * quota if kind == HOLE else quota
            while s[queue] != 0 and allowed > 0:
                task = take(s, queue)
                if s[task + DONE]:
                    continue
                s[task + DONE], allowed = 1, allowed - 1
                if s[task + SORT] == ITEM:
                    _do_item(m, s, task)
                else:
                    _do_thread(m, s, task, at)
                if s[SOLUTION] != 0:
                    return _trace(m, s)
                if s[WORK] > work_limit:
                    return UNDECIDED
            waiting |= s[queue] != 0
        quota *= 2
    return UNDECIDED if s[GAVE_UP] else IMPOSSIBLE
