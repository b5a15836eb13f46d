"""Decoding under rules that no grammar expresses, such as a compiler's.

A grammar always knows a way to end a text; a rule does not, and it may object long after the
mistake. So the default method goes back to the place that a rule blames. When tokens, passes or
time run out, all methods but "exact" keep the longest start that some closing makes valid.
"""

from collections.abc import Iterable
from typing import Any

from banister.decoding.budget import Refusal
from banister.decoding.causal.cursors import END
from banister.decoding.causal.methods.adaptive import AdaptiveWalk
from banister.decoding.causal.methods.adaptrack import AdapTrackWalk
from banister.decoding.causal.methods.mask import Walk
from banister.decoding.causal.node import Node
from banister.decoding.options import BadArgument
from banister.decoding.sampling import NEVER

# Each closing that is tried costs a check, so the steps back grow.
_CLOSINGS_TRIED = 24
# After this many returns to a blamed place, a shortened text is better than a further search.
_MOST_RETURNS = 8


class ShorteningWalk(Walk):
    """Masking, and the base of the other methods that may give up the end of a text."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._beyond_saving: set[str] = set()

    def refused(self, node: Node, index: int) -> None:
        if not (self.gives_up_early() and self._shorten()):
            super().refused(node, index)

    def dead_end(self) -> None:
        if not (self.gives_up_early() and self._shorten()):
            super().dead_end()

    def gives_up_early(self) -> bool:
        """A rule with endings of its own would refuse the grammar's until the passes ran out."""
        return self.plan.constraint.mends and self._is_cramped()

    def close(self, limit: str | None = None) -> None:
        if not self._shorten():
            super().close(limit)

    def _is_cramped(self) -> bool:
        return self.path[-1].cursor.left == 0 or any(node.cramped for node in self.path)

    def _shorten(self) -> bool:
        """Ends the path at the last point that is found to close validly, if there is one."""
        depth, refused_text = len(self.path) - 1, self.tree.refused_text
        constraint = self.plan.constraint
        for tried in range(_CLOSINGS_TRIED):
            start = self.path[: max(depth, 0) + 1]
            # An empty file passes most compilers, but it is no answer.
            if not any(self.plan.vocabulary.spell(node.cursor.written).strip() for node in start):
                break
            back = depth - 1 - tried // 4
            closed = self._followed(start, start[-1].cursor.ending())
            if closed and (text := self.plan.text(closed)) not in self._beyond_saving:
                mended = None if self.tree.obeys(closed) else constraint.mended(text)
                if mended is not None:
                    closed = self._followed(start, self._tokens_to(mended, start))
                if closed and self.tree.obeys(closed):
                    self.path, self.shortened, self.exact = closed, True, False
                    return True
                self._beyond_saving.add(text)
                if mended is None and (blamed := self._blamed(constraint.rejected_at(text), start)):
                    back = min(back, blamed - 1)
            depth = back
        self.tree.refused_text = refused_text
        return False

    def _followed(self, start: list[Node], tokens: Iterable[int] | None) -> list[Node] | None:
        path = start.copy()
        for token in tokens or ():
            cursor = path[-1].cursor.step(token)
            if isinstance(cursor, Refusal):
                return None
            path.append(Node(cursor, token))
        return path if path[-1].cursor.done else None

    def _tokens_to(self, text: str, start: list[Node]) -> list[int] | None:
        data, written = text.encode(), self.plan.data(start)
        if len(self.plan.given) > 1 or not data.startswith(written):
            return None
        try:
            return [*self.plan.prompter.cut(data[len(written) :]), END]
        except BadArgument:  # The vocabulary cannot spell it.
            return None


class ShorteningAdapTrackWalk(ShorteningWalk, AdapTrackWalk):
    pass


class MendingWalk(ShorteningWalk, AdaptiveWalk):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._returns = 0

    def refused(self, node: Node, index: int) -> None:
        token = node.tokens[index]
        cursor = self.plan.step(node, token)
        if self._whole or isinstance(cursor, Refusal):
            AdaptiveWalk.refused(self, node, index)
            return
        text = self.plan.text([*self.path, Node(cursor, token)])
        constraint = self.plan.constraint
        offset = constraint.rejected_at(text) if cursor.done else constraint.doomed_at(text)
        blamed = self._blamed(offset, self.path)
        self._returns += blamed is not None
        if (self._is_cramped() or self._returns > _MOST_RETURNS) and self._shorten():
            return
        if blamed is None or cursor.done:
            AdaptiveWalk.refused(self, node, index)
            return
        self.path[blamed - 1].bounds[self.path[blamed].index] = NEVER
        self.tree.complete = self.exact = False
        del self.path[blamed:]
        self.go_back(blamed - 1)

    def gives_up_early(self) -> bool:
        return not self._whole and self._is_cramped()


UNDER_RULES: dict[type[Walk], type[Walk]] = {
    Walk: ShorteningWalk,
    AdapTrackWalk: ShorteningAdapTrackWalk,
    AdaptiveWalk: MendingWalk,
}
