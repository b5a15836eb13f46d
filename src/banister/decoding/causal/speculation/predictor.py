"""The chance of each next token: a log-linear model of the clues, learned from each answer."""

import math
from collections.abc import Callable, Hashable
from functools import lru_cache
from weakref import WeakKeyDictionary

from banister.decoding.causal.cursors import Cursor
from banister.decoding.causal.plan import Plan
from banister.decoding.causal.speculation.clues import ClueFinder, Clues, Experience, Place
from banister.engine.vocabulary import Vocabulary

# Stands for all the tokens that no clue names.
_OTHER = -1
_LEARNING_RATE = 0.3
# What each clue adds to a token's log-odds before anything has been learned.
_PRIORS: dict[Hashable, float] = {
    "forced": 3.5,
    "next key": 4.0,
    "more": 0.5,
    "spaced ending": 1.0,
    "spaced more": 1.0,
    "quoted": 1.0,
    ("copy", True, (b" A", False)): 1.5,
    ("closes", (b" a", False)): 1.5,
    ("closes", (b".", False)): 2.5,
    "absent": -2.0,
    "mid-word": 2.0,
    "named": 4.0,
    "hinted": 2.0,
    ("other", True): 2.0,
    ("aside", False): 6.0,
    ("aside", True): 3.0,
    **{("copy", length): 0.6 * length for length in range(6)},
    **{
        ("earlier", order, is_free): 0.7 if is_free else 1.2
        for order in ("state", "state and token", "state and tokens", "token", "tokens")
        for is_free in (False, True)
    },
}

_CONSTRAINTS = 16

_experiences: WeakKeyDictionary[Vocabulary, Callable[[int], Experience]] = WeakKeyDictionary()


def _experience(plan: Plan) -> Experience:
    """A constraint that is compiled afresh for each call is still known by how it starts."""
    by_constraint = _experiences.setdefault(
        plan.vocabulary, lru_cache(_CONSTRAINTS)(lambda _: Experience())
    )
    root = plan.root.cursor
    return by_constraint(hash((repr(plan.constraint.schema), root.allowed().digest())))


class Predictor:
    def __init__(self, plan: Plan, afresh: bool) -> None:
        # Guesses set the size of a pass, and in low precision the size changes the rounding.
        experience = Experience() if afresh else _experience(plan)
        experience.forget_excess()
        self._weights = experience.weights
        self._contexts = plan.contexts
        self._finder = ClueFinder(plan, experience)
        self.places: dict[int, Place] = {}
        self._open: dict[int, dict[int, Clues]] = {}
        """The clues at each context for which the walk has not yet shown the token."""

    def guesses(self, cursor: Cursor, context: int) -> dict[int, float]:
        allowed, contexts = cursor.allowed(), self._contexts
        before = self.places.get(contexts.parents[context])
        place = self._finder.place(cursor, allowed, before, contexts.last_tokens[context])
        clues = self._finder.clues(cursor, allowed, place)
        clues[_OTHER] = [(("other", place.is_free), 1.0), (("other", place.state), 1.0)]
        self.places[context], self._open[context] = place, clues
        return self._chances(clues)

    def learn(self, context: int, token: int) -> None:
        """The walk took `token` after a context for which there were guesses."""
        if (clues := self._open.pop(context, None)) is None:
            return
        self._finder.note(self.places[context], token)
        right, weights = token if token in clues else _OTHER, self._weights
        for each, chance in self._chances(clues).items():
            if abs(error := (each == right) - chance) > 0.01:
                for name, strength in clues[each]:
                    weights[name] = self._weight(name) + _LEARNING_RATE * error * strength

    def unconfirmed(self) -> list[int]:
        """The contexts that were guessed at and not gone through, which this forgets."""
        contexts = list(self._open)
        self._open.clear()
        return contexts

    def learn_aside(self, context: int, token: int) -> None:
        self._finder.note_aside(self.places[context], token)

    def _chances(self, clues: dict[int, Clues]) -> dict[int, float]:
        scores = [sum([self._weight(name) * x for name, x in each]) for each in clues.values()]
        peak = max(scores)
        odds = [math.exp(score - peak) for score in scores]
        total = sum(odds)
        return {token: each / total for token, each in zip(clues, odds, strict=True)}

    def _weight(self, name: Hashable) -> float:
        return self._weights.get(name) or _PRIORS.get(name, 0.0)
