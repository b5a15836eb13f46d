"""Lists in a heap: a length and that many words, often read as rows of a fixed width."""

from banister.engine.runtime.heap import STACK, allocate, copy, reserve
from banister.engine.runtime.jit import Words, kernel
from banister.engine.runtime.progress import spend


@kernel
def push_words(m: Words, record: int) -> int:
    """Push the words of a list, and return where they start."""
    base = reserve(m, m[record])
    copy(m, record + 1, base, m[record])
    return base


@kernel
def end_of(m: Words, record: int) -> int:
    """Where the words of a list end. They begin at `record + 1`."""
    return record + 1 + m[record]


@kernel
def rows_of(m: Words, record: int, width: int) -> range:
    """The addresses of a list's rows, each of `width` words."""
    return range(record + 1, end_of(m, record), width)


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
            spend(m, 1)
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
