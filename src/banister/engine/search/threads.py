"""The lexer's half of a chart search: threads, which run one terminal along the input.

A thread reads given bytes, wanders freely in a hole, and jumps by whole tokens in a slot. So a
terminal can start, end or go on in any gap, and no lexing of the text is ever listed.
"""

from banister.engine.lexer.derivatives import evaluate, guard_before, guard_of, step
from banister.engine.lexer.nodes import ALL, DEAD, ENDS, FIRST, LOOSE, SHORTEST, has
from banister.engine.masks.scans import exits_of, scan_of
from banister.engine.masks.trie import ROOT_FAN
from banister.engine.masks.walks import RARE_LETTER
from banister.engine.runtime.bytesets import has_byte, overlap
from banister.engine.runtime.heap import (
    MISSING,
    allocate,
    end_of,
    recall,
    remember,
)
from banister.engine.runtime.jit import Words, kernel
from banister.engine.search.agenda import (
    BEFORE,
    BOUND_THREAD,
    COARSE,
    CORE,
    END,
    FAN,
    FOLLOW,
    FORGETFUL,
    GAVE_UP,
    HOLE,
    LABEL,
    LEAP,
    LEVEL,
    OPTIONAL,
    ORIGIN,
    RELAXED,
    SITE,
    SLOT,
    SORT,
    SPACED,
    SPENT,
    SWALLOW_LIMIT,
    SWALLOW_PRICE,
    SWALLOWED,
    THREAD,
    TRIE,
    VALUE,
    WALKED,
    WALL,
    WORK,
    WROTE,
    derive,
    new_task,
    offer,
    site_at,
    step_kind,
    step_site,
    takes_any_text,
)
from banister.engine.search.closures import (
    FOLLOWED,
    LENGTH,
    OPEN,
    REACHES,
    STATUS,
    WAY_SIZE,
    closure_of,
)
from banister.engine.search.items import end_symbol
from banister.engine.search.landings import landings_of

_HARMLESS = 2  # Sets this key apart from the others of a node.
# A run of a lexer state over given bytes, which all threads in that state share.
_STATE, _STOP, _PUNCTUATION, _RUN_SIZE = range(4)
_RUN = 1
# A token that only opens an escape or half a character is seldom of use before another slot.
_STRAYING_PRICE = 10


@kernel
def _move(m: Words, s: Words, thread: int, sort: int, state: int, at: int, price: int) -> int:
    """Offer the thread in a new state before step `at`."""
    origin, spent = s[thread + ORIGIN], s[thread + SPENT] + price
    moved = offer(m, s, sort, state, origin, step_site(s, at), spent, m[state + SHORTEST])
    if moved != 0:
        s[moved + BEFORE], s[moved + SWALLOWED] = thread, s[thread + SWALLOWED]
    return moved


@kernel
def _is_punctuation(byte: int) -> bool:
    return 32 < byte < 128 and not (48 <= byte <= 57 or 97 <= byte | 32 <= 122 or byte == 95)


@kernel
def _guard_to_end(m: Words, s: Words, thread: int, state: int, byte: int) -> int:
    """The guard under which the thread, in `state`, can end before `byte`; or DEAD."""
    if not has_byte(m, s[s[thread + ORIGIN] + FOLLOW], byte):
        return DEAD
    return guard_before(m, guard_of(m, state), byte)


@kernel
def _run(m: Words, s: Words, state: int, start: int) -> int:
    """Read given bytes from step `start`, at least one, until the terminal dies or could end."""
    run = recall(s, state, -1 - start, _RUN)
    if run != MISSING:
        return run
    run, at = remember(s, state, -1 - start, _RUN, allocate(s, _RUN_SIZE)), start
    while state != DEAD and step_kind(s, at) < HOLE:
        byte = step_kind(s, at)
        if at > start and guard_before(m, guard_of(m, state), byte) != DEAD:
            break
        s[run + _PUNCTUATION] += _is_punctuation(byte) and takes_any_text(m, state)
        state, at = step(m, state, byte), at + 1
    s[WORK] += (at - start) >> 4
    s[run + _STATE], s[run + _STOP] = state, at
    return run


