"""Turns the moves of a walk into stream events, in whole characters."""

import codecs
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from banister.decoding.causal.node import Node
from banister.decoding.result import Added, Settled, TextEvent, Withdrawn
from banister.decoding.task import Work
from banister.engine.vocabulary import Vocabulary


class _Piece(NamedTuple):
    hole: int
    text: str
    partial: bytes


class Transcript:
    """`_pieces[i]` is what the reader was told for `_nodes[i]`."""

    def __init__(self, root: Node, vocabulary: Vocabulary, lead: str = "") -> None:
        self._vocabulary = vocabulary
        self._nodes = [root]
        self._pieces = [_Piece(0, lead, b"")]
        self._added = 0
        self._settled = 0
        self.backtracks = 0

    def follow(self, path: Sequence[Node]) -> int:
        """Moves to `path` without a word, and says how many of its nodes were there before."""
        nodes = self._nodes
        common = min(len(path), len(nodes))
        while nodes[common - 1] is not path[common - 1]:
            common -= 1
        self.backtracks += common < len(nodes)
        nodes[common:] = path[common:]
        return common

    def update(self, path: Sequence[Node], settled: int) -> Iterator[TextEvent]:
        """The events that bring the reader to `path`, of which `settled` nodes are final."""
        pieces, common = self._pieces, self.follow(path)
        if common < len(pieces):
            yield from reversed(_events(Withdrawn, pieces[common:]))
            del pieces[common:]
            self._added = common
        for parent, node in pairwise(path[common - 1 :]):
            data = pieces[-1].partial + self._vocabulary.spell(node.cursor.written)
            text, used = codecs.utf_8_decode(data)
            pieces.append(_Piece(parent.cursor.hole, text, data[used:]))
        yield from _events(Added, pieces[self._added :])
        yield from _events(Settled, pieces[self._settled : settled])
        self._added, self._settled = len(pieces), max(self._settled, settled)


def relay(work: Work[None], change: Callable[[TextEvent], Iterable[TextEvent]]) -> Work[None]:
    """`work`, with each of its events replaced by what `change` makes of it."""
    answer = None
    while True:
        try:
            step = work.send(answer)
        except StopIteration:
            return
        if isinstance(step, TextEvent):
            answer = None
            yield from change(step)
        else:
            answer = yield step


def _events(kind: type[TextEvent], pieces: Sequence[_Piece]) -> list[TextEvent]:
    holes = groupby((piece for piece in pieces if piece.text), lambda piece: piece.hole)
    return [kind("".join(piece.text for piece in group), hole) for hole, group in holes]
