"""Keeps the sets of a bag's members from multiplying over holes.

A hole in a key may stand for any of an object's keys, so the sets of keys seen grow exponentially
with the holes. A beam keeps only a few items that differ in nothing else, and those that are less
of a burden on the text to come. Its items also note the undeclared keys that are given, which no
grammar can. So what it finds is right, but finding nothing proves nothing.
"""

from banister.engine.earley.dotted_rules import (
    Dotted,
    Edge,
    Phase,
    Rule,
    edges_of,
    is_rule,
    members_of,
)
from banister.engine.lexer.dfa import step
from banister.engine.lexer.nodes import DEAD, Flag, has
from banister.engine.runtime.heap import allocate
from banister.engine.runtime.jit import Constants, Words, kernel
from banister.engine.runtime.progress import spend
from banister.engine.runtime.tables import MISSING, recall, remember
from banister.engine.search.agenda import step_kind, step_of
from banister.engine.search.layout import Label, Search, Sort, Step, Task

REPEATED = -1
_QUOTE = ord('"')
_SIGHT = 2000  # The steps ahead in which a key is looked for.
_SOON, _LISTED = 4, 5  # These set the keys apart from the others in the scratch heap.


class _Beam(Constants):
    ADMITTED, LEAST_BURDEN, SIZE = range(3)


class _Keys(Constants):
    """An interned list of digests."""

    LAST, EARLIER, SIZE = range(3)


@kernel
def _after_first_symbol(s: Words, task: int) -> int:
    """Of the items that a task grew from, the one just past its rule's first symbol; or 0."""
    first = 0
    while task != 0 and s[task + Task.SORT] == Sort.ITEM:
        first = task if s[task + Task.LABEL] == Label.SUBTASK else first
        task = s[task + Task.BEFORE]
    return first


@kernel
def _given_key(s: Words, item: int, member: int) -> int:
    """A digest of the quoted key with which the member starts, if no hole is in it; else 0."""
    first = _after_first_symbol(s, member)
    if s[item + Task.SITE] == 0 or first == 0 or first == member or s[first + Task.SPENT] != 0:
        return 0
    start, stop, digest = step_of(s, item), step_of(s, first), 1
    start += step_kind(s, start) == Step.HOLE
    if stop - start < 2 or step_kind(s, start) != _QUOTE:
        return 0
    for at in range(start, stop):
        if step_kind(s, at) >= Step.HOLE:
            return 0
        digest = (digest * 1000003 + step_kind(s, at)) % 0x7FFFFFFF
    return digest


@kernel
def keys_after(s: Words, item: int, member: int) -> int:
    """The item's keys with that of an undeclared member; or REPEATED."""
    keys = listed = s[item + Task.KEYS]
    key = _given_key(s, item, member) if s[Search.KEYS_DIFFER] else 0
    if key == 0:
        return keys
    while listed != 0:
        if s[listed + _Keys.LAST] == key:
            return REPEATED
        listed = s[listed + _Keys.EARLIER]
    longer = recall(s, key, -1 - keys, _LISTED)
    if longer == MISSING:
        longer = remember(s, key, -1 - keys, _LISTED, allocate(s, _Keys.SIZE))
        s[longer + _Keys.LAST], s[longer + _Keys.EARLIER] = key, keys
    return longer


@kernel
def _is_given_at(m: Words, s: Words, state: int, at: int) -> bool:
    while state != DEAD and step_kind(s, at) < Step.HOLE:
        state, at = step(m, state, step_kind(s, at)), at + 1
        if has(m, state, Flag.ENDS):
            return True
    return False


@kernel
def burden_of(m: Words, s: Words, symbol: int, at: int) -> int:
    """What it costs to use up a member before step `at`: more, the sooner its key is given."""
    burden = recall(s, symbol, -1 - at, _SOON)
    if burden == MISSING:
        key = symbol
        if is_rule(m, symbol) and len(edges_of(m, m[symbol + Rule.START])) > 0:
            key = m[edges_of(m, m[symbol + Rule.START]).start + Edge.SYMBOL]
        ahead, stop = at, at if is_rule(m, key) else min(at + _SIGHT, s[Search.STEP_COUNT])
        while ahead < stop and not _is_given_at(m, s, key, ahead):
            ahead += 1
        spend(m, ahead - at)
        burden = remember(s, symbol, -1 - at, _SOON, 1 + (_SIGHT + at - ahead) * (ahead < stop))
    return burden


@kernel
def admits(m: Words, s: Words, dotted: int, origin: int, site: int, keys: int, burden: int) -> bool:
    """Whether the beam has room for such an item. If so, `offer` takes it for a new one."""
    bag = m[dotted + Dotted.BAG]
    known = recall(s, dotted, origin, site + Sort.ITEM)
    is_known = known != MISSING and s[known + Task.KEYS] == keys
    if is_known or (keys == 0 and len(members_of(m, bag)) == 1):
        return True
    # No site is smaller than the four sorts of beam.
    sort = 2 * (m[dotted + Dotted.PLACEHOLDERS] > 0) + (
        m[dotted + Dotted.PHASE] == Phase.AFTER_MEMBER
    )
    beam = recall(s, bag, origin, site + sort)
    if beam == MISSING:
        beam = remember(s, bag, origin, site + sort, allocate(s, _Beam.SIZE))
        s[beam + _Beam.LEAST_BURDEN] = burden
    if s[beam + _Beam.ADMITTED] >= s[Search.BEAM] and burden >= s[beam + _Beam.LEAST_BURDEN]:
        s[Search.GAVE_UP] = 1
        return False
    s[beam + _Beam.ADMITTED] += 1
    s[beam + _Beam.LEAST_BURDEN] = min(burden, s[beam + _Beam.LEAST_BURDEN])
    remember(s, dotted, origin, site + Sort.ITEM, MISSING)
    return True
