"""Notices a fill that makes a text valid by commenting out given code.

No comment syntax is listed here. A place lies in a comment when the grammar takes nonsense there,
quotes included.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from banister.engine.matcher import Matcher

_NONSENSE = tuple(quote + b" ) ] } @ ? $ (" for quote in (b"", b'"', b"'", b"`"))


def in_comment(matcher: "Matcher") -> bool:
    return all(matcher.fork().advance_bytes(nonsense) for nonsense in _NONSENSE)


def first_swallowing(
    start: "Matcher", fills: Sequence[bytes], later: Sequence[bytes]
) -> int | None:
    """The first hole that opens a comment over the fragment after it. `start` is at hole 0."""
    matcher = start.fork()
    for hole, (fill, fragment) in enumerate(zip(fills, later, strict=True)):
        was_code = not in_comment(matcher)
        code = fragment.lstrip()
        matcher.advance_bytes(fill + fragment[: len(fragment) - len(code)])
        if was_code and code and in_comment(matcher):
            return hole
        matcher.advance_bytes(code)
    return None
