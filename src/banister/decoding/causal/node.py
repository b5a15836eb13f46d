"""One prefix in the sampler's tree. All weights are natural logarithms."""

import math
import random

from banister.decoding.causal.cursors import END, Cursor
from banister.decoding.causal.rows import Listing
from banister.decoding.result import TokenLogprob
from banister.decoding.sampling import NEVER, log_sum
from banister.engine.masks.token_sets import TokenSet

# What stands for the edge of a node that the model did not pick: one by which the grammar ends the
# text, or one that writes the model's value in another spelling.
FORCED, RESPELLED = -1, -2
# Where this many tokens are allowed, text is free.
WIDE = 1000


class Node:
    """Lists only its likeliest or already drawn edges; the others share one mass, `rest`.

    `bounds[i]` is an upper bound on Q, the chance that edge i leads to a valid text. It starts at
    1 and falls as the subtree is explored. A stale bound is still a bound, so updates can wait.
    """

    __slots__ = (
        "bounds",
        "children",
        "context",
        "credit",
        "crowded_out",
        "cursor",
        "expanded",
        "index",
        "likeliest",
        "logprobs",
        "open_tokens",
        "overruled",
        "refusals",
        "reported",
        "rest",
        "shape",
        "token",
        "tokens",
        "toll",
        "uniforms",
        "width",
        "work",
    )

    def __init__(
        self, cursor: Cursor, token: int = END, index: int = FORCED, context: int = 0
    ) -> None:
        self.cursor = cursor
        self.context = context
        # The parent's edge that leads here, if any.
        self.token = token
        self.index = index
        # The probability of given text that the model had to read on the way in.
        self.toll = 0.0
        # If respelled, the probability of the model's own tokens that this node stands for.
        self.credit = 0.0 if index == RESPELLED else NEVER
        self.expanded = False
        self.likeliest = END
        self.tokens: list[int] = []
        self.logprobs: list[float] = []
        self.bounds: list[float] = []
        self.rest = NEVER
        self.children: dict[int, Node] = {}
        # How many tokens the grammar allows here, and a hash of which.
        self.width = 0
        self.shape = 0
        # The mask, kept only once refusals have narrowed it.
        self.open_tokens: TokenSet | None = None
        self.refusals = 0
        self.work = 0
        # The constraint forbids the token that the model wants most.
        self.overruled = False
        # The first token that the model wanted here and the budget had no room for.
        self.crowded_out: int | None = None
        self.uniforms: list[float] = []
        # What `logprobs` says about the tokens that the edge to this node wrote, once it is known.
        self.reported: tuple[TokenLogprob, ...] | None = None

    def uniform(self, rng: random.Random) -> float:
        """The number for a draw here. With the back end's own, it goes where that has written."""
        return self.uniforms.pop(0) if self.uniforms else rng.random()

    @property
    def is_forced(self) -> bool:
        """Whether the grammar wrote this node's token, without the model."""
        return self.index == FORCED

    @property
    def cramped(self) -> bool:
        return self.crowded_out is not None

    def add(self, listing: Listing) -> None:
        self.tokens += listing.tokens
        self.logprobs += listing.logprobs
        self.bounds += [0.0] * len(listing.tokens)
        self.rest = listing.rest

    def weights(self) -> list[float]:
        """P times Q for each edge, and last for the rest."""
        return [*map(float.__add__, self.logprobs, self.bounds), self.rest]

    def total(self) -> float:
        """The bound on Q for this node."""
        return self.toll + (log_sum(self.weights()) if self.expanded else 0.0)

    @property
    def valid_mass(self) -> float:
        """The probability of all the tokens that the grammar allows here."""
        return log_sum([*self.logprobs, self.rest])

    def is_live(self) -> bool:
        """Whether `total` leaves any chance."""
        has_edges = not self.expanded or self.rest > NEVER or max(self.weights()) > NEVER
        return has_edges and self.toll > NEVER

    def share(self, index: int) -> float:
        """The weight of one edge among all."""
        weights = self.weights()
        return weights[index] - log_sum(weights) if weights[index] > NEVER else NEVER

    def share_of_edge(self, parent: "Node") -> float:
        return parent.share(self.index) if self.index >= 0 else self.credit

    def has_one_way(self) -> bool:
        return self.rest == NEVER and sum(weight > NEVER for weight in self.weights()) == 1


def draw_index(weights: list[float], uniform: float) -> int:
    """An index drawn in proportion to the weights, of which one must be possible."""
    peak = max(weights)
    masses = [math.exp(weight - peak) for weight in weights]
    point = uniform * sum(masses)
    for index, mass in enumerate(masses):
        point -= mass
        if point < 0:
            return index
    return weights.index(peak)
