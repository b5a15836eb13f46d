"""How hard a search tries, and what it answers when it finds no filling."""

import enum
import os
from typing import NamedTuple

from banister.engine.runtime.heap import FAR
from banister.engine.search import chart
from banister.engine.search.layout import Comments, Relax
from banister.errors import LimitExceeded


class Effort(NamedTuple):
    """How hard to search, and for what.

    A terminal that a filling has written in swallows the given punctuation that it goes on over.
    Making that dear, or limiting it, keeps given code out of most new comments and strings.
    """

    work: int
    swallow_price: int = 2
    swallow_limit: int = FAR
    focus: int = FAR  # The number of the gap near which the difficulty is known to lie.
    relax: int = Relax.NONE
    suspects: int = 0
    comments: int = Comments.ALLOWED
    beam: int = 0  # How many choices of a bag's members are kept side by side; 0 for all.


class Verdict(enum.Enum):
    IMPOSSIBLE = chart.IMPOSSIBLE
    UNDECIDED = chart.UNDECIDED


def work_limit() -> int:
    """The most chart entries that one question may try."""
    return int(os.environ.get("BANISTER_WORK_LIMIT", 5_000_000))


def out_of_work(question: str) -> LimitExceeded:
    return LimitExceeded(
        f"could not decide {question} within the work limit of {work_limit():,}; "
        "raise it with BANISTER_WORK_LIMIT, and if need be BANISTER_MEMORY_MB too"
    )
