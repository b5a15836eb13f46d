"""Finds the earlier word of a JSON text that picked the wrong branch of a union.

A loss is charged to a fork only if, after a rival word there, the grammar would take all that the
model has written since and also the token that it wants now. Any other rival would pay as well.
"""

import math
import re

from banister.decoding.budget import Refusal
from banister.decoding.causal.methods.trail import RIVAL, Trail
from banister.decoding.causal.node import Node
from banister.engine.vocabulary import Vocabulary

# For how many tokens a fork stays open.
_REACH = 32
_REST_OF_STRING = re.compile(rb'(?:[^"\\]|\\.)*"')
_NEXT_WORD = re.compile(rb'[\s:,{\[]*(?:"(?:[^"\\]|\\.)*"|true|false)')


def open_forks(path: list[Node], trail: Trail, anchor: int) -> list[int]:
    """The depths at which a word that the grammar lists had a likely rival, the oldest first."""
    end = len(path) - 1 - (not path[-1].expanded)
    return [at for at in range(max(anchor, end - _REACH), end) if trail[at + 1].contested]


def blamed_fork(path: list[Node], trail: Trail, anchor: int, vocabulary: Vocabulary) -> int | None:
    """The latest open fork at which a rival would let the model have its way at the path's end."""
    spell, end = vocabulary.spell, trail[len(path) - 1].place
    wanted = spell([path[-1].likeliest])
    for depth in reversed(open_forks(path, trail, anchor)):
        fork, place = path[depth], trail[depth].place
        assert place and end
        word = _NEXT_WORD if place.letters < 0 else _REST_OF_STRING
        written = spell(token for node in path[depth + 1 :] for token in node.cursor.written)
        if not (wanted and (own := word.match(written))):
            continue
        # Where keys are optional, some other key nearly always has room for a comma or a value.
        if place.after(own[0]).at_key and not (end.at_key and end.after(wanted).letters):
            continue
        for index, token in enumerate(fork.tokens):
            if fork.share(index) < math.log(RIVAL):
                continue
            if not isinstance(after := fork.cursor.step(token), Refusal):
                rival = word.match(spell([*after.written, *after.closing()[:_REACH]]))
                if rival and fork.cursor.reads(rival[0] + written[own.end() :] + wanted):
                    return depth
    return None
