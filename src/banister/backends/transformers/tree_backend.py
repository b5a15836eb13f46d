"""The back end for networks that mix tokens by attention alone: many calls and branches a pass."""

from collections import defaultdict
from collections.abc import Sequence
from inspect import signature
from itertools import accumulate, takewhile
from typing import Any

import torch

from banister.backends.transformers.network_backend import (
    TOKENS_A_PASS,
    NetworkBackend,
    ReadPrompt,
    agree,
    common_length,
    takes_positions,
)
from banister.backends.transformers.network_copy import unwrapped
from banister.backends.transformers.tree_attention import (
    PackingByCall,
    UnsupportedAttention,
    use_tree_attention,
)
from banister.backends.transformers.tree_cache import Arena, Segment, TensorArena
from banister.decoding.causal.backend import EMPTY, Contexts, Query
from banister.decoding.causal.rows import Row

_LAYER_TYPES = {"full_attention", "sliding_attention", "chunked_attention"}
_PROMPT_PART = 512


class TreeBackend(NetworkBackend):
    """Raises `UnsupportedAttention` for a network that cannot read a packed tree."""

    _masks_every_pass = False

    def __init__(self, source: Any, start: Sequence[int], size: int, watched: bool = False) -> None:
        network = unwrapped(source)
        layer_types = getattr(network.config.get_text_config(), "layer_types", None) or ()
        if not (
            takes_positions(network)
            and "logits_to_keep" in signature(network.forward).parameters
            and network.is_backend_compatible()
            and set(layer_types) <= _LAYER_TYPES
        ):
            raise UnsupportedAttention
        super().__init__(source, start, size, watched)
        self.width = 16 if self._is_cpu else 32
        try:
            is_right = self._keeps_calls_apart()
        except Exception as error:  # Such as a layer that computes with its mask.
            raise UnsupportedAttention from error
        if not is_right:
            raise UnsupportedAttention

    def cost(self, rows: int) -> float:
        # The step from one row to several costs a good part of a pass; further rows cost little.
        return 1.0 if rows == 1 else 1.35 + rows / TOKENS_A_PASS

    def _follow_source(self) -> None:
        super()._follow_source()
        use_tree_attention(self.network)
        self._is_half = self.network.dtype.itemsize < 4

    @torch.inference_mode()
    def _keeps_calls_apart(self) -> bool:
        """Whether a text gets one row alone and after a sibling, in a pass that starts with NaNs.

        A convolution or a recurrence would carry the NaNs on, and a position that is taken from
        the place in the pass would differ.
        """
        start, last, other, _ = self._probe_tokens
        segments = []
        for ends in [last], [last], [other, last]:
            call = Contexts()
            wanted = [call.extend(EMPTY, [start, end]) for end in ends]
            segments.append(Segment(Query(call, wanted), TensorArena()))

        def poison(_: Any, __: Any, embedded: torch.Tensor) -> None:
            embedded[:, :2] = torch.nan

        with self.network.get_input_embeddings().register_forward_hook(poison):
            _, alone, _, after_sibling = PackingByCall(segments, self._device).logits(self.network)
        return agree(alone, after_sibling, self.network.dtype) and not segments[2].looks_ahead()

    def _answer(self, queries: Sequence[Query]) -> list[list[Row]]:
        """One pass for each regime, and another for new calls that start as one in the first."""
        passes: defaultdict[tuple[int, bool], dict[int, Query]] = defaultdict(dict)
        leaders: list[list[int]] = []
        for index, query in enumerate(queries):
            regime, query = self._within_regime(query)
            follows = False
            if regime not in query.contexts.cache:
                tokens = query.contexts.tokens(query.wanted[0])
                known = max((each for each, _ in self._recent.matches(tokens, regime)), default=0)
                follows = any(common_length(tokens, x) > known + TOKENS_A_PASS for x in leaders)
                leaders += [] if follows else [tokens]
            passes[regime, follows][index] = query
        answers: dict[int, list[Row]] = {}
        for (regime, _), sharing in sorted(passes.items()):
            asked = list(sharing.values())
            answers.update(zip(sharing, self._rows(self._read(asked, regime), asked), strict=True))
        return [answers[index] for index in range(len(queries))]

    def _within_regime(self, query: Query) -> tuple[int, Query]:
        """The regime of the row that is needed, and the query without speculation past it."""
        lengths = query.contexts.lengths
        regime = self._regime(lengths[query.wanted[0]])
        wanted = takewhile(lambda each: self._regime(lengths[each]) == regime, query.wanted)
        return regime, query._replace(wanted=list(wanted))

    def _read(self, queries: list[Query], regime: int) -> torch.Tensor:
        """The logits of the queries' rows."""
        unread = []
        for query in queries:
            if regime not in query.contexts.cache:
                arena, prompt = self._shared_start(query, regime)
                query.contexts.cache[regime] = arena
                if len(arena.slots) < len(prompt) and self._regime(len(prompt)) == regime:
                    unread.append((query, arena, prompt))
                    self._read_in_parts(query.contexts, arena, prompt, regime)
        if unread and self._is_half:
            # A repeated call reads just the last token. In half precision that rounds differently
            # enough to change a seeded answer, unless the first call does the same.
            self._logits([Segment(_before(query), arena) for query, arena, _ in unread])
        logits = self._logits([Segment(each, each.contexts.cache[regime]) for each in queries])
        for _, arena, prompt in unread:
            self._recent.keep(ReadPrompt(prompt, regime, *arena.saved(len(prompt))))
        return logits

    def _read_in_parts(self, call: Contexts, arena: Arena, prompt: list[int], regime: int) -> None:
        """After a shared start, a pass needs a mask of its tokens by all, so it is kept short."""
        if (known := len(arena.slots)) or self._masks_every_pass:
            for end in range(known + _PROMPT_PART, len(prompt), _PROMPT_PART):
                if self._regime(end) == regime:
                    self._logits([Segment(Query(call, [call.extend(EMPTY, prompt[:end])]), arena)])

    def _shared_start(self, query: Query, regime: int) -> tuple[Arena, list[int]]:
        """An arena with what is known of the tokens before the query's last, and those tokens."""
        arena, call = self._new_arena(), query.contexts
        tokens = call.tokens(query.wanted[0])[:-1]
        for length, prompt in self._recent.matches(tokens, regime)[:1]:
            if length:
                self._recent.keep(prompt)
                call.reused = length
                arena.resume(prompt.cache, length)
                arena.hold(list(accumulate(tokens[:length], call.child, initial=EMPTY))[1:])
        return arena, tokens

    def _logits(self, segments: list[Segment[Any]]) -> torch.Tensor:
        logits = self._forward(segments)
        for segment in segments:
            segment.commit()
        return logits

    def _new_arena(self) -> Arena:
        return TensorArena()

    def _forward(self, segments: list[Segment[Any]]) -> torch.Tensor:
        return PackingByCall(segments, self._device).logits(self.network)


def _before(query: Query) -> Query:
    return query._replace(wanted=[query.contexts.parents[query.wanted[0]]])
