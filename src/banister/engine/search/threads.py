"""The lexer's half of a chart search: threads, which run one terminal along the input.

A thread reads given bytes, wanders freely in a hole, and jumps by whole tokens in a slot. So a
terminal can start, end or go on in any gap, and no lexing of the text is ever listed.
"""

from banister.engine.lexer.derivatives import evaluate, guard_of
from banister.engine.lexer.dfa import guard_before, is_comment, step
from banister.engine.lexer.nodes import ALL, DEAD, Flag, Node, can_start, first_of, has, has_errands
from banister.engine.masks.splits import exits_of, split_of
from banister.engine.masks.trie import Trie
from banister.engine.masks.walks import resting_state
from banister.engine.runtime.bytesets import has_byte, overlap
from banister.engine.runtime.heap import allocate
from banister.engine.runtime.jit import Constants, Words, kernel
from banister.engine.runtime.lists import rows_of
from banister.engine.runtime.tables import MISSING, recall, remember
from banister.engine.search.agenda import (
    derive,
    new_task,
    offer,
    site_at,
    step_kind,
    step_site,
    takes_any_text,
)
from banister.engine.search.closures import Path, Status, closure_of
from banister.engine.search.items import end_symbol
from banister.engine.search.layout import (
    Comments,
    Label,
    Origin,
    Relax,
    Search,
    Site,
    Sort,
    Step,
    Task,
)
from banister.engine.search.transitions import transitions_of

_RUN, _HARMLESS, _WALKED = 1, 2, 3  # These set the keys apart from the others of a node.
# Nearly each state with errands is new, and a walk of the trie costs as much as this many entries.
_WALK_WORK = 10_000


class _Run(Constants):
    """A lexer state's run over given bytes, which all threads in that state share."""

    STATE, STOP, PUNCTUATION, SIZE = range(4)


@kernel
def _in_new_comment(m: Words, s: Words, thread: int, state: int) -> bool:
    """Whether the thread, written on to `state`, is in a comment that a gap has opened."""
    if not is_comment(m, state):
        return False
    before = s[thread + Task.CORE]
    if s[thread + Task.IN_NEW_COMMENT] != 0 or not is_comment(m, before):
        return True
    return resting_state(m, before) != resting_state(m, state)  # It has left one for another.


@kernel
def _hides_text(m: Words, s: Words, state: int, at: int, in_new: bool, has_written: bool) -> bool:
    """Whether the given text from step `at` would start in a comment that a gap has opened."""
    byte = step_kind(s, at)
    if has_written and step_kind(s, at - 1) >= Step.HOLE and not is_comment(m, state):
        # The gap may hold half of the opening, as `/` before `/ 2`, or end in half of an escape.
        while byte < Step.HOLE and state != DEAD and guard_of(m, state) == DEAD:
            state, at, byte = step(m, state, byte), at + 1, step_kind(s, at + 1)
            if is_comment(m, state):
                return True
        return False
    while in_new and byte <= 32:
        state, at = step(m, state, byte), at + 1
        in_new, byte = is_comment(m, state), step_kind(s, at)
    return in_new and byte < Step.HOLE


@kernel
def _hides_end(m: Words, s: Words, thread: int, path: int) -> bool:
    """Whether the path leaves a new comment for given text to end, as `/**` does before `/`."""
    before, state = path - m[path + Path.BACK], m[path + Path.STATE]
    if not _in_new_comment(m, s, thread, m[before + Path.STATE]) or is_comment(m, state):
        return False
    return guard_of(m, state) == DEAD


@kernel
def _move(m: Words, s: Words, thread: int, sort: int, state: int, at: int, price: int) -> int:
    """Offer the thread in a new state before step `at`."""
    origin, spent = s[thread + Task.ORIGIN], s[thread + Task.SPENT] + price
    moved = offer(m, s, sort, state, origin, step_site(s, at), spent, m[state + Node.GUESS])
    if moved != 0:
        s[moved + Task.BEFORE], s[moved + Task.SWALLOWED] = thread, s[thread + Task.SWALLOWED]
        if s[Search.COMMENTS] >= Comments.BARRED:
            s[moved + Task.IN_NEW_COMMENT] = _in_new_comment(m, s, thread, state)
    return moved


@kernel
def _are_blanks(s: Words, start: int, stop: int) -> bool:
    while start < stop and step_kind(s, start) <= 32:
        start += 1
    return start == stop


@kernel
def _is_punctuation(byte: int) -> bool:
    return 32 < byte < 128 and not (48 <= byte <= 57 or 97 <= byte | 32 <= 122 or byte == 95)


@kernel
def _guard_to_end(m: Words, s: Words, thread: int, state: int, byte: int) -> int:
    """The guard under which the thread, in `state`, can end before `byte`; or DEAD."""
    origin = s[thread + Task.ORIGIN]
    if not has_byte(m, s[origin + Origin.FOLLOW], byte):
        return DEAD
    return guard_before(m, guard_of(m, state), byte)


