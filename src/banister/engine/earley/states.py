"""Parser states: all that matters about a text read so far, as one interned record.

A state is a sorted list of threads, each a lexer state and the continuation of its terminal. A
terminal ends only when the next byte arrives, so no way to cut the text is lost. NO_STATE is a dead
text.
"""

from banister.engine.earley import columns
from banister.engine.earley.columns import Column, Cont, Waiter, column_after
from banister.engine.earley.dotted_rules import Edge, Rule, is_rule
from banister.engine.lexer.derivatives import guard_of
from banister.engine.lexer.dfa import guard_before, step, under_guard
from banister.engine.lexer.nodes import DEAD, EPSILON, SHORTEST, Flag, can_start, has, shortest_of
from banister.engine.runtime.bytesets import has_byte
from banister.engine.runtime.heap import FAR, STACK, allocate, copy, push, push_pair
from banister.engine.runtime.jit import Words, kernel
from banister.engine.runtime.lists import push_words, rows_of, sort_rows
from banister.engine.runtime.progress import spend
from banister.engine.runtime.tables import Family, intern

NO_STATE = 0
_ACCEPTING = -1  # Zero while unknown, then 1 for no and 2 for yes.


@kernel
def start_state(m: Words, symbol: int) -> int:
    """The state before a text that `symbol` must derive."""
    if m[symbol + SHORTEST] == FAR:
        return NO_STATE
    whole_text = allocate(m, Cont.SIZE)
    if not is_rule(m, symbol):
        push_pair(m, symbol, whole_text)
        return close_state(m, m[STACK] - 2)
    # The text starts as if a terminal had just ended, whose one waiter leads to the rule's start.
    opening, waiter = allocate(m, Cont.SIZE), allocate(m, Waiter.SIZE)
    edge, column = allocate(m, Edge.SIZE), allocate(m, Column.ORIGINS + 1)
    m[edge + Edge.NEXT] = m[waiter + Waiter.DOTTED] = m[symbol + Rule.START]
    m[waiter + Waiter.EDGE] = edge
    m[column + Column.ORIGINS], m[opening + Cont.COLUMN] = whole_text, column
    m[opening + Cont.FIRST_WAITER], m[opening + Cont.END_WAITER] = waiter, waiter + Waiter.SIZE
    push_pair(m, EPSILON, opening)
    return close_state(m, m[STACK] - 2)


@kernel
def close_state(m: Words, base: int) -> int:
    """The state whose threads lie on the stack above `base`, which are popped."""
    return NO_STATE if m[STACK] == base else intern(m, base, Family.STATE, 1)


@kernel
def _start_terminals(m: Words, column: int, guard: int, byte: int) -> None:
    if has_byte(m, columns.next_bytes(m, column), byte):
        spend(m, len(columns.expected(m, column)) // 4)
        for index in columns.expected(m, column):
            terminal = m[index]
            if can_start(m, terminal, byte):
                after = step(m, under_guard(m, guard, terminal), byte)
                if after != DEAD:
                    push_pair(m, after, columns.cont_of(m, column, terminal))


@kernel
def read_byte(m: Words, base: int, byte: int) -> bool:
    """Move the threads on the stack above `base` over `byte`. False if none is left."""
    endings = m[STACK]
    spend(m, endings - base)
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
        guard, conts = m[endings], m[STACK]
        while endings < moved and m[endings] == guard:
            push(m, m[endings + 1])
            endings += 2
        _start_terminals(m, columns.column_after_all(m, conts), guard, byte)
    sort_rows(m, moved, 2)
    count = m[STACK] - moved
    copy(m, moved, base, count)
    m[STACK] = base + count
    return count > 0


@kernel
def read_bytes(m: Words, state: int, start: int, end: int) -> int:
    """The state after the bytes that the heap holds, one to a word, from `start` to `end`."""
    if start == end:
        return state
    base = push_words(m, state)
    for at in range(start, end):
        if not read_byte(m, base, m[at]):
            break
    return close_state(m, base)


@kernel
def least_distance(m: Words, state: int) -> int:
    """A lower bound on the bytes that end the text."""
    least = FAR
    for thread in rows_of(m, state, 2):
        least = min(least, shortest_of(m, m[thread]) + columns.distance_of(m, m[thread + 1]))
    return least


@kernel
def is_accepting(m: Words, state: int) -> bool:
    if m[state + _ACCEPTING] == 0:
        accepting = False
        for thread in rows_of(m, state, 2):
            if has(m, m[thread], Flag.ENDS):
                column = column_after(m, m[thread + 1])
                accepting |= m[column + Column.ACCEPTS] != 0
        m[state + _ACCEPTING] = 1 + accepting
    return m[state + _ACCEPTING] == 2
