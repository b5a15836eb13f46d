"""Limits on the patterns and grammars that users bring. Assign to one to raise it."""

from collections.abc import Iterator
from contextlib import contextmanager

from banister.deadlines import check_deadline
from banister.errors import LimitExceeded

MAX_PATTERN_LENGTH = 200_000
MAX_GRAMMAR_LENGTH = 2_000_000
MAX_CHOICES_LENGTH = 5_000_000
MAX_NESTING = 100
MAX_AUTOMATON_STEPS = 400_000
MAX_AUTOMATON_EDGES = 2_000_000
MAX_TEMPLATE_NODES = 100_000
MAX_RULE_COPIES = 100_000
MAX_SCHEMA_DEPTH = 250
MAX_SUBSCHEMAS = 50_000
MAX_NUMBER_DIGITS = 400
MAX_PASSAGE_LENGTH = 300_000


def enforce(limit: str, amount: int, problem: str) -> None:
    """Raise LimitExceeded if `amount` is past the limit of this name.

    What has a limit can take long, so this also checks the call's deadline.
    """
    check_deadline()
    allowed: int = globals()[limit]
    if amount > allowed:
        raise LimitExceeded(
            f"{problem}: the limit is {allowed:,}; to raise it, set {__name__}.{limit}"
        )


@contextmanager
def bounded_depth(subject: str) -> Iterator[None]:
    """Report a full call stack as a limit. Parsers from libraries overflow before we can count."""
    try:
        yield
    except RecursionError:
        raise LimitExceeded(
            f"{subject} is nested too deeply: the limit is {MAX_NESTING} levels; to raise it, set "
            f"{__name__}.MAX_NESTING and call sys.setrecursionlimit"
        ) from None
