"""A model's tokens as bytes."""

from collections.abc import Iterable, Sequence
from typing import Any


class Vocabulary:
    """`tokens[i]` is token i's bytes, or None for a special token. An end token ends the text."""

    def __init__(self, tokens: Sequence[bytes | None], end_tokens: Iterable[int]) -> None:
        self.end_tokens = tuple(dict.fromkeys(int(token) for token in end_tokens))
        spellings = [token or None for token in tokens]
        for token in self.end_tokens:
            if not 0 <= token < len(spellings):
                raise ValueError(f"end token {token} is outside the {len(spellings)} tokens")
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

        tokens, own_end_tokens = read_tokenizer(tokenizer)
        return cls(tokens, [*own_end_tokens, *end_tokens])

    def __len__(self) -> int:
        return len(self.tokens)

    def spell(self, tokens: Iterable[int]) -> bytes:
        """The bytes of `tokens`. Special tokens spell nothing."""
        return b"".join([self.tokens[token] or b"" for token in tokens])
