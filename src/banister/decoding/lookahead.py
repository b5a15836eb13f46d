"""Guesses at the contexts that a walk will need next, so that one pass serves several steps.

A guess only fills the row cache. Right or wrong, it changes no draw.
"""

import heapq
import math
from collections.abc import Iterator

from banister.decoding.backend import Reader
from banister.decoding.cursors import Cursor, Refusal
from banister.decoding.node import Node
from banister.decoding.options import BadArgument
from banister.decoding.plan import Plan, whole_characters
from banister.decoding.rows import log_sum

# A guess rides along if the chance that it will be needed is at least this.
_WORTHWHILE = 0.15
_RIVAL_SHARE = math.log(0.01)
_LONGEST_MATCH = 3
# Rough chances that a guess is right: forced text, then matches of 1, 2 and 3 tokens.
_FORCED = 0.9
_MATCHED = 0.0, 0.45, 0.7, 0.85
_CLOSING = 0.4


class Lookahead:
    def __init__(self, plan: Plan, reader: Reader) -> None:
        self._plan = plan
        self._reader = reader
        self._next: dict[tuple[bytes, ...], int] = {}
        if reader.width > 1:
            prompt = reader.contexts.tokens(plan.root.context, last=4096)
            words = [self._word(token) for token in prompt]
            for end in range(1, len(prompt)):
                self._note(words[max(0, end - _LONGEST_MATCH) : end], prompt[end])

    def learn(self, node: Node) -> None:
        """Notes what the model likes best after the node's last tokens."""
        if self._reader.width > 1 and node.tokens:
            self._note(self._recent(node.context), node.tokens[0])

    def chain(self, cursor: Cursor, context: int, chance: float = 1.0) -> list[int]:
        """The contexts along the likeliest way on: forced text, or what followed these words."""
        contexts: list[int] = []
        while len(contexts) < self._reader.width:
            for token, odds in self._guesses(cursor, context):
                if chance * odds < _WORTHWHILE:
                    return contexts
                after = cursor.step(token)
                if not isinstance(after, Refusal) and after.hole == cursor.hole and not after.done:
                    break
            else:
                break
            cursor, chance = after, chance * odds
            context = self._reader.contexts.extend(context, [token])
            contexts.append(context)
        return contexts

    def rivals(self, floor: Node) -> list[int]:
        """The unexplored contexts where a new trial from `floor` is likeliest to stop."""
        contexts: list[int] = []
        heap = [(0.0, 0, floor, -1)]
        pushed = 0
        while heap and len(contexts) < self._reader.width:
            cost, _, node, index = heapq.heappop(heap)
            if index >= 0:
                contexts += self._beyond(node, node.tokens[index], math.exp(-cost))
                continue
            weights = node.weights()
            total = log_sum(weights)
            for index, weight in enumerate(weights[:-1]):
                if (share := weight - total - cost) > _RIVAL_SHARE:
                    child = node.children.get(index)
                    pushed += 1
                    if child is None:
                        heapq.heappush(heap, (-share, pushed, node, index))
                    elif child.expanded:
                        heapq.heappush(heap, (-share, pushed, child, -1))
        return contexts

    def _beyond(self, node: Node, token: int, share: float) -> list[int]:
        if token < 0 or token in self._plan.vocabulary.end_tokens:
            return []
        context = self._reader.contexts.extend(node.context, [token])
        if self._reader.has(context) or isinstance(cursor := node.cursor.step(token), Refusal):
            return []
        return [context, *self.chain(cursor, context, min(1.0, 4 * share))]

    def _guesses(self, cursor: Cursor, context: int) -> Iterator[tuple[int, float]]:
        forced = cursor.forced()
        if len(forced) > 1:
            try:
                tokens = self._plan.prompter.encode_text(whole_characters(forced[:32]))
            except (BadArgument, UnicodeDecodeError):
                tokens = []
            # The last token of forced text may merge with what follows it.
            if len(tokens) > 1:
                yield tokens[0], _FORCED
        recent = self._recent(context)
        for length in range(len(recent), 0, -1):
            token = self._next.get(tuple(recent[-length:]))
            if token is not None:
                yield token, _FORCED if forced else _MATCHED[length]
        if forced:
            yield from ((token, _CLOSING) for token in cursor.closing()[:1])

    def _note(self, words: list[bytes], token: int) -> None:
        for start in range(len(words)):
            self._next[tuple(words[start:])] = token

    def _recent(self, context: int) -> list[bytes]:
        return list(map(self._word, self._reader.contexts.tokens(context, last=_LONGEST_MATCH)))

    def _word(self, token: int) -> bytes:
        """A word is copied from the prompt with or without the blank before it."""
        data = self._plan.vocabulary.tokens[token] or b""
        return data[1:] if data[:1] == b" " and data[1:2].isalnum() else data
