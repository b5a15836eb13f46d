"""Sets of tokens, in the layout of a matcher's mask."""

from array import array
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banister.engine.runtime.jit import Words, entry


class TokenSet:
    """Some of `size` tokens. Steps that run for each token need no NumPy, whose calls are dear."""

    __slots__ = ("size", "words")

    def __init__(self, size: int, words: bytes | None = None) -> None:
        self.size = size
        self.words: Any = array("i", words or bytes(4 * ((size + 31) // 32)))

    @classmethod
    def from_flags(cls, flags: NDArray[np.bool_]) -> "TokenSet":
        packed = np.packbits(flags, bitorder="little").tobytes()
        return cls(len(flags), packed + bytes(-len(packed) % 4))

    def flags(self) -> NDArray[np.bool_]:
        packed = np.frombuffer(self.words, np.uint8)
        return np.unpackbits(packed, count=self.size, bitorder="little").view(np.bool_)

    def copy(self) -> "TokenSet":
        return TokenSet(self.size, self.words.tobytes())

    def digest(self) -> int:
        return hash(self.words.tobytes())

    def __len__(self) -> int:
        return _count_bits(self.words, len(self.words))

    def __contains__(self, token: int) -> bool:
        return bool(self.words[token >> 5] >> (token & 31) & 1)

    def add(self, tokens: Iterable[int]) -> None:
        for token in tokens:
            self.words[token >> 5] |= signed_bit(token)

    def remove(self, tokens: Iterable[int]) -> None:
        for token in tokens:
            self.words[token >> 5] &= ~signed_bit(token)


def signed_bit(index: int) -> int:
    return -(1 << 31) if index % 32 == 31 else 1 << index % 32


@entry
def _count_bits(words: Words, length: int) -> int:
    count = 0
    for index in range(length):
        # Sums of the bits by twos, fours and eights, which the compiler can vectorise.
        word = words[index] & 0xFFFFFFFF
        word -= (word >> 1) & 0x55555555
        word = (word & 0x33333333) + ((word >> 2) & 0x33333333)
        count += ((((word + (word >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24) & 0xFF
    return count
