"""The back end for any network, hybrid and recurrent ones among them: its own cache, saved often.

A recurrent state cannot be cut back. So each call keeps the states after its prompt and after its
latest tokens, and a row is read on from a copy of the nearest one.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from inspect import signature
from typing import Any

import torch

from banister.backends.transformers.kernels import without_cudnn
from banister.backends.transformers.network_backend import (
    CACHE_BYTES,
    TOKENS_A_PASS,
    NetworkBackend,
    ReadPrompt,
    agree,
    takes_positions,
)
from banister.decoding.causal.backend import EMPTY, Contexts, Query
from banister.decoding.causal.rows import Row

_CACHE_NAMES = "cache", "past_key_values", "cache_params", "state"


@dataclass
class _SavedStates:
    """One call's states by context, the least recently used first."""

    states: dict[int, Any] = field(default_factory=dict)
    prompt: int = EMPTY

    def nearest(self, contexts: Contexts, context: int) -> int:
        """The longest start of `context` that has a state, or `EMPTY`."""
        while context != EMPTY and context not in self.states:
            context = contexts.parents[context]
        if context != EMPTY:
            self.states[context] = self.states.pop(context)
        return context

    def save(self, query: Query, context: int, state: Any) -> None:
        """The prompt's state stays, and so does the last one within the settled text."""
        contexts, floor = query.contexts, self.nearest(query.contexts, query.settled)
        others = [each for each in self.states if each not in (self.prompt, floor, context)]
        live = [each for each in others if contexts.lengths[each] > contexts.lengths[floor]]
        room = CACHE_BYTES // max(1, _size(state))
        for each in set(others).difference(live[max(0, len(live) - room) :]):
            del self.states[each]
        self.states[context] = state


class StateBackend(NetworkBackend):
    """One call and one row a pass."""

    def __init__(self, source: Any, start: Sequence[int], size: int, watched: bool = False) -> None:
        super().__init__(source, start, size, watched)
        self._parameters = set(signature(self.network.forward).parameters)
        if not takes_positions(self.network):
            self._parameters.discard("position_ids")
        self._cache_name = next((name for name in _CACHE_NAMES if name in self._parameters), None)
        self._resumes_in_bulk = False
        self._try_cache()

    @torch.inference_mode()
    def _try_cache(self) -> None:
        """Some networks keep state outside their cache, and some resume only token by token."""
        tokens, dtype = self._probe_tokens, self.network.dtype
        _, state = self._forward(tokens[:2], 0, None)
        if state is not None:
            (first, after), (again, _) = (self._read(tokens[2:3], 2, state) for _ in range(2))
        if state is None or not agree(first, again, dtype):
            self._cache_name = None
            return
        # A lost state shows more plainly in the next state than in the logits.
        singly = _tensors(self._read(tokens[3:], 3, after))
        with suppress(RuntimeError, ValueError):
            pairs = zip(singly, _tensors(self._forward(tokens[2:], 2, state)), strict=True)
            self._resumes_in_bulk = all(agree(*pair, dtype) for pair in pairs if pair[0].numel())

    def _answer(self, queries: Sequence[Query]) -> list[list[Row]]:
        return [
            self._rows(torch.cat([self._logits(query, each) for each in query.wanted]), [query])[0]
            for query in queries
        ]

    def _logits(self, query: Query, context: int) -> torch.Tensor:
        contexts, length = query.contexts, query.contexts.lengths[context]
        if self._cache_name is None:
            return self._forward(contexts.tokens(context), 0, None)[0]
        regime = self._regime(length)
        saved: _SavedStates = contexts.cache.setdefault(regime, _SavedStates())
        base = saved.nearest(contexts, contexts.parents[context])
        if base == EMPTY:
            prompt = self._read_prompt(contexts.tokens(context)[:-1], regime)
            saved.prompt = context
            if prompt.tokens:
                saved.prompt = base = contexts.extend(EMPTY, prompt.tokens)
                saved.states[base] = prompt.cache
        start = contexts.lengths[base]
        tokens = contexts.tokens(context, length - start)
        logits, state = self._read(tokens, start, saved.states.get(base))
        saved.save(query, context, state)
        return logits

    def _read_prompt(self, tokens: list[int], regime: int) -> ReadPrompt:
        """The state after `tokens`, or after as many of them as the regime allows.

        A state is also kept where they part from a recent prompt, as the next one will likely too.
        """
        matches = self._recent.matches(tokens, regime)
        whole = (prompt for length, prompt in matches if length == len(prompt.tokens))
        nothing = ReadPrompt([], regime, None, 0)
        read = next(whole, nothing)
        if not self._resumes_in_bulk and len(tokens) > len(read.tokens) + TOKENS_A_PASS:
            read = nothing
        if read is not nothing:
            self._recent.keep(read)
        stops = [len(tokens)]
        if self._resumes_in_bulk and matches and matches[0][0] > len(read.tokens) + TOKENS_A_PASS:
            stops.insert(0, matches[0][0])
        for stop in stops:
            if stop > (start := len(read.tokens)) and self._regime(stop) == regime:
                _, state = self._read(tokens[start:stop], start, read.cache)
                read = ReadPrompt(tokens[:stop], regime, state, _size(state))
                self._recent.keep(read)
        return read

    def _read(self, tokens: list[int], start: int, state: Any) -> tuple[torch.Tensor, Any]:
        """The last token's logits and the state after it. `state` stays as it is."""
        step = len(tokens) if state is None or self._resumes_in_bulk else 1
        state = copy.deepcopy(state)
        for offset in range(0, len(tokens), step):
            logits, state = self._forward(tokens[offset : offset + step], start + offset, state)
        return logits, state

    def _forward(self, tokens: list[int], start: int, state: Any) -> tuple[torch.Tensor, Any]:
        """One forward pass, which may change `state`."""
        name, end = self._cache_name, start + len(tokens)
        positions = torch.arange(start, end, device=self._device)
        keywords: dict[Any, Any] = {"logits_to_keep": 1, "use_cache": name is not None}
        if name is not None:
            keywords |= {name: state, "position_ids": positions[None], "cache_position": positions}
        with without_cudnn(self._device):
            output = self.network(
                input_ids=torch.tensor([tokens], device=self._device),
                **{key: value for key, value in keywords.items() if key in self._parameters},
            )
        return output.logits[0, -1:], getattr(output, name, None) if name else None


def _size(state: Any) -> int:
    return sum(tensor.nbytes for tensor in _tensors(state))


def _tensors(state: Any) -> Iterator[torch.Tensor]:
    if isinstance(state, torch.Tensor):
        yield state
    elif isinstance(state, list | tuple):
        for part in state:
            yield from _tensors(part)
    elif isinstance(parts := getattr(state, "__dict__", state), dict):
        yield from _tensors(list(parts.values()))
