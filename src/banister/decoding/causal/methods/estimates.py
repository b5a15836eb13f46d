"""A best guess at Q, for when the search has to stop before its bounds are tight.

Bounds flatter whatever is unexplored, so a last draw by them would pick the very branches that the
model thinks least of. Here an unexplored node is worth the mean of the explored ones at its depth:
those in the same grammar state if there are any. A loss that every branch pays then cancels.
"""

import math
from collections import defaultdict
from collections.abc import Hashable

from banister.decoding.budget import Refusal
from banister.decoding.causal.node import Node
from banister.decoding.causal.plan import Plan
from banister.decoding.sampling import NEVER, log_sum

# What is unexplored stays possible even if all its peers were dead.
_LEAST = -1e4


def estimate_weights(plan: Plan, floor: Node) -> dict[Node, list[float]]:
    """What `Node.weights` would be with estimates for bounds, for each node explored from here."""
    levels = [[floor]]
    while level := [
        child for node in levels[-1] for child in node.children.values() if child.expanded
    ]:
        levels.append(level)
    weights: dict[Node, list[float]] = {}
    values: dict[Node, float] = {}
    by_state: dict[Hashable, float] = {}
    typical = 0.0
    for level in reversed(levels):
        peers = defaultdict(list)
        for node in level:
            edges, value = [], typical
            for index, token in enumerate(node.tokens):
                child = node.children.get(index)
                if node.bounds[index] == NEVER:
                    value = NEVER
                elif child in values:
                    value = values[child]
                elif isinstance(cursor := plan.step(node, token), Refusal):
                    value = _LEAST
                elif cursor.done:
                    value = child.toll if child else 0.0
                else:
                    value = by_state.get(cursor.key, typical)
                edges.append(node.logprobs[index] + value)
            # The unlisted tokens are taken to fare like the last listed one.
            weights[node] = [*edges, node.rest + max(value, _LEAST)]
            values[node] = node.toll + log_sum(weights[node])
            peers[node.cursor.key].append(values[node])
        by_state = {key: _mean(group) for key, group in peers.items()}
        typical = _mean([values[node] for node in level])
    return weights


def _mean(values: list[float]) -> float:
    return max(_LEAST, log_sum(values) - math.log(len(values)))
