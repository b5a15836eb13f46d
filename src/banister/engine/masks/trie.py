"""A vocabulary in a workspace: its tokens as a trie in preorder, and fans of that trie.

A fan is a set of trie nodes whose bytes come next: a place inside all the tokens that got there.
"""

from banister.engine.lexer.nodes import FIRST
from banister.engine.runtime.bytesets import add_bytes, close_set, open_set
from banister.engine.runtime.heap import (
    FAN,
    FAR,
    STACK,
    TOP,
    allocate,
    end_of,
    intern,
    keep,
    pop,
    push,
    push_pair,
)
from banister.engine.runtime.jit import Words, entry, kernel

# A trie. TWINS holds, for each token, the next one with the same bytes.
TOKEN_COUNT, MASK_WORDS, LONGEST_TOKEN, ROOT_FAN, TWINS, SPELLINGS = range(6)
PROSE_CHARACTER, PROSE_MASKS, TRIE_SIZE = range(6, 9)
NO_TOKEN = -1

# A trie node. SKIP is the node after its subtree, and HEIGHT the most bytes below it. If every
# token in the subtree is prose, PROSE_LENGTH is the most characters in one; otherwise FAR.
# LOWER_HEIGHT is the HEIGHT if all those bytes are lower-case letters; otherwise FAR.
BYTE, DEPTH, HEIGHT, LOWER_HEIGHT, PROSE_LENGTH, SKIP, TOKEN, TRIE_NODE_SIZE = range(8)
FIRST_LOWER, LAST_LOWER = b"az"

# A fan is a sorted list of (byte, trie node). It has a FIRST, and a list of where each byte ends.
RUN_ENDS = -2


@kernel
def letters_of(m: Words, trie: int, token: int) -> tuple[int, int]:
    """Where the token's bytes start and end in the heap."""
    spelling = m[trie + SPELLINGS] + token
    return m[spelling], m[spelling + 1]


@kernel
def make_fan(m: Words, base: int) -> int:
    fan = intern(m, base, FAN, 2)
    if m[fan + RUN_ENDS] == 0:
        draft = open_set(m)
        for row in range(fan + 1, end_of(m, fan), 2):
            add_bytes(m, draft, m[row], m[row])
        m[fan + FIRST] = close_set(m, draft)
        for row in range(fan + 3, end_of(m, fan) + 1, 2):
            if row == end_of(m, fan) or m[row] != m[row - 2]:
                push(m, row)
        m[fan + RUN_ENDS] = keep(m, base, 0)
    return fan


@kernel
def _close_nodes(m: Words, path: int, depth: int) -> None:
    """Finish the nodes on the path that lie deeper than `depth`."""
    while m[STACK] - path > depth:
        node = pop(m)
        m[node + SKIP] = m[TOP]
        if m[STACK] > path:
            parent = m[m[STACK] - 1]
            m[parent + HEIGHT] = max(m[parent + HEIGHT], m[node + HEIGHT] + 1)
            is_lower = FIRST_LOWER <= m[node + BYTE] <= LAST_LOWER
            lower_height = min(m[node + LOWER_HEIGHT] + 1, FAR) if is_lower else FAR
            m[parent + LOWER_HEIGHT] = max(m[parent + LOWER_HEIGHT], lower_height)


@entry
def build_trie(m: Words, data: bytes, ends: Words, count: int, order: Words, spelled: int) -> int:
    """Token i is `data[ends[i]:ends[i + 1]]`; `order` sorts the `spelled` ones that have bytes."""
    trie = allocate(m, TRIE_SIZE)
    twins, spellings = allocate(m, count), allocate(m, count + 1)
    letters = allocate(m, ends[count])
    for index in range(ends[count]):
        m[letters + index] = data[index]
    for token in range(count + 1):
        m[spellings + token] = letters + ends[token]
    path, first_node = m[STACK], m[TOP]
    # The stack holds the nodes of the token before; new nodes are allocated in preorder.
    for rank in range(spelled):
        token = order[rank]
        start, length, shared = ends[token], ends[token + 1] - ends[token], 0
        while shared < min(length, m[STACK] - path):
            if m[m[path + shared] + BYTE] != data[start + shared]:
                break
            shared += 1
        _close_nodes(m, path, shared)
        for depth in range(shared, length):
            node = allocate(m, TRIE_NODE_SIZE)
            m[node + BYTE], m[node + DEPTH], m[node + TOKEN] = data[start + depth], depth, NO_TOKEN
            push(m, node)
        node = m[m[STACK] - 1]
        m[twins + token], m[node + TOKEN] = m[node + TOKEN], token
        m[trie + LONGEST_TOKEN] = max(m[trie + LONGEST_TOKEN], length)
    _close_nodes(m, path, 0)
    node = first_node
    while node < m[TOP]:
        push_pair(m, m[node + BYTE], node)
        node = m[node + SKIP]
    m[trie + TOKEN_COUNT], m[trie + MASK_WORDS] = count, (count + 31) // 32
    m[trie + TWINS], m[trie + SPELLINGS], m[trie + ROOT_FAN] = twins, spellings, make_fan(m, path)
    return trie


@kernel
def _child(m: Words, first: int, end: int, byte: int) -> int:
    """The sibling from `first` up to `end` that has the byte, or 0."""
    while first < end and m[first + BYTE] < byte:
        first = m[first + SKIP]
    return first if first < end and m[first + BYTE] == byte else 0


@entry
def tokenise(m: Words, trie: int, text: bytes, length: int, out: Words) -> int:
    """Write the fewest tokens that spell the text, and return their number; FAR if none do."""
    roots, base = m[trie + ROOT_FAN], m[STACK]
    if m[roots] == 0:
        return FAR if length else 0
    # For each offset: the fewest tokens from there to the end, and the trie node of the first.
    for _ in range(length + 1):
        push_pair(m, 0, 0)
    for start in range(length - 1, -1, -1):
        best = base + 2 * start
        m[best] = FAR
        node = _child(m, m[roots + 2], m[m[end_of(m, roots) - 1] + SKIP], text[start])
        end = start + 1
        while node != 0:
            if m[node + TOKEN] != NO_TOKEN and m[base + 2 * end] < m[best]:
                m[best], m[best + 1] = m[base + 2 * end] + 1, node
            node = (
                _child(m, node + TRIE_NODE_SIZE, m[node + SKIP], text[end]) if end < length else 0
            )
            end += 1
    m[STACK], best = base, base
    for index in range(m[base] if m[base] < FAR else 0):
        out[index] = m[m[best + 1] + TOKEN]
        best += 2 * (m[m[best + 1] + DEPTH] + 1)
    return m[base]