@kernel
def _read_text(m: Words, s: Words, thread: int, state: int, at: int, written: int) -> int:
    """Offer the thread further along the given bytes, after `written` bytes that led to `state`."""
    # SWALLOWED is 0 until the thread writes something, then 1 + the punctuation it has swallowed.
    swallowed, price = max(s[thread + SWALLOWED], min(written, 1)), written
    while True:
        if not has_byte(m, m[state + FIRST], step_kind(s, at)):
            return 0
        run = _run(m, s, state, at)
        state, at = s[run + _STATE], s[run + _STOP]
        if swallowed > 0:
            swallowed += s[run + _PUNCTUATION]
            price += s[run + _PUNCTUATION] * s[SWALLOW_PRICE]
        if state == DEAD:
            return 0
        if step_kind(s, at) >= HOLE or _guard_to_end(m, s, thread, state, step_kind(s, at)) != DEAD:
            break
    if swallowed > s[SWALLOW_LIMIT] + 1:
        s[GAVE_UP] = 1
        return 0
    moved = _move(m, s, thread, THREAD, state, at, price)
    if moved != 0:
        s[moved + SWALLOWED] = swallowed
    return moved


@kernel
def _is_harmless(m: Words, guard: int, follow: int) -> bool:
    """Whether the guard lets all those bytes follow, and the end of the text."""
    if guard == ALL or guard == DEAD:
        return guard == ALL
    verdict = recall(m, guard, follow, _HARMLESS)
    if verdict == MISSING:
        harmless = has(m, guard, ENDS)
        for byte in range(256):
            harmless = harmless and (not has_byte(m, follow, byte) or step(m, guard, byte) == ALL)
        verdict = remember(m, guard, follow, _HARMLESS, int(harmless))
    return verdict == 1


@kernel
def _end_in_hole(m: Words, s: Words, thread: int, way: int, at: int) -> bool:
    """End the terminal after a way. True if all may follow, so that no other way need end it."""
    state, origin = m[way + REACHES], s[thread + ORIGIN]
    guard, follow, site = guard_of(m, state), s[origin + FOLLOW], step_site(s, at)
    ended = new_task(s, THREAD, state, origin, site, s[thread + SPENT] + m[way + LENGTH])
    derive(s, ended, thread, WALKED, way)
    free = _is_harmless(m, guard, follow)
    # Where one more blank lifts the guard, all guards share the hole's one site.
    for blank in (32, 10):
        if not free and _is_harmless(m, guard_of(m, step(m, state, blank)), follow):
            spaced = new_task(s, THREAD, state, origin, site, s[ended + SPENT])
            derive(s, spaced, ended, SPACED + blank, guard)
            free, ended = True, spaced
    end_symbol(m, s, ended, site if free else site_at(s, at, 0, guard))
    return free


@kernel
def _do_thread_in_hole(m: Words, s: Words, thread: int, at: int) -> None:
    start, following = s[thread + CORE], step_kind(s, at + 1)
    if s[RELAXED] == FORGETFUL and evaluate(m, start, LOOSE) != start:
        _move(m, s, thread, s[thread + SORT], evaluate(m, start, LOOSE), at, 0)
        return
    closure, ended = closure_of(m, start), False
    s[WORK] += m[closure] >> 6
    for way in range(closure + 1, end_of(m, closure), WAY_SIZE):
        state, length, moved = m[way + REACHES], m[way + LENGTH], 0
        if m[way + STATUS] == OPEN:
            moved = _move(m, s, thread, THREAD, state, at, length)
        elif m[way + STATUS] == FOLLOWED:
            may_end = length > 0 or s[thread + SORT] == THREAD
            if may_end and not ended and guard_of(m, state) != DEAD:
                ended = _end_in_hole(m, s, thread, way, at)
            # What ends where the hole does, ends in the hole: so the thread leaves it bound.
            if following < HOLE:
                moved = _read_text(m, s, thread, state, at + 1, length)
            elif following != END:
                moved = _move(m, s, thread, BOUND_THREAD, state, at + 1, length)
            elif ended:
                return
        derive(s, moved, thread, WALKED, way)