@kernel
def _run(m: Words, s: Words, state: int, start: int) -> int:
    """Read given bytes from step `start`, at least one, until the terminal dies or could end."""
    run = recall(s, state, -1 - start, _RUN)
    if run != MISSING:
        return run
    run, at = remember(s, state, -1 - start, _RUN, allocate(s, _Run.SIZE)), start
    while state != DEAD and step_kind(s, at) < Step.HOLE:
        byte = step_kind(s, at)
        if at > start and guard_before(m, guard_of(m, state), byte) != DEAD:
            break
        s[run + _Run.PUNCTUATION] += _is_punctuation(byte) and takes_any_text(m, state)
        state, at = step(m, state, byte), at + 1
    s[Search.WORK] += (at - start) >> 4
    s[run + _Run.STATE], s[run + _Run.STOP] = state, at
    return run


@kernel
def _read_text(m: Words, s: Words, thread: int, state: int, at: int, written: int) -> int:
    """Offer the thread further along the given bytes, after `written` bytes that led to `state`."""
    # It is 0 until the thread writes something, then 1 + the punctuation it has swallowed.
    swallowed, price = max(s[thread + Task.SWALLOWED], min(written, 1)), written
    is_barred = s[Search.COMMENTS] >= Comments.BARRED
    in_new = is_barred and _in_new_comment(m, s, thread, state)
    if is_barred and _hides_text(m, s, state, at, in_new, swallowed > 0):
        s[Search.GAVE_UP] = 1
        return 0
    start = at
    while True:
        if not can_start(m, state, step_kind(s, at)):
            return 0
        run = _run(m, s, state, at)
        state, at = s[run + _Run.STATE], s[run + _Run.STOP]
        if swallowed > 0 or s[Search.COMMENTS] == Comments.PRICED:
            swallowed += s[run + _Run.PUNCTUATION]
            price += s[run + _Run.PUNCTUATION] * s[Search.SWALLOW_PRICE]
        if state == DEAD:
            return 0
        kind = step_kind(s, at)
        if kind >= Step.HOLE or _guard_to_end(m, s, thread, state, kind) != DEAD:
            break
    if swallowed > s[Search.SWALLOW_LIMIT] + 1:
        s[Search.GAVE_UP] = 1
        return 0
    moved = _move(m, s, thread, Sort.THREAD, state, at, price)
    if moved != 0:
        s[moved + Task.SWALLOWED] = swallowed
        s[moved + Task.IN_NEW_COMMENT] &= in_new and _are_blanks(s, start, at)
    return moved


@kernel
def _is_harmless(m: Words, guard: int, follow: int) -> bool:
    """Whether the guard lets all those bytes follow, and the end of the text."""
    if guard == ALL or guard == DEAD:
        return guard == ALL
    verdict = recall(m, guard, follow, _HARMLESS)
    if verdict == MISSING:
        harmless = has(m, guard, Flag.ENDS)
        for byte in range(256):
            harmless = harmless and (not has_byte(m, follow, byte) or step(m, guard, byte) == ALL)
        verdict = remember(m, guard, follow, _HARMLESS, int(harmless))
    return verdict == 1


@kernel
def _end_in_hole(m: Words, s: Words, thread: int, path: int, at: int) -> bool:
    """End the terminal after a path. True if all may follow, so that no other path need end it."""
    state, origin = m[path + Path.STATE], s[thread + Task.ORIGIN]
    guard, follow, site = guard_of(m, state), s[origin + Origin.FOLLOW], step_site(s, at)
    spent = s[thread + Task.SPENT] + m[path + Path.LENGTH]
    ended = new_task(s, Sort.THREAD, state, origin, site, spent)
    derive(s, ended, thread, Label.WALKED, path)
    free = _is_harmless(m, guard, follow)
    # Where one more blank lifts the guard, all guards share the hole's one site.
    for blank in (32, 10):
        if not free and _is_harmless(m, guard_of(m, step(m, state, blank)), follow):
            spaced = new_task(s, Sort.THREAD, state, origin, site, spent)
            derive(s, spaced, ended, Label.SPACED + blank, guard)
            free, ended = True, spaced
    end_symbol(m, s, ended, site if free else site_at(s, at, 0, guard))
    return free


