"""A left-to-right GGUF model as a back end: which tokens each pass reads, and which calls wait.

Calls are served oldest first. One that lacks room evicts what no call holds, and then takes from
younger or paused calls, which read their tokens again later. So the oldest call always goes on.
"""

import time
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from banister.backends.llama_cpp.cache import Cache, Cell
from banister.backends.llama_cpp.machine import usable_memory
from banister.backends.llama_cpp.session import BATCH, ROWS, Entry, Session
from banister.backends.llama_cpp.two_layouts import TwoLayouts
from banister.backends.llama_cpp.weights import Weights
from banister.backends.llama_cpp.worker import Worker
from banister.decoding.causal.backend import EMPTY, Backend, Contexts, Query
from banister.decoding.causal.pricing import PassTimes, worthwhile
from banister.decoding.causal.rows import DenseRow, Row
from banister.errors import LimitExceeded

_FIRST_CELLS = 1024
_MEMORY_SHARE = 0.25
_SEQUENCES = 127
# Each sequence of a recurrent network has a state of its own, of up to a hundred megabytes.
_RECURRENT_SEQUENCES = 16
# Seconds without a query, after which a call counts as paused, such as a stream that nobody reads.
_PAUSE = 1.0
_NAP = 0.005
# A call that must be repeatable reads its prompt in parts of this size, and shares only whole ones.
_PART = 128


@dataclass(eq=False)
class _Call:
    age: int
    cells: dict[int, Cell] = field(default_factory=dict)
    """By context. Some may have been evicted since."""
    held: Cell | None = None
    """Where the call has got to. This cell and those before it are not evicted."""
    branches: list[Cell] = field(default_factory=list)
    """Where its passes have ended, and so the tips that it may have left behind."""
    started: bool = False
    waits: bool = False
    seen: float = 0.0
    repeats: bool = False
    """It has a seed and began alone, so its passes must not depend on what went before."""