@kernel
def _write(m: Words, s: Words, thread: int, state: int, token: int, at: int, price: int) -> None:
    moved = _move(m, s, thread, THREAD, state, at, price)
    if moved != 0:
        s[moved + LABEL], s[moved + VALUE] = WROTE, token
        s[moved + SWALLOWED] = max(s[thread + SWALLOWED], 1)


@kernel
def _write_tokens(m: Words, s: Words, thread: int, landings: int, at: int, price: int) -> None:
    start, following, leap = s[thread + CORE], step_kind(s, at + 1), s[step_site(s, at) + LEAP]
    for landing in range(landings + 1, end_of(m, landings), 2):
        state = evaluate(m, m[landing], LOOSE) if s[RELAXED] == COARSE else m[landing]
        stuck = following < HOLE and not has_byte(m, m[state + FIRST], following)
        if stuck and _guard_to_end(m, s, thread, state, following) == DEAD:
            continue
        strays = following >= SLOT and m[state + SHORTEST] > m[start + SHORTEST]
        strays = strays and step(m, state, RARE_LETTER) != state
        _write(m, s, thread, state, m[landing + 1], at + 1, price + strays * _STRAYING_PRICE)
        # A token that leaves the state as it is can fill any number of slots.
        if leap != 0 and state == start and s[s[thread + SITE] + FAN] == 0:
            _write(m, s, thread, state, m[landing + 1], leap, 0)


@kernel
def _do_thread_in_slot(m: Words, s: Words, thread: int, at: int) -> None:
    state, fan, trie = s[thread + CORE], s[s[thread + SITE] + FAN], s[TRIE]
    optional = step_kind(s, at) >= OPTIONAL
    if optional and fan == 0:
        _move(m, s, thread, s[thread + SORT], state, step_kind(s, at) - OPTIONAL, 0)
    if fan == 0:
        fan = m[trie + ROOT_FAN]
    scan = scan_of(m, trie, fan, state, s[thread + SORT] == THREAD)
    _write_tokens(m, s, thread, landings_of(m, trie, scan), at, int(optional))
    follow, level = s[s[thread + ORIGIN] + FOLLOW], s[s[thread + SITE] + LEVEL] + 1
    exits = exits_of(m, trie, scan, follow)
    for exit_ in range(exits + 1, end_of(m, exits), 2):
        if overlap(m, follow, m[m[exit_ + 1] + FIRST]):
            site = site_at(s, at, m[exit_ + 1], m[exit_])
            if s[site + LEVEL] == 0 or level < s[site + LEVEL]:
                s[site + LEVEL] = level
            end_symbol(m, s, thread, site)


@kernel
def do_thread(m: Words, s: Words, thread: int, at: int) -> None:
    kind, state, may_end = step_kind(s, at), s[thread + CORE], s[thread + SORT] == THREAD
    if kind == HOLE:
        _do_thread_in_hole(m, s, thread, at)
    elif kind >= SLOT:
        _do_thread_in_slot(m, s, thread, at)
    elif kind == WALL:
        s[GAVE_UP] = 1
    elif kind != END:
        _read_text(m, s, thread, state, at, 0)
        guard = _guard_to_end(m, s, thread, state, kind) if may_end else DEAD
        if guard != DEAD:
            end_symbol(m, s, thread, site_at(s, at, 0, guard))
    elif may_end and has(m, state, ENDS):
        end_symbol(m, s, thread, step_site(s, at))