@kernel
def _do_thread_in_hole(m: Words, s: Words, thread: int, at: int) -> None:
    start, following = s[thread + Task.CORE], step_kind(s, at + 1)
    if s[Search.RELAXED] == Relax.FORGETFUL and evaluate(m, start, Node.LOOSE) != start:
        _move(m, s, thread, s[thread + Task.SORT], evaluate(m, start, Node.LOOSE), at, 0)
        return
    closure, ended = closure_of(m, start), False
    is_barred = s[Search.COMMENTS] >= Comments.BARRED
    s[Search.WORK] += m[closure] >> 6
    for path in rows_of(m, closure, Path.SIZE):
        state, length, moved = m[path + Path.STATE], m[path + Path.LENGTH], 0
        if m[path + Path.STATUS] == Status.OPEN:
            moved = _move(m, s, thread, Sort.THREAD, state, at, length)
        elif m[path + Path.STATUS] == Status.FOLLOWED:
            may_end = length > 0 or s[thread + Task.SORT] == Sort.THREAD
            if may_end and not ended and guard_of(m, state) != DEAD:
                ended = _end_in_hole(m, s, thread, path, at)
            # What ends where the hole does, ends in the hole: so the thread leaves it bound.
            if is_barred and following < Step.HOLE and _hides_end(m, s, thread, path):
                s[Search.GAVE_UP] = 1
            elif following < Step.HOLE:
                moved = _read_text(m, s, thread, state, at + 1, length)
            elif following != Step.END:
                moved = _move(m, s, thread, Sort.BOUND_THREAD, state, at + 1, length)
            elif ended:
                return
        derive(s, moved, thread, Label.WALKED, path)


@kernel
def _write(m: Words, s: Words, thread: int, state: int, token: int, at: int, price: int) -> None:
    moved = _move(m, s, thread, Sort.THREAD, state, at, price)
    if moved != 0:
        s[moved + Task.LABEL], s[moved + Task.VALUE] = Label.WROTE, token
        s[moved + Task.SWALLOWED] = max(s[thread + Task.SWALLOWED], 1)


@kernel
def _write_tokens(m: Words, s: Words, thread: int, transitions: int, at: int, price: int) -> None:
    start, site, following = s[thread + Task.CORE], s[thread + Task.SITE], step_kind(s, at + 1)
    leap = s[step_site(s, at) + Site.LEAP] if s[site + Site.FRONTIER] == 0 else 0
    for transition in rows_of(m, transitions, 2):
        state, token = m[transition], m[transition + 1]
        if s[Search.RELAXED] == Relax.COARSE:
            state = evaluate(m, state, Node.LOOSE)
        stuck = following < Step.HOLE and not can_start(m, state, following)
        if stuck and _guard_to_end(m, s, thread, state, following) == DEAD:
            continue
        _write(m, s, thread, state, token, at + 1, price)
        # A token that leaves the state as it is can fill any number of slots.
        if leap != 0 and state == start:
            _write(m, s, thread, state, token, leap, 0)


@kernel
def _do_thread_in_slot(m: Words, s: Words, thread: int, at: int) -> None:
    state, origin, start = s[thread + Task.CORE], s[thread + Task.ORIGIN], s[thread + Task.SITE]
    frontier, trie = s[start + Site.FRONTIER], s[Search.TRIE]
    optional = step_kind(s, at) >= Step.OPTIONAL
    if optional and frontier == 0:
        _move(m, s, thread, s[thread + Task.SORT], state, step_kind(s, at) - Step.OPTIONAL, 0)
    if frontier == 0:
        frontier = m[trie + Trie.ROOT]
    if has_errands(m, state) and recall(s, state, -frontier, _WALKED) == MISSING:
        s[Search.WORK] += remember(s, state, -frontier, _WALKED, _WALK_WORK)
    split = split_of(m, trie, frontier, state, s[thread + Task.SORT] == Sort.THREAD)
    _write_tokens(m, s, thread, transitions_of(m, trie, split), at, int(optional))
    follow, level = s[origin + Origin.FOLLOW], s[start + Site.LEVEL] + 1
    for exit_ in rows_of(m, exits_of(m, trie, split, follow), 2):
        if overlap(m, follow, first_of(m, m[exit_ + 1])):
            site = site_at(s, at, m[exit_ + 1], m[exit_])
            if s[site + Site.LEVEL] == 0 or level < s[site + Site.LEVEL]:
                s[site + Site.LEVEL] = level
            end_symbol(m, s, thread, site)


@kernel
def do_thread(m: Words, s: Words, thread: int, at: int) -> None:
    kind, state = step_kind(s, at), s[thread + Task.CORE]
    may_end = s[thread + Task.SORT] == Sort.THREAD
    if kind == Step.HOLE:
        _do_thread_in_hole(m, s, thread, at)
    elif kind >= Step.SLOT:
        _do_thread_in_slot(m, s, thread, at)
    elif kind == Step.CUT:
        s[Search.GAVE_UP] = 1
    elif kind != Step.END:
        _read_text(m, s, thread, state, at, 0)
        guard = _guard_to_end(m, s, thread, state, kind) if may_end else DEAD
        if guard != DEAD:
            end_symbol(m, s, thread, site_at(s, at, 0, guard))
    elif may_end and has(m, state, Flag.ENDS):
        end_symbol(m, s, thread, step_site(s, at))
