"""Notices a fill that makes a text valid by commenting out given code."""

from collections.abc import Sequence

from banister.engine.matcher import Matcher

in_comment = Matcher.in_comment


def first_swallowing(start: Matcher, fills: Sequence[bytes], later: Sequence[bytes]) -> int | None:
    """The first hole that opens a comment over the fragment after it. `start` is at hole 0."""
    return min(start.hiding_holes(fills, later), default=None)