class LlamaBackend(Backend):
    def __init__(
        self, layouts: list[Weights], start: Sequence[int], threads: int, length: int | None
    ) -> None:
        weights, recurrent = layouts[0], layouts[0].is_recurrent
        sequences = _RECURRENT_SEQUENCES if recurrent else _SEQUENCES
        self.start, self.threads = start, threads
        self.width = 1 if recurrent else 64
        self.tokens_read = 0
        self._size, self._is_exact = weights.size, weights.is_f32
        self._calls: list[_Call] = []
        self._ages = count()
        self._times = PassTimes()
        self._parts: list[tuple[list[int], Cell]] = []
        """The latest repeatable prompt, which lies in order in the first cells."""
        self._worker = Worker()
        weakref.finalize(self, self._worker.stop)
        shape = threads, min(length or _FIRST_CELLS, _FIRST_CELLS), sequences
        self.session: Session | TwoLayouts = self._worker.open(
            lambda: TwoLayouts(layouts, *shape) if layouts[1:] else Session(weights, *shape)
        )
        self.cache = Cache(self.session, sequences, recurrent)
        self._most_cells = length or min(weights.trained_length, self._worker.run(self._affordable))
        self.max_length = min(self._most_cells, weights.trained_length)

    def cost(self, rows: int) -> float:
        return self._times.cost(rows)

    def trimmed(self, queries: Sequence[Query]) -> Sequence[Query]:
        """The guesses are chosen in `_plan`, which knows how many tokens the pass has to read."""
        return queries

    def rows(self, queries: Sequence[Query]) -> list[list[Row]]:
        return self._worker.run(partial(self._rows, queries))

    def release(self, contexts: Contexts) -> None:
        self._worker.submit(partial(self._release, contexts))

    def _affordable(self) -> int:
        """How many cells fit in the cache's share of memory, by what a second token adds."""
        sizes = []
        for position in range(2):
            self.session.read([Entry(self.start[0], position, [0], True)])
            sizes.append(self.session.bytes_in_use())
        self.session.clear()
        return int(_MEMORY_SHARE * usable_memory() / max(1, sizes[1] - sizes[0]))

    def _rows(self, queries: Sequence[Query]) -> list[list[Row]]:
        calls = [self._call(query, len(queries) == 1) for query in queries]
        try:
            planned = self._plan(queries, calls)
            if not (tokens := len(self.cache.unread)):
                time.sleep(_NAP)
                return [[] for _ in queries]
            started = time.perf_counter()
            logits = self.cache.read()
            self._times.record(tokens, time.perf_counter() - started)
            self.tokens_read += tokens
        except Exception:
            self.cache.clear()
            raise
        finally:
            for call in calls:
                call.seen = time.monotonic()
        # Calls with the same tokens get the same logits, and a row may change its own.
        return [
            [DenseRow(logits[cell].copy, self._size, query.sampling) for cell in cells]
            for query, cells in zip(queries, planned, strict=True)
        ]

    def _call(self, query: Query, alone: bool) -> _Call:
        call: _Call | None = query.contexts.cache
        if call is None:
            repeats = query.repeatable and alone and not (self._calls or self._is_exact)
            query.contexts.cache = call = _Call(next(self._ages), repeats=repeats)
            self._calls.append(call)
            if repeats:
                self._start_afresh(query.contexts.tokens(query.wanted[0])[:-1])
        call.seen = time.monotonic()
        return call

    def _start_afresh(self, prompt: list[int]) -> None:
        """Rounding depends on the passes that filled the cells, and on the order of the cells."""
        parts, self._parts = self._parts, []
        for tokens, cell in parts:
            start = _PART * len(self._parts)
            if (
                not cell.alive
                or cell.length != start + _PART
                or tokens != prompt[start : cell.length]
            ):
                break
            self._parts.append((tokens, cell))
        if not self._parts or self.cache.recurrent:
            self.cache.clear()
        for tip in list(self.cache.tips):
            self.cache.trim(tip, {self._parts[-1][1]})

    def _release(self, contexts: Contexts) -> None:
        """The call's last branch stays until its room is needed, for calls that start alike."""
        call, contexts.cache = contexts.cache, None
        if call is not None:
            self._free_branches(call, call.held)
            self._calls.remove(call)

    def _plan(self, queries: Sequence[Query], calls: list[_Call]) -> list[list[Cell]]:
        """Adds the pass's cells to the cache; for each query, those that give its rows."""
        planned: list[list[Cell]] = [[] for _ in queries]
        order = sorted(range(len(calls)), key=lambda index: calls[index].age)
        for place, index in enumerate(order := order[:ROWS]):
            query, call = queries[index], calls[index]
            self._free_branches(call, call.cells.get(query.settled), parted_only=True)
            most = BATCH - len(self.cache.unread) - (len(order) - place - 1)
            planned[index] += self._needed(query, call, most)
        served = [index for index in order if planned[index]]
        chances = [queries[index].chances for index in served]
        times = PassTimes() if len(calls) == 1 and calls[0].repeats else self._times
        counts = worthwhile(chances, len(self.cache.unread), times.cost, ROWS - len(served))
        for index, guesses in zip(served, counts, strict=True):
            query = queries[index]
            for context in query.wanted[1 : 1 + guesses]:
                if (cell := self._guessed(query.contexts, calls[index], context)) is None:
                    break
                planned[index].append(cell)
        return planned

    def _needed(self, query: Query, call: _Call, most: int) -> list[Cell]:
        """The cell of the query's first row; none if it has to wait, or has more to read first."""
        if any(each.waits and each.age < call.age and not _paused(each) for each in self._calls):
            return []
        contexts = query.contexts
        known, unread = self._locate(contexts, call, query.wanted[0])
        call.held = after = self.cache.resumable(known)
        # A recurrent network reads again as far as the fork, and keeps a checkpoint there.
        again = known.length - after.length
        for _ in range(again):
            unread.insert(0, contexts.parents[unread[0]])
        if self.cache.recurrent and after in self.cache.unread:
            return []
        call.waits = bool(unread) and not self._claim(call, after, len(unread))
        if call.waits:
            return []
        if not (call.started or call.branches):
            contexts.reused = after.length
        now = unread[: min(most, again or most, _PART if call.repeats else most)]
        call.held = cell = self._add(contexts, call, after, now)
        cell.checkpoint = self.cache.recurrent and (len(now) == again or not call.started)
        if len(now) < len(unread):
            if call.repeats and not call.started:
                self._parts.append((contexts.tokens(now[-1], _PART), cell))
            return []
        self.cache.unread[cell] = call.started = True
        return [cell]

    def _guessed(self, contexts: Contexts, call: _Call, context: int) -> Cell | None:
        after, unread = self._locate(contexts, call, context)
        if len(self.cache.unread) + len(unread) > BATCH or (
            unread and not self._make_room(after, len(unread))
        ):
            return None
        cell = self._add(contexts, call, after, unread)
        self.cache.unread[cell] = True
        return cell

    def _locate(self, contexts: Contexts, call: _Call, wanted: int) -> tuple[Cell, list[int]]:
        """The last cell on the way to a row, and the contexts to read after it."""
        unread, context = [wanted], contexts.parents[wanted]
        while context != EMPTY and not (context in call.cells and call.cells[context].alive):
            unread.append(context)
            context = contexts.parents[context]
        cell = call.cells.get(context, self.cache.root)
        while unread and (child := cell.child(contexts.last_tokens[unread[-1]])):
            # Only a token that this very pass reads can give a row.
            if len(unread) == 1 and (self.cache.recurrent or child not in self.cache.unread):
                break
            cell = call.cells[unread.pop()] = child
        return cell, unread[::-1]

    def _add(self, contexts: Contexts, call: _Call, after: Cell, unread: list[int]) -> Cell:
        if not unread:
            return after
        cells = self.cache.add(after, [contexts.last_tokens[context] for context in unread])
        call.cells.update(zip(unread, cells, strict=True))
        call.branches.append(cells[-1])
        return cells[-1]

    def _claim(self, call: _Call, after: Cell, tokens: int) -> bool:
        self._grow(tokens)
        if after.length + tokens > self.session.cells:
            raise LimitExceeded(
                f"there is memory for only {self.session.cells} tokens, and this call needs more; "
                "shorten the prompt, or lower gpu_layers"
            )
        others = (each for each in reversed(self._calls) if each.age > call.age or _paused(each))
        while not self._make_room(after, tokens):
            if (other := next(others, None)) is None:
                return False
            other.held = None
        return True

    def _make_room(self, after: Cell, tokens: int) -> bool:
        return self.cache.make_room(after, tokens, self._held() | {after}, self.session.cells)

    def _grow(self, tokens: int) -> None:
        """A full cache grows if the calls hold nearly all of it, which leaves none for others."""
        cells = self.session.cells
        if self.cache.used + tokens <= cells or cells >= self._most_cells:
            return
        live: set[Cell] = set()
        for cell in self._held():
            while cell not in live:
                live.add(cell)
                cell = cell.parent
        needed = len(live) + tokens
        larger = min(self._most_cells, 3 * max(needed, cells) // 2)
        if 4 * needed > 3 * cells and not self.session.resize(larger):
            self._most_cells = cells

    def _held(self) -> set[Cell]:
        return {call.held for call in self._calls if call.held is not None}

    def _free_branches(self, call: _Call, kept: Cell | None, parted_only: bool = False) -> None:
        """Frees the call's branches but for `kept`, or only those that part from it."""
        tips = [cell for cell in call.branches if cell in self.cache.tips and not cell.checkpoint]
        call.branches = []
        for tip in tips:
            if parted_only and (kept is None or _descends(tip, kept)):
                call.branches.append(tip)
            elif tip in self.cache.tips:
                self.cache.trim(tip, self._held() | {kept or self.cache.root})


def _paused(call: _Call) -> bool:
    return time.monotonic() - call.seen > _PAUSE


def _descends(cell: Cell, ancestor: Cell) -> bool:
    while cell.length > ancestor.length:
        cell = cell.parent
    return cell is ancestor
