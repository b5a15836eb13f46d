"""The closure of a lexer state: all states that a hole can take it to, each by a shortest text.

Only one reading of a hole has to work, so unions are taken apart (Antimirov, 1996). That keeps the
states about as few as the regex has positions, where their determinised sets would explode.
"""

from banister.engine.lexer.builders import concat
from banister.engine.lexer.derivatives import evaluate
from banister.engine.lexer.dfa import moves, spare_rounds
from banister.engine.lexer.liveness import if_live
from banister.engine.lexer.nodes import DEAD, EPSILON, Kind, Node, has_errands, operands_of
from banister.engine.runtime.heap import STACK, new_stamp, pop, push, push_pair, push_triple
from banister.engine.runtime.jit import Constants, Words, kernel
from banister.engine.runtime.lists import keep, rows_of
from banister.engine.runtime.progress import spend
from banister.engine.runtime.tables import MISSING, PASSING, look_up, recall, remember, store

_MOST_PATHS = 1500  # A closure can be endless; the search goes on from the paths left open.
_CLOSURE, _PIECES = 3, 4  # These set the keys apart from the others of a node.


class Path(Constants):
    """A closure lists paths, shortest first. Each but the first adds a byte to an earlier one."""

    STATE, LENGTH, LAST_BYTE, BACK, STATUS, SIZE = range(6)  # That one lies BACK words before.


class Status(Constants):
    FOLLOWED, OPEN = range(2)
    NEEDLESS = 2  # Another path's state matches all that this one's does.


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
        while m[head + Node.KIND] == Kind.CONCAT:
            head, tail = m[head + Node.BODY], concat(m, m[head + Node.TAIL], tail)
        if m[head + Node.KIND] == Kind.UNION:
            m[at] = pop(m)
            for part in operands_of(m, head):
                if if_live(m, concat(m, m[part], tail)) != DEAD:
                    push(m, concat(m, m[part], tail))
        else:
            m[at], at = concat(m, head, tail), at + 1
    return remember(m, whole, 0, _PIECES, keep(m, base, 0))


@kernel
def _is_needless(m: Words, state: int, stamp: int) -> bool:
    loose, rounds = evaluate(m, state, Node.LOOSE), spare_rounds(m, state)
    if loose == state:
        return False
    if m[loose + Node.VISIT] == stamp or 0 < rounds <= look_up(m, PASSING, loose, -stamp, 1):
        return True
    if rounds > 0:
        store(m, PASSING, loose, -stamp, 1, rounds)
    return False


@kernel
def _add_path(m: Words, state: int, length: int, byte: int, back: int) -> None:
    push_triple(m, state, length, byte)
    push_pair(m, back, Status.OPEN)


@kernel
def closure_of(m: Words, start: int) -> int:
    found = recall(m, start, 0, _CLOSURE)
    if found != MISSING:
        return found
    base, stamp = m[STACK], new_stamp(m)
    # The start is left unmarked: a terminal that has read nothing needs a way back to it.
    _add_path(m, start, 0, 0, 0)
    path = base
    while path < m[STACK] and (path == base or m[STACK] - base < _MOST_PATHS * Path.SIZE):
        spend(m, 20)
        if path > base and _is_needless(m, m[path + Path.STATE], stamp):
            m[path + Path.STATUS] = Status.NEEDLESS
        elif path == base or not has_errands(m, m[path + Path.STATE]):
            m[path + Path.STATUS] = Status.FOLLOWED
            for move in rows_of(m, moves(m, m[path + Path.STATE]), 2):
                for index in rows_of(m, _pieces_of(m, m[move]), 1):
                    piece = m[index]
                    if m[piece + Node.VISIT] != stamp:
                        m[piece + Node.VISIT] = stamp
                        _add_path(m, piece, m[path + Path.LENGTH] + 1, m[move + 1], m[STACK] - path)
        path += Path.SIZE
    return remember(m, start, 0, _CLOSURE, keep(m, base, 0))
