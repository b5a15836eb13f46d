"""Where a walk is heading, for a back end that writes ahead along the masks."""

from collections.abc import Callable
from typing import NamedTuple

from banister.engine.masks.token_sets import TokenSet
from banister.engine.rules import Rules

# How many of a node's likeliest tokens are listed at a time.
LISTED = 12


class Course(NamedTuple):
    """Only a forecast: a row must be right whatever mask it is asked about."""

    rules: tuple[Rules, ...]
    reserved: frozenset[int]
    """The tokens that the rules name."""
    allowed: TokenSet
    """The mask of the row that is wanted now."""
    text: Callable[[], bytes]
    """What the rules have read."""
    pending: bytes
    """Given bytes that the model writes again before its own."""
    left: int
    """How many more tokens the text may take."""
