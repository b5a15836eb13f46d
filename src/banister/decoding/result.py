"""What decoding returns, and the events on the way there."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Result:
    """A valid text and how it came about."""

    text: str
    """Exactly what was checked, with any `prefix` or given fragments."""
    tokens: list[int]
    """The tokens that the model wrote, without end tokens or reasoning."""
    value: Any = None
    """The parsed JSON or the Pydantic object, where the constraint is a schema."""
    passes: int = 0
    backtracks: int = 0
    exact: bool = False
    """This draw is known to follow the model's distribution given validity."""
    shortened: bool = False
    """`max_tokens` or `timeout` forced the ending."""
    fills: list[str] = field(default_factory=list)
    """For infilling, one text per hole."""
    reasoning: str = ""
    confidence: dict[str, float] = field(default_factory=dict)
    """For JSON, the model's probability of each value among the valid ones, by JSON pointer."""
    prompt_tokens: int = 0


class Event:
    """Something that a stream reports."""


@dataclass(frozen=True)
class TextEvent(Event):
    """A change to the answer, to the fill of one `hole`, or to the reasoning. Whole characters."""

    text: str
    hole: int = 0
    reasoning: bool = False


class Added(TextEvent):
    """`text` was written at the end. It may yet be withdrawn."""


class Withdrawn(TextEvent):
    """`text` was taken off the end."""


class Settled(TextEvent):
    """The next piece of added text that is final. In order, these pieces make up the result."""


@dataclass(frozen=True)
class Done(Event):
    """One draw is finished. With several draws, the next one's events follow."""

    result: Result
