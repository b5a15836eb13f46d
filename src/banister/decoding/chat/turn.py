"""Writes an assistant's turn: any reasoning, then text, tool calls or both."""

import json
import random
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from banister.decoding.budget import roomier_closing
from banister.decoding.chat import fallback
from banister.decoding.chat.conversation import Conversation
from banister.decoding.chat.formats import Notation
from banister.decoding.chat.page import Page, unspaced
from banister.decoding.chat.tools import Tool
from banister.decoding.constraint import AllOf, all_of
from banister.decoding.result import Called, Done, Result, ToolCall, Withheld
from banister.decoding.task import Decoder, Steps, Task, Work
from banister.engine.masks.token_sets import TokenSet
from banister.errors import Unsatisfiable
from banister.grammar.grammar import Grammar

# Reasoning leaves the answer half of the budget, or this many tokens if that is less.
_KEPT_FOR_ANSWER = 1024
# What may stand between one call of a list and the next, such as an id.
_BETWEEN_ITEMS = 32
# Markup costs no budget, so a model that never stops calling needs a limit of its own.
_MOST_CALLS = 128


@dataclass(frozen=True, kw_only=True)
class TurnTask(Task[Any]):
    conversation: Conversation


def write_turns(decoder: Decoder, task: TurnTask) -> Steps:
    """The steps of `task`, with a `Done` event for each draw."""
    rng = random.Random(None if task.options.seed is None else int(task.options.seed))
    with decoder.writer(task) as writer:
        for _ in range(task.draws):
            page = Page(task, task.conversation.template, writer, rng)
            yield Done((yield from _Turn(task, page).write()))


