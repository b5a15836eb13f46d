"""One call's work, and the protocol of the decoders that do it."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from banister.deadlines import Deadline
from banister.decoding.constraint import AllOf
from banister.decoding.options import Options
from banister.decoding.prompts import Prompter
from banister.decoding.result import Event, Withheld
from banister.engine.masks.token_sets import TokenSet

OptionsT = TypeVar("OptionsT", bound=Options)

T = TypeVar("T")

# Work yields an `Event` to report it, or anything else to ask for a forward pass, and then gives a
# T. A pass's answer is sent back in; if the pass fails, its error is thrown in.
Work = Generator[Any, Any, T]
Steps = Work[None]

# The context of a model that states no length.
UNLIMITED = 1 << 30


def relay(work: Steps, change: Callable[[Any], Iterable[Event]]) -> Steps:
    """`work`, with each of its events replaced by what `change` makes of it."""
    answer = None
    with closing(work):
        while True:
            try:
                step = work.send(answer)
            except StopIteration:
                return
            if isinstance(step, Event):
                answer = None
                yield from change(step)
            else:
                answer = yield step


@dataclass(frozen=True)
class Task(Generic[OptionsT]):
    prompt: list[int]
    """Token ids, through the chat template. For infilling, the instruction alone, or empty."""
    constraint: AllOf
    """With the `check` option as its last rule."""
    options: OptionsT
    fragments: tuple[str, ...] | None = None
    """For infilling, the given texts around the holes."""
    draws: int = 1
    """How many `Done` events the decoder owes."""
    open_ended: bool = False
    """The prompt is plain text that the answer continues, and so may end mid-word."""
    streams: bool = True
    """False if nobody reads the events but `Done`, so that a decoder may leave them out."""
    deadline: Deadline = field(default_factory=Deadline)
    spelled: Mapping[int, str] = field(default_factory=dict)
    """For free text, the special tokens that may stand in it, with the name that each adds."""
    source: str | None = None
    """The words that the text's values should come from, if that is not the whole prompt."""
    embedded: bool = False
    """The text is a JSON object that markup will follow, so the model writes no end token."""

    def out_of_time(self) -> bool:
        """Whether `timeout` has passed. Raises if the caller has cancelled."""
        return self.deadline.has_passed()

    @property
    def may_close(self) -> bool:
        """Whether an ending that the model did not write may be put to the constraint."""
        return self.options.allow_cut or not self.constraint.runs_functions

    def parse(self, text: str, cut: Sequence[str] = ()) -> Any:
        """`Result.parsed` for a valid text whose `cut` values are in doubt."""
        if cut and not self.options.allow_cut:
            return Withheld.VALUE
        return self.constraint.value_of(text)


@dataclass(frozen=True)
class Overrun(Event):
    """What the model's last token held beyond the end of an embedded text."""

    text: str


class Drawn(NamedTuple):
    token: int | None = None
    """None if no allowed token has a chance, or the time is up."""
    logprob: float = 0.0
    passes: int = 0


class Writer(Protocol):
    """Works on the pieces of one call, so that what the model has read serves them all."""

    def decode(self, task: Task[Any]) -> Steps:
        """The steps of one piece."""

    def draw(
        self, tokens: Sequence[int], allowed: TokenSet, uniform: float | None, ahead: Sequence[int]
    ) -> Work[Drawn]:
        """An allowed token after `tokens`.

        It is drawn by `uniform`, or else the likeliest. `ahead` is a guess at what will follow.
        """

    def room(self, used: int) -> int:
        """How many tokens the model can read after `used`; negative if those are too many."""


class Decoder(Protocol):
    """An order of writing: left to right, or by diffusion."""

    prompter: Prompter
    options_type: type[Options]

    def decode(self, task: Task[Any]) -> Steps:
        """The steps of one task, with a `Done` event for each draw."""

    def writer(self, task: Task[Any]) -> AbstractContextManager[Writer]:
        """For a task that is written in pieces."""

    def score(self, task: Task[Any], answers: Sequence[str]) -> Work[list[float]]:
        """The log-probability of each of `answers` as the whole answer."""

    def forward(self, queries: Sequence[Any]) -> Sequence[Any]:
        """Answers what that work yielded, in order. Never runs on two threads at once."""
