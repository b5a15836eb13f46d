"""A model's tokens as bytes."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

# No UTF-8 text has this byte. A token that a grammar names is spelled as its name between two of
# them, so that no text can stand in for the token, nor the token for a text.
MARK = b"\xff"


class Vocabulary:
    """`tokens[i]` is token i's bytes, or None for a special token. An end token ends the text.

    `names` gives the special tokens that a grammar may name, such as {2: "<|im_start|>"}.
    """

    reserved: frozenset[int] = frozenset()
    """The tokens that are spelled between marks."""

    def __init__(
        self,
        tokens: Sequence[bytes | None],
        end_tokens: Iterable[int],
        names: Mapping[int, str] | None = None,
    ) -> None:
        self.end_tokens = tuple(dict.fromkeys(int(token) for token in end_tokens))
        self.names = {int(token): name for token, name in (names or {}).items() if name}
        spellings = [token or None for token in tokens]
        for kind, special in ("end", self.end_tokens), ("special", self.names):
            for token in special:
                if not 0 <= token < len(spellings):
                    raise ValueError(f"{kind} token {token} is outside the {len(spellings)} tokens")
                spellings[token] = None
        if not set(map(type, spellings)) <= {bytes, type(None)}:
            raise TypeError("each token must be bytes, or None for a special token")
        self.tokens = tuple(spellings)
        # The length of an int32 array that holds one bit per token.
        self.mask_words = (len(spellings) + 31) // 32

    @classmethod
    def from_tokenizer(cls, tokenizer: Any, end_tokens: Iterable[int] = ()) -> "Vocabulary":
        """The vocabulary of a transformers tokenizer, with any further `end_tokens`."""
        from banister.engine.spelling import read_tokenizer

        tokens, own_end_tokens, names = read_tokenizer(tokenizer)
        return cls(tokens, [*own_end_tokens, *end_tokens], names)

    def __len__(self) -> int:
        return len(self.tokens)

    def spell(self, tokens: Iterable[int]) -> bytes:
        """The text of `tokens`. A special token spells nothing, or its name if it is reserved."""
        return self.shown(self.join(tokens))

    def join(self, tokens: Iterable[int]) -> bytes:
        """The bytes of `tokens` as a grammar reads them, marks included."""
        return b"".join([self.tokens[token] or b"" for token in tokens])

    def shown(self, data: bytes) -> bytes:
        """What `join` gave, as `spell` gives it."""
        return data.replace(MARK, b"") if self.reserved else data

    def is_text(self, token: int) -> bool:
        return self.tokens[token] is not None and token not in self.reserved

    def name(self, token: int) -> bytes:
        """A token as people write it. One with neither text nor a name is written by its number."""
        return self.spell([token]) or self.names.get(token, f"<[{token}]>").encode()

    def with_ends(self, tokens: Iterable[int]) -> "Vocabulary":
        """This vocabulary, in which `tokens` end a text too."""
        ends = tuple(dict.fromkeys([*self.end_tokens, *tokens]))
        return self if ends == self.end_tokens else _variant(self, ends, self.reserved - set(ends))

    def reserving(self, tokens: Iterable[int]) -> "Vocabulary":
        """This vocabulary, in which `tokens` are spelled between marks, and end no text."""
        reserved = self.reserved.union(tokens)
        ends = tuple(token for token in self.end_tokens if token not in reserved)
        return self if reserved == self.reserved else _variant(self, ends, reserved)


# The engine builds a trie for each vocabulary, so equal variants should be one object.
@lru_cache(maxsize=16)
def _variant(base: Vocabulary, ends: tuple[int, ...], reserved: frozenset[int]) -> Vocabulary:
    variant = Vocabulary(base.tokens, ends, base.names)
    if reserved:
        spellings = [None if data and MARK in data else data for data in variant.tokens]
        for token in reserved:
            spellings[token] = MARK + base.name(token) + MARK
        variant.tokens, variant.reserved = tuple(spellings), reserved
    return variant
