"""Prose tokens: those made of ordinary characters, which are nine in ten.

Many lexer states take any prose, or any up to some length. Proving that is far cheaper than
walking those tokens, and their mask is ready made. (llguidance calls such token sets slices.)
"""

from banister.engine.lexer.derivatives import class_end, guard_of, step
from banister.engine.lexer.nodes import DEAD, EPSILON
from banister.engine.masks.trie import (
    BYTE,
    DEPTH,
    LONGEST_TOKEN,
    MASK_WORDS,
    NO_TOKEN,
    PROSE_CHARACTER,
    PROSE_LENGTH,
    PROSE_MASKS,
    ROOT_FAN,
    SKIP,
    TOKEN,
    TRIE_NODE_SIZE,
    TWINS,
)
from banister.engine.regex import MAX_CODE_POINT, characters
from banister.engine.runtime.heap import (
    FAR,
    LIST,
    MISSING,
    STACK,
    allocate,
    bit,
    end_of,
    intern,
    keep,
    push,
    push_pair,
    recall,
    remember,
    sort_rows,
)
from banister.engine.runtime.jit import Words, entry, kernel

# All but controls, line separators, the quote and the backslash.
CHARACTER = characters(
    ((0x20, 0x21), (0x23, 0x5B), (0x5D, 0x7E), (0x80, 0x2027), (0x202A, MAX_CODE_POINT))
)
# There is a mask for each length up to this, and one more for any length.
LONGEST_COUNTED = 20
ANY_LENGTH = FAR - 1

# What `prose_taken` found, beside a length.
NO_LONGER = 1  # The state takes no prose that is longer.
MAY_STOP = 2  # The terminal may end within that prose.
_SOME_REFUSED = 4
_FINDINGS = -1
_MOST_STATES = 32


@kernel
def prose_mask(m: Words, trie: int, length: int) -> int:
    return m[trie + PROSE_MASKS] + m[trie + MASK_WORDS] * min(length, LONGEST_COUNTED + 1)


@entry
def mark_prose(m: Words, trie: int, character: int) -> None:
    """Fill in the prose masks and each node's PROSE_LENGTH."""
    words, roots, path = m[trie + MASK_WORDS], m[trie + ROOT_FAN], m[STACK]
    m[trie + PROSE_CHARACTER] = character
    m[trie + PROSE_MASKS] = allocate(m, words * (LONGEST_COUNTED + 2))
    # For each depth: the state within a character, the characters begun, and the trie node.
    for _ in range(m[trie + LONGEST_TOKEN] + 1):
        push_pair(m, EPSILON, 0)
        push(m, 0)
    end = m[m[end_of(m, roots) - 1] + SKIP] if m[roots] else 0
    for node in range(m[roots + 2] if m[roots] else 0, end, TRIE_NODE_SIZE):
        row = path + 3 * m[node + DEPTH]
        begins = m[row] == EPSILON
        m[row + 3] = step(m, character if begins else m[row], m[node + BYTE])
        length = m[row + 1] + begins
        m[row + 4], m[row + 5] = length, node
        token = m[node + TOKEN] if m[row + 3] != DEAD else NO_TOKEN
        while token != NO_TOKEN:
            m[prose_mask(m, trie, length) + (token >> 5)] |= bit(token)
            token = m[m[trie + TWINS] + token]
        for above in range(row + 5, path + 2, -3):
            longest = length if m[row + 3] != DEAD else FAR
            m[m[above] + PROSE_LENGTH] = max(m[m[above] + PROSE_LENGTH], longest)
    for word in range(prose_mask(m, trie, 1), prose_mask(m, trie, ANY_LENGTH) + words):
        m[word] |= m[word - words]
    m[STACK] = path


@kernel
def _after_character(m: Words, start: int, character: int) -> int:
    """A list of the states one prose character on, with the findings on the way."""
    found = recall(m, start, character, 1)
    if found != MISSING:
        return found
    base, findings = m[STACK], 0
    push_pair(m, start, character)
    # The pairs of a state and a state within the character are their own work list.
    at = base
    while at < m[STACK]:
        state, within, byte, top = m[at], m[at + 1], 0, m[STACK]
        at += 2
        findings |= MAY_STOP if guard_of(m, state) != DEAD else 0
        while within != EPSILON and byte < 256:
            if step(m, within, byte) != DEAD and step(m, state, byte) == DEAD:
                findings |= _SOME_REFUSED
            elif step(m, within, byte) != DEAD:
                push_pair(m, step(m, state, byte), step(m, within, byte))
            byte = min(class_end(m, state, byte), class_end(m, within, byte))
        sort_rows(m, top, 2)
    kept = base
    for at in range(base, m[STACK], 2):
        if m[at + 1] == EPSILON:
            m[kept], kept = m[at], kept + 1
    m[STACK] = kept
    sort_rows(m, base, 1)
    found = keep(m, base, 1)
    m[found + _FINDINGS] = findings
    return remember(m, start, character, 1, found)


@kernel
def prose_taken(m: Words, trie: int, state: int) -> tuple[int, int]:
    """A length up to which the state takes all prose, and what else was found."""
    base, findings, length = m[STACK], 0, 0
    push(m, state)
    # The states that prose of exactly `length` characters leads to.
    level = intern(m, base, LIST, 1)
    while length < LONGEST_COUNTED and m[level] < _MOST_STATES:
        for at in range(level + 1, end_of(m, level)):
            after = _after_character(m, m[at], m[trie + PROSE_CHARACTER])
            findings |= m[after + _FINDINGS]
            for reached in range(after + 1, end_of(m, after)):
                push(m, m[reached])
        sort_rows(m, base, 1)
        previous, level = level, intern(m, base, LIST, 1)
        if findings & _SOME_REFUSED:
            return length, findings | (NO_LONGER if m[level] == 0 else 0)
        if level == previous:
            return ANY_LENGTH, findings
        length += 1
    return length, findings
