"""The late rules of inner grammars, applied to just the stretches of a text that they derive.

The engine builds no parse trees, so the stretches are found by running the parsers side by side.
In the outer rules each such part is one symbol, `stand_in(i)`. Wherever that can be read, a thread
reads on in part i's own parser, and returns to the state after the symbol when the part accepts.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from banister.deadlines import check_deadline
from banister.engine.earley.states import NO_STATE
from banister.engine.parser import parser_for
from banister.engine.rules import Rules
from banister.engine.vocabulary import Vocabulary

# No UTF-8 text has this byte.
_OPENER = b"\xfe"
_OUTSIDE = -1
# The check is asked about each longer text in turn, and goes on from one of this many earlier ones.
_CHECKPOINTS = 32


def stand_in(part: int) -> bytes:
    return b"%b%d%b" % (_OPENER, part, _OPENER)


class _Fault(NamedTuple):
    part: int
    text: bytes
    objection: str


class _Thread(NamedTuple):
    outer: int
    faults: tuple[_Fault, ...] = ()
    # Within a part: which one, its parser's state, its offset in the text, its watch's position.
    part: int = _OUTSIDE
    state: int = NO_STATE
    offset: int = 0
    watched: Any = None


class _Scanner:
    """Holds the parsers whose states the threads are in.

    Given the whole `text`, its methods run the parts' checks; given None, their watches.
    """

    def __init__(self, outer: Rules, parts: Sequence[Rules]) -> None:
        self.outer = parser_for(outer)
        self.parts = list(map(parser_for, parts))
        self._openings: dict[int, list[tuple[int, int]]] = {}
        self._checkpoints: deque[tuple[bytes, list[_Thread]]] = deque(maxlen=_CHECKPOINTS)

    def faults(self, text: bytes) -> Sequence[_Fault] | None:
        """The faults of the parse that has the fewest; None if there is no parse."""
        earlier = [each for each in list(self._checkpoints) if text.startswith(each[0])]
        known, threads = max(earlier or [(b"", self.begin(text))], key=lambda each: len(each[0]))
        threads = self.read(threads, text[len(known) :], len(known), text)
        self._checkpoints.append((text, threads))
        ended = [t for t in threads if t.part == _OUTSIDE and self.outer.is_accepting(t.outer)]
        return min((thread.faults for thread in ended), key=len, default=None)

    def begin(self, text: bytes | None) -> list[_Thread]:
        return self._closed([_Thread(self.outer.start)], 0, text)

    def read(
        self, threads: list[_Thread], data: bytes, at: int, text: bytes | None
    ) -> list[_Thread]:
        for index in range(len(data)):
            check_deadline()
            moved = (
                self._moved(thread, data[index : index + 1], text is None) for thread in threads
            )
            threads = self._closed(list(filter(None, moved)), at + index + 1, text)
        return threads

    def _moved(self, thread: _Thread, byte: bytes, watches: bool) -> _Thread | None:
        outer, faults, part, state, offset, watched = thread
        if part == _OUTSIDE:
            outer = self.outer.read(outer, byte)
            return None if outer == NO_STATE else _Thread(outer, faults)
        parser = self.parts[part]
        if (state := parser.read(state, byte)) == NO_STATE:
            return None
        if watches and parser.watch and (watched := parser.watch.after(watched, byte)) is None:
            return None
        return _Thread(outer, faults, part, state, offset, watched)

    def _closed(self, pending: list[_Thread], at: int, text: bytes | None) -> list[_Thread]:
        """With the threads that enter or leave a part at this offset."""
        best: dict[object, _Thread] = {}
        while pending:
            thread = pending.pop()
            key = thread.outer, thread.part, thread.state, thread.offset
            if key in best and len(best[key].faults) <= len(thread.faults):
                continue
            best[key] = thread
            if thread.part == _OUTSIDE:
                for part, outer in self._opened(thread.outer):
                    parser = self.parts[part]
                    watched = parser.watch and parser.watch.start
                    pending.append(_Thread(outer, thread.faults, part, parser.start, at, watched))
            elif self.parts[thread.part].is_accepting(thread.state):
                faults, own = thread.faults, (text or b"")[thread.offset : at]
                if text is not None and (objection := self.parts[thread.part].objection(own)):
                    faults += (_Fault(thread.part, own, objection),)
                pending.append(_Thread(thread.outer, faults))
        return list(best.values())

    def _opened(self, state: int) -> list[tuple[int, int]]:
        """The parts that can start here, each with the outer state after it."""
        if state not in self._openings:
            parts = range(len(self.parts) * (self.outer.read(state, _OPENER) != NO_STATE))
            after = [(part, self.outer.read(state, stand_in(part))) for part in parts]
            self._openings[state] = [each for each in after if each[1] != NO_STATE]
        return self._openings[state]


# With how many bytes were read.
Position = tuple[_Scanner, list[_Thread], int]


@dataclass(frozen=True, eq=False)
class LateRules:
    """The check, the hints and the watch of rules that are `outer` with `parts` put in."""

    outer: Rules
    """Not shared with another, since its parser holds the scanner."""
    parts: Sequence[Rules]

    def imposed_on(self, rules: Rules) -> Rules:
        watch = self if any(part.watch for part in self.parts) else None
        hints = self.hints if any(part.hints for part in self.parts) else None
        return replace(rules, check=self, watch=watch, hints=hints)

    def __call__(self, text: str) -> str | None:
        faults = self._scanner().faults(text.encode(errors="surrogateescape"))
        if faults is None:
            return "the text cannot be cut into the parts of its grammar"
        return faults[0].objection if faults else None

    def hints(self, text: str) -> list[str]:
        scanner = self._scanner()
        faults = scanner.faults(text.encode(errors="surrogateescape")) or ()
        return [
            hint.decode() for each in faults for hint in scanner.parts[each.part].hints(each.text)
        ]

    @property
    def start(self) -> Position:
        scanner = self._scanner()
        return scanner, scanner.begin(None), 0

    def after(self, position: Position, data: bytes) -> Position | None:
        scanner, threads, offset = position
        threads = scanner.read(threads, data, offset, None)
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

    def _scanner(self) -> _Scanner:
        # Kept with the parser, so that it goes when the parser's workspace does.
        cache = parser_for(self.outer).cache
        if _Scanner not in cache:
            cache[_Scanner] = _Scanner(self.outer, self.parts)
        scanner: _Scanner = cache[_Scanner]
        return scanner
