"""Short texts found a byte at a time, at a cost that does not depend on what lies beyond them."""

import heapq
import random
from collections.abc import Container

from banister.engine.earley.states import least_distance
from banister.engine.parser import Parser
from banister.engine.runtime.jit import entry

# The last of these that leads to a state stands for all that do.
_PLEASANT_LAST = [*range(255, 122, -1), *range(32), *range(96, 31, -1), *range(122, 96, -1)]

_least_distance = entry(least_distance)


def visible_steps(parser: Parser, state: int) -> dict[int, int]:
    """The state after each byte that can come next; if some are visible ASCII, only after those."""
    options = parser.next_states(state)
    return {byte: after for byte, after in options.items() if 32 < byte < 127} or options


def wander(parser: Parser, state: int, rng: random.Random, length: int) -> bytes:
    """Random bytes that can come next. Each next state is as likely as any other."""
    text = bytearray()
    while len(text) < length and (options := visible_steps(parser, state)):
        state = rng.choice(list(dict.fromkeys(options.values())))
        text.append(rng.choice([byte for byte, after in options.items() if after == state]))
    return bytes(text)


def rejoin(
    parser: Parser, start: int, known: Container[int], most: int
) -> tuple[bytes, int] | None:
    """A text that heads for the end up to a `known` state, and that state; within `most` visits."""
    queue, seen = [(0, 0, b"", start)], {start}
    for _ in range(most):
        if not queue:
            break
        *_, text, state = heapq.heappop(queue)
        if state in known:
            return text, state
        options = parser.next_states(state)
        for after, byte in {options[b]: b for b in _PLEASANT_LAST if b in options}.items():
            if after not in seen:
                seen.add(after)
                distance = parser.workspace.call(_least_distance, after)
                heapq.heappush(queue, (distance, len(text), text + bytes([byte]), after))
    return None
