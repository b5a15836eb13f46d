"""Earley's columns (1970), interned, so that the parser becomes an automaton built on demand.

A column keeps only the items that still wait for a symbol. Its shape, the points of those items,
fixes all that they predict and is worked out once (Aycock and Horspool, 2002). An item's origin is
a sequel: a symbol awaited in an earlier column, standing for all that happens once it is read.
"""

from banister.engine.earley.dotted_rules import (
    EDGE_SIZE,
    OWNER,
    RULE_STAMP,
    START,
    SYMBOL,
    edges_of,
    is_rule,
    point_after,
)
from banister.engine.lexer.nodes import FIRST, SHORTEST
from banister.engine.runtime.bytesets import NO_BYTES, join_sets
from banister.engine.runtime.heap import (
    COLUMN,
    FAR,
    LIST,
    MISSING,
    SHAPE,
    STACK,
    allocate,
    copy,
    end_of,
    intern,
    keep,
    new_stamp,
    push,
    push_pair,
    recall,
    remember,
    sort_rows,
)
from banister.engine.runtime.jit import Words, kernel

# A shape has a FIRST, and lists of its rows, sorted, and of the first row of each terminal.
ROWS = -2
TERMINALS = -3
# A row is an edge that waits: of the item in that slot of the column, or of a PREDICTED one.
AWAITED, SLOT, POINT, EDGE, ROW_SIZE = range(5)
PREDICTED = -1

# A column.
SHAPE_OF = 1
ACCEPTS = 2
ORIGINS = 3

# A sequel. Its rows are the run of its column's rows that wait for its symbol. The sequel of the
# whole text has no column.
IN_COLUMN, FIRST_ROW, END_ROW, AFTER, STAMP, DEBT, ESTIMATE, SEQUEL_SIZE = range(8)

_SEQUEL = 0


@kernel
def _add_rows(m: Words, point: int, slot: int) -> None:
    edges = edges_of(m, point)
    for edge in range(edges + 1, end_of(m, edges), EDGE_SIZE):
        push_pair(m, m[edge + SYMBOL], slot)
        push_pair(m, point, edge)


@kernel
def _predict(m: Words, shape: int) -> None:
    stamp, base = new_stamp(m), m[STACK]
    for slot in range(m[shape]):
        _add_rows(m, m[shape + 1 + slot], slot)
    # The rows are their own work list: those before `row` have had their consequences added.
    row = base
    while row < m[STACK]:
        symbol, slot = m[row + AWAITED], m[row + SLOT]
        if is_rule(m, symbol):
            if m[symbol + RULE_STAMP] != stamp:
                m[symbol + RULE_STAMP] = stamp
                _add_rows(m, m[symbol + START], PREDICTED)
            if m[symbol + SHORTEST] == 0:
                after = point_after(m, m[row + POINT], m[row + EDGE])
                if recall(m, shape, after, slot) != stamp:
                    remember(m, shape, after, slot, stamp)
                    _add_rows(m, after, slot)
        row += ROW_SIZE
    sort_rows(m, base, ROW_SIZE)
    rows = keep(m, base, 0)
    first, previous = NO_BYTES, 0
    for row in range(rows + 1, end_of(m, rows), ROW_SIZE):
        if m[row + AWAITED] != previous and not is_rule(m, m[row + AWAITED]):
            first = join_sets(m, first, m[m[row + AWAITED] + FIRST])
            push(m, row)
        previous = m[row + AWAITED]
    m[shape + TERMINALS] = keep(m, base, 0)
    m[shape + FIRST], m[shape + ROWS] = first, rows


@kernel
def make_column(m: Words, base: int, accepts: bool) -> int:
    """The column of the (point, origin) items on the stack above `base`, which are popped."""
    sort_rows(m, base, 2)
    top = m[STACK]
    for item in range(base, top, 2):
        push(m, m[item])
    shape = intern(m, top, SHAPE, 3)
    if m[shape + ROWS] == 0:
        _predict(m, shape)
    push_pair(m, shape, int(accepts))
    for item in range(base, top, 2):
        push(m, m[item + 1])
    column = intern(m, top, COLUMN, 0)
    m[STACK] = base
    return column


@kernel
def _first_row(m: Words, rows: int, symbol: int) -> int:
    low, high = 0, m[rows] // ROW_SIZE
    while low < high:
        middle = (low + high) >> 1
        if m[rows + 1 + ROW_SIZE * middle + AWAITED] < symbol:
            low = middle + 1
        else:
            high = middle
    return rows + 1 + ROW_SIZE * low


