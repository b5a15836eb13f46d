"""The token trie: a vocabulary's tokens as a trie, laid out in preorder.

A frontier is a set of trie nodes whose bytes come next: a place inside all the tokens that got
there. It is a sorted list of (byte, trie node), with a FIRST.
"""

from banister.engine.lexer.nodes import FIRST
from banister.engine.runtime.bytesets import add_bytes, close_set, has_byte, open_set
from banister.engine.runtime.heap import (
    FAR,
    STACK,
    Header,
    allocate,
    claim,
    pop,
    push,
    push_pair,
    top_of_stack,
)
from banister.engine.runtime.jit import Constants, Words, entry, kernel
from banister.engine.runtime.lists import end_of, keep, rows_of
from banister.engine.runtime.progress import spend
from banister.engine.runtime.tables import Family, intern

NO_TOKEN = -1
FIRST_LOWER, LAST_LOWER = b"az"
RUN_ENDS = -2  # A frontier's list of where its rows for each byte end.


class Trie(Constants):
    TOKEN_COUNT, MASK_WORDS, LONGEST_TOKEN, ROOT, SPELLINGS = range(5)
    TWINS = 5  # For each token, the next one with the same bytes.
    SLICE_CHARACTER, SLICE_MASKS, SIZE = range(6, 9)


class TrieNode(Constants):
    BYTE, DEPTH = range(2)
    HEIGHT = 2  # The most bytes below it.
    LOWER_HEIGHT = 3  # The same if all those are lower-case letters; otherwise FAR.
    SLICE_LENGTH = 4  # The most characters in a token below, if all are in the slice; else FAR.
    SKIP = 5  # The node after its subtree.
    TOKEN = 6
    # Siblings lie far apart, so they are also listed in rows of (byte, node). A last row holds
    # (256, the node after them all). This is the row after the node's own.
    LATER_SIBLINGS = 7
    SIZE = 8


@kernel
def twin_of(m: Words, trie: int, token: int) -> int:
    twins = m[trie + Trie.TWINS]
    return m[twins + token]


@kernel
def nodes_of(m: Words, trie: int) -> tuple[int, int]:
    """Where the trie's nodes start and end."""
    root = m[trie + Trie.ROOT]
    last = m[end_of(m, root) - 1]
    return (m[root + 2], m[last + TrieNode.SKIP]) if m[root] else (0, 0)


@kernel
def bytes_of(m: Words, trie: int, token: int) -> tuple[int, int]:
    """Where the token's bytes start and end in the heap."""
    spelling = m[trie + Trie.SPELLINGS] + token
    return m[spelling], m[spelling + 1]


@kernel
def make_frontier(m: Words, base: int) -> int:
    frontier = intern(m, base, Family.FRONTIER, 2)
    if m[frontier + RUN_ENDS] == 0:
        draft = open_set(m)
        for row in rows_of(m, frontier, 2):
            add_bytes(m, draft, m[row], m[row])
        m[frontier + FIRST] = close_set(m, draft)
        for row in range(frontier + 3, end_of(m, frontier) + 1, 2):
            if row == end_of(m, frontier) or m[row] != m[row - 2]:
                push(m, row)
        m[frontier + RUN_ENDS] = keep(m, base, 0)
    return frontier


@kernel
def _close_nodes(m: Words, path: int, depth: int) -> None:
    """Finish the nodes on the path that lie deeper than `depth`."""
    while m[STACK] - path > depth:
        node = pop(m)
        m[node + TrieNode.SKIP] = m[Header.TOP]
        if m[STACK] > path:
            parent = top_of_stack(m)
            m[parent + TrieNode.HEIGHT] = max(
                m[parent + TrieNode.HEIGHT], m[node + TrieNode.HEIGHT] + 1
            )
            is_lower = FIRST_LOWER <= m[node + TrieNode.BYTE] <= LAST_LOWER
            lower_height = min(m[node + TrieNode.LOWER_HEIGHT] + 1, FAR) if is_lower else FAR
            m[parent + TrieNode.LOWER_HEIGHT] = max(m[parent + TrieNode.LOWER_HEIGHT], lower_height)


