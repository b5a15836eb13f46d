"""A key-value cache that forks with the sampler's tree.

Every context that the model has read owns one slot in its call's arena, and a new token attends to
the slots of its ancestors. So a backtrack recomputes nothing, one pass can extend many branches,
and the calls of a pass are packed into one sequence with no padding.
"""

from abc import ABC, abstractmethod
from array import array
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from transformers.masking_utils import causal_mask_function

from banister.decoding.causal.backend import EMPTY, Contexts, Query

# Abandoned branches are forgotten once they hold this many slots more than the text itself.
SPARE_SLOTS = 1024

Layers = list[tuple[torch.Tensor, torch.Tensor]]


@dataclass(frozen=True, eq=False)
class Reach:
    """How far back a layer attends: transformers' own rule, such as a window or a chunk."""

    rule: Any
    device: Any

    def allows(self, queries: Any, keys: Any) -> NDArray[np.bool_]:
        """By query position and key position."""
        first = torch.tensor(0, device=self.device)
        rows, columns = (torch.as_tensor(each, device=self.device) for each in (queries, keys))
        allowed: NDArray[np.bool_] = self.rule(first, first, rows[:, None], columns).cpu().numpy()
        return allowed

    def covers(self, last: int) -> bool:
        """Whether up to position `last`, every token attends to all before it."""
        if self.rule is causal_mask_function:
            return True
        return bool(self.allows([last], np.arange(last + 1)).all())


class Arena(ABC):
    """One call's keys and values. `trunk[p]` is the slot at position p of the latest branch."""

    def __init__(self) -> None:
        self.slots: dict[int, int] = {}
        self.positions, self.trunk = array("q"), array("q")

    @property
    @abstractmethod
    def capacity(self) -> int:
        """How many slots it has before it grows."""

    @abstractmethod
    def saved(self, length: int) -> tuple[Any, int]:
        """What `resume` needs for up to the first `length` slots, and the bytes that it holds."""

    @abstractmethod
    def resume(self, saved: Any, length: int) -> None:
        """Starts with another arena's first `length` slots, which it never changes."""

    @abstractmethod
    def _keep(self, slots: list[int]) -> None:
        """These slots become the first, and the others are freed."""

    def make_room(self, count: int, contexts: Contexts, settled: int) -> bool:
        """Before the arena would grow, forgets the branches that part from `settled`.

        If too many others are left, only the trunk stays. What is wanted again is read again.
        Says whether it forgot any.
        """
        if not self.slots or len(self.slots) + count <= self.capacity:
            return False
        parents, lengths = contexts.parents, contexts.lengths
        depth, live = lengths[settled], {settled}
        while settled != EMPTY:
            live.add(settled := parents[settled])
        for context in self.slots:
            if context > 0 and lengths[context] > depth and parents[context] in live:
                live.add(context)
        kept = [slot for context, slot in self.slots.items() if context in live]
        if len(kept) > 2 * len(self.trunk) + SPARE_SLOTS:
            kept = []
        kept = sorted({*kept, *self.trunk})
        if len(kept) == len(self.slots):
            return False
        self._keep(kept)
        owners = list(self.slots)
        self.slots = {owners[old]: new for new, old in enumerate(kept)}
        self.positions = array("q", [self.positions[old] for old in kept])
        self.trunk = array("q", [self.slots[owners[old]] for old in self.trunk])
        return True

    def hold(self, branch: list[int]) -> None:
        """Says that the slots hold just this branch, in order."""
        self.slots = {context: slot for slot, context in enumerate(branch)}
        self.positions, self.trunk = array("q", range(len(branch))), array("q", range(len(branch)))


ArenaT = TypeVar("ArenaT", bound=Arena)


