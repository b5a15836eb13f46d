"""The memory that kernels work in: one flat array of words, by convention named `m`.

Records are known by their address and are never freed. An interned record is a length and that
many words; equal ones have one address, so results can be remembered by address. Fields derived
from it lie at negative offsets. The end of the array is a stack for work in progress.

A kernel that runs out of room raises `Full`; the caller grows the array and calls again. So a
record is complete before anything points to it.
"""

from banister.engine.runtime.jit import Words, kernel


class Full(Exception):
    """The heap has no room left."""


# The header.
TOP = 1
STACK_BASE = 2
STACK = 3
SIZE = 4
LAST_STAMP = 5
EXHAUSTED = 6
LASTING = 7  # Two hash tables, of three fields each. The second may be emptied at any time.
PASSING = 10
FREE_HEADER = 13
HEADER_WORDS = 48

SLOTS_AT, SLOT_COUNT, SLOTS_USED = range(3)
_LARGE_TABLE = 1 << 16  # Below this many slots, rehashing costs more than spare room.

MISSING = -1
FAR = 1 << 29  # A distance or count without bound. Three of them still fit a word.

# The families of interned records.
BYTE_SET, NODE, BAG_POINT, SHAPE, COLUMN, STATE, FAN, LIST = range(8)
_INTERNED = -1  # No address is negative, so this key cannot clash with another use of the table.


@kernel
def allocate(m: Words, count: int) -> int:
    """The address of `count` new words, all zero."""
    address = m[TOP]
    if address + count > m[STACK_BASE]:
        m[EXHAUSTED] = 1
        raise Full
    m[TOP] = address + count
    clear(m, address, count)
    return address


@kernel
def clear(m: Words, address: int, count: int) -> None:
    for index in range(address, address + count):
        m[index] = 0


@kernel
def copy(m: Words, source: int, target: int, count: int) -> None:
    for offset in range(count):
        m[target + offset] = m[source + offset]


@kernel
def bit(index: int) -> int:
    """The signed word in which only bit `index` % 32 is set."""
    return ((1 << (index & 31)) ^ 0x80000000) - 0x80000000


@kernel
def new_stamp(m: Words) -> int:
    """A number that no record holds yet, to mark what one traversal has seen."""
    m[LAST_STAMP] += 1
    return m[LAST_STAMP]


@kernel
def reserve(m: Words, count: int) -> int:
    """The address of `count` more words on the stack, which hold anything."""
    top = m[STACK]
    if top + count > m[SIZE]:
        m[EXHAUSTED] = 1
        raise Full
    m[STACK] = top + count
    return top


@kernel
def push(m: Words, value: int) -> None:
    m[reserve(m, 1)] = value


@kernel
def push_pair(m: Words, first: int, second: int) -> None:
    push(m, first)
    push(m, second)


@kernel
def pop(m: Words) -> int:
    m[STACK] -= 1
    return m[m[STACK]]


@kernel
def end_of(m: Words, record: int) -> int:
    """Where the words of a list or an interned record end. They begin at `record + 1`."""
    return record + 1 + m[record]


@kernel
def keep(m: Words, base: int, fields: int) -> int:
    """Move the stack above `base` into a new list, with room for `fields` before it."""
    count = m[STACK] - base
    record = allocate(m, fields + 1 + count) + fields
    m[record] = count
    copy(m, base, record + 1, count)
    m[STACK] = base
    return record


@kernel
def start_table(m: Words, table: int, slots: int) -> None:
    m[table + SLOTS_AT] = allocate(m, 4 * slots)
    m[table + SLOT_COUNT], m[table + SLOTS_USED] = slots, 0


@kernel
def _slot(m: Words, table: int, a: int, b: int, c: int) -> int:
    """The slot that holds the key, or the empty one where it belongs."""
    slots, last = m[table + SLOTS_AT], m[table + SLOT_COUNT] - 1
    index = (a * 0x1F3D5B79A4C1E87 + b * 0x2545F4914F6CDD1 + c * 0x369DEA0F31A53F9) >> 29
    while True:
        slot = slots + 4 * (index & last)
        if m[slot] == 0 or (m[slot] == a and m[slot + 1] == b and m[slot + 2] == c):
            return slot
        index += 1


