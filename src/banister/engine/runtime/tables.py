"""Hash tables in a heap, and hash-consing.

Equal lists that are interned have one address, so results can be remembered by address. Fields
derived from such a record lie at negative offsets.
"""

from banister.engine.runtime.heap import HEADER_WORDS, STACK, Header, allocate, claim, clear, copy
from banister.engine.runtime.jit import Constants, Words, kernel
from banister.engine.runtime.lists import end_of, keep
from banister.engine.runtime.progress import spend

LASTING, PASSING = 10, 15  # The tables in a heap's header. The second may be emptied at any time.
MISSING = -1
_INTERNED = -1  # No address is negative, so this key cannot clash with another use of the table.
_GROWTH_STEP = 64  # Buckets.


class Table(Constants):
    """An open-addressing hash table. A bucket is a key of three words, and a value.

    It grows a little with each store, since all at once would stall every caller of the heap.
    PROGRESS counts up to CAPACITY while the LARGER table is cleared, and on while it is filled.
    """

    BUCKETS, CAPACITY, USED, LARGER, PROGRESS = range(5)


class Family(Constants):
    """The kinds of interned record. Records of different families are never equal."""

    BYTE_SET, NODE, DOTTED_BAG, SHAPE, COLUMN, STATE, FRONTIER, LIST, COUNT = range(9)


@kernel
def start_table(m: Words, table: int, buckets: int) -> None:
    m[table + Table.BUCKETS] = allocate(m, 4 * buckets)
    m[table + Table.CAPACITY] = buckets
    m[table + Table.USED] = m[table + Table.LARGER] = m[table + Table.PROGRESS] = 0


@kernel
def _bucket(m: Words, buckets: int, capacity: int, a: int, b: int, c: int) -> int:
    """The bucket that holds the key, or the empty one where it belongs."""
    index = (a * 0x1F3D5B79A4C1E87 + b * 0x2545F4914F6CDD1 + c * 0x369DEA0F31A53F9) >> 29
    while True:
        bucket = buckets + 4 * (index & (capacity - 1))
        if m[bucket] == 0 or (m[bucket] == a and m[bucket + 1] == b and m[bucket + 2] == c):
            return bucket
        index += 1


@kernel
def look_up(m: Words, table: int, a: int, b: int, c: int) -> int:
    """What was stored under the key, or MISSING. `a` is never zero."""
    bucket = _bucket(m, m[table + Table.BUCKETS], m[table + Table.CAPACITY], a, b, c)
    return MISSING if m[bucket] == 0 else m[bucket + 3]


@kernel
def _copy_to_larger(m: Words, table: int, bucket: int) -> None:
    larger, capacity = m[table + Table.LARGER], 2 * m[table + Table.CAPACITY]
    copy(m, bucket, _bucket(m, larger, capacity, m[bucket], m[bucket + 1], m[bucket + 2]), 4)


@kernel
def _grow_a_little(m: Words, table: int, changed: int) -> None:
    """Take the next step, after a store in the bucket `changed`."""
    capacity, done = m[table + Table.CAPACITY], m[table + Table.PROGRESS]
    if done < capacity:
        clear(m, m[table + Table.LARGER] + 8 * done, 8 * _GROWTH_STEP)
    else:
        first = m[table + Table.BUCKETS] + 4 * (done - capacity)
        _copy_to_larger(m, table, changed)
        for bucket in range(first, first + 4 * _GROWTH_STEP, 4):
            if m[bucket] != 0:
                _copy_to_larger(m, table, bucket)
    m[table + Table.PROGRESS] = done + _GROWTH_STEP
    if done + _GROWTH_STEP == 2 * capacity:
        m[table + Table.BUCKETS], m[table + Table.CAPACITY] = m[table + Table.LARGER], 2 * capacity
        m[table + Table.LARGER] = m[table + Table.PROGRESS] = 0


@kernel
def store(m: Words, table: int, a: int, b: int, c: int, value: int) -> int:
    capacity = m[table + Table.CAPACITY]
    is_growing = 2 * m[table + Table.USED] > capacity
    if is_growing and m[table + Table.LARGER] == 0:
        m[table + Table.LARGER] = claim(m, 8 * capacity)
    bucket = _bucket(m, m[table + Table.BUCKETS], capacity, a, b, c)
    m[table + Table.USED] += m[bucket] == 0
    m[bucket], m[bucket + 1], m[bucket + 2], m[bucket + 3] = a, b, c, value
    if is_growing:
        _grow_a_little(m, table, bucket)
    return value


@kernel
def empty_if_crowded(m: Words, table: int) -> None:
    if 3 * m[table + Table.USED] > m[table + Table.CAPACITY]:
        clear(m, m[table + Table.BUCKETS], 4 * m[table + Table.CAPACITY])
        m[table + Table.USED] = m[table + Table.PROGRESS] = 0


def words_spent(m: Words) -> int:
    """The words in use. The lasting table grows by leaps, so it counts by its entries."""
    capacity = m[LASTING + Table.CAPACITY] * (2 if m[LASTING + Table.LARGER] else 1)
    return m[Header.TOP] - 8 * capacity + 16 * m[LASTING + Table.USED]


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
    top = m[Header.TOP]
    if not (HEADER_WORDS <= address < top and address < end_of(m, address) <= top):
        return False
    digest, attempt = _digest(m, address + 1, end_of(m, address), family), family
    while recall(m, _INTERNED, digest, attempt) != MISSING:
        if recall(m, _INTERNED, digest, attempt) == address:
            return True
        attempt += Family.COUNT
    return False


@kernel
def intern(m: Words, base: int, family: int, fields: int) -> int:
    """The one record of `family` that holds the stack above `base`, which is popped."""
    spend(m, 4 + (m[STACK] - base) // 4)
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
        attempt += Family.COUNT
