"""The protocol for a model's tokenizer. The bytes of its tokens are a `Vocabulary`."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Protocol


class Tokenizer(Protocol):
    """Turns text into token ids as the model saw it in training. Any thread may call it.

    A subclass needs only `encode`.
    """

    @abstractmethod
    def encode(self, text: str, *, special: bool) -> list[int]:
        """The ids of `text`, with nothing around them.

        With `special`, the name of a special token stands for that token; without, it is text.
        """

    def encode_document(self, text: str) -> list[int]:
        """The ids of a text that the model is to continue, after any token that opens a text."""
        return self.encode(text, special=True)

    def token_id(self, name: str) -> int | None:
        """The one token, special or not, that has this name."""
        tokens = self.encode(name, special=True)
        return tokens[0] if len(tokens) == 1 else None

    def token_name(self, token: int) -> str | None:
        """The name of a special token; None for the one that stands for unknown text."""
        return None

    def fim_tokens(self) -> Sequence[int]:
        """The markers of a fill's prefix, suffix and middle, then any tokens that end a fill.

        The common families are known by the names of their markers, and need not give them.
        """
        return ()

    @property
    def chats(self) -> bool:
        """Whether the model has a chat template."""
        return False

    def render_chat(self, messages: Sequence[Mapping[str, Any]], **keywords: Any) -> str:
        """The messages in the chat template, up to where the assistant's answer starts.

        `keywords` are the template's own. Raises `BadArgument` if it refuses the messages.
        """
        raise NotImplementedError
