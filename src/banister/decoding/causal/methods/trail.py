"""Where along a path each choice begins. A choice is what a search may go back over."""

import math
from bisect import bisect_left, bisect_right
from typing import NamedTuple

from banister.decoding.causal.cursors import HealingCursor
from banister.decoding.causal.node import WIDE, Node
from banister.decoding.causal.plan import Plan
from banister.decoding.fields.places import Place
from banister.decoding.sampling import log_sum

# Text is also free where the same `WORDY` tokens are allowed for `_FREE_RUN` steps.
WORDY, _FREE_RUN = 64, 2
# A fork is a node where the likeliest allowed token has less than this share.
_SURE = math.log(0.999)
# The least share of a likely rival.
RIVAL = 0.02
# An answer is drawn whole up to so many forks and tokens. After that, a choice has fewer.
_WHOLE_FORKS, _WHOLE_TOKENS = 32, 192
WINDOW, _WINDOW_TOKENS = 8, 32


class Spot(NamedTuple):
    """What is known about one node of the path."""

    place: Place | None
    run: int = 0
    """For how many steps the same tokens have been allowed."""
    size: int = 0
    """How many bytes the path has written."""
    forks: int = 0
    """How many of the nodes before this one are forks."""
    contested: bool = False
    """The token that led here is part of a listed word, and had a likely rival."""


class Trail(list[Spot]):
    """A spot for each node of a walk's path, and perhaps some beyond its end."""

    def __init__(self, plan: Plan) -> None:
        super().__init__([Spot(Place().after(plan.given[0].encode()) if plan.is_json else None)])
        self._plan = plan

    def follow(self, path: list[Node]) -> Spot:
        """Adds the spot of the path's last node."""
        del self[len(path) - 1 :]
        (place, run, size, forks, _), (parent, node) = self[-1], path[-2:]
        logprobs = [*parent.logprobs, parent.rest]
        best = max(logprobs) - log_sum(logprobs) if parent.expanded else 0.0
        contested = node.index >= 0 and best < math.log1p(-RIVAL) and parent.width < WIDE
        same = node.width > 1 and node.shape == parent.shape and node.token >= 0
        data = self._plan.vocabulary.spell(node.cursor.written)
        place, forks = place and place.after(data), forks + (best < _SURE)
        self.append(Spot(place, (run + 1) * same, size + len(data), forks, contested))
        return self[-1]

    def depth_at(self, size: int, most: int) -> int:
        """The greatest depth, up to `most`, before which at most `size` bytes are written."""
        return max(0, bisect_right(self, size, hi=most + 1, key=lambda spot: spot.size) - 1)

    def is_long(self, path: list[Node]) -> bool:
        """Whether the answer has outgrown being drawn whole."""
        node, spot = path[-1], self[-1]
        if node.width >= WIDE or spot.forks > _WHOLE_FORKS or len(path) > _WHOLE_TOKENS:
            return True
        return node.width >= WORDY and spot.run >= _FREE_RUN and not self._plan.has_prefix_rules

    def choice_start(self, path: list[Node]) -> int:
        """In a long answer, the depth of the oldest node that is worth going back to."""
        depth = len(path) - 1
        if self._settles(path):
            return depth
        oldest = max(1, self[-1].forks - WINDOW + 1)
        after = bisect_left(self, oldest, key=lambda spot: spot.forks)
        return min(depth - WINDOW, max(after - 1, depth - _WINDOW_TOKENS))

    def _settles(self, path: list[Node]) -> bool:
        """Whether all the branches before the last node would pay the same losses after it."""
        (parent, node), spot, spell = path[-2:], self[-1], self._plan.vocabulary.spell
        if node.cramped:
            return True
        if self._plan.has_prefix_rules or isinstance(node.cursor, HealingCursor):
            return False
        if spot.place is None:
            return spot.run >= _FREE_RUN
        if spot.place.scalar <= 0 or node.width >= WIDE:
            return True
        rivals = [token for token in parent.tokens if token >= 0 and token != node.token]
        if spot.place.letters == 0:
            # An opening quote is a choice only against a value of another kind.
            return all(b'"' in text for token in rivals if (text := spell([token]).strip()))
        # Rivals have met again in a value that goes on.
        goes_on = (
            node.cursor.reads(b"0") if spot.place.letters < 0 else node.cursor.forced()[:1] != b'"'
        )
        glances = map(parent.cursor.glance, rivals)
        return goes_on and any(each and each.key == node.cursor.key for each in glances)
