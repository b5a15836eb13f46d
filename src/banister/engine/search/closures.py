"""Closures: the lexer states that a hole can take a state to, each by a shortest text.

Only one reading of a hole has to work, so unions are taken apart (Antimirov, 1996). That keeps the
states about as few as the regex has positions, where their determinised sets would explode.
"""

from banister.engine.lexer.derivatives import evaluate, if_live, moves, spare_rounds
from banister.engine.lexer.nodes import (
    BODY,
    CONCAT,
    DEAD,
    EPSILON,
    KIND,
    LOOSE,
    TAIL,
    UNION,
    VISIT,
    concat,
)
from banister.engine.runtime.heap import (
    MISSING,
    PASSING,
    STACK,
    end_of,
    keep,
    look_up,
    new_stamp,
    push,
    push_pair,
    recall,
    remember,
    store,
)
from banister.engine.runtime.jit import Words, kernel

# A closure lists ways, nearest first. A way adds a byte to the way that lies BACK words earlier;
# the first is the state itself and has none.
REACHES, LENGTH, LAST_BYTE, BACK, STATUS, WAY_SIZE = range(6)
# NEEDLESS: another way's state matches all that this one's does. OPEN: not followed further.
FOLLOWED, NEEDLESS, OPEN = range(3)

_MOST_WAYS = 1500
_CLOSURE, _PIECES = 3, 4  # These set the keys apart from the others of a node.


@kernel
def _pieces_of(m: Words, whole: int) -> int:
    """A list of live states that start with no union, and together match what `whole` does."""
    found = recall(m, whole, 0, _PIECES)
    if found != MISSING:
        return found
    base = at = m[STACK]
    push(m, whole)
    # The states before `at` are finished pieces.
    while at < m[STACK]:
        head, tail = m[at], EPSILON
        while m[head + KIND] == CONCAT:
            head, tail = m[head + BODY], concat(m, m[head + TAIL], tail)
        if m[head + KIND] == UNION:
            m[at] = m[m[STACK] - 1]
            m[STACK] -= 1
            for part in range(head + BODY, end_of(m, head)):
                if if_live(m, concat(m, m[part], tail)) != DEAD:
                    push(m, concat(m, m[part], tail))
        else:
            m[at], at = concat(m, head, tail), at + 1
    return remember(m, whole, 0, _PIECES, keep(m, base, 0))


@kernel
def _is_needless(m: Words, state: int, stamp: int) -> bool:
    loose, rounds = evaluate(m, state, LOOSE), spare_rounds(m, state)
    if loose == state:
        return False
    if m[loose + VISIT] == stamp or 0 < rounds <= look_up(m, PASSING, loose, -stamp, 1):
        return True
    if rounds > 0:
        store(m, PASSING, loose, -stamp, 1, rounds)
    return False


@kernel
def _add_way(m: Words, state: int, length: int, byte: int, back: int) -> None:
    push_pair(m, state, length)
    push_pair(m, byte, back)
    push(m, OPEN)


@kernel
def closure_of(m: Words, start: int) -> int:
    found = recall(m, start, 0, _CLOSURE)
    if found != MISSING:
        return found
    base, stamp = m[STACK], new_stamp(m)
    # The start is left unmarked: a terminal that has read nothing needs a way back to it.
    _add_way(m, start, 0, 0, 0)
    way = base
    while way < m[STACK] and (way == base or m[STACK] - base < _MOST_WAYS * WAY_SIZE):
        if way > base and _is_needless(m, m[way + REACHES], stamp):
            m[way + STATUS] = NEEDLESS
        else:
            m[way + STATUS], onward = FOLLOWED, moves(m, m[way + REACHES])
            for move in range(onward + 1, end_of(m, onward), 2):
                pieces = _pieces_of(m, m[move])
                for piece in range(pieces + 1, end_of(m, pieces)):
                    if m[m[piece] + VISIT] != stamp:
                        m[m[piece] + VISIT] = stamp
                        _add_way(m, m[piece], m[way + LENGTH] + 1, m[move + 1], m[STACK] - way)
        way += WAY_SIZE
    return remember(m, start, 0, _CLOSURE, keep(m, base, 0))
