"""The pieces of a chat turn, where markup follows the text in place of an end token."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any

from banister.decoding.budget import Refusal
from banister.decoding.causal.backend import EMPTY, Contexts
from banister.decoding.causal.cursors import END, Cursor
from banister.decoding.causal.node import Node
from banister.decoding.causal.plan import AnswerPlan
from banister.decoding.causal.reader import OutOfTime, Reader
from banister.decoding.causal.rows import every_token
from banister.decoding.causal.stopping import StoppingPlan
from banister.decoding.constraint import AllOf
from banister.decoding.prompts import Prompter
from banister.decoding.task import UNLIMITED, Drawn, Steps, Task, Work
from banister.engine.masks.token_sets import TokenSet
from banister.engine.vocabulary import Vocabulary


class CausalWriter:
    """All pieces have one reader, and so share the rows and the back end's cache."""

    def __init__(
        self, decode: Callable[[Task[Any]], Steps], reader: Reader, max_length: int | None
    ) -> None:
        self._decode = decode
        self._reader = reader
        self._max_length = max_length or UNLIMITED

    def decode(self, task: Task[Any]) -> Steps:
        return self._decode(task)

    def draw(
        self, tokens: Sequence[int], allowed: TokenSet, uniform: float | None, ahead: Sequence[int]
    ) -> Work[Drawn]:
        reader, passes, drawn = self._reader, self._reader.passes, Drawn()
        reader.limit, reader.settled = None, EMPTY
        context = reader.contexts.extend(EMPTY, tokens)
        with suppress(OutOfTime):
            guesses = partial(accumulate, ahead, reader.contexts.child, initial=context)
            row = yield from reader.row(context, guesses)
            listing = row.top(allowed, 1) if uniform is None else row.draw(allowed, uniform)
            drawn = Drawn(listing.tokens[0], listing.logprobs[0]) if listing.tokens else drawn
        return drawn._replace(passes=reader.passes - passes)

    def room(self, used: int) -> int:
        return self._max_length - used


class MarkupPlan(StoppingPlan):
    """Free text in which some special tokens may stand. The text holds their names."""

    def __init__(
        self,
        constraint: AllOf,
        prompter: Prompter,
        contexts: Contexts,
        stops: Sequence[bytes],
        spelled: Mapping[int, str],
    ) -> None:
        super().__init__(constraint, prompter, contexts, stops)
        self._names = {token: prompter.cut(name.encode()) for token, name in spelled.items()}

    def allowed(self, node: Node) -> TokenSet:
        mask = super().allowed(node)
        mask.add(self._names)
        return mask

    def step(self, node: Node, token: int) -> Cursor | Refusal:
        if token not in self._names:
            return super().step(node, token)
        if isinstance(node.cursor.step(END), Refusal):
            return Refusal.INVALID
        if not node.cursor.left:
            return Refusal.TOO_LONG
        # A name leaves free text as open as it was, and costs one token however it is spelled.
        after = copy(node.cursor)
        after.written, after.left = tuple(self._names[token]), after.left - 1
        return after


class EmbeddedPlan(AnswerPlan):
    """A JSON object within other text. It ends at its last brace, even in the middle of a token."""

    def allowed(self, node: Node) -> TokenSet:
        if node.cursor.reads(b"", to_end=True):  # Whatever the model writes now ends the object.
            return every_token(len(self.vocabulary)).copy()
        mask = super().allowed(node)
        for start, tokens in _overrunning(self.vocabulary).items():
            if node.cursor.left and node.cursor.reads(start, to_end=True):
                mask.add(tokens)
        return mask

    def step(self, node: Node, token: int) -> Cursor | Refusal:
        if node.cursor.reads(b"", to_end=True):
            return node.cursor.step(END)
        data = self.vocabulary.spell([token] if token >= 0 else [])
        for start in _starts(data):
            if node.cursor.reads(start, to_end=True):
                written = [token] if start == data else self.prompter.cut(start)
                return node.cursor.follow([*written, END])
        return super().step(node, token)

    def overrun(self, path: Sequence[Node]) -> str:
        """What the last token of a finished path holds beyond the object."""
        last = path[-1]
        data = self.vocabulary.spell([last.token] if last.cursor.written else [])
        return data[len(self.vocabulary.spell(last.cursor.written)) :].decode(errors="ignore")


def _starts(data: bytes) -> list[bytes]:
    """The starts of `data` that end with a brace."""
    return [data[: at + 1] for at, byte in enumerate(data) if byte == ord("}")]


@lru_cache(maxsize=4)
def _overrunning(vocabulary: Vocabulary) -> dict[bytes, list[int]]:
    """The tokens that go on after a brace, by their text up to it."""
    tokens: dict[bytes, list[int]] = {}
    for token, data in enumerate(vocabulary.tokens):
        for start in _starts(data[:-1]) if data and b"}" in data else ():
            tokens.setdefault(start, []).append(token)
    return tokens
