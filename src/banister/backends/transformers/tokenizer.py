"""A transformers tokenizer as Banister's `Tokenizer`."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import TemplateError

from banister.decoding.options import BadArgument
from banister.decoding.tokenizer import Tokenizer

# A transformers tokenizer applies a call's settings by changing itself.
_TOKENIZING = threading.Lock()


class TransformersTokenizer(Tokenizer):
    def __init__(self, wrapped: Any) -> None:
        self.wrapped = wrapped

    def encode(self, text: str, *, special: bool) -> list[int]:
        return self._ids(text, add_special_tokens=False, split_special_tokens=not special)

    def encode_document(self, text: str) -> list[int]:
        tokens = self._ids(text)
        # The answer follows, so a closing token that the tokenizer adds has to go.
        closing = self.wrapped.eos_token_id, self.wrapped.sep_token_id
        if tokens and tokens[-1] in closing and tokens[-1] in self._ids(""):
            tokens.pop()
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
            text: str = self.wrapped.apply_chat_template(
                messages, tokenize=False, **{"add_generation_prompt": True, **keywords}
            )
        except TemplateError as error:
            raise BadArgument(f"the model's chat template refuses the messages: {error}") from None
        return text

    def _ids(self, text: str, **settings: bool) -> list[int]:
        with _TOKENIZING:
            return list(self.wrapped(text, verbose=False, **settings)["input_ids"])