class _Turn:
    def __init__(self, task: TurnTask, page: Page) -> None:
        self._conversation = conversation = task.conversation
        self._task = task
        self._page = page
        self._offer = conversation.offer
        self._vocabulary = conversation.template.prompter.vocabulary
        self._format = conversation.calls
        self._thinking = conversation.thinking
        self._tools = conversation.offer.open
        self._is_free = task.constraint == AllOf()
        self._reasoning: Result | None = None
        self._calls: list[ToolCall] = []
        self._shortened = False
        # The model's probability of calling at all, until a call stands.
        self._chance = 1.0

    def write(self) -> Work[Result]:
        page, thinking = self._page, self._thinking
        if self._conversation.is_open:
            yield from self._reason()
        elif self._conversation.reasons:
            page.add(thinking.start)
            yield from self._reason()
        answer = yield from (self._by_headers() if thinking.answers else self._by_markers())
        result = answer or Result(text="", tokens=[])
        reasoning_tokens = len(self._reasoning.tokens) if self._reasoning else 0
        return replace(
            result,
            reasoning=self._reasoning.text if self._reasoning else "",
            tool_calls=self._calls,
            shortened=result.shortened or self._shortened,
            exact=result.exact and not (self._reasoning or self._tools),
            passes=page.passes,
            backtracks=sum(piece.backtracks for piece in page.pieces),
            prompt_tokens=len(self._task.prompt),
            cached_tokens=page.pieces[0].cached_tokens if page.pieces else 0,
            reasoning_tokens=reasoning_tokens,
            call_tokens=max(0, page.spent - reasoning_tokens - len(result.tokens)),
        )

    def _by_markers(self) -> Work[Result | None]:
        """The rest of a turn in which text needs no header."""
        page, start = self._page, self._thinking.start
        falls_back, required = self._conversation.uses_fallback, self._offer.required
        # Free text finds its own way to a call. Anything else has to be chosen before it starts.
        mixes = self._is_free and not (falls_back or required)
        markers = [] if mixes else self._markers()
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
        self._chance = 1.0 if required else page.chance
        reasoned = page.tokens[len(self._task.prompt) :]
        answer = None
        if mixes and self._tools:
            answer, found = yield from page.text(self._markers(), page.left, "answer")
        if found or required:
            heads = self._heads(self._format.heads, self._tools)
            begun = unspaced((found or "").encode())
            fitting = [head for head in heads if unspaced(head.encode()).startswith(begun)]
            yield from self._call_all({head: heads[head] for head in fitting})
        if answer or self._calls:
            return answer
        page.restart(self._conversation.for_answer + reasoned)
        return (yield from page.answer(self._task.constraint))

    def _by_headers(self) -> Work[Result | None]:
        """The rest of a turn in which each part has a header."""
        page, thinking = self._page, self._thinking
        heads = self._heads(self._format.heads, self._tools)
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
                yield from self._call(heads[header])
                if self._calls or preamble:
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
                grammars = tuple(self._constraint(t.arguments).grammars[0] for t in self._tools)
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

    def _call_all(self, heads: dict[str, Tool]) -> Work[None]:
        page, tools = self._page, self._tools
        for _ in range(_MOST_CALLS):
            before = page.tokens.copy()
            tool = heads[(yield from page.choose(heads))]
            beyond = yield from self._call(tool)
            if beyond is None and self._offer.required and not (self._calls or self._shortened):
                # It was a repeat, and an answer is not allowed.
                self._tools = tuple(each for each in self._tools if each is not tool)
                heads = {head: each for head, each in heads.items() if each is not tool}
                page.restart(before)
                continue
            if beyond is None or self._shortened or not (yield from self._goes_on(beyond)):
                return
            later = [self._format.next_item] if self._format.next_item else self._format.heads
            heads = self._heads(later, tools)
        self._shortened = True

    def _goes_on(self, beyond: str) -> Work[bool]:
        """Whether another call follows. The model has written `beyond` after the arguments."""
        page, form = self._page, self._format
        if not (form.parallel and self._offer.parallel):
            return False
        if not form.next_item:
            page.add(form.tail)
            return (yield from page.peek(form.markers)) is not None
        between, opened, _ = beyond.partition("{")
        if "]" in between:
            return False
        page.add(between)
        if not opened:
            spent, most = page.spent, min(page.room, _BETWEEN_ITEMS)
            _, marker = yield from page.text(["]", "{"], most, "markup")
            page.spent = spent
            return marker == "{"
        return True

    def _call(self, tool: Tool) -> Work[str | None]:
        """Writes the arguments, and gives what followed them; None if no call came of it."""
        page, notation = self._page, self._format.notation
        spent, beyond, falls_back = page.spent, "", self._conversation.uses_fallback
        try:
            if notation:
                result = yield from self._in_notation(tool, notation)
            else:
                source = fallback.said(self._conversation.messages) if falls_back else None
                result, beyond = yield from page.arguments(self._constraint(tool.arguments), source)
            if tool.custom:
                result = yield from self._input(tool, result, spent)
        except Unsatisfiable as error:
            if self._offer.required and not self._calls:
                raise Unsatisfiable(f"the tool {tool.name!r}: {error}") from None
            self._shortened = True
            return None
        text = result.text if tool.custom else result.text.strip()
        call = ToolCall(tool.name, text, tool.custom, result.parsed, result.cut)
        if falls_back and (
            self._repeats(call) or not fallback.is_meant(self._chance, tool, result)
        ):
            page.spent = spent
            return None
        self._calls.append(call)
        self._chance = 1.0
        self._shortened |= result.shortened
        yield Called(call)
        return beyond

    def _in_notation(self, tool: Tool, notation: Notation) -> Work[Result]:
        """The model writes these freely. Where they turn out invalid, it writes them as JSON."""
        page, constraint = self._page, self._constraint(tool.arguments)
        spent = page.spent
        draft, _ = yield from page.text([notation.end], page.left, "markup", notation.tokens)
        page.add(notation.end)
        text = notation.read(draft.text, constraint.grammars[0])
        if text is not None and not draft.shortened and constraint.accepts(text):
            return replace(draft, text=text, parsed=constraint.value_of(text))
        page.spent = spent
        return (yield from self._mended(tool, tool.arguments, text or draft.text, draft.shortened))

    def _input(self, tool: Tool, arguments: Result, spent: int) -> Work[Result]:
        """A custom tool's input, which the model first writes freely as a JSON string."""
        result = replace(arguments, text=json.loads(arguments.text)["input"])
        if tool.grammar and not self._constraint(tool.grammar).accepts(result.text):
            self._page.spent = spent
            result = yield from self._mended(tool, tool.grammar, result.text, result.shortened)
        is_withheld = result.shortened and not self._task.options.allow_cut
        parsed = Withheld.VALUE if is_withheld else result.text
        return replace(result, parsed=parsed, cut=[""] * result.shortened)

    def _mended(self, tool: Tool, grammar: Grammar, draft: str, is_cut: bool) -> Work[Result]:
        page, constraint = self._page, self._constraint(grammar)
        before = page.tokens
        page.restart(self._conversation.for_mending(tool, draft, constraint))
        result = yield from page.answer(constraint, told=False)
        page.restart(before)
        return replace(result, shortened=result.shortened or is_cut)

    def _repeats(self, call: ToolCall) -> bool:
        """A model that was not trained on results asks again for those that it has."""
        earlier = [fallback.essence(each) for each in self._calls]
        if not self._offer.required or len(self._tools) > 1:
            earlier += fallback.answered(self._conversation.messages)
        return fallback.essence(call) in earlier

    def _constraint(self, grammar: Grammar) -> AllOf:
        options = self._task.options
        # Models write arguments in the order in which they think of them.
        options = replace(options, ordered=bool(options.ordered))
        return all_of(grammar).for_writing(options, None, self._vocabulary)

    def _markers(self) -> list[str]:
        """What shows that a call has begun."""
        return list(self._heads(self._format.markers, self._tools))

    @staticmethod
    def _heads(heads: Iterable[str], tools: Iterable[Tool]) -> dict[str, Tool]:
        return {head.replace("NAME", tool.name): tool for head in heads for tool in tools}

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
