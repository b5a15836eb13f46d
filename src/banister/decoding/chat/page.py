"""The tokens of one turn so far, and the ways to add to them."""

import math
import random
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from banister.decoding.chat.template import Template
from banister.decoding.constraint import AllOf
from banister.decoding.result import Added, Done, Event, Result, Settled, TextEvent, TokenLogprob
from banister.decoding.stops import cut_at_stops
from banister.decoding.task import Overrun, Task, Work, Writer, relay
from banister.engine.masks.token_sets import TokenSet

# The most blank tokens that may stand before a marker.
_BLANKS = 4
# How many tokens at a join may be cut anew.
_JOIN = 4


class Page:
    """Only what the model writes for the caller counts against the budget; markup does not."""

    def __init__(
        self,
        task: Task[Any],
        template: Template,
        writers: Callable[[bool], Writer],
        rng: random.Random,
    ) -> None:
        self.tokens = list(task.prompt)
        self.spent = 0
        self.passes = 0
        self.chance = 1.0
        """The model's probability of the markup that it has picked since the last `peek` began."""
        self.is_cut_off = False
        """The time or the context ran out before the model could pick some markup."""
        self.pieces: list[Result] = []
        self._task = task
        self._template = template
        self._vocabulary = template.prompter.vocabulary
        self._writers = writers
        self._writer = writers(False)
        self._rng = rng
        self._fixed = len(self.tokens)

    @property
    def room(self) -> int:
        """How many more tokens the model's context holds."""
        return max(0, self._writer.room(len(self.tokens)))

    @property
    def overflows(self) -> bool:
        """Whether the model cannot read all of the page."""
        return self._writer.room(len(self.tokens)) < 0

    @property
    def left(self) -> int:
        """How many more tokens the model may write."""
        options = self._task.options
        budget = options.token_limit if options.max_tokens is None else options.max_tokens
        return self.room if budget is None else max(0, min(self.room, budget - self.spent))

    def restart(self, tokens: Sequence[int], aside: bool = False) -> None:
        """`aside` is for another prompt. Its own writer keeps the first in the model's cache."""
        self._writer = self._writers(aside)
        self.tokens, self._fixed = list(tokens), len(tokens)

    def add(self, markup: str) -> None:
        """It costs no pass: the model reads it along with whatever it is asked next."""
        start, ending = self._join()
        self.tokens[start:] = self._template.encode(ending + markup)

    def choose(self, branches: Collection[str]) -> Work[str]:
        """Adds the one of these pieces of markup that the model picks. Only a fork costs a pass."""
        start, ending = self._join()
        ways = {branch: self._template.encode(ending + branch) for branch in branches}
        depth = 0
        while len(ways) > 1 and all(len(way) > depth for way in ways.values()):
            first = next(iter(ways.values()))
            token: int | None = first[depth]
            if len(forks := {way[depth] for way in ways.values()}) > 1:
                context = self.tokens[:start] + first[:depth]
                token = yield from self._draw(context, self._set_of(forks))
            token = first[depth] if token is None else token
            ways = {branch: way for branch, way in ways.items() if way[depth] == token}
            depth += 1
        branch = min(ways, key=len)
        self.tokens[start:] = ways[branch]
        return branch

    def peek(
        self, markers: Collection[str], rivals: TokenSet | None = None, spaced: bool = False
    ) -> Work[str | None]:
        """The longest marker that the model would write next, blanks aside, or None for no marker.

        `rivals` are the other tokens that it may start with; by default any. The line breaks that
        it starts with are added if a marker follows, or if the place is `spaced`.
        """
        encode, markup = self._template.encode, "".join(markers)
        alive = {unspaced(marker.encode()): marker for marker in markers}
        anything = TokenSet.from_flags(np.ones(len(self._vocabulary), np.bool_))
        first = anything if rivals is None else rivals.copy()
        first.add(token for text in (*markers, "\n", "\n\n") for token in encode(text)[:1])
        drawn: list[int] = []
        breaks, seen, found, self.chance = 0, b"", None, 1.0
        while (alive or not found) and len(drawn) < len(seen) + _BLANKS:
            # Once a marker is under way, its other tokens are a good guess.
            way = encode(next(iter(alive.values()))) if seen else []
            ahead = way[len(drawn) - breaks : -1]
            token = yield from self._draw(self.tokens + drawn, anything if seen else first, ahead)
            if token is None or not (data := self._template.spell([token], markup)):
                break
            breaks += breaks == len(drawn) and not data.strip(b"\n")
            drawn.append(token)
            seen += unspaced(data)
            found = alive.get(max(filter(seen.startswith, alive), key=len, default=b""), found)
            alive = {key: alive[key] for key in alive if key.startswith(seen) and key != seen}
            if not alive and breaks < len(drawn):
                break
        if found or spaced:
            self.tokens += drawn[:breaks]
        return found

    def answer(self, constraint: AllOf, *, told: bool = True) -> Work[Result]:
        """A text that ends the turn. Unless the caller is `told` of it, it has no events."""
        task = self._piece(constraint, self.left, is_answer=told)
        result = yield from self._write(task, lambda event: [event] * told)
        self.spent += len(result.tokens)
        return result

    def arguments(self, constraint: AllOf, source: str | None) -> Work[tuple[Result, str]]:
        """Adds a JSON object. Also gives what the model's last token held beyond its end."""
        overruns: list[str] = []

        def note(event: Event) -> list[Event]:
            overruns.extend([event.text] if isinstance(event, Overrun) else [])
            return []

        task = replace(
            self._piece(constraint, self.left), source=source, embedded=True, streams=False
        )
        result = yield from self._write(task, note)
        self.tokens += result.tokens
        self.spent += len(result.tokens)
        return result, "".join(overruns)

    def text(
        self,
        markers: Sequence[str],
        budget: int,
        kind: Literal["answer", "reasoning", "markup"],
        within: Sequence[str] = (),
    ) -> Work[tuple[Result, str | None]]:
        """Adds free text up to one of the markers, and gives that marker too, without adding it.

        The special tokens `within` may occur in it. The line breaks next to markup are left out of
        the result. The caller is not told of markup.
        """
        task = self._piece(AllOf(), budget, is_answer=kind == "answer")
        stop = [*markers, *(each.decode() for each in task.options.stops)]
        spelled = self._template.special("".join([*markers, *within]))
        task = replace(task, options=replace(task.options, stop=stop), spelled=spelled)
        trimmer = _Trimmer(kind == "reasoning")
        told = self._task.streams and kind != "markup"
        result = yield from self._write(task, lambda event: trimmer.changed(event) * told)
        marker = result.stop if result.stop in markers else None
        text, tokens = result.text, result.tokens
        if marker:
            tokens = self._template.encode(text) if within else self._spelling(text, tokens)
            result = replace(result, tokens=tokens, logprobs=trimmer.logprobs, stop=None)
        self.tokens += tokens
        self.spent += min(len(tokens), budget)
        if kind == "reasoning":
            text = text.strip("\n")
        elif marker:
            text = text.rstrip("\n")
        elif told:
            yield from trimmer.rest()
        return replace(result, text=text), marker

    def _piece(self, constraint: AllOf, budget: int, is_answer: bool = False) -> Task[Any]:
        task, options = self._task, self._task.options
        changes: dict[str, Any] = {"seed": self._rng.getrandbits(63)}
        if is_answer:
            changes["min_tokens"] = min(options.min_tokens, budget)
        else:
            changes |= {"prefix": "", "stop": (), "min_tokens": 0}
        # A limit that the caller did not set leaves the decoder its own default.
        changes["token_limit" if options.max_tokens is None and budget else "max_tokens"] = budget
        if options.max_passes:
            # Half of the passes stay for the answer.
            passes = (options.max_passes - self.passes) // (1 if is_answer else 2)
            changes["max_passes"] = max(1, passes)
        options, tokens = replace(options, **changes), self.tokens.copy()
        return Task(tokens, constraint, options, streams=task.streams, deadline=task.deadline)

    def _write(self, task: Task[Any], change: Callable[[Event], Iterable[Event]]) -> Work[Result]:
        def changed(event: Event) -> Iterable[Event]:
            if not isinstance(event, Done):
                return change(event)
            self.pieces.append(event.result)
            return ()

        yield from relay(cut_at_stops(self._writer.decode, task, self._vocabulary), changed)
        self.passes += self.pieces[-1].passes
        return self.pieces[-1]

    def _draw(
        self, context: list[int], allowed: TokenSet, ahead: Sequence[int] = ()
    ) -> Work[int | None]:
        if self._task.out_of_time() or self._writer.room(len(context) + len(ahead)) < 0:
            self.is_cut_off = True
            return None
        uniform = self._rng.random() if self._task.options.temperature else None
        token, logprob, passes = yield from self._writer.draw(context, allowed, uniform, ahead)
        self.passes += passes
        self.chance *= math.exp(logprob)
        return token

    def _set_of(self, tokens: Iterable[int]) -> TokenSet:
        allowed = TokenSet(len(self._vocabulary))
        allowed.add(tokens)
        return allowed

    def _join(self) -> tuple[int, str]:
        """The punctuation at the end, which a tokenizer would cut together with what follows."""
        start, ending = len(self.tokens), b""
        while start > max(self._fixed, len(self.tokens) - _JOIN):
            data = self._vocabulary.tokens[self.tokens[start - 1]] or b""
            if not data.isascii() or not data or any(map(str.isalnum, data.decode())):
                break
            start, ending = start - 1, data + ending
        return start, ending.decode()

    def _spelling(self, text: str, tokens: Sequence[int]) -> list[int]:
        """The tokens of `text`, from those of a text that starts with it."""
        rest, kept, position = text.encode(), [], 0
        spellings = self._vocabulary.tokens
        for token in tokens:
            if not (data := spellings[token]) or not rest.startswith(data, position):
                break
            position += len(data)
            kept.append(token)
        return kept + self._template.prompter.cut(rest[position:])


