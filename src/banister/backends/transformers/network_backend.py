"""What the two left-to-right back ends share: the network's copy, its rows and recent prompts."""

import operator
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Sequence
from functools import partial
from inspect import signature
from itertools import islice, repeat
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from banister.backends.transformers.network_copy import Watch, own_copy
from banister.decoding.causal.backend import Backend, Query
from banister.decoding.causal.rows import DenseRow, Row

CACHE_BYTES = 256 << 20
"""The room for recent prompts, and again for the states that one call saves."""
TOKENS_A_PASS = 32
"""Reading about this many more tokens costs as much as one more pass."""
_PROMPTS_KEPT = 8


class ReadPrompt(NamedTuple):
    tokens: list[int]
    regime: int
    cache: Any
    size: int


class RecentPrompts:
    """What the network made of the latest prompts, for a call that starts as one of them did."""

    def __init__(self) -> None:
        self._prompts: list[ReadPrompt] = []

    def matches(self, tokens: list[int], regime: int) -> list[tuple[int, ReadPrompt]]:
        """Each prompt, and how many first tokens it shares. The one that shares most is first."""
        alike = [each for each in self._prompts if each.regime == regime]
        found = [(common_length(tokens, each.tokens), each) for each in alike]
        return sorted(found, key=operator.itemgetter(0), reverse=True)

    def keep(self, prompt: ReadPrompt) -> None:
        """Makes `prompt` the latest, which stays whatever its size."""
        others = [each for each in self._prompts if each is not prompt]
        self._prompts = kept = [*others, prompt][-_PROMPTS_KEPT:]
        while len(kept) > 1 and sum(each.size for each in kept) > CACHE_BYTES:
            del kept[0]


def common_length(first: list[int], second: list[int]) -> int:
    return [*map(operator.eq, first, second), False].index(False)


class NetworkBackend(Backend):
    """A row is what the network gives for a fresh read of its context, up to rounding.

    With LongRoPE, every position is encoded in another way once the text passes some length. A
    regime is a range of lengths that are encoded alike; no pass or cache mixes two. So
    `Contexts.cache` is a dict by regime.
    """

    def __init__(self, source: Any, start: Sequence[int], size: int, watched: bool) -> None:
        self._source, self.start, self._size = source, start, size
        self._watch = Watch(source) if watched else None
        self._follow_source()
        config = self.network.config.get_text_config()
        self.max_length = getattr(config, "max_position_embeddings", None)
        self._regime_ends = _regime_ends(config)
        self._probe_tokens = [size // 2, size // 3, size // 4, size // 5]

    @torch.inference_mode()
    def rows(self, queries: Sequence[Query]) -> list[list[Row]]:
        starting = [query.contexts for query in queries if query.contexts.cache is None]
        if starting and self._watch and self._watch.changed():
            self._follow_source()
        for contexts in starting:
            contexts.cache = {}
        return self._answer(queries)

    @abstractmethod
    def _answer(self, queries: Sequence[Query]) -> list[list[Row]]: ...

    def _follow_source(self) -> None:
        self.network = own_copy(self._source)
        self._recent = RecentPrompts()
        self._device = input_device(self.network)
        self._is_cpu = self._device.type == "cpu"

    def _regime(self, length: int) -> int:
        return bisect_left(self._regime_ends, length)

    def _rows(self, logits: torch.Tensor, queries: Sequence[Query]) -> list[list[Row]]:
        """The queries' rows, from logits of the shape [rows, tokens]."""
        samplings = [query.sampling for query in queries for _ in query.wanted]
        fetches: list[Any]
        if self._is_cpu:
            lines = _to_host(logits)
            fetches = [partial(operator.getitem, lines, index) for index in range(len(samplings))]
        else:
            # Each call gets a copy, so that its rows do not keep those of the whole pass alive.
            parts = torch.split(logits, [len(query.wanted) for query in queries])
            fetches = [partial(_to_host, line) for part in parts for line in part.clone()]
        rows = map(DenseRow, fetches, repeat(self._size), samplings)
        return [list(islice(rows, len(query.wanted))) for query in queries]


def input_device(network: Any) -> torch.device:
    """Where a network takes its inputs. An offloaded weight has no device."""
    return torch.device("cpu" if network.device.type == "meta" else network.device)


def takes_positions(network: Any) -> bool:
    """Whether it can be told positions that count from 0. RoBERTa's kin count in their own way."""
    return "position_ids" in signature(network.forward).parameters and not any(
        hasattr(module, "create_position_ids_from_input_ids") for module in network.modules()
    )


def agree(first: torch.Tensor, second: torch.Tensor, dtype: torch.dtype) -> bool:
    """Whether a network of `dtype` gave the same logits, up to rounding. NaN agrees with none."""
    first, second = (each.float().nan_to_num(torch.nan, 0, 0) for each in (first, second))
    return bool((first - second).abs().max() <= torch.finfo(dtype).eps ** 0.5 * first.abs().max())


def _to_host(logits: torch.Tensor) -> NDArray[np.float32]:
    return logits.float().cpu().numpy()


def _regime_ends(config: Any) -> list[int]:
    """Dynamic scaling needs none: it starts only past `max_position_embeddings`."""
    rope = getattr(config, "rope_parameters", None) or {}
    by_layer_type = [each for each in rope.values() if isinstance(each, dict)]
    return sorted(
        {
            each["original_max_position_embeddings"]
            for each in by_layer_type or [rope]
            if each.get("rope_type") == "longrope" or "long_mscale" in each
        }
    )
