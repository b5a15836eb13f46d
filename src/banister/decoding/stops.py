"""Stop strings: a text ends before the first one at which it is valid. Others are ordinary text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

from banister.decoding.options import BadArgument
from banister.decoding.result import Added, Done, Event, Result, Settled, TokenLogprob, Withdrawn
from banister.decoding.task import Steps, Task, relay
from banister.engine.parser import parser_for
from banister.engine.rules import Rules
from banister.engine.vocabulary import Vocabulary


class Stop(NamedTuple):
    start: int
    end: int


def first_stop(
    stops: Sequence[bytes],
    data: bytes | bytearray,
    seen: int,
    least: int,
    is_valid: Callable[[int], bool],
) -> Stop | None:
    """The stop string that is complete first, of those that start where the text may end.

    It starts at `least` or later, and ends after the `seen` bytes that were searched before.
    """
    found = []
    for stop in stops:
        start = max(least, seen - len(stop) + 1) - 1
        while (start := data.find(stop, start + 1)) >= 0:
            found.append((start + len(stop), start))
    return next((Stop(start, end) for end, start in sorted(found) if is_valid(start)), None)


def cut_at_stops(
    decode: Callable[[Task[Any]], Steps],
    task: Task[Any],
    vocabulary: Vocabulary,
    checked: Sequence[str] | None = None,
) -> Steps:
    """The steps of `task`, with each draw's events and result cut at its stop string.

    `checked` stands for the task's fragments before the constraint.
    """
    if not task.options.stops:
        return decode(task)
    if task.fragments is not None and len(task.fragments) != 2:
        raise BadArgument("stop goes with one hole only")
    cutter = _Cutter(task, task.constraint.vocabulary_for(vocabulary), checked or task.fragments)
    return relay(decode(replace(task, streams=True)), cutter.changed)


class _Reading:
    """A grammar's place in a growing text, so that no stop string has it read from the start."""

    def __init__(self, rules: Rules, before: str, after: str) -> None:
        self._parser, self._after = parser_for(rules), after.encode()
        self._start = self._parser.read(self._parser.start, before.encode())
        self.restart()

    def restart(self) -> None:
        self._at, self._state = 0, self._start

    def may_end(self, data: bytearray, length: int, least: int) -> bool:
        """Whether the rules derive the first `length` bytes. No later length is below `least`."""
        read = self._parser.read
        if least > self._at:
            self._at, self._state = least, read(self._state, bytes(data[self._at : least]))
        rest = bytes(data[self._at : length]) + self._after
        return self._parser.is_accepting(read(self._state, rest))


class _Cutter:
    """Holds back settled text for as long as it may be the start of a stop string."""

    def __init__(
        self, task: Task[Any], vocabulary: Vocabulary, checked: Sequence[str] | None
    ) -> None:
        self._task = task
        self._checked = checked
        self._vocabulary = vocabulary
        self._stops = task.options.stops
        self._longest = max(map(len, self._stops))
        self._lead = len(task.options.prefix.encode())
        around = checked or ("", "")
        self._readings = [_Reading(each.rules, *around) for each in task.constraint.grammars]
        self._start_draw()

    def _start_draw(self) -> None:
        self._added = ""
        self._settled = bytearray()
        self._sent = 0
        self._scored = self._lead
        self._stop: Stop | None = None
        for reading in self._readings:
            reading.restart()

    def changed(self, event: Event) -> Iterator[Event]:
        match event:
            case Added(reasoning=False):
                self._added += event.text
                yield event
            case Withdrawn(reasoning=False):
                self._added = self._added.removesuffix(event.text)
                yield event
            case Settled(reasoning=False):
                if self._stop is None:
                    yield from self._settle(event)
            case Done():
                yield from self._finish(event.result)
                self._start_draw()
            case _:
                yield event

    def _settle(self, event: Settled) -> Iterator[Settled]:
        seen = len(self._settled)
        self._settled += event.text.encode()
        self._stop = first_stop(self._stops, self._settled, seen, self._lead, self._is_valid)
        scores = event.logprobs
        if self._stop is not None:
            scores = scores[: _starting_within(self._stop.end - self._scored, _sizes(scores))]
        self._scored += sum(_sizes(scores))
        yield from self._send(self._stop.start if self._stop else self._first_doubt(), scores)

    def _first_doubt(self) -> int:
        data = self._settled
        starts = range(max(self._lead, len(data) - self._longest), len(data))
        doubts = (at for at in starts for stop in self._stops if stop[:-1].startswith(data[at:]))
        return next(doubts, len(data))

    def _send(self, end: int, scores: Sequence[TokenLogprob] = ()) -> Iterator[Settled]:
        text, self._sent = self._settled[self._sent : end].decode(), max(end, self._sent)
        if text or scores:
            yield Settled(text, logprobs=tuple(scores))

    def _finish(self, result: Result) -> Iterator[Event]:
        if self._stop is None:
            yield from self._send(len(self._settled))
            yield Done(result)
            return
        start, end = self._stop
        kept, text = self._settled[:start].decode(), self._whole(start, self._task.fragments)
        if withdrawn := self._added[len(kept) :]:
            yield Withdrawn(withdrawn)
        if text != result.text:  # The decoder wrote on past the stop string.
            is_free = not (self._task.constraint.grammars or self._task.constraint.rules)
            sizes = [len(self._vocabulary.spell([token])) for token in result.tokens]
            scored = _starting_within(end - self._lead, _sizes(result.logprobs))
            result = replace(
                result,
                text=text,
                tokens=result.tokens[: _starting_within(end - self._lead, sizes)],
                logprobs=result.logprobs[:scored],
                parsed=self._task.parse(text, result.cut),
                fills=[kept] if self._task.fragments else [],
                exact=result.exact and is_free,
                shortened=result.shortened and not is_free,
            )
        yield Done(replace(result, stop=self._settled[start:end].decode()))

    def _is_valid(self, length: int) -> bool:
        least = length - self._longest  # Stop strings are tried in the order of their ends.
        may_end = all(each.may_end(self._settled, length, least) for each in self._readings)
        return may_end and self._task.constraint.accepts(self._whole(length, self._checked))

    def _whole(self, length: int, fragments: Sequence[str] | None) -> str:
        before, after = fragments or ("", "")
        return before + self._settled[:length].decode() + after


def _sizes(scores: Sequence[TokenLogprob]) -> list[int]:
    return [len(each.data) for each in scores]


def _starting_within(length: int, sizes: Sequence[int]) -> int:
    """How many tokens of these sizes start within the first `length` bytes."""
    return sum(start < length for start in accumulate(sizes[:-1], initial=0))
