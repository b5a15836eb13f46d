"""Rows that stay on an accelerator. Only a few tokens and sums come back to the host."""

from collections.abc import Sequence
from functools import cached_property

import torch

from banister.decoding.rows import CUT_OFF, NEVER, ArrayRow, Listing, Mask, Row, Shaping


def rows_of(logits: torch.Tensor, shaping: Shaping) -> list[Row]:
    """One row for each line of `logits`."""
    if logits.device.type == "cpu":
        return [ArrayRow(line, shaping) for line in logits.float().numpy()]
    return [TensorRow(line, shaping) for line in logits[:, : shaping.size].clone()]


class TensorRow(Row):
    def __init__(self, logits: torch.Tensor, shaping: Shaping) -> None:
        self._logits = logits
        self._shaping = shaping

    @cached_property
    def _logprobs(self) -> torch.Tensor:
        shaping = self._shaping
        scores = self._logits[: shaping.size].float().nan_to_num(NEVER, 1e30, NEVER)
        del self._logits
        if len(scores) < shaping.size:
            scores = torch.nn.functional.pad(scores, (0, shaping.size - len(scores)), value=NEVER)
        if shaping.temperature != 1:
            scores = (scores - scores.max()) / shaping.temperature
        if shaping.truncates:
            ranked = scores.sort(descending=True).values[: shaping.top_k]
            mass = ranked.softmax(0).cumsum(0)
            last = (mass < shaping.top_p * mass[-1]).sum()
            scores = torch.where(scores < ranked.take(last), scores - CUT_OFF, scores)
        # A row with no possible token comes out of the softmax as NaN.
        return scores.log_softmax(0).nan_to_num(NEVER, 0.0, NEVER)

    @cached_property
    def likeliest(self) -> int:
        return int(self._logprobs.argmax())

    def logprobs(self, tokens: Sequence[int]) -> list[float]:
        return self._logprobs[list(tokens)].tolist()

    def top(self, allowed: Mask, count: int) -> Listing:
        scores = self._restrict(allowed)
        return _listing(scores, scores.topk(min(count, len(scores))).indices)

    def draw(self, allowed: Mask, uniform: float) -> Listing:
        scores = self._restrict(allowed)
        weights = (scores - scores.max()).exp()
        mass = weights.cumsum(0)
        # Rounding in a parallel sum could otherwise land on a token of no weight.
        reached = (mass >= uniform * mass[-1]) & (weights > 0)
        chosen = torch.where(reached.any(), reached.byte().argmax(), scores.argmax())
        return _listing(scores, chosen[None])

    def _restrict(self, allowed: Mask) -> torch.Tensor:
        scores = self._logprobs
        return torch.where(torch.from_numpy(allowed).to(scores.device), scores, NEVER)


def _listing(scores: torch.Tensor, chosen: torch.Tensor) -> Listing:
    rest = scores.index_fill(0, chosen, NEVER).logsumexp(0, keepdim=True)
    # One transfer: float32 holds token ids exactly up to 2**24.
    numbers = torch.cat([chosen.float(), scores[chosen], rest]).tolist()
    pairs = zip(numbers[: len(chosen)], numbers[len(chosen) : -1], strict=True)
    found = sorted((-logprob, int(token)) for token, logprob in pairs if logprob > NEVER)
    return Listing([token for _, token in found], [-cost for cost, _ in found], numbers[-1])