@kernel
def sequel_of(m: Words, column: int, symbol: int) -> int:
    """The sequel of a symbol that the column awaits.

    Where all that the symbol does is end its caller, that is the caller's sequel. So right
    recursion takes constant space (Leo, 1991), and equal futures get equal states.
    """
    sequel = recall(m, column, symbol, _SEQUEL)
    if sequel != MISSING:
        return sequel
    rows, awaited = m[m[column + SHAPE_OF] + ROWS], symbol
    while sequel == MISSING:
        first = end = _first_row(m, rows, awaited)
        while end < end_of(m, rows) and m[end + AWAITED] == awaited:
            end += ROW_SIZE
        alone = end == first + ROW_SIZE
        if not alone or m[edges_of(m, point_after(m, m[first + POINT], m[first + EDGE]))] != 0:
            sequel = allocate(m, SEQUEL_SIZE)
            m[sequel + IN_COLUMN], m[sequel + FIRST_ROW], m[sequel + END_ROW] = column, first, end
            remember(m, column, awaited, _SEQUEL, sequel)
        elif m[first + SLOT] != PREDICTED:
            sequel = m[column + ORIGINS + m[first + SLOT]]
        else:
            awaited = m[m[first + POINT] + OWNER]
            sequel = recall(m, column, awaited, _SEQUEL)
    return remember(m, column, symbol, _SEQUEL, sequel)


@kernel
def origin_of(m: Words, sequel: int, row: int) -> int:
    """The origin of the item that waits in one of the sequel's rows."""
    column = m[sequel + IN_COLUMN]
    if m[row + SLOT] == PREDICTED:
        return sequel_of(m, column, m[m[row + POINT] + OWNER])
    return m[column + ORIGINS + m[row + SLOT]]


@kernel
def _complete(m: Words, ended: int, count: int) -> int:
    """The column after the `count` sequels at address `ended` have had their symbols read."""
    stamp, base = new_stamp(m), m[STACK]
    for index in range(ended, ended + count):
        push_pair(m, 0, m[index])
    accepts, at = False, base
    # The (point, origin) items are their own work list. Point 0 stands for a rule that has ended.
    while at < m[STACK]:
        point, sequel = m[at], m[at + 1]
        at += 2
        if (point == 0 or m[point + SHORTEST] == 0) and m[sequel + STAMP] != stamp:
            m[sequel + STAMP] = stamp
            accepts |= m[sequel + IN_COLUMN] == 0
            for row in range(m[sequel + FIRST_ROW], m[sequel + END_ROW], ROW_SIZE):
                push_pair(
                    m, point_after(m, m[row + POINT], m[row + EDGE]), origin_of(m, sequel, row)
                )
    kept = base
    for item in range(base, m[STACK], 2):
        if m[item] != 0 and m[edges_of(m, m[item])] != 0:
            copy(m, item, kept, 2)
            kept += 2
    m[STACK] = kept
    return make_column(m, base, accepts)


@kernel
def column_after(m: Words, sequel: int) -> int:
    if m[sequel + AFTER] == 0:
        push(m, sequel)
        m[sequel + AFTER] = _complete(m, m[STACK] - 1, 1)
        m[STACK] -= 1
    return m[sequel + AFTER]


@kernel
def column_after_all(m: Words, base: int) -> int:
    """The one column after all the sorted sequels on the stack above `base`, which are popped."""
    if m[STACK] == base + 1:
        m[STACK] = base
        return column_after(m, m[base])
    ended = intern(m, base, LIST, 1)
    if m[ended - 1] == 0:
        m[ended - 1] = _complete(m, ended + 1, m[ended])
    return m[ended - 1]


@kernel
def debt_of(m: Words, start: int) -> int:
    """A lower bound on the bytes between the sequel's symbol and the end of the text."""
    # DEBT holds one more than the debt, so that zero can mean unknown.
    if m[start + DEBT] != 0:
        return m[start + DEBT] - 1
    stamp, base = new_stamp(m), m[STACK]
    push(m, start)
    m[start + STAMP], at = stamp, base
    while at < m[STACK]:
        sequel = m[at]
        at += 1
        m[sequel + ESTIMATE] = 0 if m[sequel + IN_COLUMN] == 0 else FAR
        for row in range(m[sequel + FIRST_ROW], m[sequel + END_ROW], ROW_SIZE):
            origin = origin_of(m, sequel, row)
            if m[origin + DEBT] == 0 and m[origin + STAMP] != stamp:
                m[origin + STAMP] = stamp
                push(m, origin)
    changed = True
    while changed:
        changed = False
        for at in range(m[STACK] - 1, base - 1, -1):
            sequel = m[at]
            for row in range(m[sequel + FIRST_ROW], m[sequel + END_ROW], ROW_SIZE):
                debt = m[point_after(m, m[row + POINT], m[row + EDGE]) + SHORTEST]
                debt += m[origin_of(m, sequel, row) + ESTIMATE]
                if debt < m[sequel + ESTIMATE]:
                    m[sequel + ESTIMATE], changed = debt, True
    for at in range(base, m[STACK]):
        m[m[at] + DEBT] = m[m[at] + ESTIMATE] + 1
    m[STACK] = base
    return m[start + DEBT] - 1
