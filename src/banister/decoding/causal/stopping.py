"""Ends an answer at a stop string, as an end token would."""

import copy
from collections.abc import Sequence
from functools import cache, cached_property

from banister.decoding.budget import Refusal
from banister.decoding.causal.backend import Contexts
from banister.decoding.causal.cursors import END, Cursor, HealingCursor, TextCursor
from banister.decoding.causal.node import Node
from banister.decoding.causal.plan import AnswerPlan
from banister.decoding.constraint import AllOf
from banister.decoding.prompts import Prompter
from banister.decoding.stops import first_stop
from banister.engine.masks.token_sets import TokenSet


class StoppingPlan(AnswerPlan):
    """Where the text may end, a token that starts with a stop string is allowed by any grammar."""

    def __init__(
        self, constraint: AllOf, prompter: Prompter, contexts: Contexts, stops: Sequence[bytes]
    ) -> None:
        super().__init__(constraint, prompter, contexts)
        self._stops = stops
        self._is_valid = cache(constraint.accepts)
        # For each cursor that a stop string ended, how many bytes before its end the text ends.
        self._excess: dict[Cursor, int] = {}

    @cached_property
    def _enders(self) -> set[int]:
        return {
            token for stop in self._stops for token in self.prompter.starting_with(stop).tolist()
        }

    def allowed(self, node: Node) -> TokenSet:
        mask = super().allowed(node)
        if self._takes_enders(node.cursor):
            mask.add(self._enders)
        return mask

    def step_along(self, path: Sequence[Node], token: int) -> Cursor | Refusal:
        before, after = path[-1].cursor, super().step_along(path, token)
        if not isinstance(after, Refusal):
            last = copy.copy(after)
        elif token in self._enders and self._takes_enders(before):
            last = copy.copy(before)
            last.written = (token,)
        else:
            return after
        if last.done or (excess := self._excess_of(path, last.written)) is None:
            return after
        last.done, self._excess[last] = True, excess
        return last

    def data(self, path: Sequence[Node]) -> bytes:
        data = super().data(path)
        return data[: len(data) - self._excess.get(path[-1].cursor, 0)]

    def accepts(self, text: str) -> bool:
        return self._is_valid(text)

    def _takes_enders(self, cursor: Cursor) -> bool:
        if isinstance(cursor, HealingCursor) or not (cursor.left and self.constraint.grammars):
            return False
        return not isinstance(cursor.step(END), Refusal)

    def _excess_of(self, path: Sequence[Node], written: Sequence[int]) -> int | None:
        """If `written` completes a stop string at which the text is valid: the bytes from there."""
        cursor, tail = self._tail(path)
        new, tokens = self.vocabulary.spell(written), [*tail, *written]
        recent = self.vocabulary.spell(tokens)

        def is_valid(at: int) -> bool:
            # A cursor refuses most places without reading the whole text, if it can read these.
            is_plain = isinstance(cursor, TextCursor) and recent == self.vocabulary.join(tokens)
            if is_plain and not cursor.reads(recent[:at], to_end=True):
                return False
            return self._is_valid((self.data(path) + new)[: at - len(recent)].decode())

        stop = first_stop(self._stops, recent, len(recent) - len(new), 0, is_valid)
        return None if stop is None else len(recent) - stop.start

    def _tail(self, path: Sequence[Node]) -> tuple[Cursor, list[int]]:
        """A cursor and the tokens after it, which hold all but the end of any stop string."""
        tail: list[int] = []
        at, needed = len(path) - 1, max(map(len, self._stops)) - 1
        while at and needed > 0:
            written = path[at].cursor.written
            tail[:0] = written
            at, needed = at - 1, needed - len(self.vocabulary.spell(written))
        return path[at].cursor, tail