@kernel
def look_up(m: Words, table: int, a: int, b: int, c: int) -> int:
    """What was stored under the key, or MISSING. `a` is never zero."""
    slot = _slot(m, table, a, b, c)
    return MISSING if m[slot] == 0 else m[slot + 3]


@kernel
def _grow_table(m: Words, table: int) -> None:
    old, count, used = m[table + SLOTS_AT], m[table + SLOT_COUNT], m[table + SLOTS_USED]
    start_table(m, table, (4 if count < _LARGE_TABLE else 2) * count)
    m[table + SLOTS_USED] = used
    for slot in range(old, old + 4 * count, 4):
        if m[slot] != 0:
            copy(m, slot, _slot(m, table, m[slot], m[slot + 1], m[slot + 2]), 4)


@kernel
def store(m: Words, table: int, a: int, b: int, c: int, value: int) -> int:
    if 2 * m[table + SLOTS_USED] > m[table + SLOT_COUNT]:
        _grow_table(m, table)
    slot = _slot(m, table, a, b, c)
    m[table + SLOTS_USED] += m[slot] == 0
    m[slot], m[slot + 1], m[slot + 2], m[slot + 3] = a, b, c, value
    return value


@kernel
def empty_if_crowded(m: Words, table: int) -> None:
    if 3 * m[table + SLOTS_USED] > m[table + SLOT_COUNT]:
        clear(m, m[table + SLOTS_AT], 4 * m[table + SLOT_COUNT])
        m[table + SLOTS_USED] = 0


@kernel
def recall(m: Words, a: int, b: int, c: int) -> int:
    return look_up(m, LASTING, a, b, c)


@kernel
def remember(m: Words, a: int, b: int, c: int, value: int) -> int:
    return store(m, LASTING, a, b, c, value)


@kernel
def _digest(m: Words, start: int, end: int, family: int) -> int:
    digest = family
    for index in range(start, end):
        digest = ((digest + m[index]) * 0x5BD1E995 >> 7) & 0x7FFFFFFF
    return digest


@kernel
def is_interned(m: Words, address: int, family: int) -> bool:
    """Whether any number at all is the address of a record of `family`."""
    if not (HEADER_WORDS <= address < m[TOP] and address < end_of(m, address) <= m[TOP]):
        return False
    digest, attempt = _digest(m, address + 1, end_of(m, address), family), family
    while recall(m, _INTERNED, digest, attempt) != MISSING:
        if recall(m, _INTERNED, digest, attempt) == address:
            return True
        attempt += LIST + 1
    return False


@kernel
def intern(m: Words, base: int, family: int, fields: int) -> int:
    """The one record of `family` that holds the stack above `base`, which is popped."""
    count, digest, attempt = m[STACK] - base, _digest(m, base, m[STACK], family), family
    while True:
        record = recall(m, _INTERNED, digest, attempt)
        if record == MISSING:
            return remember(m, _INTERNED, digest, attempt, keep(m, base, fields))
        same = 0
        if m[record] == count:
            while same < count and m[record + 1 + same] == m[base + same]:
                same += 1
            if same == count:
                m[STACK] = base
                return record
        attempt += LIST + 1


@kernel
def compare_rows(m: Words, first: int, second: int, width: int) -> int:
    for offset in range(width):
        if m[first + offset] != m[second + offset]:
            return m[first + offset] - m[second + offset]
    return 0


@kernel
def sort_rows(m: Words, base: int, width: int) -> None:
    """Shell-sort the rows of `width` words on the stack above `base`, and drop repeats."""
    top = m[STACK]
    if top - base <= width:
        return
    gap = width
    while 4 * gap < top - base:
        gap = 3 * gap + width
    while gap > 0:
        for row in range(base + gap, top, width):
            at = row
            while at - gap >= base and compare_rows(m, at - gap, at, width) > 0:
                for word in range(at, at + width):
                    m[word], m[word - gap] = m[word - gap], m[word]
                at -= gap
        gap = (gap - width) // 3
    kept = base
    for row in range(base + width, top, width):
        if compare_rows(m, kept, row, width) != 0:
            kept += width
            copy(m, row, kept, width)
    m[STACK] = kept + width
