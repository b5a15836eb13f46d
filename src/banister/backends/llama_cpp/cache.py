"""What llama.cpp's cache holds, as one trie of the tokens of all calls.

llama.cpp keeps a cell for each token while some sequence holds it. Here each leaf of the trie is
the tip of a sequence, so branches and prompts that start alike share their cells. A recurrent
network has a state only at a tip, and so keeps some inner cells as tips too: its checkpoints.
"""

from collections.abc import Container, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from banister.backends.llama_cpp.session import Entry, Session
from banister.backends.llama_cpp.two_layouts import TwoLayouts


class Cell:
    __slots__ = ("alive", "checkpoint", "children", "length", "parent", "token")

    def __init__(self, parent: "Cell | None" = None, token: int = -1) -> None:
        self.parent: Cell = parent or self
        self.token = token
        self.length: int = parent.length + 1 if parent else 0
        self.children: list[Cell] = []
        self.alive = True
        self.checkpoint = False

    def child(self, token: int) -> "Cell | None":
        """A token whose row is wanted again gets a second cell. This is the latest."""
        for child in reversed(self.children):
            if child.token == token:
                return child
        return None


class Cache:
    def __init__(self, session: Session | TwoLayouts, sequences: int, recurrent: bool) -> None:
        self._session = session
        self.recurrent = recurrent
        self.root = Cell()
        self.used = 0
        self.tips: dict[Cell, int] = {}
        """The sequence that ends at each tip, the one unused for longest first."""
        self.unread: dict[Cell, bool] = {}
        """The cells that the next pass fills, parents first, and whether their rows are wanted."""
        self._free = list(range(sequences))

    def resumable(self, cell: Cell) -> Cell:
        """The last cell up to `cell` after which the network can read on."""
        while self.recurrent and cell is not self.root and cell not in self.tips:
            cell = cell.parent
        return cell

    def make_room(self, after: Cell, count: int, held: Container[Cell], cells: int) -> bool:
        """Evicts until `count` tokens fit after a cell, which must be among those `held`."""
        if self._fits(after, count, cells):
            return True
        for tip in list(self.tips):
            if tip in self.tips:
                lacks_sequence = not (self._free or self._extends(after))
                self.trim(tip, held, None if lacks_sequence else self.used + count - cells)
            if self._fits(after, count, cells):
                return True
        return False

    def add(self, after: Cell, tokens: Iterable[int]) -> list[Cell]:
        """New cells for the next pass to fill. There must be room."""
        if self._extends(after):
            sequence = self.tips.pop(after)
        else:
            sequence, start = self._free.pop(), after
            while start in self.unread:
                start = start.parent
            if start is not self.root:
                source = self._tip_below(start)
                self.tips[source] = self.tips.pop(source)
                self._session.copy(self.tips[source], sequence, start.length)
        cells = []
        for token in tokens:
            cells.append(after := Cell(after, token))
            after.parent.children.append(after)
            self.unread[after] = False
        self.used += len(cells)
        self.tips[after] = sequence
        return cells

    def read(self) -> dict[Cell, NDArray[np.float32]]:
        """Runs the pass, and gives the logits that are wanted."""
        sequences: dict[Cell, list[int]] = {cell: [] for cell in self.unread}
        for cell in reversed(self.unread):
            if cell in self.tips:
                sequences[cell].append(self.tips[cell])
            if cell.parent in sequences:
                sequences[cell.parent] += sequences[cell]
        unread, self.unread = self.unread, {}
        entries = [Entry(c.token, c.length - 1, sequences[c], unread[c]) for c in unread]
        return dict(zip(filter(unread.get, unread), self._session.read(entries), strict=True))

    def trim(self, tip: Cell, held: Container[Cell], most: int | None = None) -> None:
        """Frees the cells that only this tip needs, from its end, or only `most` of them."""
        if tip in held or tip in self.unread:
            return
        sequence, cell = self.tips.pop(tip), tip
        floor = 0 if most is None or self.recurrent else max(0, tip.length - most)
        while cell.length > floor and not (cell.children or cell in self.tips):
            if cell in held and not self.recurrent:
                break
            cell.alive = False
            cell.parent.children.remove(cell)
            cell = cell.parent
        self.used -= tip.length - cell.length
        if cell is self.root or cell.children or cell in self.tips:
            self._session.truncate(sequence, 0)
            self._free.append(sequence)
        else:
            self._session.truncate(sequence, cell.length)
            self.tips = {cell: sequence, **self.tips}

    def clear(self) -> None:
        for cell in self.cells():
            cell.alive = False
        self._session.clear()
        self._free += self.tips.values()
        self.root, self.used, self.tips, self.unread = Cell(), 0, {}, {}

    def cells(self) -> Iterator[Cell]:
        stack = [self.root]
        while stack:
            yield (cell := stack.pop())
            stack += cell.children

    def _extends(self, cell: Cell) -> bool:
        return cell in self.tips and not cell.checkpoint

    def _fits(self, after: Cell, count: int, cells: int) -> bool:
        return self.used + count <= cells and bool(self._free or self._extends(after))

    def _tip_below(self, cell: Cell) -> Cell:
        while cell not in self.tips:
            cell = cell.children[-1]
        return cell