def unspaced(data: bytes) -> bytes:
    return b"".join(data.split())


class _Trimmer:
    """Holds back line breaks until more text follows. Free text is told only once it is settled.

    A token's log-probability waits for the token's first byte, since it may be that of markup.
    """

    def __init__(self, is_reasoning: bool) -> None:
        self.logprobs: list[TokenLogprob] = []
        """Those that were told."""
        self._is_reasoning = is_reasoning
        self._begun = not is_reasoning
        self._held = ""
        self._waiting: deque[TokenLogprob] = deque()
        # How many of the bytes that were told lie beyond the tokens of `logprobs`.
        self._unscored = 0

    def changed(self, event: Event) -> list[Event]:
        if not isinstance(event, Settled):
            return [] if isinstance(event, TextEvent) else [event]
        text = self._held + event.text if self._begun else event.text.lstrip("\n")
        firm = text.rstrip("\n")
        self._held, self._begun = text[len(firm) :], self._begun or bool(firm)
        self._waiting += () if self._is_reasoning else event.logprobs
        self._unscored += len(firm.encode())
        start = len(self.logprobs)
        while self._waiting and self._unscored > 0:
            self.logprobs.append(self._waiting.popleft())
            self._unscored -= len(self.logprobs[-1].data)
        return self._told(firm, self.logprobs[start:])

    def rest(self) -> list[Event]:
        return self._told(self._held, self._waiting)

    def _told(self, text: str, logprobs: Collection[TokenLogprob]) -> list[Event]:
        added: list[Event] = [Added(text, reasoning=self._is_reasoning)] if text else []
        settled = Settled(text, reasoning=self._is_reasoning, logprobs=tuple(logprobs))
        return [*added, settled] if text or logprobs else []
