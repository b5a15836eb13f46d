"""From text and chat messages to the token ids that a model reads."""

import re
import secrets
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banister.decoding.options import BadArgument, require_text
from banister.decoding.showing import show_schema
from banister.decoding.tokenizer import Tokenizer
from banister.engine.vocabulary import MARK, Vocabulary

Prompt = str | Sequence[Mapping[str, Any]] | Sequence[int]

# A rendered chat is tokenised in parts, between these. No escaping changes digits, and no text
# can hold a number that nobody knows.
_BREAK = str(secrets.randbits(128))


class Prompter:
    """Encodes with a tokenizer, or without one by the vocabulary's longest tokens."""

    def __init__(self, vocabulary: Vocabulary, tokenizer: Tokenizer | None = None) -> None:
        self.vocabulary = vocabulary
        self.tokenizer = tokenizer
        self.first_token = lru_cache(maxsize=4096)(self._first_token)
        self._controls = lru_cache(maxsize=2)(self._control_pattern)
        self._variants = lru_cache(maxsize=8)(partial(Prompter, tokenizer=tokenizer))

    def over(self, vocabulary: Vocabulary) -> "Prompter":
        """This prompter for a variant of its vocabulary."""
        return self if vocabulary is self.vocabulary else self._variants(vocabulary)

    @property
    def chats(self) -> bool:
        return self.tokenizer is not None and self.tokenizer.chats

    def encode(
        self,
        prompt: Prompt,
        *,
        schema: Any = None,
        notes: Sequence[str] = (),
        raw: bool = False,
        keywords: Mapping[str, Any] | None = None,
        markers: frozenset[str] = frozenset(),
    ) -> list[int]:
        """The ids of `prompt`. A chat model is shown `notes` and `schema`.

        In a chat, only the template's own text can become a special token or one of `markers`.
        `keywords` go to the template.
        """
        is_chat = self.chats and not raw
        if isinstance(prompt, str) and not is_chat:
            require_text("prompt", prompt)
            return self._encode_document(prompt)
        if not has_messages(given := listed(prompt)):
            return self._checked(given)
        messages = [{**each, "content": content_of(each)} for each in given]
        if not is_chat or self.tokenizer is None:
            return self._encode_document("".join(each["content"] + "\n" for each in messages))
        messages = _with_notes(messages, [*notes, *show_schema(schema)])
        messages, keywords = _broken([messages, keywords or {}], self._controls(markers))
        text = self.tokenizer.render_chat(messages, **keywords)
        require_text("the chat", text)
        first, *others = text.split(_BREAK)
        encode = partial(self.tokenizer.encode, special=True)
        later = (token for part in others for token in self._without_blank(encode, part))
        return [*encode(first), *later]

    def encode_text(self, text: str) -> list[int]:
        """Tokens that spell `text` and nothing more: no special token and no added blank."""
        if self.tokenizer is None:
            return self.cut(text.encode())
        return self._without_blank(partial(self._tokenize, self.tokenizer), text)

    def cut(self, data: bytes) -> list[int]:
        """`data` as tokens, each the longest after which the rest can still be spelled."""
        first: dict[int, tuple[int, int]] = {}
        for start in reversed(range(len(data))):
            for end in range(min(len(data), start + self.longest), start, -1):
                if (end == len(data) or end in first) and data[start:end] in self.ids:
                    first[start] = self.ids[data[start:end]], end
                    break
        if data and 0 not in first:
            raise BadArgument(f"the vocabulary cannot spell {data[:60].decode(errors='replace')!r}")
        tokens, position = [], 0
        while position < len(data):
            token, position = first[position]
            tokens.append(token)
        return tokens

    @cached_property
    def names(self) -> dict[int, str]:
        """The names of the special tokens."""
        tokenizer, known = self.tokenizer, self.vocabulary.names
        special = (token for token, data in enumerate(self.vocabulary.tokens) if data is None)
        names = ((t, known.get(t) or (tokenizer and tokenizer.token_name(t))) for t in special)
        return {token: name for token, name in names if name}

    @cached_property
    def ids(self) -> dict[bytes, int]:
        """The token of each spelling. Of several, the last: byte fallback pieces come first."""
        return {data: token for token, data in enumerate(self.vocabulary.tokens) if data}

    def starting_with(self, data: bytes) -> NDArray[np.intp]:
        """The tokens whose spelling starts with `data`, in the order of their spellings."""
        spellings, tokens = self._sorted
        start = bisect_left(spellings, data)
        return tokens[start : bisect_right(spellings, data, start, key=lambda s: s[: len(data)])]

    def spelled(self, data: bytes) -> NDArray[np.intp]:
        """The tokens that spell exactly `data`."""
        spellings, tokens = self._sorted
        return tokens[bisect_left(spellings, data) : bisect_right(spellings, data)]

    def marker(self, name: str) -> int | None:
        """The single token, special or not, that is written `name`."""
        if self.tokenizer is None:
            return self.ids.get(name.encode())
        return self.tokenizer.token_id(name)

    def unfinished(self, tokens: Sequence[int]) -> int:
        """How many of the last tokens together are only the start of some longer token."""
        count, data = 0, b""
        for back, token in enumerate(reversed(tokens[-3:]), 1):
            spelling = self.vocabulary.tokens[token]
            if spelling is None:
                break
            data = spelling + data
            if len(self.starting_with(data)) > len(self.spelled(data)):
                count = back
        return count

    @cached_property
    def _sorted(self) -> tuple[list[bytes], NDArray[np.intp]]:
        spellings = [data or b"" for data in self.vocabulary.tokens]
        order = sorted(range(len(spellings)), key=spellings.__getitem__)[spellings.count(b"") :]
        return [spellings[token] for token in order], np.array(order, np.intp)

    @cached_property
    def longest(self) -> int:
        return max(map(len, self.ids), default=0)

    def _first_token(self, data: bytes) -> int | None:
        """The token that the usual tokenisation of `data` starts with."""
        data, marked = data.partition(MARK)[0], data.split(MARK)[1:2]
        if marked and not data:
            return self.ids.get(MARK + marked[0] + MARK)
        try:
            return next(iter(self.encode_text(data.decode(errors="ignore"))), None)
        except BadArgument:
            return None

    def _without_blank(self, encode: Callable[[str], list[int]], text: str) -> list[int]:
        """SentencePiece puts a blank before a text; after a line break it does not."""
        data = text.encode()
        for lead in ("", "\n"):
            tokens = encode(lead + text)
            excess, start = sum(map(len, self._written(tokens))) - len(data), 0
            while excess > 0:
                excess -= len(self._written(tokens[start : start + 1])[0])
                start += 1
            if b"".join(self._written(tokens[start:])) == data:
                return tokens[start:]
        return encode(text)

    def _written(self, tokens: Sequence[int]) -> list[bytes]:
        spellings = self.vocabulary.tokens
        return [spellings[token] or self.names.get(token, "").encode() for token in tokens]

    def _control_pattern(self, markers: frozenset[str]) -> re.Pattern[str]:
        """Matches the first character of each name."""
        rests: dict[str, list[str]] = {}
        for name in {*self.names.values(), *markers}:
            if len(name) > 1:
                rests.setdefault(name[0], []).append(re.escape(name[1:]))
        each = (f"{re.escape(first)}(?={'|'.join(rest)})" for first, rest in rests.items())
        return re.compile("|".join(each) or "(?!)")

    def _tokenize(self, tokenizer: Tokenizer, text: str) -> list[int]:
        tokens = []
        for token in tokenizer.encode(text, special=False):
            # Some tokenizers make a marker of plain text all the same, such as their FIM tokens.
            name = not self.vocabulary.is_text(token) and tokenizer.token_name(token)
            tokens += self.cut(name.encode()) if name else [token]
        return tokens

    def _encode_document(self, text: str) -> list[int]:
        if self.tokenizer is None:
            return self.cut(text.encode())
        return self.tokenizer.encode_document(text)

    def _checked(self, tokens: list[int]) -> list[int]:
        for token in tokens:
            if not 0 <= token < len(self.vocabulary):
                raise BadArgument(f"token {token} is outside the {len(self.vocabulary)} tokens")
        return tokens


