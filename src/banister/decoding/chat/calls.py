"""Writes the tool calls of one turn."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from banister.decoding.chat import fallback
from banister.decoding.chat.conversation import Conversation
from banister.decoding.chat.formats import Notation
from banister.decoding.chat.page import Page, unspaced
from banister.decoding.chat.tools import Tool
from banister.decoding.constraint import AllOf, all_of
from banister.decoding.result import Called, Result, ToolCall, Withheld
from banister.decoding.task import Work
from banister.errors import Unsatisfiable
from banister.grammar.grammar import Grammar

# The most tokens between one call of a list and the next, where an id may stand.
_BETWEEN_ITEMS = 32
# Markup costs no budget, so a model that never stops calling needs a limit of its own.
_MOST_CALLS = 128


class Caller:
    def __init__(self, conversation: Conversation, page: Page) -> None:
        self.calls: list[ToolCall] = []
        self.shortened = False
        """A call was cut, or had no room."""
        self._conversation = conversation
        self._page = page
        self._offer = conversation.offer
        self._format = conversation.calls
        self._tools = conversation.offer.open
        self._chance = 1.0
        # What the model's last token held beyond the arguments.
        self._overrun = ""

    @property
    def markers(self) -> list[str]:
        return list(self._named(self._format.markers))

    @property
    def heads(self) -> dict[str, Tool]:
        return self._named(self._format.heads)

    def constraint(self, grammar: Grammar) -> AllOf:
        options, prompter = self._conversation.options, self._conversation.template.prompter
        # A model's own format may have the arguments in any order; Gemma's sorts them.
        options = replace(options, ordered=bool(options.ordered))
        return all_of(grammar).for_writing(options, None, prompter.vocabulary)

    def call_all(self, marker: str, chance: float) -> Work[None]:
        """The calls that the model has begun with `marker`, which it gave this `chance`."""
        page, form, begun = self._page, self._format, unspaced(marker.encode())
        heads = {
            h: tool for h, tool in self.heads.items() if unspaced(h.encode()).startswith(begun)
        }
        self._chance, start = chance, page.tokens.copy()
        while len(self.calls) < _MOST_CALLS:
            tool = heads[(yield from page.choose(heads))]
            if (yield from self.call(tool)):
                if self.shortened or not (yield from self._goes_on()):
                    return
                heads = self._named([form.next_item] if form.next_item else form.heads)
            elif self.calls or not self._offer.required:
                return
            else:  # It was a repeat, and the model may not answer instead.
                self._tools = tuple(each for each in self._tools if each is not tool)
                heads = self.heads
                page.restart(start)
        self.shortened = True

    def call(self, tool: Tool) -> Work[bool]:
        """Writes the arguments after a head, and says whether the call stands."""
        page, notation, spent = self._page, self._format.notation, self._page.spent
        try:
            if page.overflows:
                raise Unsatisfiable("the context has no room for its call")
            if notation:
                arguments = yield from self._in_notation(tool, notation)
            else:
                arguments = yield from self._in_json(tool)
            if self._conversation.uses_fallback and not self._stands(tool, arguments):
                page.spent = spent
                return False
            if tool.custom:
                arguments = yield from self._input(tool, arguments, spent)
        except Unsatisfiable as error:
            if self._offer.required and not self.calls:
                raise Unsatisfiable(f"the tool {tool.name!r}: {error}") from None
            self.shortened = True
            return False
        call = ToolCall(tool.name, arguments.text, tool.custom, arguments.parsed, arguments.cut)
        self.calls.append(call)
        self.shortened |= arguments.shortened
        yield Called(call)
        return True

    def _goes_on(self) -> Work[bool]:
        """Whether another call follows."""
        page, form = self._page, self._format
        if not (form.parallel and self._offer.parallel):
            return False
        if not form.next_item:
            page.add(form.tail)
            found = yield from page.peek(form.markers)
            self.shortened |= page.is_cut_off
            return found is not None
        between, marker, _ = self._overrun.partition("{")
        if "]" in between:
            return False
        page.add(between)
        if marker:
            return True
        if not page.room:
            self.shortened = True
            return False
        spent, most = page.spent, min(page.room, _BETWEEN_ITEMS)
        _, found = yield from page.text(["]", "{"], most, "markup")
        page.spent = spent
        return found == "{"

    def _in_json(self, tool: Tool) -> Work[Result]:
        conversation = self._conversation
        source = fallback.said(conversation.messages) if conversation.uses_fallback else None
        constraint = self.constraint(tool.arguments)
        result, self._overrun = yield from self._page.arguments(constraint, source)
        return replace(result, text=result.text.strip())

    def _in_notation(self, tool: Tool, notation: Notation) -> Work[Result]:
        """The model writes these freely. Where they turn out invalid, it writes them as JSON."""
        page, constraint = self._page, self.constraint(tool.arguments)
        spent = page.spent
        draft, _ = yield from page.text([notation.end], page.left, "markup", notation.tokens)
        page.add(notation.end)
        text = notation.read(draft.text, constraint.grammars[0])
        if text is not None and not draft.shortened and constraint.accepts(text):
            return replace(draft, text=text, parsed=constraint.value_of(text))
        page.spent = spent
        result = yield from self._mended(tool, constraint, replace(draft, text=text or draft.text))
        return replace(result, text=result.text.strip())

    def _input(self, tool: Tool, arguments: Result, spent: int) -> Work[Result]:
        """A custom tool's input, which the model has written freely as a JSON string."""
        result = replace(arguments, text=json.loads(arguments.text)["input"])
        if tool.grammar and not (constraint := self.constraint(tool.grammar)).accepts(result.text):
            self._page.spent = spent
            result = yield from self._mended(tool, constraint, result)
        return self._checked(replace(result, parsed=result.text, cut=[]))

    def _mended(self, tool: Tool, constraint: AllOf, draft: Result) -> Work[Result]:
        page, before = self._page, self._page.tokens
        page.restart(self._conversation.for_mending(tool, draft.text, constraint), aside=True)
        result = yield from page.answer(constraint, told=False)
        page.restart(before)
        # What the model copies from a draft that was cut is no more whole than the draft.
        return self._checked(replace(result, shortened=result.shortened or draft.shortened))

    def _checked(self, result: Result) -> Result:
        """A shortened result whose value is withheld, as that of a cut answer is."""
        if not result.shortened:
            return result
        parsed = result.parsed if self._conversation.options.allow_cut else Withheld.VALUE
        return replace(result, parsed=parsed, cut=result.cut or [""])

    def _stands(self, tool: Tool, arguments: Result) -> bool:
        """For the fallback: a call must be no guess, and must not ask again for a known result."""
        earlier: list[Any] = [fallback.essence(call) for call in self.calls]
        if not self._offer.required or len(self._tools) > 1:
            earlier += fallback.answered(self._conversation.messages)
        if {"name": tool.name, "arguments": json.loads(arguments.text)} in earlier:
            return False
        return bool(self.calls) or fallback.is_meant(self._chance, tool, arguments)

    def _named(self, markup: Iterable[str]) -> dict[str, Tool]:
        return {each.replace("NAME", tool.name): tool for each in markup for tool in self._tools}
