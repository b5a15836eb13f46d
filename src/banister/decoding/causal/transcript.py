"""Turns the moves of a walk into stream events, in whole characters."""

import codecs
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from banister.decoding.causal.node import Node
from banister.decoding.result import Added, Settled, TextEvent, TokenLogprob, Withdrawn
from banister.engine.vocabulary import Vocabulary


class _Piece(NamedTuple):
    hole: int
    text: str
    partial: bytes
    scores: Sequence[TokenLogprob] = ()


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
            pieces.append(_Piece(parent.cursor.hole, text, data[used:], node.reported or ()))
        yield from _events(Added, pieces[self._added :])
        yield from _events(Settled, pieces[self._settled : settled])
        self._added, self._settled = len(pieces), max(self._settled, settled)


def _events(kind: type[TextEvent], pieces: Sequence[_Piece]) -> list[TextEvent]:
    events: list[TextEvent] = []
    for hole, group in groupby(pieces, lambda piece: piece.hole):
        same = list(group)
        text = "".join(piece.text for piece in same)
        if kind is Settled and (scores := [each for piece in same for each in piece.scores]):
            events.append(Settled(text, hole, logprobs=tuple(scores)))
        elif text:
            events.append(kind(text, hole))
    return events
