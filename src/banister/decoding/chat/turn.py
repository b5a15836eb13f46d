"""Writes an assistant's turn: any reasoning, then text, tool calls or both."""

import random
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

from banister.decoding.budget import roomier_closing
from banister.decoding.chat.calls import Caller
from banister.decoding.chat.conversation import Conversation
from banister.decoding.chat.formats import NO_CALLS
from banister.decoding.chat.page import Page
from banister.decoding.constraint import AllOf
from banister.decoding.result import Done, Result
from banister.decoding.task import Decoder, Steps, Task, Work
from banister.engine.masks.token_sets import TokenSet
from banister.errors import LimitExceeded

# Reasoning leaves the answer half of the budget, or this many tokens if that is less.
_KEPT_FOR_ANSWER = 1024


@dataclass(frozen=True, kw_only=True)
class TurnTask(Task[Any]):
    conversation: Conversation


def write_turns(decoder: Decoder, task: TurnTask) -> Steps:
    """The steps of `task`, with a `Done` event for each draw."""
    rng = random.Random(None if task.options.seed is None else int(task.options.seed))
    with ExitStack() as exits:
        writers = cache(lambda aside: exits.enter_context(decoder.writer(task)))
        for _ in range(task.draws):
            page = Page(task, task.conversation.template, writers, rng)
            yield Done((yield from _Turn(task, page).write()))


class _Turn:
    def __init__(self, task: TurnTask, page: Page) -> None:
        self._conversation = conversation = task.conversation
        self._task = task
        self._page = page
        self._offer = conversation.offer
        self._vocabulary = conversation.template.prompter.vocabulary
        self._thinking = conversation.thinking
        self._caller = Caller(conversation, page)
        self._is_free = task.constraint == AllOf()
        self._reasoning: Result | None = None

    def write(self) -> Work[Result]:
        page, thinking = self._page, self._thinking
        if self._offer.open and page.overflows:
            raise LimitExceeded(
                f"with its tools, the prompt takes {len(page.tokens)} tokens, which is more than "
                "the model reads; shorten it, or offer fewer tools"
            )
        if self._conversation.is_open:
            yield from self._reason()
        elif self._conversation.reasons:
            page.add(thinking.start)
            yield from self._reason()
        answer = yield from (self._by_headers() if thinking.answers else self._by_markers())
        result = answer or Result(text="", tokens=[])
        first = page.pieces[0] if page.pieces else result
        reasoning_tokens = len(self._reasoning.tokens) if self._reasoning else 0
        return replace(
            result,
            reasoning=self._reasoning.text if self._reasoning else "",
            tool_calls=self._caller.calls,
            shortened=result.shortened or self._caller.shortened,
            exact=result.exact and not (self._reasoning or self._offer.open),
            passes=page.passes,
            backtracks=sum(piece.backtracks for piece in page.pieces),
            prompt_tokens=len(self._task.prompt),
            cached_tokens=min(first.cached_tokens, len(self._task.prompt)),
            prompt_seconds=first.prompt_seconds,
            reasoning_tokens=reasoning_tokens,
            call_tokens=max(0, page.spent - reasoning_tokens - len(result.tokens)),
        )

    def _by_markers(self) -> Work[Result | None]:
        """The rest of a turn in which text needs no header."""
        page, start = self._page, self._thinking.start
        falls_back, required = self._conversation.uses_fallback, self._offer.required
        # Free text finds its own way to a call. Anything else has to be chosen before it starts.
        mixes = self._is_free and not (falls_back or required)
        markers = [] if mixes else self._caller.markers
        if falls_back and markers and not required:
            markers = [NO_CALLS, *markers]
        found = None
        if self._conversation.may_open and not self._reasoning:
            found = yield from page.peek([start, *markers], self._rivals)
            if found == start:
                page.add(start)
                yield from self._reason()
        elif markers and not (required or self._reasoning):
            found = yield from page.peek(markers, self._rivals)
        if self._reasoning:
            found = yield from page.peek(markers, self._rivals, spaced=True)
        reasoned = page.tokens[len(self._task.prompt) :]
        answer = None
        if mixes and self._offer.open:
            answer, found = yield from page.text(self._caller.markers, page.left, "answer")
        if (found and found != NO_CALLS) or required:
            yield from self._caller.call_all(found or "", 1.0 if required else page.chance)
        if answer or self._caller.calls:
            return answer
        page.restart(self._conversation.for_answer + reasoned, aside=falls_back)
        return (yield from page.answer(self._task.constraint))

    def _by_headers(self) -> Work[Result | None]:
        """The rest of a turn in which each part has a header."""
        page, thinking = self._page, self._thinking
        heads = self._caller.heads
        preamble = None
        while True:
            others = [] if self._offer.required or preamble else list(thinking.answers)
            if not (self._reasoning or preamble):
                others.append(thinking.start)
            if heads and self._is_free and not preamble:
                others.append(thinking.preamble)
            before = page.tokens.copy()
            header = yield from page.choose([*others, *heads])
            if header in thinking.answers:
                return (yield from page.answer(self._task.constraint))
            if header in heads:
                if (yield from self._caller.call(heads[header])) or preamble:
                    return preamble
                page.restart(before)
                heads = {}
            elif header == thinking.start:
                yield from self._reason()
            else:
                preamble, marker = yield from page.text([thinking.end], page.left, "answer")
                if not (marker or self._offer.required):
                    return preamble
                page.add(thinking.end + thinking.resume)

    def _reason(self) -> Work[None]:
        page, thinking = self._page, self._thinking
        budget = 0
        if self._conversation.reasons is not False:
            grammars = self._task.constraint.grammars
            if self._offer.required:
                arguments = (self._caller.constraint(tool.arguments) for tool in self._offer.open)
                grammars = tuple(each.grammars[0] for each in arguments)
            closings = (roomier_closing(each.matcher(self._vocabulary)) or () for each in grammars)
            kept = max([min(page.left // 2, _KEPT_FOR_ANSWER), *map(len, closings)])
            # The markup that follows takes room in the context too.
            room = page.room - len(thinking.end + thinking.resume + "".join(thinking.answers[:1]))
            budget, most = min(page.left, room) - kept, self._task.options.max_reasoning_tokens
            budget = budget if most is None else min(budget, most)
        self._reasoning = Result(text="", tokens=[])
        if budget > 0:
            self._reasoning, _ = yield from page.text([thinking.end], budget, "reasoning")
        page.add(thinking.end + thinking.resume)

    @cached_property
    def _rivals(self) -> TokenSet | None:
        """The tokens with which an answer may start, or None for any."""
        rivals, grammars = TokenSet(len(self._vocabulary)), self._task.constraint.grammars
        if self._offer.required:
            return rivals
        if not grammars or self._task.options.prefix or self._conversation.uses_fallback:
            return None
        grammars[0].matcher(self._vocabulary).fill_mask(rivals.words)
        return rivals
