"""Parser states: all that matters about a text read so far, as one interned record.

A state is a sorted list of threads, each a lexer state and the sequel of its terminal. A terminal
ends only when the next byte arrives, so no way to cut the text is lost. NO_STATE is a dead text.
"""

from banister.engine.earley.columns import (
    ACCEPTS,
    AWAITED,
    EDGE,
    END_ROW,
    FIRST_ROW,
    IN_COLUMN,
    ORIGINS,
    POINT,
    ROW_SIZE,
    SEQUEL_SIZE,
    SHAPE_OF,
    TERMINALS,
    column_after,
    column_after_all,
    debt_of,
    sequel_of,
)
from banister.engine.earley.dotted_rules import EDGE_SIZE, NEXT, START, is_rule
from banister.engine.lexer.derivatives import guard_before, guard_of, step, under_guard
from banister.engine.lexer.nodes import DEAD, ENDS, EPSILON, FIRST, SHORTEST, has
from banister.engine.runtime.bytesets import has_byte
from banister.engine.runtime.heap import (
    FAR,
    STACK,
    STATE,
    allocate,
    copy,
    end_of,
    intern,
    push,
    push_pair,
    sort_rows,
)
from banister.engine.runtime.jit import Words, kernel

NO_STATE = 0
_ACCEPTING = -1  # Zero while unknown, then 1 for no and 2 for yes.


@kernel
def start_state(m: Words, symbol: int) -> int:
    """The state before a text that `symbol` must derive."""
    if m[symbol + SHORTEST] == FAR:
        return NO_STATE
    whole_text = allocate(m, SEQUEL_SIZE)
    if not is_rule(m, symbol):
        push_pair(m, symbol, whole_text)
        return close_state(m, m[STACK] - 2)
    # The text starts as if a terminal had just ended, whose one row leads to the rule's start.
    opening, row, edge = allocate(m, SEQUEL_SIZE), allocate(m, ROW_SIZE), allocate(m, EDGE_SIZE)
    m[edge + NEXT], m[row + POINT], m[row + EDGE] = m[symbol + START], m[symbol + START], edge
    column = allocate(m, ORIGINS + 1)
    m[column + ORIGINS] = whole_text
    m[opening + IN_COLUMN], m[opening + FIRST_ROW] = column, row
    m[opening + END_ROW] = row + ROW_SIZE
    push_pair(m, EPSILON, opening)
    return close_state(m, m[STACK] - 2)


@kernel
def open_state(m: Words, state: int) -> int:
    """Put the state's threads on the stack, for `read_byte` and then `close_state`."""
    for word in range(state + 1, end_of(m, state)):
        push(m, m[word])
    return m[STACK] - m[state]


@kernel
def close_state(m: Words, base: int) -> int:
    return NO_STATE if m[STACK] == base else intern(m, base, STATE, 1)


@kernel
def _start_terminals(m: Words, column: int, guard: int, byte: int) -> None:
    shape = m[column + SHAPE_OF]
    if has_byte(m, m[shape + FIRST], byte):
        for index in range(m[shape + TERMINALS] + 1, end_of(m, m[shape + TERMINALS])):
            terminal = m[m[index] + AWAITED]
            if has_byte(m, m[terminal + FIRST], byte):
                after = step(m, under_guard(m, guard, terminal), byte)
                if after != DEAD:
                    push_pair(m, after, sequel_of(m, column, terminal))


@kernel
def read_byte(m: Words, base: int, byte: int) -> bool:
    """Move the threads on the stack above `base` over `byte`. False if none is left."""
    endings = m[STACK]
    for thread in range(base, endings, 2):
        guard = guard_before(m, guard_of(m, m[thread]), byte)
        if guard != DEAD:
            push_pair(m, guard, m[thread + 1])
    sort_rows(m, endings, 2)
    moved = m[STACK]
    for thread in range(base, endings, 2):
        after = step(m, m[thread], byte)
        if after != DEAD:
            push_pair(m, after, m[thread + 1])
    # Terminals that end under one guard share a column, which keeps ambiguity polynomial.
    while endings < moved:
        guard, sequels = m[endings], m[STACK]
        while endings < moved and m[endings] == guard:
            push(m, m[endings + 1])
            endings += 2
        _start_terminals(m, column_after_all(m, sequels), guard, byte)
    sort_rows(m, moved, 2)
    count = m[STACK] - moved
    copy(m, moved, base, count)
    m[STACK] = base + count
    return count > 0


@kernel
def read_letters(m: Words, state: int, start: int, end: int) -> int:
    """The state after the bytes that the heap holds, one to a word, from `start` to `end`."""
    if start == end:
        return state
    base = open_state(m, state)
    for letter in range(start, end):
        if not read_byte(m, base, m[letter]):
            break
    return close_state(m, base)


@kernel
def least_debt(m: Words, state: int) -> int:
    """A lower bound on the bytes that end the text."""
    least = FAR
    for thread in range(state + 1, end_of(m, state), 2):
        least = min(least, m[m[thread] + SHORTEST] + debt_of(m, m[thread + 1]))
    return least


@kernel
def is_accepting(m: Words, state: int) -> bool:
    if m[state + _ACCEPTING] == 0:
        accepting = False
        for thread in range(state + 1, end_of(m, state), 2):
            if has(m, m[thread], ENDS) and m[column_after(m, m[thread + 1]) + ACCEPTS]:
                accepting = True
        m[state + _ACCEPTING] = 1 + accepting
    return m[state + _ACCEPTING] == 2
