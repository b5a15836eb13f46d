"""The draft for a pass: a tree of the contexts that a walk is likeliest to need next."""

import heapq
import math
from collections.abc import Iterable
from itertools import count

from banister.decoding.causal.cursors import Cursor
from banister.decoding.causal.node import Node
from banister.decoding.causal.plan import Plan
from banister.decoding.causal.reader import Reader
from banister.decoding.causal.speculation.predictor import Predictor
from banister.decoding.sampling import NEVER, log_sum
from banister.engine.masks.token_sets import TokenSet

# No guess is offered whose chance of being used is less than this.
_LEAST_CHANCE = 0.05
# While searching, trial follows trial, so a branch is needed far more often than one would take it.
_TRIALS = 7
# Drafting takes time too, so a draft is at most twice what the last pass took, or else this long.
_LEAST_DRAFT = 16


class Speculation:
    def __init__(self, plan: Plan, reader: Reader) -> None:
        self._reader = reader
        self._predictor = Predictor(plan, reader.repeatable) if reader.guesses else None
        self._nodes: dict[int, Node] = {}
        self._glanced: dict[int, Cursor | None] = {}
        self._by_model: dict[int, list[tuple[int, float]]] = {}

    def learn(self, node: Node) -> None:
        """Notes a node that was just expanded."""
        if self._predictor is not None and node.tokens:
            self._arrive(self._predictor, node)
            self._nodes[node.context] = node

    def contexts(self, node: Node, floor: Node | None = None) -> dict[int, float]:
        """What may be needed after `node`, and in new trials from `floor`, with the chances."""
        if (predictor := self._predictor) is None:
            return {}
        self._arrive(predictor, node)
        for context in predictor.unconfirmed():
            cursor = self._glanced.get(context)
            if cursor and not predictor.places[context].forced:
                for token, _ in list(self._known(cursor, context) or ())[:1]:
                    predictor.learn_aside(context, token)
        wanted: dict[int, float] = {}
        self._gather(predictor, node, 1.0, wanted)
        if floor is not None:
            self._gather(predictor, floor, _TRIALS, wanted)
        wanted.pop(node.context, None)
        return dict(sorted(wanted.items(), key=lambda item: -item[1]))

    def mask(self, context: int) -> TokenSet | None:
        """The likely mask of one of the `contexts`."""
        cursor = self._glanced.get(context)
        return cursor.allowed() if cursor else None

    def _arrive(self, predictor: Predictor, node: Node) -> None:
        contexts = self._reader.contexts
        parent = contexts.parents[node.context]
        if parent in self._nodes:
            if parent not in predictor.places:
                predictor.guesses(self._nodes[parent].cursor, parent)
            predictor.learn(parent, contexts.last_tokens[node.context])

    def _gather(
        self, predictor: Predictor, start: Node, visits: float, wanted: dict[int, float]
    ) -> None:
        """Adds contexts below `start` that lack a row, likeliest first, with their chances."""
        order, reader = count(), self._reader
        heap = [(-visits, next(order), start.cursor, start.context, -1)]
        seen: set[int] = set()
        while heap and len(wanted) < min(reader.width, max(_LEAST_DRAFT, 2 * reader.granted)):
            chance, _, cursor, context, token = heapq.heappop(heap)
            if token >= 0:
                context = reader.contexts.child(context, token)
                if context in seen or (after := self._step(cursor, context, token)) is None:
                    continue
                cursor = after
            seen.add(context)
            guesses = self._known(cursor, context)
            if guesses is None:
                # What lies beyond a guess is worth less than another rival.
                chance, guesses = max(chance, -1.0), predictor.guesses(cursor, context).items()
                wanted.setdefault(context, -chance)
            for token, odds in guesses:
                if token >= 0 and -chance * odds >= _LEAST_CHANCE:
                    heapq.heappush(heap, (chance * odds, next(order), cursor, context, token))

    def _step(self, cursor: Cursor, context: int, token: int) -> Cursor | None:
        if context in self._nodes:
            return self._nodes[context].cursor
        if context not in self._glanced:
            self._glanced[context] = cursor.glance(token)
        return self._glanced[context]

    def _known(self, cursor: Cursor, context: int) -> Iterable[tuple[int, float]] | None:
        """The odds of each next token, if the model has been run here."""
        if (node := self._nodes.get(context)) is not None:
            weights = node.weights()
            total = log_sum(weights)
            odds = [math.exp(weight - total) if weight > NEVER else 0.0 for weight in weights]
            return zip(node.tokens, odds, strict=False)
        if (row := self._reader.cached(context)) is None:
            return None
        if context not in self._by_model:
            tokens, logprobs, _ = row.top(cursor.allowed(), 4)
            self._by_model[context] = list(zip(tokens, map(math.exp, logprobs), strict=True))
        return self._by_model[context]
