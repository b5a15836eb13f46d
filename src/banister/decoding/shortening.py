"""Ending a text early under rules that no grammar expresses, for every decoder.

A grammar always knows a way to end a text; a rule does not. So when tokens, passes or time run
out, a decoder keeps the longest start of its text that some closing makes valid.
"""

from bisect import bisect_right
from collections.abc import Callable
from typing import Protocol, TypeVar

from banister.decoding.constraint import AllOf

T = TypeVar("T")

# Each closing that is tried costs a check.
_CLOSINGS_TRIED = 32


class Unfinished(Protocol[T]):
    """Tokens that a model has written. T is the decoder's own form of a finished text."""

    def start(self, length: int) -> str:
        """The text up to the end of the first `length` tokens."""

    def closed(self, length: int, text: str | None = None) -> tuple[T, str] | None:
        """The first `length` tokens with the grammar's closing, or with the rest of `text`."""

    def obeys(self, finished: T) -> bool:
        """Whether all the rules accept it."""


def shorten(written: Unfinished[T], length: int, rules: AllOf, hopeless: set[str]) -> T | None:
    """A valid closing of at most `length` tokens. Refused texts are kept in `hopeless`."""
    for tried in range(_CLOSINGS_TRIED):
        # An empty file passes most compilers, but it is no answer.
        if length <= 0 or written.start(length).strip() == written.start(0).strip():
            break
        # A grammar closes any start, so the steps back can grow. Without one, few starts will do.
        shorter = length - 1 - (tried // 4 if rules.grammars else 0)
        if (found := written.closed(length)) and found[1] not in hopeless:
            finished, text = found
            if written.obeys(finished):
                return finished
            hopeless.add(text)
            if (mended := rules.mended(text)) is None:
                blamed = token_at(rules.rejected_at(text), length, written.start)
                shorter = shorter if blamed is None else min(shorter, blamed)
            elif (found := written.closed(length, mended)) and written.obeys(found[0]):
                return found[0]
        length = shorter
    return None


def token_at(offset: int | None, length: int, start: Callable[[int], str]) -> int | None:
    """Which of `length` tokens holds the character that a rule blames, if any does."""
    if offset is None:
        return None
    index = bisect_right(range(length + 1), offset, key=lambda each: len(start(each))) - 1
    return index if 0 <= index < length else None
