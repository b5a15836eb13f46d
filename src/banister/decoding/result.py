"""What decoding returns, and the events on the way there."""

import secrets
import string
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from banister.errors import CutShort


class Withheld(Enum):
    VALUE = auto()


@dataclass(frozen=True)
class TokenLogprob:
    """A token's log-probability by the model alone: before options, and before the constraint."""

    token: int
    data: bytes
    """What it adds to the text, which need not be whole characters."""
    logprob: float
    """Minus infinity for a token that closed a shortened text without the model."""
    top: tuple["TokenLogprob", ...] = ()
    """The likeliest tokens at this place, valid or not."""


def _new_id() -> str:
    """Nine letters and digits, since Mistral's templates take no other id."""
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))


@dataclass(frozen=True)
class ToolCall:
    name: str
    text: str
    """The arguments as JSON, or the input of a custom tool. It is valid."""
    custom: bool = False
    parsed: Any = field(default=None, repr=False)
    cut: list[str] = field(default_factory=list)
    """As in a `Result`."""
    id: str = field(default_factory=_new_id, compare=False)

    @property
    def arguments(self) -> Any:
        """A dict, an instance of the tool's class, or a custom tool's input.

        Raises `CutShort` if some values are `cut`, unless the call had `allow_cut=True`.
        """
        return _unless_withheld(self.parsed, self.cut)

    def as_dict(self) -> dict[str, Any]:
        """The call as it stands in one of OpenAI's chat messages."""
        kind, key = ("custom", "input") if self.custom else ("function", "arguments")
        return {"id": self.id, "type": kind, kind: {"name": self.name, key: self.text}}


@dataclass(frozen=True, kw_only=True)
class Result:
    """A valid text and how it came about."""

    text: str
    """Exactly what was checked, with any `prefix` or given fragments."""
    tokens: list[int]
    """The tokens that the model wrote, without end tokens or reasoning."""
    parsed: Any = field(default=None, repr=False)
    """What `value` gives, or `Withheld.VALUE`."""
    passes: int = field(default=0, compare=False)
    """It depends on speculation, and so on earlier calls and on the machine."""
    backtracks: int = 0
    exact: bool = False
    """This draw is known to follow the model's distribution given validity."""
    shortened: bool = False
    """The ending was forced: the model would have written something else, or more."""
    cut: list[str] = field(default_factory=list)
    """For shortened JSON, the pointers of the values that are cut or are not the model's."""
    fills: list[str] = field(default_factory=list)
    """For infilling, one text per hole."""
    reasoning: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    """With any, `text` is what the model said before them, and no constraint's answer."""
    reasoning_tokens: int = 0
    call_tokens: int = 0
    """The tokens of the calls' arguments."""
    confidence: dict[str, float] = field(default_factory=dict, compare=False)
    """How sure the model was of each JSON value, by pointer, or under "" of any other answer."""
    valid_mass: float | None = field(default=None, compare=False)
    """An estimate of the share of the model's probability that valid answers held."""
    stop: str | None = None
    """The stop string that ended the text. It is not in `text`, but it is in `tokens`."""
    logprobs: list[TokenLogprob] = field(default_factory=list, repr=False)
    """For each token, if the call asked for `logprobs`."""
    prompt_tokens: int = 0
    cached_tokens: int = field(default=0, compare=False)
    """How many of those the back end did not have to read."""
    prompt_seconds: float = field(default=0.0, compare=False)
    """How long a left-to-right model took to read the others."""

    @property
    def value(self) -> Any:
        """The parsed JSON or Pydantic object, where the constraint is a schema.

        Raises `CutShort` if some values are `cut`, unless the call had `allow_cut=True`.
        """
        return _unless_withheld(self.parsed, self.cut)

    @property
    def completion_tokens(self) -> int:
        """What counts against `max_tokens`: the text, the reasoning and the arguments."""
        return len(self.tokens) + self.reasoning_tokens + self.call_tokens

    @property
    def message(self) -> dict[str, Any]:
        """The turn as a chat message, to add to the conversation."""
        calls = [call.as_dict() for call in self.tool_calls]
        others = {"reasoning_content": self.reasoning, "tool_calls": calls}
        present = {key: value for key, value in others.items() if value}
        return {"role": "assistant", "content": self.text, **present}


def _unless_withheld(parsed: Any, cut: Sequence[str]) -> Any:
    if parsed is Withheld.VALUE:
        raise cut_short(cut)
    return parsed


def cut_short(fields: Sequence[str]) -> CutShort:
    names = ", ".join(pointer or "the whole value" for pointer in fields[:8])
    more = f" and {len(fields) - 8} more" if len(fields) > 8 else ""
    return CutShort(
        f"the answer was cut short, so it may be wrong at {names}{more}; give it more room with "
        "max_tokens or timeout, or take it as it is with allow_cut=True"
    )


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


@dataclass(frozen=True)
class Settled(TextEvent):
    """The next piece of added text that is final. In order, these pieces make up the result."""

    logprobs: tuple[TokenLogprob, ...] = field(default=(), repr=False)
    """If the call asked for them: the next of the result's."""


@dataclass(frozen=True)
class Called(Event):
    """A tool call is finished, and final."""

    call: ToolCall


@dataclass(frozen=True)
class Done(Event):
    """One draw is finished. With several draws, the next one's events follow."""

    result: Result
