"""A call's prompt and chat options, checked and put in the terms of the model's template."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from banister.decoding.chat import fallback
from banister.decoding.chat.formats import FALLBACK, THINK, Thinking
from banister.decoding.chat.messages import Message, Prefill, fitted, normalised, with_one_system
from banister.decoding.chat.template import Template
from banister.decoding.chat.tools import Offer, Tool, with_text_defaults
from banister.decoding.constraint import AllOf
from banister.decoding.options import BadArgument, Options
from banister.decoding.prompts import Prompt, has_messages, listed


class Conversation:
    def __init__(
        self, template: Template, prompt: Prompt, constraint: AllOf, options: Options
    ) -> None:
        self.template = template
        self.offer = Offer.of(options)
        self.calls = (not options.raw and template.calls) or FALLBACK
        self._constraint = constraint
        self._shown = constraint if options.show_schema else AllOf()
        chats = template.prompter.chats and not options.raw
        self.is_document = isinstance(prompt, str) and not (chats or self.offer.open)
        """The prompt is plain text that the answer continues."""
        self._given = prompt if self.is_document else listed(prompt)
        self._is_templated = chats and has_messages(self._given)
        self.thinking = self._thinking(options)
        given: Any = self._given if has_messages(self._given) else ()
        self.options, self._prefill = options, Prefill()
        if options.continue_final_message:
            given, self._prefill = given[:-1], self._last_turn(given)
            self.options = replace(options, prefix=self._prefill.text)
        # A template that knows no reasoning would drop what is set apart.
        self.messages = normalised(given, template.thinking and self.thinking)
        if self._is_templated and not template.has_later_system:
            self.messages = with_one_system(self.messages)
        if self.offer.open and not self.messages:
            raise BadArgument("tools go with text or chat messages, not with token ids")
        if self.options.prefix or self._prefill.reasons:
            if self.offer.required:
                raise BadArgument(
                    "a turn that has begun ends in text, but tool_choice needs a call"
                )
            self.offer = replace(self.offer, open=())
        if self.offer.open and options.min_tokens:
            raise BadArgument("min_tokens cannot go with tools")

    @cached_property
    def reasons(self) -> bool | None:
        """Whether the model is to reason. None leaves it to the template and the model."""
        options = self.options
        if options.reasoning is not None:
            return options.reasoning
        switch = (options.template_keywords or {}).get("enable_thinking")
        is_off = switch is False or options.reasoning_effort == "none"
        is_past = options.continue_final_message and not self._prefill.reasons
        return False if is_off or is_past else None

    @cached_property
    def may_open(self) -> bool:
        """Whether the model may start its turn with the opening of reasoning."""
        has_format = self.template.thinking or self.thinking is not THINK
        if not (self._is_templated and has_format) or self.is_open or self._is_laid_out:
            return False
        return bool(self.thinking.answers) or not self._ends_with(self.prompt, self.thinking.end)

    @property
    def is_plain(self) -> bool:
        """Whether the turn is nothing but its answer."""
        if self.offer.open or self.reasons or self.may_open:
            return False
        return not self.is_open or (self.reasons is False and not self._is_templated)

    @property
    def uses_fallback(self) -> bool:
        return bool(self.offer.open) and self.calls is FALLBACK

    @cached_property
    def prompt(self) -> list[int]:
        """What the model reads first."""
        if not self.uses_fallback:
            return self.for_answer
        system = self.template.has_system
        return self._encode(fallback.for_calls(self.messages, self.offer.open, system), AllOf())

    @cached_property
    def for_answer(self) -> list[int]:
        if not self.messages:
            return self.template.prompter.encode(self._given, raw=self.options.raw)
        if self.calls is FALLBACK:
            tokens = self._encode(fallback.for_answer(self.messages), self._shown)
        else:
            tools = [
                with_text_defaults(tool) if self.calls.text_defaults else tool.shown
                for tool in self.offer.shown
            ]
            own = {"tools": tools} if tools else {}
            tokens = self._encode(fitted(self.messages, self.calls), self._shown, **own)
        if not self._prefill.reasons:
            return tokens
        if not self._ends_with(tokens, self.thinking.start):
            tokens += self.template.encode(self.thinking.start)
        tokens += self.template.prompter.encode_text(self._prefill.thought)
        return tokens if self._prefill.is_open else tokens + self.template.encode(self._closing)

    def for_mending(self, tool: Tool, draft: str, constraint: AllOf) -> list[int]:
        messages = fallback.for_mending(self.messages, tool, draft)
        return self.at_answer(self._encode(messages, constraint, enable_thinking=False))

    def at_answer(self, tokens: list[int]) -> list[int]:
        """A prompt, with what must stand before an answer that has no reasoning."""
        if not self._is_templated:
            return tokens
        closing = self._closing * self._ends_with(tokens, self.thinking.start)
        return tokens + self.template.encode(closing + "".join(self.thinking.answers[:1]))

    @cached_property
    def is_open(self) -> bool:
        """Whether the prompt ends within reasoning."""
        if self._prefill.reasons:
            return self._prefill.is_open
        return self._ends_with(self.prompt, self.thinking.start)

    @property
    def _is_laid_out(self) -> bool:
        """Whether the constraint holds the reasoning: it names its opening, or starts with it."""
        start, vocabulary = self.thinking.start, self.template.prompter.vocabulary
        named = self._constraint.vocabulary_for(vocabulary).reserved
        return bool(named.intersection(self.template.encode(start))) or any(
            grammar.schema is None
            and grammar.matcher(vocabulary).forced().startswith(start.encode())
            for grammar in self._constraint.grammars
        )

    @property
    def _closing(self) -> str:
        return self.thinking.end + (self.thinking.resume or "\n\n")

    def _ends_with(self, tokens: Sequence[int], markup: str) -> bool:
        return self.template.ends_with(tokens, markup)

    def _thinking(self, options: Options) -> Thinking:
        if not (options.reasoning_start or options.reasoning_end):
            own = self.template.thinking
            return own if own and (self._is_templated or not own.answers) else THINK
        end = options.reasoning_end or THINK.end
        return Thinking(options.reasoning_start or end.replace("/", "", 1), end)

    def _last_turn(self, messages: Sequence[Mapping[str, Any]]) -> Prefill:
        last = messages[-1] if len(messages) > 1 else {}
        if last.get("role") != "assistant" or last.get("tool_calls") or self.options.prefix:
            raise BadArgument(
                "continue_final_message needs the assistant's text as the last of several "
                "messages, and no prefix"
            )
        return Prefill.of(last, self.thinking)

    def _encode(self, messages: list[Message], shown: AllOf, **own: Any) -> list[int]:
        return self.template.prompter.encode(
            messages,
            schema=shown.schema,
            notes=shown.shown,
            raw=self.options.raw,
            keywords={**self._keywords(), **own},
            markers=self.template.markers,
        )

    def _keywords(self) -> Mapping[str, Any]:
        options = self.options
        keywords: dict[str, Any] = {}
        if self.reasons is not None or options.reasoning_effort:
            keywords["enable_thinking"] = self.reasons is not False
        if options.reasoning_effort not in (None, "none"):
            keywords["reasoning_effort"] = options.reasoning_effort
        return {**keywords, **(options.template_keywords or {})}
