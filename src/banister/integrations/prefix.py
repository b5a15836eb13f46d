"""Masks that keep a text within its budget, for hosts that cannot go back."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from banister.decoding.budget import Refusal, closing_after
from banister.engine.matcher import Matcher


class Prefix(NamedTuple):
    """The start of an answer, and tokens known to end it validly within the budget."""

    matcher: Matcher
    closing: Sequence[int]
    late: bool = True
    """Whether closings are put to the grammar's late rule."""

    def after(self, token: int, left: int) -> "Prefix | None":
        """None unless the text can still end in the `left` tokens after `token`."""
        matcher = self.matcher.fork()
        if not matcher.advance(token):
            return None
        closing = closing_after(matcher, token, self.closing, left, self.late)
        return None if isinstance(closing, Refusal) else Prefix(matcher, closing, self.late)

    def fitting(self, left: int, longest: dict[int, float]) -> NDArray[np.bool_] | None:
        """The text tokens that leave room for a closing; None if all are known to.

        `longest` keeps, by parser state, the most that closing takes after any one token.
        """
        if longest.get(self.matcher.state, left) < left:
            return None
        successors, steps = self.matcher.successors(), {}
        for state, token in zip(*np.unique(successors, return_index=True), strict=True):
            if state:
                # One token stands for all that reach its state, so none may lean on the closing.
                leans = self.closing and self.closing[0] == token
                steps[state] = (self._replace(closing=()) if leans else self).after(
                    int(token), left - 1
                )
        longest[self.matcher.state] = max(
            (len(step.closing) if step else np.inf for step in steps.values()), default=0
        )
        return np.isin(successors, [state for state, step in steps.items() if step])
