"""A GGUF file's tokens, end tokens and chat template."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import llama_cpp as llama

from banister.backends.llama_cpp.chat_template import render
from banister.backends.llama_cpp.weights import Weights
from banister.decoding.tokenizer import Tokenizer
from banister.engine.vocabulary import Vocabulary

_FIM_MARKERS = llama.llama_vocab_fim_pre, llama.llama_vocab_fim_suf, llama.llama_vocab_fim_mid
_FIM_ENDERS = llama.llama_vocab_fim_pad, llama.llama_vocab_fim_rep, llama.llama_vocab_fim_sep


class GgufTokenizer(Tokenizer):
    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._vocab = vocab = weights.vocab
        spellings, ends = self._spellings(), self._end_tokens()
        special = [*ends, *(token for token, data in enumerate(spellings) if not data)]
        names = {token: self.token_name(token) or "" for token in special}
        self.vocabulary = Vocabulary(spellings, ends, names)
        first = llama.llama_vocab_bos(vocab)
        self.start = [first] if first >= 0 else list(self.vocabulary.end_tokens[:1]) or [0]
        """What stands in for an empty prompt."""
        self._opening = self.start if llama.llama_vocab_get_add_bos(vocab) else []
        self.document_start = self._opening

    def encode(self, text: str, *, special: bool) -> list[int]:
        data = text.encode()
        tokens = (llama.llama_token * (len(data) + 8))()
        arguments = self._vocab, data, len(data)
        while (count := llama.llama_tokenize(*arguments, tokens, len(tokens), False, special)) < 0:
            tokens = (llama.llama_token * -count)()
        return tokens[:count]

    def encode_document(self, text: str) -> list[int]:
        tokens = self.encode(text, special=True)
        return tokens if tokens[:1] == self.document_start else self.document_start + tokens

    def token_id(self, name: str) -> int | None:
        # SentencePiece may put a blank before it.
        tokens = self.encode(name, special=True)
        return tokens[-1] if tokens and self._text(tokens[-1]) == name else None

    def token_name(self, token: int) -> str | None:
        unknown = llama.llama_vocab_get_attr(self._vocab, token) & llama.LLAMA_TOKEN_ATTR_UNKNOWN
        return None if unknown else self._text(token)

    def fim_tokens(self) -> Sequence[int]:
        markers = [marker(self._vocab) for marker in _FIM_MARKERS]
        enders = [token for ender in _FIM_ENDERS if (token := ender(self._vocab)) >= 0]
        return markers + enders if min(markers) >= 0 else ()

    @property
    def chats(self) -> bool:
        return bool(self._template(None))

    def render_chat(self, messages: Sequence[Mapping[str, Any]], **keywords: Any) -> str:
        template = (keywords.get("tools") and self._template(b"tool_use")) or self._template(None)
        names = {
            "bos_token": self._text(llama.llama_vocab_bos(self._vocab)),
            "eos_token": self._text(llama.llama_vocab_eos(self._vocab)),
        }
        text = render(template, messages, {**names, **keywords})
        # Some files leave the opening token out of their template, since llama.cpp adds it.
        opening = "".join(map(self._text, self._opening))
        return text if text.startswith(opening) else opening + text

    def _template(self, name: bytes | None) -> str:
        template = llama.llama_model_chat_template(self._weights.model, name)
        return (template or b"").decode(errors="replace")

    def _text(self, token: int) -> str:
        data = llama.llama_vocab_get_text(self._vocab, token) if token >= 0 else b""
        return data.decode(errors="replace")

    def _spellings(self) -> list[bytes | None]:
        spellings: list[bytes | None] = []
        buffer, to_piece = ctypes.create_string_buffer(64), llama.llama_token_to_piece
        for token in range(self._weights.size):
            while (length := to_piece(self._vocab, token, buffer, len(buffer), 0, False)) < 0:
                buffer = ctypes.create_string_buffer(-length)
            spellings.append(buffer.raw[:length])
        return spellings

    def _end_tokens(self) -> list[int]:
        """llama.cpp also counts the markers between files, which end only a fill."""
        vocab = self._vocab
        others = set(range(self._weights.size)) - {ender(vocab) for ender in _FIM_ENDERS}
        ends = sorted(token for token in others if llama.llama_vocab_is_eog(vocab, token))
        return [token for token in (llama.llama_vocab_eos(vocab), *ends) if token >= 0]
