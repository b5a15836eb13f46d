"""What a model's chat template knows, found by having it render a sample conversation."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from banister.decoding.chat.formats import CALLS, THINKING, Calls, Thinking
from banister.decoding.chat.messages import Message
from banister.decoding.prompts import Prompter

# What the name of a marker looks like.
_TAG = re.compile(r"<[^<>\s]+>|\[/?[A-Z_]+\]")

_SAID, _NAME, _ID = "A sample text.", "sample_tool", "sample123"
_SCHEMA = {"type": "object", "properties": {"n": {"type": "integer", "description": "A number."}}}
_TOOL = {"name": _NAME, "description": _SAID, "parameters": _SCHEMA}
_CALL = {"id": _ID, "type": "function", "function": {"name": _NAME, "arguments": {"n": 1}}}
_QUESTION = {"role": "user", "content": "Why?"}


class Template:
    def __init__(self, prompter: Prompter) -> None:
        self.prompter = prompter

    @cached_property
    def calls(self) -> Calls | None:
        """The format of the model's calls, if the template shows it tools and earlier calls."""
        # Some of Mistral's templates add an id, which the model does not write.
        sample = self._with_call.replace(f"[CALL_ID]{_ID}", "")
        for calls in CALLS if _SAID in sample else ():
            if any(head.replace("NAME", _NAME) in sample for head in calls.heads):
                return calls
        return None

    @cached_property
    def thinking(self) -> Thinking | None:
        """Some models open their reasoning though their templates never show any."""
        for thinking in THINKING if self.prompter.chats else ():
            tags = _TAG.findall(thinking.start + thinking.end)
            has_tokens = all(self.prompter.marker(tag) is not None for tag in tags)
            # Where an answer needs a header, the template is sure to show one.
            if thinking.start in self._with_reasoning or (has_tokens and not thinking.answers):
                return thinking
        return None

    @cached_property
    def has_system(self) -> bool:
        return _SAID in self._sample([{"role": "system", "content": _SAID}, _QUESTION])

    @cached_property
    def has_later_system(self) -> bool:
        """Many templates refuse a system message that is not the first message, or drop it."""
        answer = {"role": "assistant", "content": "So."}
        system = {"role": "system", "content": _SAID}
        return _SAID in self._sample([_QUESTION, answer, system, _QUESTION])

    @cached_property
    def markers(self) -> frozenset[str]:
        """The tokens that give a chat its structure. Tokenizers call only some of them special."""
        thinking = self.thinking.start + self.thinking.end if self.thinking else ""
        tags = set(_TAG.findall(self._with_call + self._with_reasoning + thinking))
        return frozenset(tag for tag in tags if self.prompter.marker(tag) is not None)

    def encode(self, markup: str) -> list[int]:
        """The tokens of `markup`, in which a token's name stands for that token."""
        tokens, start = [], 0
        for tag in _TAG.finditer(markup):
            if (token := self.prompter.marker(tag[0])) is not None:
                tokens += [*self.prompter.encode_text(markup[start : tag.start()]), token]
                start = tag.end()
        return tokens + self.prompter.encode_text(markup[start:])

    def spell(self, tokens: Sequence[int], markup: str = "") -> bytes:
        """The inverse of `encode`, for the tokenizer's special tokens and those of `markup`."""
        spellings, names = self.prompter.vocabulary.tokens, self.prompter.names
        own = self.special(markup)
        return b"".join(spellings[t] or (own.get(t) or names.get(t, "")).encode() for t in tokens)

    def special(self, markup: str) -> dict[int, str]:
        """The tokens of `markup` that spell no text."""
        tokens = ((self.prompter.marker(tag), tag) for tag in _TAG.findall(markup))
        spellings = self.prompter.vocabulary.tokens
        return {token: tag for token, tag in tokens if token is not None and not spellings[token]}

    def ends_with(self, tokens: Sequence[int], markup: str) -> bool:
        """Blanks at the end of either do not count."""
        last = self.spell(tokens[-len(markup) - 8 :], markup)
        return last.rstrip().endswith(markup.rstrip().encode())

    @cached_property
    def _with_call(self) -> str:
        call = {"role": "assistant", "content": "", "tool_calls": [_CALL]}
        result = {"role": "tool", "content": "1", "tool_call_id": _ID, "name": _NAME}
        tools = [{"type": "function", "function": _TOOL}]
        return self._sample([_QUESTION, call, result], tools=tools)

    @cached_property
    def _with_reasoning(self) -> str:
        answer = {"role": "assistant", "content": "So.", "reasoning_content": _SAID}
        finished = [_QUESTION, answer | {"thinking": _SAID}]
        return self._sample(finished, add_generation_prompt=False) + "".join(
            self._sample([_QUESTION], enable_thinking=switch) for switch in (True, False)
        )

    def _sample(self, messages: Sequence[Message], **keywords: Any) -> str:
        tokenizer = self.prompter.tokenizer
        if tokenizer is not None and tokenizer.chats:
            # A template is a program, and may fail in any way on what it was not written for.
            with suppress(Exception):
                return tokenizer.render_chat(messages, **keywords)
        return ""
