"""Sets of characters as sorted, disjoint ranges. Unicode tables are built on first use."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache

import numpy as np

from banister.engine.regex import MAX_CODE_POINT, Ranges

EVERY: Ranges = ((0, MAX_CODE_POINT),)
SURROGATES: Ranges = ((0xD800, 0xDFFF),)


def merged(ranges: Iterable[tuple[int, int]]) -> Ranges:
    result: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if result and low <= result[-1][1] + 1:
            result[-1] = (result[-1][0], max(high, result[-1][1]))
        else:
            result.append((low, high))
    return tuple(result)


def listed(text: Iterable[str]) -> Ranges:
    return merged((code, code) for code in map(ord, text))


def inverted(ranges: Ranges) -> Ranges:
    lows = (0, *(high + 1 for _, high in ranges))
    highs = (*(low - 1 for low, _ in ranges), MAX_CODE_POINT)
    return tuple((low, high) for low, high in zip(lows, highs, strict=True) if low <= high)


@lru_cache(maxsize=4096)
def minus(ranges: Ranges, removed: Ranges) -> Ranges:
    return inverted(merged(inverted(ranges) + removed))


def overlap(left: Ranges, right: Ranges) -> bool:
    return minus(left, right) != left


def partition(sets: Iterable[Ranges]) -> dict[int, Ranges]:
    """The groups of characters that `sets` tell apart. Bit i of a key says that set i holds it."""
    changes = {0: 0, MAX_CODE_POINT + 1: 0}
    for index, ranges in enumerate(sets):
        for low, high in ranges:
            changes[low] = changes.get(low, 0) ^ 1 << index
            changes[high + 1] = changes.get(high + 1, 0) ^ 1 << index
    groups: dict[int, list[tuple[int, int]]] = {}
    inside, low = changes.pop(0), 0
    for point in sorted(changes):
        groups.setdefault(inside, []).append((low, point - 1))
        inside, low = inside ^ changes[point], point
    return {holders: tuple(ranges) for holders, ranges in groups.items()}


@cache
def _alphabet() -> str:
    codes = np.arange(MAX_CODE_POINT + 1, dtype="<u4")
    return codes.tobytes().decode("utf-32-le", "surrogatepass")


@cache
def shorthand(letter: str, ascii_only: bool) -> Ranges:
    r"""What `re` takes for \d, \s or \w."""
    alphabet = bytes(range(128)).decode() if ascii_only else _alphabet()
    runs = re.finditer(rf"\{letter}+", alphabet, re.ASCII if ascii_only else 0)
    return tuple((run.start(), run.end() - 1) for run in runs)


@lru_cache(maxsize=256)
def unicode_property(name: str) -> Ranges | None:
    r"""What \p{name} takes, or None if there is no such property."""
    import regex

    try:
        runs = regex.finditer(rf"\p{{{name}}}+", _alphabet())
    except regex.error:
        return None
    return tuple((run.start(), run.end() - 1) for run in runs)


@cache
def _cased_characters() -> str:
    blocks = (_alphabet()[start : start + 128] for start in range(0, 0x20000, 128))
    candidates = "".join(block for block in blocks if block.lower() != block.upper())
    return "".join(char for char in candidates if char.lower() != char.upper())


@lru_cache(maxsize=4096)
def in_any_case(ranges: Ranges, ascii_only: bool) -> Ranges:
    """`ranges` and all that `re` takes for them when it ignores case."""
    if not ranges:
        return ranges
    members = "".join(rf"\U{low:08x}-\U{high:08x}" for low, high in ranges)
    flags = re.IGNORECASE | (re.ASCII if ascii_only else 0)
    return merged(ranges + listed(re.findall(f"[{members}]", _cased_characters(), flags)))
