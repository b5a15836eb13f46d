"""A transformers tokenizer as Banister's `Tokenizer`."""

import re
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from banister.decoding.options import BadArgument
from banister.decoding.tokenizer import Tokenizer
from banister.engine.spelling import tekken_of

# A transformers tokenizer applies a call's settings by changing itself.
_TOKENIZING = threading.Lock()
_TEKKEN_KEYWORDS = "tools", "continue_final_message", "reasoning_effort"


def wrap_tokenizer(tokenizer: Any) -> Tokenizer:
    return TekkenTokenizer(tokenizer) if tekken_of(tokenizer) else TransformersTokenizer(tokenizer)


class TransformersTokenizer(Tokenizer):
    """A document starts with `opening`, if one is given, though the tokenizer adds none."""

    def __init__(self, wrapped: Any, opening: int | None = None) -> None:
        self.wrapped = wrapped
        self._opening = opening

    def encode(self, text: str, *, special: bool) -> list[int]:
        return self._ids(text, add_special_tokens=False, split_special_tokens=not special)

    def encode_document(self, text: str) -> list[int]:
        tokens = self._ids(text)
        # The answer follows, so a closing token that the tokenizer adds has to go.
        closing = self.wrapped.eos_token_id, self.wrapped.sep_token_id
        if tokens and tokens[-1] in closing and tokens[-1] in self._ids(""):
            tokens.pop()
        if self._opening is not None and tokens[:1] != [self._opening]:
            tokens.insert(0, self._opening)
        return tokens

    def token_id(self, name: str) -> int | None:
        token = self.wrapped.convert_tokens_to_ids(name)
        known = token is not None and self.wrapped.convert_ids_to_tokens(token) == name
        return int(token) if known else None

    def token_name(self, token: int) -> str | None:
        return None if token == self.wrapped.unk_token_id else str(self.wrapped.decode([token]))

    @property
    def chats(self) -> bool:
        return bool(self.wrapped.chat_template)

    def render_chat(self, messages: Sequence[Mapping[str, Any]], **keywords: Any) -> str:
        try:
            return self._render(_in_parts(messages) if self._wants_parts else messages, **keywords)
        except Exception as error:  # A template is a program, and may fail in any way.
            raise BadArgument(f"the model's chat template refuses the messages: {error}") from None

    @cached_property
    def _wants_parts(self) -> bool:
        """Some vision models' templates take only a list of parts, and leave plain text out."""
        text = "Is this shown?"
        plain = [{"role": "user", "content": text}]

        def shows(messages: Sequence[Mapping[str, Any]]) -> bool:
            with suppress(TemplateError, TypeError):
                return text in self._render(messages)
            return False

        return not shows(plain) and shows(_in_parts(plain))

    def _render(self, messages: Sequence[Mapping[str, Any]], **keywords: Any) -> str:
        keywords = {"add_generation_prompt": True, **keywords}
        return str(self.wrapped.apply_chat_template(messages, tokenize=False, **keywords))

    def _ids(self, text: str, **settings: bool) -> list[int]:
        with _TOKENIZING:
            return list(self.wrapped(text, verbose=False, **settings)["input_ids"])


def _in_parts(messages: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    return [
        {**each, "content": [{"type": "text", "text": each["content"]}]}
        if isinstance(each.get("content"), str)
        else each
        for each in messages
    ]


class TekkenTokenizer(Tokenizer):
    """Mistral's tokenizer, run by mistral-common. Its chat format is code, not a template."""

    def __init__(self, wrapped: Any) -> None:
        self.wrapped, self._tekken = wrapped, tekken_of(wrapped)
        self._special = dict(zip(wrapped.all_special_tokens, wrapped.all_special_ids, strict=True))
        self._names = re.compile(f"({'|'.join(map(re.escape, self._special))})")

    def encode(self, text: str, *, special: bool) -> list[int]:
        tokens: list[int] = []
        for index, piece in enumerate(self._names.split(text) if special else [text]):
            is_name = index % 2
            tokens += (
                [self._special[piece]] if is_name else self._tekken.encode(piece, False, False)
            )
        return tokens

    def encode_document(self, text: str) -> list[int]:
        tokens = self.encode(text, special=True)
        return tokens if tokens[:1] == [self._tekken.bos_id] else [self._tekken.bos_id, *tokens]

    def token_name(self, token: int) -> str | None:
        return None if token == self._tekken.unk_id else str(self._tekken.id_to_piece(token))

    @property
    def chats(self) -> bool:
        return True

    def render_chat(self, messages: Sequence[Mapping[str, Any]], **keywords: Any) -> str:
        # A template ignores the keywords that it does not know; mistral-common would refuse them.
        known = {name: keywords[name] for name in _TEKKEN_KEYWORDS if name in keywords}
        try:
            tokens = self.wrapped.apply_chat_template(list(messages), return_dict=False, **known)
        except Exception as error:  # mistral-common has several kinds, with no common base.
            raise BadArgument(f"the model's chat format refuses the messages: {error}") from None
        return str(self.wrapped.decode(tokens, skip_special_tokens=False))
