"""How hard a placement searches, given what refusals have cost so far."""

from banister.engine.canvas.board import SlotList
from banister.engine.search.effort import work_limit

# The share of the work limit that a placement's widest search gets. In a short canvas an exhaustive
# search is within reach; in a long one, more work seldom brings an answer.
_SHORT_SHARE, _LONG_SHARE = 8, 40
_LONGEST_PACKED = 128
_MOST_HALVINGS = 6


class Patience:
    """A canvas shares this with its forks. If `is_rationed`, refusals make it give up sooner."""

    def __init__(self, is_rationed: bool) -> None:
        self.wasted = 0  # Chart entries.
        self._is_rationed = is_rationed

    def work(self, slots: SlotList) -> int:
        limit = work_limit()
        work = limit // min(max(len(slots) // 4, _SHORT_SHARE), _LONG_SHARE)
        halvings = min(4 * self.wasted // max(limit, 1), _MOST_HALVINGS)
        return work >> halvings if self._is_rationed else work

    def packing_work(self, slots: SlotList) -> int:
        """The work for a last try to fit required members into few slots, or 0.

        While most slots are masks, there usually is a way. One failure ends such tries.
        """
        is_likely = len(slots) <= _LONGEST_PACKED and 2 * slots.count(None) > slots.length
        work = work_limit() // 2
        return work if is_likely and not self._is_rationed and self.wasted < work else 0
