"""Earley's columns (1970), interned, so that the parser becomes an automaton built on demand.

A column keeps only the items that still wait for a symbol. Its shape, the dotted rules of those
items, fixes all that they predict and is worked out once (Aycock and Horspool, 2002). An item's
origin is a continuation, `cont` for short: a symbol awaited in an earlier column, which stands for
all that happens once it is read.
"""

from banister.engine.earley.dotted_rules import (
    Dotted,
    Edge,
    Rule,
    advance,
    edges_of,
    is_complete,
    is_rule,
)
from banister.engine.lexer.nodes import FIRST, SHORTEST, first_of, shortest_of
from banister.engine.runtime.bytesets import NO_BYTES, join_sets
from banister.engine.runtime.heap import FAR, STACK, allocate, copy, new_stamp, push, push_pair
from banister.engine.runtime.jit import Constants, Words, kernel
from banister.engine.runtime.lists import end_of, keep, rows_of, sort_rows
from banister.engine.runtime.progress import spend
from banister.engine.runtime.tables import MISSING, Family, intern, recall, remember

_PREDICTED = -1  # As a waiter's item: it belongs to none of the column's own.


class Waiter(Constants):
    """An edge that waits for its symbol, with the dotted rule and the item that it starts from."""

    SYMBOL, ITEM, DOTTED, EDGE, SIZE = range(5)


class Shape(Constants):
    """Beside its FIRST: its waiters, sorted, and the terminals among their symbols."""

    WAITERS, TERMINALS = -2, -3


class Column(Constants):
    SHAPE, ACCEPTS, ORIGINS = range(1, 4)


class Cont(Constants):
    """The run of a column's waiters for one symbol. That of the whole text has no column."""

    COLUMN, FIRST_WAITER, END_WAITER, AFTER, STAMP, DISTANCE, ESTIMATE, SIZE = range(8)


@kernel
def waiters_of(m: Words, cont: int) -> range:
    return range(m[cont + Cont.FIRST_WAITER], m[cont + Cont.END_WAITER], Waiter.SIZE)


@kernel
def advanced(m: Words, waiter: int) -> int:
    """The waiter's dotted rule once its symbol has been read."""
    return advance(m, m[waiter + Waiter.DOTTED], m[waiter + Waiter.EDGE])


@kernel
def next_bytes(m: Words, column: int) -> int:
    """The set of the bytes that can come next."""
    return first_of(m, m[column + Column.SHAPE])


@kernel
def expected(m: Words, column: int) -> range:
    """The addresses of the terminals that can come next."""
    shape = m[column + Column.SHAPE]
    return rows_of(m, m[shape + Shape.TERMINALS], 1)


@kernel
def _add_waiters(m: Words, dotted: int, item: int) -> None:
    for edge in edges_of(m, dotted):
        push_pair(m, m[edge + Edge.SYMBOL], item)
        push_pair(m, dotted, edge)


@kernel
def _predict(m: Words, shape: int) -> None:
    stamp, base = new_stamp(m), m[STACK]
    for item in range(m[shape]):
        _add_waiters(m, m[shape + 1 + item], item)
    # The waiters are their own work list: those before `waiter` have had their consequences added.
    waiter = base
    while waiter < m[STACK]:
        spend(m, 1)
        symbol, item = m[waiter + Waiter.SYMBOL], m[waiter + Waiter.ITEM]
        if is_rule(m, symbol):
            if m[symbol + Rule.STAMP] != stamp:
                m[symbol + Rule.STAMP] = stamp
                _add_waiters(m, m[symbol + Rule.START], _PREDICTED)
            if m[symbol + SHORTEST] == 0:
                after = advanced(m, waiter)
                if recall(m, shape, after, item) != stamp:
                    remember(m, shape, after, item, stamp)
                    _add_waiters(m, after, item)
        waiter += Waiter.SIZE
    sort_rows(m, base, Waiter.SIZE)
    waiters = keep(m, base, 0)
    first, previous = NO_BYTES, 0
    for waiter in rows_of(m, waiters, Waiter.SIZE):
        symbol = m[waiter + Waiter.SYMBOL]
        if symbol != previous and not is_rule(m, symbol):
            first = join_sets(m, first, first_of(m, symbol))
            push(m, symbol)
        previous = symbol
    m[shape + Shape.TERMINALS] = keep(m, base, 0)
    m[shape + FIRST], m[shape + Shape.WAITERS] = first, waiters


@kernel
def make_column(m: Words, base: int, accepts: bool) -> int:
    """The column of the (dotted rule, origin) items on the stack above `base`, which are popped."""
    sort_rows(m, base, 2)
    top = m[STACK]
    for item in range(base, top, 2):
        push(m, m[item])
    shape = intern(m, top, Family.SHAPE, 3)
    if m[shape + Shape.WAITERS] == 0:
        _predict(m, shape)
    push_pair(m, shape, int(accepts))
    for item in range(base, top, 2):
        push(m, m[item + 1])
    column = intern(m, top, Family.COLUMN, 0)
    m[STACK] = base
    return column


@kernel
def _first_waiter(m: Words, waiters: int, symbol: int) -> int:
    low, high = 0, m[waiters] // Waiter.SIZE
    while low < high:
        middle = (low + high) >> 1
        if m[waiters + 1 + Waiter.SIZE * middle + Waiter.SYMBOL] < symbol:
            low = middle + 1
        else:
            high = middle
    return waiters + 1 + Waiter.SIZE * low