class TensorArena(Arena):
    """An arena with tensors of its own."""

    def __init__(self) -> None:
        super().__init__()
        self._layers: Layers = []

    @property
    def capacity(self) -> int:
        return self._layers[0][0].shape[2]

    def saved(self, length: int) -> tuple[Layers, int]:
        size = sum(keys.nbytes + values.nbytes for keys, values in self._layers)
        return self._layers.copy(), size

    def resume(self, saved: Layers, length: int) -> None:
        # These views end with their slots, so the first write copies them.
        self._layers = [(keys[:, :, :length], values[:, :, :length]) for keys, values in saved]

    def store(
        self, layer: int, keys: torch.Tensor, values: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Writes after the slots in use; returns all keys and values, [1, heads, slots, width]."""
        used = len(self.slots)
        end = used + keys.shape[2]
        if layer == len(self._layers):
            self._layers.append((keys[:, :, :0], values[:, :, :0]))
        all_keys, all_values = self._layers[layer]
        if end > all_keys.shape[2]:
            all_keys, all_values = _grown(all_keys, used, end), _grown(all_values, used, end)
            self._layers[layer] = all_keys, all_values
        all_keys[:, :, used:end] = keys
        all_values[:, :, used:end] = values
        return all_keys[:, :, :end], all_values[:, :, :end]

    def _keep(self, slots: list[int]) -> None:
        index = torch.tensor(slots, dtype=torch.int64)
        self._layers = [(keys[:, :, index], values[:, :, index]) for keys, values in self._layers]


def _grown(stored: torch.Tensor, used: int, needed: int) -> torch.Tensor:
    larger = stored.new_empty(1, stored.shape[1], needed + needed // 2 + 64, stored.shape[3])
    larger[:, :, :used] = stored[:, :, :used]
    return larger


class Segment(Generic[ArenaT]):
    """One call's share of a pass: the contexts to read, parents first, and what each may see."""

    def __init__(self, query: Query, arena: ArenaT) -> None:
        contexts, self.arena = query.contexts, arena
        self.fed = _unread(contexts, query, arena)
        if arena.make_room(len(self.fed), contexts, query.settled):
            self.fed = _unread(contexts, query, arena)
        self._contexts = contexts
        self._first = query.wanted[0]
        self.tokens = [contexts.last_tokens[context] for context in self.fed]
        self.positions = [contexts.lengths[context] - 1 for context in self.fed]
        self.wanted = [self.fed[context] for context in query.wanted]
        self._masks: dict[Any, torch.Tensor | None] = {}
        self._is_chain = not arena.slots and max(self.positions) == len(self.fed) - 1
        self._covered: dict[Reach, bool] = {}

    def is_plain_prompt(self, reach: Reach) -> bool:
        """Whether ordinary causal attention over the new tokens alone is right."""
        return self._is_chain and self._covers(reach)

    def mask(self, reach: Reach, groups: int, like: torch.Tensor) -> torch.Tensor | None:
        """The additive mask, repeated for each query head that shares a key head."""
        key = reach, groups, like.device, like.dtype
        if key not in self._masks:
            visible = self.visible()
            if not self._covers(reach):
                positions = np.array([*self.arena.positions, *self.positions])
                visible &= reach.allows(self.positions, positions.clip(max=max(self.positions)))
            self._masks[key] = None if visible.all() else _additive(visible, groups, like)
        return self._masks[key]

    def looks_ahead(self) -> bool:
        """Whether some layer so far would have let the first token attend to the second."""
        return any(reach.allows([0], [1]).any() for reach in self._covered)

    def _covers(self, reach: Reach) -> bool:
        if reach not in self._covered:
            self._covered[reach] = reach.covers(max(self.positions))
        return self._covered[reach]

    def commit(self) -> None:
        """Claims the slots. Until now a failed pass has left the arena as it was."""
        arena = self.arena
        used = len(arena.slots)
        # A context that was read again keeps its first slot, which its descendants were read with.
        arena.slots.update(
            (context if context not in arena.slots else -used - index, used + index)
            for context, index in self.fed.items()
        )
        arena.positions.extend(self.positions)
        arena.trunk = self._ancestry(self._first)

    def visible(self) -> NDArray[np.bool_]:
        """By new token and slot, whether the slot is the token's own or an ancestor's."""
        used = len(self.arena.slots)
        visible = np.zeros((len(self.fed), used + len(self.fed)), np.bool_)
        for context, index in self.fed.items():
            parent = self._contexts.parents[context]
            if self.fed.get(parent, index) < index:
                visible[index] = visible[self.fed[parent]]
            else:
                visible[index, np.asarray(self._ancestry(parent))] = True
            visible[index, used + index] = True
        return visible

    def _ancestry(self, context: int) -> "array[int]":
        """The slots of a context that has been read, by position."""
        slots, trunk = self.arena.slots, self.arena.trunk
        length = self._contexts.lengths[context]
        branch = []
        while length and (length > len(trunk) or trunk[length - 1] != slots[context]):
            branch.append(slots[context])
            context = self._contexts.parents[context]
            length -= 1
        return trunk[:length] + array("q", reversed(branch))


def _unread(contexts: Contexts, query: Query, arena: Arena) -> dict[int, int]:
    """The wanted contexts and their unread ancestors, each with its place in the pass."""
    fed: dict[int, int] = {}
    for context in query.wanted:
        branch = [] if context in fed else [context]
        parent = contexts.parents[context]
        while parent != EMPTY and parent not in fed and parent not in arena.slots:
            branch.append(parent)
            parent = contexts.parents[parent]
        for each in reversed(branch):
            fed[each] = len(fed)
    return fed


def _additive(visible: NDArray[np.bool_], groups: int, like: torch.Tensor) -> torch.Tensor:
    rows, columns = visible.shape
    # CUDA's fused kernels copy a mask whose rows are not aligned, in every layer.
    mask = like.new_zeros(groups, rows, -(-columns // 16) * 16)
    mask[..., :columns].masked_fill_(torch.from_numpy(~visible).to(like.device), -torch.inf)
    return mask.view(1, 1, groups * rows, -1)[..., :columns]