@kernel
def _list_children(m: Words, parent: int) -> None:
    child, end = parent + TrieNode.SIZE, m[parent + TrieNode.SKIP]
    while child < end:
        byte, after = 256, m[child + TrieNode.SKIP]
        if after < end:
            byte = m[after + TrieNode.BYTE]
        row = m[child + TrieNode.LATER_SIBLINGS] = claim(m, 2)
        m[row], m[row + 1], child = byte, after, after


@kernel
def next_sibling_in(m: Words, node: int, byte_set: int) -> int:
    """The next sibling with one of these bytes, or else the node after the last sibling."""
    row = m[node + TrieNode.LATER_SIBLINGS]
    while m[row] < 256 and not has_byte(m, byte_set, m[row]):
        row += 2
    return m[row + 1]


@kernel
def build_trie(m: Words, data: bytes, ends: Words, count: int, order: Words, spelled: int) -> int:
    """Token i is `data[ends[i]:ends[i + 1]]`; `order` sorts the `spelled` ones that have bytes."""
    trie = allocate(m, Trie.SIZE)
    twins, spellings = allocate(m, count), allocate(m, count + 1)
    text = allocate(m, ends[count])
    for index in range(ends[count]):
        m[text + index] = data[index]
    for token in range(count + 1):
        m[spellings + token] = text + ends[token]
    path, first_node = m[STACK], m[Header.TOP]
    # The stack holds the nodes of the token before; new nodes are allocated in preorder.
    for rank in range(spelled):
        token = order[rank]
        start, length, shared = ends[token], ends[token + 1] - ends[token], 0
        while shared < min(length, m[STACK] - path):
            node = m[path + shared]
            if m[node + TrieNode.BYTE] != data[start + shared]:
                break
            shared += 1
        _close_nodes(m, path, shared)
        for depth in range(shared, length):
            node = allocate(m, TrieNode.SIZE)
            m[node + TrieNode.BYTE], m[node + TrieNode.DEPTH] = data[start + depth], depth
            m[node + TrieNode.TOKEN] = NO_TOKEN
            push(m, node)
        node = top_of_stack(m)
        m[twins + token], m[node + TrieNode.TOKEN] = m[node + TrieNode.TOKEN], token
        m[trie + Trie.LONGEST_TOKEN] = max(m[trie + Trie.LONGEST_TOKEN], length)
    _close_nodes(m, path, 0)
    node = first_node
    while node < m[Header.TOP]:
        push_pair(m, m[node + TrieNode.BYTE], node)
        node = m[node + TrieNode.SKIP]
    for parent in range(first_node, node, TrieNode.SIZE):
        _list_children(m, parent)
    m[trie + Trie.TOKEN_COUNT], m[trie + Trie.MASK_WORDS] = count, (count + 31) // 32
    m[trie + Trie.TWINS], m[trie + Trie.SPELLINGS] = twins, spellings
    m[trie + Trie.ROOT] = make_frontier(m, path)
    return trie


@kernel
def _child(m: Words, first: int, end: int, byte: int) -> int:
    """The sibling from `first` up to `end` that has the byte, or 0."""
    while first < end and m[first + TrieNode.BYTE] < byte:
        first = m[first + TrieNode.SKIP]
    return first if first < end and m[first + TrieNode.BYTE] == byte else 0


@entry
def tokenise(m: Words, trie: int, text: bytes, length: int, out: Words) -> int:
    """Write the fewest tokens that spell the text, and return their number; FAR if none do."""
    (first, last), base = nodes_of(m, trie), m[STACK]
    # For each offset: the fewest tokens from there to the end, and the trie node of the first.
    for _ in range(length + 1):
        push_pair(m, 0, 0)
    for start in range(length - 1, -1, -1):
        best = base + 2 * start
        m[best] = FAR
        spend(m, 20)
        node = _child(m, first, last, text[start])
        end = start + 1
        while node != 0:
            if m[node + TrieNode.TOKEN] != NO_TOKEN and m[base + 2 * end] < m[best]:
                m[best], m[best + 1] = m[base + 2 * end] + 1, node
            children, after = node + TrieNode.SIZE, m[node + TrieNode.SKIP]
            node = _child(m, children, after, text[end]) if end < length else 0
            end += 1
    m[STACK], best = base, base
    for index in range(m[base] if m[base] < FAR else 0):
        node = m[best + 1]
        out[index], best = m[node + TrieNode.TOKEN], best + 2 * (m[node + TrieNode.DEPTH] + 1)
    return m[base]