@kernel
def cont_of(m: Words, column: int, symbol: int) -> int:
    """The continuation of a symbol that the column awaits.

    Where all that the symbol does is end its caller, that is the caller's continuation. So right
    recursion takes constant space (Leo, 1991), and equal futures get equal states.
    """
    cont = recall(m, column, symbol, 0)
    if cont != MISSING:
        return cont
    shape = m[column + Column.SHAPE]
    waiters, awaited = m[shape + Shape.WAITERS], symbol
    while cont == MISSING:
        first = end = _first_waiter(m, waiters, awaited)
        while end < end_of(m, waiters) and m[end + Waiter.SYMBOL] == awaited:
            end += Waiter.SIZE
        item, dotted = m[first + Waiter.ITEM], m[first + Waiter.DOTTED]
        if end != first + Waiter.SIZE or not is_complete(m, advanced(m, first)):
            cont = allocate(m, Cont.SIZE)
            m[cont + Cont.COLUMN] = column
            m[cont + Cont.FIRST_WAITER], m[cont + Cont.END_WAITER] = first, end
            remember(m, column, awaited, 0, cont)
        elif item != _PREDICTED:
            cont = m[column + Column.ORIGINS + item]
        else:
            awaited = m[dotted + Dotted.RULE]
            cont = recall(m, column, awaited, 0)
    return remember(m, column, symbol, 0, cont)


@kernel
def origin_of(m: Words, cont: int, waiter: int) -> int:
    """The origin of the item behind one of the continuation's waiters."""
    column, item, dotted = m[cont + Cont.COLUMN], m[waiter + Waiter.ITEM], m[waiter + Waiter.DOTTED]
    if item == _PREDICTED:
        return cont_of(m, column, m[dotted + Dotted.RULE])
    return m[column + Column.ORIGINS + item]


@kernel
def _complete(m: Words, ended: int, count: int) -> int:
    """The column after the `count` continuations at address `ended` have had their symbols read."""
    stamp, base = new_stamp(m), m[STACK]
    for index in range(ended, ended + count):
        push_pair(m, 0, m[index])
    accepts, at = False, base
    # The (dotted rule, origin) items are their own work list. 0 stands for a rule that has ended.
    while at < m[STACK]:
        dotted, cont = m[at], m[at + 1]
        at += 2
        spend(m, 1)
        if (dotted == 0 or m[dotted + SHORTEST] == 0) and m[cont + Cont.STAMP] != stamp:
            m[cont + Cont.STAMP] = stamp
            accepts |= m[cont + Cont.COLUMN] == 0
            for waiter in waiters_of(m, cont):
                push_pair(m, advanced(m, waiter), origin_of(m, cont, waiter))
    kept = base
    for item in range(base, m[STACK], 2):
        if m[item] != 0 and not is_complete(m, m[item]):
            copy(m, item, kept, 2)
            kept += 2
    m[STACK] = kept
    return make_column(m, base, accepts)


@kernel
def column_after(m: Words, cont: int) -> int:
    if m[cont + Cont.AFTER] == 0:
        push(m, cont)
        m[cont + Cont.AFTER] = _complete(m, m[STACK] - 1, 1)
        m[STACK] -= 1
    return m[cont + Cont.AFTER]


@kernel
def column_after_all(m: Words, base: int) -> int:
    """The column after all the sorted continuations above `base` on the stack, which it pops."""
    if m[STACK] == base + 1:
        m[STACK] = base
        return column_after(m, m[base])
    ended = intern(m, base, Family.LIST, 1)
    if m[ended - 1] == 0:
        m[ended - 1] = _complete(m, ended + 1, m[ended])
    return m[ended - 1]


@kernel
def distance_of(m: Words, start: int) -> int:
    """A lower bound on the bytes between the continuation's symbol and the end of the text."""
    # The field holds one more than the distance, so that zero can mean unknown.
    if m[start + Cont.DISTANCE] != 0:
        return m[start + Cont.DISTANCE] - 1
    stamp, base = new_stamp(m), m[STACK]
    push(m, start)
    m[start + Cont.STAMP], at = stamp, base
    while at < m[STACK]:
        cont = m[at]
        at += 1
        m[cont + Cont.ESTIMATE] = 0 if m[cont + Cont.COLUMN] == 0 else FAR
        for waiter in waiters_of(m, cont):
            origin = origin_of(m, cont, waiter)
            if m[origin + Cont.DISTANCE] == 0 and m[origin + Cont.STAMP] != stamp:
                m[origin + Cont.STAMP] = stamp
                push(m, origin)
    changed = True
    while changed:
        changed = False
        for at in range(m[STACK] - 1, base - 1, -1):
            cont = m[at]
            spend(m, 2 * len(waiters_of(m, cont)))
            for waiter in waiters_of(m, cont):
                origin = origin_of(m, cont, waiter)
                distance = shortest_of(m, advanced(m, waiter)) + m[origin + Cont.ESTIMATE]
                if distance < m[cont + Cont.ESTIMATE]:
                    m[cont + Cont.ESTIMATE], changed = distance, True
    for at in range(base, m[STACK]):
        cont = m[at]
        m[cont + Cont.DISTANCE] = m[cont + Cont.ESTIMATE] + 1
    m[STACK] = base
    return m[start + Cont.DISTANCE] - 1
