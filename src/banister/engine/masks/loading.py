"""Loads a vocabulary into an arena, once, as a trie with its slice marked."""

from array import array
from itertools import accumulate, count
from typing import Any, cast
from weakref import WeakKeyDictionary

from banister.engine.lexer.terminals import load_terminals
from banister.engine.lexer.workspace import Workspace
from banister.engine.masks.slices import CHARACTER, mark_slice
from banister.engine.masks.trie import build_trie
from banister.engine.runtime.jit import Words, long_entry
from banister.engine.runtime.tables import MISSING, recall, remember
from banister.engine.vocabulary import Vocabulary

_VOCABULARY = -2  # No address is negative, so this key cannot clash with another use of the table.

_numbers = count()
# Sorting the tokens takes longer than building their trie, so it is done once for all arenas.
_images: WeakKeyDictionary[Vocabulary, tuple[Any, ...]] = WeakKeyDictionary()


def load_vocabulary(workspace: Workspace, vocabulary: Vocabulary) -> int:
    """The address of the vocabulary's trie."""
    trie = workspace.arena.loaded.get(vocabulary)
    if trie is None:
        image = _images.get(vocabulary) or _images.setdefault(vocabulary, _image(vocabulary))
        [character] = load_terminals(workspace, [CHARACTER])
        trie = workspace.call(_load, character, *image)
        workspace.arena.loaded[vocabulary] = trie
    return cast(int, trie)


def _image(vocabulary: Vocabulary) -> tuple[Any, ...]:
    spellings = [token or b"" for token in vocabulary.tokens]
    ends = array("i", accumulate(map(len, spellings), initial=0))
    order = sorted(range(len(spellings)), key=spellings.__getitem__)
    spelled = array("i", order[spellings.count(b"") :])
    return next(_numbers), b"".join(spellings), ends, len(spellings), spelled, len(spelled)


@long_entry
def _load(
    m: Words,
    character: int,
    number: int,
    data: bytes,
    ends: Words,
    size: int,
    order: Words,
    spelled: int,
) -> int:
    trie = recall(m, _VOCABULARY, number, 0)
    if trie == MISSING:
        trie = build_trie(m, data, ends, size, order, spelled)
        mark_slice(m, trie, character)
        remember(m, _VOCABULARY, number, 0, trie)
    return trie