def listed(prompt: Prompt) -> list[Any]:
    """The prompt as chat messages, or else as token ids."""
    if isinstance(prompt, str):
        require_text("prompt", prompt)
        return [{"role": "user", "content": prompt}]
    items: list[Any] = list(prompt) if hasattr(prompt, "__iter__") else [None]
    if all(isinstance(item, Integral) for item in items):
        return [int(item) for item in items]
    if not all(isinstance(item, Mapping) and item.get("role") is not None for item in items):
        raise BadArgument("a prompt is text, a list of chat messages or a list of token ids")
    return items


def has_messages(items: Sequence[Any]) -> bool:
    return bool(items) and isinstance(items[0], Mapping)


def content_of(message: Mapping[str, Any]) -> str:
    content = message.get("content") or ""
    if isinstance(content, list) and all(
        isinstance(part, Mapping) and isinstance(part.get("text"), str) for part in content
    ):
        content = "".join(part["text"] for part in content)
    require_text("a message's content", content)
    return str(content)


def _broken(value: Any, controls: re.Pattern[str]) -> Any:
    """`value`, with a break inside each name of a control token in its texts."""
    if isinstance(value, str):
        return controls.sub(rf"\g<0>{_BREAK}", value)
    if isinstance(value, Mapping):
        return {_broken(key, controls): _broken(each, controls) for key, each in value.items()}
    return [_broken(each, controls) for each in value] if isinstance(value, list | tuple) else value


def _with_notes(messages: list[dict[str, Any]], notes: Sequence[str]) -> list[dict[str, Any]]:
    """The messages, with the notes at the start of the user's last.

    Not every template has a system role, and prompts that start alike share cached keys.
    """
    if not (request := "\n\n".join(notes)):
        return messages
    for message in reversed(messages):
        if message["role"] == "user":
            message["content"] = f"{request}\n\n{message['content']}"
            return messages
    return [*messages, {"role": "user", "content": request}]
