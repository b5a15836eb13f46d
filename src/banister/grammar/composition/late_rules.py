"""The late rules of inner grammars, applied to just the stretches of a text that they derive.

The engine builds no parse trees, so the stretches are found by running the parsers side by side.
In the outer rules each such part is one symbol, `stand_in(i)`. Wherever that can be read, a thread
reads on in part i's own parser, and returns to the state after the symbol when the part accepts.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from banister.engine.earley.states import NO_STATE
from banister.engine.parser import parser_for
from banister.engine.rules import Rules
from banister.engine.vocabulary import Vocabulary

# No UTF-8 text has this byte.
_OPENER = b"\xfe"
_OUTSIDE = -1
# The check is asked about each longer text in turn, and goes on from one of this many earlier ones.
_CHECKPOINTS = 128


def stand_in(part: int) -> bytes:
    return b"%b%d%b" % (_OPENER, part, _OPENER)


class _Span(NamedTuple):
    part: int
    start: int
    end: int
    objection: str | None


class _Thread(NamedTuple):
    outer: int
    spans: tuple[_Span, ...] = ()
    # Within a part: which one, its parser's state, its offset in the text, its watch's position.
    part: int = _OUTSIDE
    state: int = NO_STATE
    offset: int = 0
    watched: Any = None

    @property
    def faults(self) -> list[_Span]:
        return [span for span in self.spans if span.objection]


class _Scanner:
    """Holds the parsers whose states the threads are in.

    Given the whole `text`, it runs the parts' checks and notes their spans; without, their watches.
    """

    def __init__(self, outer: Rules, parts: Sequence[Rules], text: bytes | None = None) -> None:
        self.outer = parser_for(outer)
        self._part = cache(lambda part: parser_for(parts[part]))
        self._count = len(parts)
        self._text = text
        self._openings: dict[int, list[tuple[int, int]]] = {}

    def begin(self) -> list[_Thread]:
        return self._closed([_Thread(self.outer.start)], 0)

    def resume(self, thread: _Thread, known: bytes) -> _Thread:
        """Another scanner's thread after `known`, in the states of this one's parsers."""
        pieces, done = [], 0
        for part, start, end, _ in thread.spans:
            pieces += [known[done:start], stand_in(part)]
            done = end
        if thread.part == _OUTSIDE:
            pieces.append(known[done:])
        else:
            pieces += [known[done : thread.offset], stand_in(thread.part)]
            parser = self._part(thread.part)
            thread = thread._replace(state=parser.read(parser.start, known[thread.offset :]))
        return thread._replace(outer=self.outer.read(self.outer.start, b"".join(pieces)))

    def read(self, threads: list[_Thread], data: bytes, offset: int) -> list[_Thread]:
        for index in range(len(data)):
            moved = (self._moved(thread, data[index : index + 1]) for thread in threads)
            threads = self._closed(list(filter(None, moved)), offset + index + 1)
        return threads

    def _moved(self, thread: _Thread, byte: bytes) -> _Thread | None:
        outer, spans, part, state, offset, watched = thread
        if part == _OUTSIDE:
            outer = self.outer.read(outer, byte)
            return None if outer == NO_STATE else _Thread(outer, spans)
        parser = self._part(part)
        if (state := parser.read(state, byte)) == NO_STATE:
            return None
        watch = parser.watch if self._text is None else None
        if watch and (watched := watch.after(watched, byte)) is None:
            return None
        return _Thread(outer, spans, part, state, offset, watched)

    def _closed(self, pending: list[_Thread], at: int) -> list[_Thread]:
        """With the threads that enter or leave a part at this offset."""
        best: dict[object, _Thread] = {}
        while pending:
            outer, spans, part, state, offset, _ = thread = pending.pop()
            key = outer, part, state, offset
            if key in best and len(best[key].faults) <= len(thread.faults):
                continue
            best[key] = thread
            if part == _OUTSIDE:
                for opened, after in self._opened(outer):
                    parser = self._part(opened)
                    watched = parser.watch.start if parser.watch and self._text is None else None
                    pending.append(_Thread(after, spans, opened, parser.start, at, watched))
            elif (parser := self._part(part)).is_accepting(state):
                if self._text is not None:
                    spans += (_Span(part, offset, at, parser.objection(self._text[offset:at])),)
                pending.append(_Thread(outer, spans))
        return list(best.values())

    def _opened(self, state: int) -> list[tuple[int, int]]:
        """The parts that can start here, each with the outer state after it."""
        if state not in self._openings:
            parts = range(self._count if self.outer.read(state, _OPENER) != NO_STATE else 0)
            after = [(part, self.outer.read(state, stand_in(part))) for part in parts]
            self._openings[state] = [each for each in after if each[1] != NO_STATE]
        return self._openings[state]


# With how many bytes were read.
Position = tuple[_Scanner, list[_Thread], int]


class LateRules:
    """The check, the hints and the watch of rules that are `outer` with `parts` put in."""

    def __init__(self, outer: Rules, parts: Sequence[Rules]) -> None:
        self.outer = outer
        self.parts = parts
        self._checkpoints: deque[tuple[bytes, list[_Thread]]] = deque(maxlen=_CHECKPOINTS)

    def __reduce__(self) -> tuple[Any, ...]:
        return LateRules, (self.outer, self.parts)

    def imposed_on(self, rules: Rules) -> Rules:
        watch = self if any(part.watch for part in self.parts) else None
        hints = self.hints if any(part.hints for part in self.parts) else None
        return replace(rules, check=self, watch=watch, hints=hints)

    def __call__(self, text: str) -> str | None:
        faults = self._faults(text.encode(errors="surrogateescape"))
        if faults is None:
            return "the text cannot be cut into the parts of its grammar"
        return faults[0].objection if faults else None

    def hints(self, text: str) -> list[str]:
        data = text.encode(errors="surrogateescape")
        return [
            hint.decode()
            for part, start, end, _ in self._faults(data) or ()
            for hint in parser_for(self.parts[part]).hints(data[start:end])
        ]

    def _faults(self, text: bytes) -> list[_Span] | None:
        """Those of the parse that has the fewest; None if there is no parse."""
        scanner = _Scanner(self.outer, self.parts, text)
        if earlier := [each for each in self._checkpoints.copy() if text.startswith(each[0])]:
            known, threads = max(earlier, key=lambda each: len(each[0]))
            threads = [scanner.resume(thread, known) for thread in threads]
        else:
            known, threads = b"", scanner.begin()
        threads = scanner.read(threads, text[len(known) :], len(known))
        self._checkpoints.append((text, threads))
        ended = (t for t in threads if t.part == _OUTSIDE and scanner.outer.is_accepting(t.outer))
        return min((thread.faults for thread in ended), key=len, default=None)

    @property
    def start(self) -> Position:
        scanner = _Scanner(self.outer, self.parts)
        return scanner, scanner.begin(), 0

    def after(self, position: Position, data: bytes) -> Position | None:
        scanner, threads, offset = position
        threads = scanner.read(threads, data, offset)
        return (scanner, threads, offset + len(data)) if threads else None

    def barrier(self, vocabulary: Vocabulary) -> Callable[[Position], Iterable[int]]:
        barriers = [part.watch and part.watch.barrier(vocabulary) for part in self.parts]

        def barred(position: Position) -> Iterable[int]:
            doubtful: set[int] = set()
            for thread in position[1]:
                if thread.part != _OUTSIDE and (barrier := barriers[thread.part]):
                    doubtful.update(barrier(thread.watched))
            return [t for t in doubtful if self.after(position, vocabulary.join([t])) is None]

        return barred

    def verdict(self, position: Position) -> None:
        return None
