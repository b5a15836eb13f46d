"""Hash-consed regexes, called nodes. Each one is also a state of the lexer's DFA.

A regex matches a pair: some bytes, and the text after them, which only lookahead and longest match
care about.
"""

from banister.engine.runtime.bytesets import BYTE_SETS_END, has_byte
from banister.engine.runtime.jit import Constants, Words, kernel
from banister.engine.runtime.lists import end_of

# Nodes, rules and dotted rules all have these two fields; shapes and frontiers have the first.
FIRST = -1  # A byte set with every byte that can come first.
SHORTEST = -2  # No match is shorter.


class Kind(Constants):
    ONE_BYTE, EMPTY, CONCAT, UNION, INTERSECTION, COMPLEMENT = range(6)
    REPEAT, REST, LONGEST, AUTOMATON, RULE = range(6, 11)


class Node(Constants):
    """A node is its kind and its operands. What follows from them lies before it."""

    KIND, BODY, MOST = 1, 2, 4
    TAIL = RIVAL = LEAST = POSITION = 3
    CUTS = -3  # The derivative changes only at these bytes.
    FLAGS, GUARD, LOOSE, LIVENESS = -4, -5, -6, -7
    TABLE = -8  # The next state for each byte, as far as it is known.
    HORIZON = -9  # For this many bytes, the node and its loose form let the same bytes pass.
    MARK, VISIT = -10, -11  # The stamps of two traversals that may run one inside the other.
    LOWER_RUN = -12  # One more than what `walks` finds, so that zero can mean unknown.
    EXCEPTIONS = -13  # On every other byte, the node and its loose form have the same derivative.
    GUESS = -14  # Orders searches. It is SHORTEST, unless the node `has_errands`.
    FIELDS = 14


class Flag(Constants):
    NULLABLE = 1  # Matches no bytes, whatever follows.
    ENDS = 2  # Matches no bytes at the end of the text.
    LOOKS = 4  # May depend on what follows.
    PLAIN = 8  # Certainly matches something, and does not look ahead.
    ROAMS = 16  # Has a loop over nearly any text, as `.*word` does.


class DfaState(Constants):
    """A state of an explicit automaton. One more follows the last, to say where its edges end."""

    EDGES, DISTANCE, SIZE = range(3)


class DfaEdge(Constants):
    LOW, HIGH, TARGET, SIZE = range(4)


LIVE, LIFELESS, UNKNOWN = -1, -2, -3  # Any other liveness is the stamp of a search.

# The first three nodes of every workspace.
DEAD = BYTE_SETS_END + Node.FIELDS
EPSILON = DEAD + 3 + Node.FIELDS
ALL = EPSILON + 2 + Node.FIELDS


@kernel
def first_of(m: Words, record: int) -> int:
    return m[record + FIRST]


@kernel
def shortest_of(m: Words, record: int) -> int:
    return m[record + SHORTEST]


@kernel
def can_start(m: Words, record: int, byte: int) -> bool:
    return has_byte(m, m[record + FIRST], byte)


@kernel
def operands_of(m: Words, node: int) -> range:
    return range(node + Node.BODY, end_of(m, node))


@kernel
def dfa_edges(m: Words, state: int) -> range:
    return range(m[state + DfaState.EDGES], m[state + DfaState.SIZE + DfaState.EDGES], DfaEdge.SIZE)


@kernel
def has(m: Words, node: int, flag: int) -> bool:
    return m[node + Node.FLAGS] & flag != 0


@kernel
def has_errands(m: Words, node: int) -> bool:
    """Whether several things must yet be found in one text, in any order, as by `(?=.*word)`.

    The states ahead are then exponentially many, and SHORTEST counts just one of those things.
    """
    return m[node + Node.GUESS] > m[node + SHORTEST]
