"""Decoding under rules that no grammar expresses, such as a compiler's.

A rule may object long after the mistake, so the default method goes back to the place that it
blames. When tokens, passes or time run out, all methods but "exact" shorten the text.
"""

from typing import Any

from banister.decoding.budget import Refusal
from banister.decoding.causal.cursors import END
from banister.decoding.causal.methods.adaptive import AdaptiveWalk
from banister.decoding.causal.methods.adaptrack import AdapTrackWalk
from banister.decoding.causal.methods.mask import Walk
from banister.decoding.causal.node import Node
from banister.decoding.options import BadArgument
from banister.decoding.sampling import NEVER
from banister.decoding.shortening import shorten

# After this many returns to a blamed place, a shortened text is better than a further search.
_MOST_RETURNS = 8


class ShorteningWalk(Walk):
    """Masking, and the base of the other methods that may give up the end of a text."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._hopeless: set[str] = set()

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
        if not self.task.may_close:
            return False
        refused_text = self.tree.refused_text
        closed = shorten(self, len(self.path) - 1, self.plan.constraint, self._hopeless)
        if closed is None:
            self.tree.refused_text = refused_text
            return False
        self.path, self.shortened, self.exact = closed, True, False
        return True

    def closed(self, length: int, text: str | None = None) -> tuple[list[Node], str] | None:
        path = self.path[: length + 1]
        tokens = path[-1].cursor.ending() if text is None else self._tokens_to(text, path)
        for token in tokens or ():
            cursor = path[-1].cursor.step(token)
            if isinstance(cursor, Refusal):
                return None
            path.append(Node(cursor, token))
        return (path, self.plan.text(path)) if path[-1].cursor.done else None

    def obeys(self, finished: list[Node]) -> bool:
        return self.tree.obeys(finished)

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
        self._returns: set[str] = set()
        """The texts given up so far. Those that differ only in case and blanks count as one."""

    def refused(self, node: Node, index: int) -> None:
        token = node.tokens[index]
        cursor = self.plan.step(node, token)
        if self.whole or isinstance(cursor, Refusal):
            AdaptiveWalk.refused(self, node, index)
            return
        text = self.plan.text([*self.path, Node(cursor, token)])
        constraint = self.plan.constraint
        offset = constraint.rejected_at(text) if cursor.done else constraint.doomed_at(text)
        blamed = self._blamed(offset)
        if blamed is not None:
            self._returns.add("".join(self.start(blamed).lower().split()))
        if (self._is_cramped() or len(self._returns) > _MOST_RETURNS) and self._shorten():
            return
        if blamed is None or cursor.done:
            AdaptiveWalk.refused(self, node, index)
            return
        self.path[blamed - 1].bounds[self.path[blamed].index] = NEVER
        self.tree.complete = self.exact = False
        del self.path[blamed:]
        self.go_back(blamed - 1)

    def gives_up_early(self) -> bool:
        return not self.whole and self._is_cramped()


UNDER_RULES: dict[type[Walk], type[Walk]] = {
    Walk: ShorteningWalk,
    AdapTrackWalk: ShorteningAdapTrackWalk,
    AdaptiveWalk: MendingWalk,
}
