"""A heap: one flat array of 32-bit words, by convention named `m`.

Records are known by their address and are never freed. The end of the array is a stack for work in
progress. A kernel that runs out of room raises `Full`; the caller grows the array and calls again.
So a record is complete before anything points to it.
"""

from banister.engine.runtime.jit import Constants, Words, kernel


class Full(Exception):
    """The heap has no room left."""


STACK = 1  # The word of the header that holds the top of the stack.
FREE_HEADER, HEADER_WORDS = 20, 64

FAR = 1 << 29  # A distance or count without bound. Three of them still fit a word.


class Header(Constants):
    """The words before TOP belong to the array, and the rest to its content."""

    STACK_BASE, SIZE, EXHAUSTED, NUMBER, TAKEN, TOP, LAST_STAMP, CREDIT = range(2, 10)


@kernel
def claim(m: Words, count: int) -> int:
    """The address of `count` new words, which hold anything."""
    address = m[Header.TOP]
    if address + count > m[Header.STACK_BASE]:
        m[Header.EXHAUSTED] = 1
        raise Full
    m[Header.TOP] = address + count
    return address


@kernel
def allocate(m: Words, count: int) -> int:
    """The address of `count` new words, all zero."""
    address = claim(m, count)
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
    m[Header.LAST_STAMP] += 1
    return m[Header.LAST_STAMP]


@kernel
def reserve(m: Words, count: int) -> int:
    """The address of `count` more words on the stack, which hold anything."""
    top = m[STACK]
    if top + count > m[Header.SIZE]:
        m[Header.EXHAUSTED] = 1
        raise Full
    m[STACK] = top + count
    return top


@kernel
def push(m: Words, value: int) -> None:
    m[reserve(m, 1)] = value


@kernel
def push_pair(m: Words, first: int, second: int) -> None:
    row = reserve(m, 2)
    m[row], m[row + 1] = first, second


@kernel
def push_triple(m: Words, first: int, second: int, third: int) -> None:
    row = reserve(m, 3)
    m[row], m[row + 1], m[row + 2] = first, second, third


@kernel
def pop(m: Words) -> int:
    m[STACK] -= 1
    return m[m[STACK]]


@kernel
def top_of_stack(m: Words) -> int:
    return m[m[STACK] - 1]
