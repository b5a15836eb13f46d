"""Reads any bytes as JSON values, so that nearly every mutation gets past the JSON parser."""

from collections.abc import Sequence
from typing import Any

_DEEPEST = 8


class ValueReader:
    """Each byte picks a kind of value, or a scalar or key from these lists."""

    def __init__(self, data: bytes, scalars: Sequence[Any]) -> None:
        self._bytes, self._scalars = iter(data), scalars

    def pick(self, options: Sequence[Any]) -> Any:
        return options[next(self._bytes, 0) % len(options)]

    def value(self, keys: Sequence[str], depth: int = 0) -> Any:
        kind = self.pick(["scalar", "object", "scalar", "array"]) if depth < _DEEPEST else "scalar"
        if kind == "scalar":
            return self.pick(self._scalars)
        if kind == "array":
            return [self.value(keys, depth + 1) for _ in range(self.pick(range(4)))]
        return {self.pick(keys): self.value(keys, depth + 1) for _ in range(self.pick(range(4)))}
