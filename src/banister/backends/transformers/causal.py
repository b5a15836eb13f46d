"""Left-to-right transformers networks as back ends for the sampler."""

import copy
import inspect
from array import array
from collections.abc import Sequence
from functools import partial
from itertools import chain, islice, repeat
from operator import getitem
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AttentionInterface

from banister.backends.transformers.kernels import use_onednn, without_cudnn
from banister.backends.transformers.tokenizer import TransformersTokenizer
from banister.backends.transformers.tree_cache import (
    Packing,
    RecentPrompts,
    Segment,
    UnsupportedAttention,
    tree_attention,
)
from banister.decoding.causal.backend import EMPTY, Backend, Contexts, Query
from banister.decoding.causal.rows import DenseRow, Row
from banister.decoding.model import Model
from banister.engine.vocabulary import Vocabulary

_ATTENTION = "banister_tree"
_PROMPT_BYTES = 256 << 20
AttentionInterface.register(_ATTENTION, tree_attention)


def wrap_causal(network: Any, tokenizer: Any, name: str = "") -> Model:
    """A model on `network`'s weights. The network itself is left as it is."""
    size = max(tokenizer.get_vocab().values()) + 1
    ends: list[int] = []
    for config in network.config.get_text_config(), getattr(network, "generation_config", None):
        given = getattr(config, "eos_token_id", None)
        ends += [given] if isinstance(given, int) else given or []
    vocabulary = Vocabulary.from_tokenizer(tokenizer, [end for end in ends if 0 <= end < size])
    first = tokenizer.bos_token_id
    start = vocabulary.end_tokens[:1] or [0] if first is None else [first]
    backend: Backend
    try:
        backend = TreeBackend(network, start, len(vocabulary))
    except UnsupportedAttention:
        backend = LinearBackend(network, start, len(vocabulary))
    return Model.from_backend(backend, vocabulary, TransformersTokenizer(tokenizer), name)


class _NetworkBackend(Backend):
    def __init__(self, network: Any, start: Sequence[int], size: int) -> None:
        # The copy shares every tensor, and has its own config and training flags.
        shared = {id(tensor): tensor for tensor in chain(network.parameters(), network.buffers())}
        self.network = copy.deepcopy(network, shared).eval()
        self.start, self._size = start, size
        self._config = self.network.config.get_text_config()
        self._parameters = inspect.signature(network.forward).parameters
        self.max_length = getattr(self._config, "max_position_embeddings", None)
        self._device = network.device
        self._is_cpu = self._device.type == "cpu"
        use_onednn(self.network)

    def _rows(self, logits: torch.Tensor, queries: Sequence[Query]) -> list[list[Row]]:
        """The queries' rows, from logits of the shape [1, rows, tokens]."""
        samplings = [query.sampling for query in queries for _ in query.wanted]
        fetches: list[Any]
        if self._is_cpu:
            lines = (logits if logits.dtype is torch.float32 else logits.float()).numpy()
            fetches = [partial(getitem, lines, (0, index)) for index in range(len(samplings))]
        else:
            # Each task gets a copy, so that its rows do not keep those of the whole pass alive.
            parts = torch.split(logits[0], [len(query.wanted) for query in queries])
            fetches = [partial(_to_host, line) for part in parts for line in part.clone()]
        rows = map(DenseRow, fetches, repeat(self._size), samplings)
        return [list(islice(rows, len(query.wanted))) for query in queries]


def _to_host(line: torch.Tensor) -> NDArray[np.float32]:
    return line.float().cpu().numpy()


class TreeBackend(_NetworkBackend):
    """For networks whose every layer is plain or sliding-window attention."""

    def __init__(self, network: Any, start: Sequence[int], size: int) -> None:
        super().__init__(network, start, size)
        self.width = 16 if self._is_cpu else 32
        window = getattr(self._config, "sliding_window", None)
        kinds = getattr(self._config, "layer_types", None) or ["sliding_attention"] * getattr(
            self._config, "num_hidden_layers", 0
        )
        if not (
            network.is_backend_compatible()
            and {"position_ids", "logits_to_keep"} <= self._parameters.keys()
            and set(kinds) <= {"full_attention", "sliding_attention"}
        ):
            raise UnsupportedAttention
        self._windows = [window or None if kind == "sliding_attention" else None for kind in kinds]
        # In half precision, reading a prompt in two parts would visibly change a seeded answer.
        self._recent = RecentPrompts(_PROMPT_BYTES if network.dtype == torch.float32 else 0)
        self.network.set_attn_implementation(_ATTENTION)
        contexts = Contexts()
        try:
            self.rows([Query(contexts, [contexts.extend(EMPTY, [0, 0])])])
        except TypeError as error:  # The network does not hand `packing` on to its attention.
            raise UnsupportedAttention from error

    def cost(self, rows: int) -> float:
        # The step from one row to several costs a good part of a pass; further rows cost little.
        return 1.0 if rows == 1 else 1.35 + rows / 32

    @torch.inference_mode()
    def rows(self, queries: Sequence[Query]) -> list[list[Row]]:
        packing = Packing([Segment(query, self._recent) for query in queries], self._windows)
        tokens: list[int] = []
        positions: list[int] = []
        wanted: list[int] = []
        for segment in packing.segments:
            wanted += [len(tokens) + index for index in segment.wanted]
            tokens += segment.tokens
            positions += segment.positions
        numbers = torch.frombuffer(array("q", tokens + positions + wanted), dtype=torch.int64)
        inputs = numbers.to(self._device).split_with_sizes([len(tokens), len(tokens), len(wanted)])
        with without_cudnn(self._device):
            logits = self.network(
                input_ids=inputs[0][None],
                position_ids=inputs[1][None],
                logits_to_keep=inputs[2],
                use_cache=False,
                packing=packing,
            ).logits
        if packing.layer != len(self._windows):
            raise UnsupportedAttention
        for segment in packing.segments:
            segment.commit()
        return self._rows(logits, queries)


class LinearBackend(_NetworkBackend):
    """For any other network: its own cache, one row a pass, and a fresh read after a backtrack."""

    def __init__(self, network: Any, start: Sequence[int], size: int) -> None:
        super().__init__(network, start, size)
        names = "cache", "past_key_values", "cache_params"
        self._cache_name = next((name for name in names if name in self._parameters), None)

    def rows(self, queries: Sequence[Query]) -> list[list[Row]]:
        return [[self._row(query, context) for context in query.wanted] for query in queries]

    @torch.inference_mode()
    def _row(self, query: Query, context: int) -> Row:
        contexts = query.contexts
        (last, cache), contexts.cache = contexts.cache or (None, None), None
        keywords: dict[str, Any] = {}
        if cache is not None and self._cache_name and last == contexts.parents[context]:
            tokens = [contexts.last_tokens[context]]
            keywords[self._cache_name] = cache
        else:
            tokens = contexts.tokens(context)
        if "logits_to_keep" in self._parameters:
            keywords["logits_to_keep"] = 1
        input_ids = torch.tensor([tokens], device=self._device)
        output = self.network(input_ids=input_ids, use_cache=True, **keywords)
        contexts.cache = context, getattr(output, self._cache_name or "cache", None)
        return self._rows(output.logits[:, -1:], [query._replace(wanted=[context])])[0][0]
