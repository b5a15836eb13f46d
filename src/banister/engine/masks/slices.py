"""The slice, as llguidance calls it: the tokens made of ordinary characters, nine in ten.

Many lexer states take the whole slice, or all of it up to some length. Proving that is far cheaper
than walking those tokens, and their mask is ready made.
"""

from banister.engine.lexer.derivatives import class_end, guard_of
from banister.engine.lexer.dfa import step
from banister.engine.lexer.nodes import DEAD, EPSILON
from banister.engine.masks.trie import NO_TOKEN, Trie, TrieNode, nodes_of, twin_of
from banister.engine.regex import MAX_CODE_POINT, characters
from banister.engine.runtime.heap import FAR, STACK, allocate, bit, push, push_pair, push_triple
from banister.engine.runtime.jit import Words, kernel
from banister.engine.runtime.lists import keep, push_words, rows_of, sort_rows
from banister.engine.runtime.tables import MISSING, Family, intern, recall, remember

# All but controls, line separators, the quote and the backslash.
CHARACTER = characters(
    ((0x20, 0x21), (0x23, 0x5B), (0x5D, 0x7E), (0x80, 0x2027), (0x202A, MAX_CODE_POINT))
)
# There is a mask for each length up to this, and one more for any length.
LONGEST_COUNTED = 20
ANY_LENGTH = FAR - 1

# What `slice_taken` found, beside a length.
NO_LONGER = 1  # The state takes none of the slice that is longer.
MAY_STOP = 2  # The terminal may end within those tokens.
_SOME_REFUSED = 4
_FINDINGS = -1
_MOST_STATES = 32  # Bounds the proof where a regex's states multiply with each character.


@kernel
def slice_mask(m: Words, trie: int, length: int) -> int:
    return m[trie + Trie.SLICE_MASKS] + m[trie + Trie.MASK_WORDS] * min(length, LONGEST_COUNTED + 1)


@kernel
def mark_slice(m: Words, trie: int, character: int) -> None:
    """Fill in the slice's masks, and each trie node's length in it."""
    words, path = m[trie + Trie.MASK_WORDS], m[STACK]
    m[trie + Trie.SLICE_CHARACTER] = character
    m[trie + Trie.SLICE_MASKS] = allocate(m, words * (LONGEST_COUNTED + 2))
    # For each depth: the state within a character, the characters begun, and the trie node.
    for _ in range(m[trie + Trie.LONGEST_TOKEN] + 1):
        push_triple(m, EPSILON, 0, 0)
    first, end = nodes_of(m, trie)
    for node in range(first, end, TrieNode.SIZE):
        row = path + 3 * m[node + TrieNode.DEPTH]
        begins = m[row] == EPSILON
        m[row + 3] = step(m, character if begins else m[row], m[node + TrieNode.BYTE])
        length = m[row + 1] + begins
        m[row + 4], m[row + 5] = length, node
        token = m[node + TrieNode.TOKEN] if m[row + 3] != DEAD else NO_TOKEN
        while token != NO_TOKEN:
            m[slice_mask(m, trie, length) + (token >> 5)] |= bit(token)
            token = twin_of(m, trie, token)
        for above in range(row + 5, path + 2, -3):
            ancestor, longest = m[above], length if m[row + 3] != DEAD else FAR
            m[ancestor + TrieNode.SLICE_LENGTH] = max(m[ancestor + TrieNode.SLICE_LENGTH], longest)
    for word in range(slice_mask(m, trie, 1), slice_mask(m, trie, ANY_LENGTH) + words):
        m[word] |= m[word - words]
    m[STACK] = path


@kernel
def _after_character(m: Words, start: int, character: int) -> int:
    """A list of the states one character of the slice on, with the findings on the way."""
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
def slice_taken(m: Words, trie: int, state: int) -> tuple[int, int]:
    """A length up to which the state takes the whole slice, and what else was found."""
    base, findings, length = m[STACK], 0, 0
    push(m, state)
    # The states that exactly `length` characters lead to.
    level = intern(m, base, Family.LIST, 1)
    while length < LONGEST_COUNTED and m[level] < _MOST_STATES:
        for at in rows_of(m, level, 1):
            after = _after_character(m, m[at], m[trie + Trie.SLICE_CHARACTER])
            findings |= m[after + _FINDINGS]
            push_words(m, after)
        sort_rows(m, base, 1)
        previous, level = level, intern(m, base, Family.LIST, 1)
        if findings & _SOME_REFUSED:
            return length, findings | (NO_LONGER if m[level] == 0 else 0)
        if level == previous:
            return ANY_LENGTH, findings
        length += 1
    return length, findings
