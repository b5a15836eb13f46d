"""Softmax sums and top tokens of a row of logits under a mask, each in one pass over the row.

NumPy would need a dozen passes and as many temporary arrays. Logits are float32, read as words. A
token's mass is exp((its logit - that of the `peak` token) * scale), so it is at most 1.
"""

import numpy as np

from banister.engine.runtime.heap import bit
from banister.engine.runtime.jit import Words, entry, kernel

UNCLEAN = -1
_INFINITY = 0x7F800000
_CHUNK = 128  # Tokens that are ruled out together. A shorter loop would not be vectorised.
_LEAST_POWER = np.float32(-126)  # Two to a lower power is no normal float32, and counts as zero.
_LOG2_E = 1.4426950408889634
# Taylor's series of 2 ** x, which from -0.5 to 0.5 is as exact as float32.
_SERIES = tuple(np.float32(np.log(2) ** n / np.prod(range(1, n + 1))) for n in range(7, -1, -1))
_ZERO, _HALF = np.float32(0), np.float32(0.5)


@kernel
def _rank(word: int) -> int:
    """A number that orders floats as their values do. Both zeros give 0."""
    return -(1 << 31) - word if word < 0 else word


_NEVER_RANK = -_INFINITY  # That of minus infinity.


@kernel
def _mass(word: int, peak: int, rate: np.float32) -> np.float32:
    """The mass of one logit, by steps that the compiler turns into vector instructions."""
    power = (np.int32(word).view(np.float32) - np.int32(peak).view(np.float32)) * rate
    bounded = min(max(power, _LEAST_POWER), _ZERO)
    whole, series = np.floor(bounded + _HALF), _ZERO
    for factor in _SERIES:
        series = series * (bounded - whole) + factor
    twos = np.int32((np.int32(whole) + 127) << 23).view(np.float32)
    return series * twos if power > _LEAST_POWER else _ZERO


@kernel
def _block_mass(logits: Words, block: int, allowed: int, peak: int, rate: np.float32) -> np.float32:
    total, lanes = _ZERO, np.uint32(allowed & 0xFFFFFFFF)
    for lane in range(32):
        mass = _mass(logits[32 * block + lane], peak, rate)
        total += mass if (lanes >> np.uint32(lane)) & np.uint32(1) else _ZERO
    return total


@kernel
def _highest_rank(logits: Words, start: int, stop: int) -> int:
    highest = np.int32(_NEVER_RANK)
    for token in range(start, stop):
        highest = max(highest, np.int32(_rank(logits[token])))
    return int(highest)


@entry
def likeliest(logits: Words, blocks: int) -> int:
    """The first token with the highest logit; UNCLEAN if some logit is NaN or plus infinity."""
    size, lowest = 32 * blocks, np.int32(0)
    for token in range(size):
        lowest = min(lowest, np.int32(_rank(logits[token])))
    best, highest = 0, _NEVER_RANK
    for start in range(0, size, 8 * _CHUNK):
        rank = _highest_rank(logits, start, min(start + 8 * _CHUNK, size))
        if rank > highest:
            best, highest = start, rank
    if highest >= _INFINITY or lowest < _NEVER_RANK:
        return UNCLEAN
    while _rank(logits[best]) != highest:
        best += 1
    return best


@kernel
def _insert(logits: Words, best: Words, count: int, token: int) -> None:
    """Sort the token into the first `count` of `best`, whose last is dropped."""
    place = count - 1
    while place > 0 and _rank(logits[best[place - 1]]) < _rank(logits[token]):
        best[place], place = best[place - 1], place - 1
    best[place] = token


@entry
def top(logits: Words, mask: Words, blocks: int, best: Words, most: int) -> int:
    """Write up to `most` of the mask's possible tokens, likeliest first, and count them."""
    size, count, floor = 32 * blocks, 0, _NEVER_RANK
    start = 0
    while start < size:
        stop = start + 32 if mask[start >> 5] == 0 else min(start + _CHUNK, size)
        if mask[start >> 5] != 0 and _highest_rank(logits, start, stop) > floor:
            for token in range(start, stop):
                if (_rank(logits[token]) > floor) & (mask[token >> 5] & bit(token) != 0):
                    count = min(count + 1, most)
                    _insert(logits, best, count, token)
                    floor = _rank(logits[best[most - 1]]) if count == most else floor
        start = stop
    return count


@entry
def total_mass(logits: Words, mask: Words, blocks: int, peak: int, scale: float) -> float:
    total, rate = 0.0, np.float32(scale * _LOG2_E)
    for block in range(blocks):
        if mask[block] != 0:
            total += float(_block_mass(logits, block, mask[block], logits[peak], rate))
    return total


@entry
def token_at(logits: Words, mask: Words, blocks: int, peak: int, scale: float, mass: float) -> int:
    """The token at which the running sum passes `mass`. Where rounding leaves none, the peak."""
    rate = np.float32(scale * _LOG2_E)
    for block in range(blocks):
        within = float(_block_mass(logits, block, mask[block], logits[peak], rate))
        if within <= mass:
            mass -= within
            continue
        last = peak
        for token in range(32 * block, 32 * block + 32):
            own = float(_mass(logits[token], logits[peak], rate))
            if own > 0 and mask[block] & bit(token) and mass >= 0:
                last, mass = token, mass - own
        return last
    return peak
