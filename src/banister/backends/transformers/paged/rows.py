"""Rows that stay on the device.

The masks of a pass go there in one transfer, and another brings back what the tree will ask of all
its rows. Any other question costs a round trip of its own, and only `scores` moves a whole row.
"""

import math
from collections.abc import Sequence
from itertools import groupby, islice, repeat
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from banister.backends.transformers.kernels import to_host
from banister.decoding.causal.backend import Query
from banister.decoding.causal.course import LISTED
from banister.decoding.causal.rows import LEAST_SCALE, LISTED_RANGE, Listing, Row, every_token
from banister.decoding.sampling import CUT_OFF, NEVER, Sampling, log_sum
from banister.engine.masks.token_sets import TokenSet


class _Summary(NamedTuple):
    """What has come to the host of one row."""

    mask: bytes
    depth: int
    listing: Listing
    """The `depth` likeliest tokens in the mask, or all that are possible."""
    likeliest: int
    known: dict[int, float]


class DeviceRow(Row):
    """It keeps the logits, not log-probabilities: `repetition_penalty` goes by their signs."""

    def __init__(
        self, logits: torch.Tensor, size: int, sampling: Sampling, summary: _Summary
    ) -> None:
        self._logits, self.size, self._sampling, self._summary = logits, size, sampling, summary

    @property
    def likeliest(self) -> int:
        return self._summary.likeliest

    def top(self, allowed: TokenSet, count: int) -> Listing:
        if count > self._summary.depth or allowed.words.tobytes() != self._summary.mask:
            [self._summary] = _summarise(self._logprobs(), [allowed], [()], max(count, LISTED))
        tokens, logprobs, rest = self._summary.listing
        if len(tokens) > count or rest > NEVER:
            count = max(1, sum(each > logprobs[0] - LISTED_RANGE for each in logprobs[:count]))
        return Listing(tokens[:count], logprobs[:count], log_sum([*logprobs[count:], rest]))

    def logprobs(self, tokens: Sequence[int]) -> list[float]:
        known = self._summary.known
        if all(token in known for token in tokens):
            return [known[token] for token in tokens]
        return self._logprobs()[0, list(tokens)].tolist()

    def draw(self, allowed: TokenSet, uniform: float) -> Listing:
        [inside] = _masked(self._logprobs(), [allowed]).double()
        sums = inside.softmax(0).cumsum(0)
        token = (sums <= uniform * sums[-1]).sum(0, keepdim=True).clamp(max=self.size - 1)
        # A device sums in parallel, so rounding can land on a token of no weight.
        token = torch.where(inside[token] > NEVER, token, inside.argmax())
        rest = inside.index_fill(0, token, NEVER).logsumexp(0, keepdim=True)
        drawn, own, others = torch.cat([token, inside[token], rest]).tolist()
        return Listing([int(drawn)], [own], others) if own > NEVER else Listing([], [], NEVER)

    def scores(self) -> NDArray[np.float32]:
        return _cleaned(self._logits, self.size).cpu().numpy()

    def _logprobs(self) -> torch.Tensor:
        return _shaped(self._logits[None], self.size, self._sampling)


def device_rows(logits: torch.Tensor, queries: Sequence[Query], size: int) -> list[list[Row]]:
    """The queries' rows over `size` tokens, from logits of the shape [rows, tokens]."""
    asked = [(query, context) for query in queries for context in query.wanted]
    samplings = [query.sampling for query, _ in asked]
    runs = [(key, len(list(run))) for key, run in groupby(samplings)]
    parts = logits.split_with_sizes([count for _, count in runs])
    shaped = [_shaped(part, size, key) for part, (key, _) in zip(parts, runs, strict=True)]
    logprobs = shaped[0] if len(shaped) == 1 else torch.cat(shaped)
    masks = [query.masks.get(context) for query, context in asked]
    expected = [query.expected.get(context, ()) for query, context in asked]
    summaries = _summarise(logprobs, masks, expected, LISTED)
    # Each call gets a copy, so that its rows do not keep those of the whole pass alive.
    counts = [len(query.wanted) for query in queries]
    lines = [line for part in logits.split_with_sizes(counts) for line in part.clone()]
    rows = map(DeviceRow, lines, repeat(size), samplings, summaries)
    return [list(islice(rows, count)) for count in counts]


def _cleaned(logits: torch.Tensor, size: int) -> torch.Tensor:
    """A new tensor with a column for each token. NaN counts as impossible."""
    scores = logits[..., :size].float().nan_to_num(NEVER, 1e30, NEVER)
    missing = size - scores.shape[-1]
    return torch.nn.functional.pad(scores, (0, missing), value=NEVER) if missing else scores


def _shaped(logits: torch.Tensor, size: int, sampling: Sampling) -> torch.Tensor:
    """Log-probabilities, as `DenseRow` has them."""
    scores = _cleaned(logits, size)
    if sampling != Sampling():
        scores -= scores.amax(1, keepdim=True)
        scores *= max(1 / sampling.temperature, LEAST_SCALE)
    if sampling.truncates:
        cut = scores < (math.log(sampling.min_p) if sampling.min_p else NEVER)
        if sampling.ranks:
            ranked = scores.topk(min(sampling.top_k or size, size)).values
            last = sampling.last_kept(ranked.softmax(1).cumsum(1, dtype=torch.float64))
            cut |= scores < ranked.gather(1, last[:, None])
        scores -= CUT_OFF * cut
    return scores.log_softmax(1).nan_to_num_(NEVER, neginf=NEVER)


def _masked(logprobs: torch.Tensor, masks: Sequence[TokenSet]) -> torch.Tensor:
    """Masks travel as bits."""
    packed = torch.frombuffer(bytearray().join(mask.words for mask in masks), dtype=torch.uint8)
    shifts = torch.arange(8, dtype=torch.uint8, device=logprobs.device)
    bits = packed.to(logprobs.device)[:, None] >> shifts & 1
    return logprobs.masked_fill(bits.view(len(masks), -1)[:, : logprobs.shape[1]] == 0, NEVER)


def _summarise(
    logprobs: torch.Tensor,
    masks: Sequence[TokenSet | None],
    expected: Sequence[Sequence[int]],
    depth: int,
) -> list[_Summary]:
    """A row with no mask is summarised over all tokens."""
    size = logprobs.shape[1]
    allowed = [every_token(size) if mask is None else mask for mask in masks]
    inside = _masked(logprobs, allowed)
    best, tokens = inside.topk(min(depth, size))
    rests = inside.scatter_(1, tokens, NEVER).logsumexp(1)
    peaks, likeliest = logprobs.max(1)
    places = [row * size + token for row, own in enumerate(expected) for token in own]
    parts = tokens, best, rests, likeliest, peaks, logprobs.take(tokens.new_tensor(places))
    *columns, named = (part.tolist() for part in to_host(parts))
    values, summaries = iter(named), []
    for mask, own, ids, logs, rest, first, peak in zip(allowed, expected, *columns, strict=True):
        # `topk` leaves the order of ties open, and half precision has many.
        ranked = sorted(zip(ids, logs, strict=True), key=lambda pair: (-pair[1], pair[0]))
        listed = {token: logprob for token, logprob in ranked if logprob > NEVER}
        listing = Listing(list(listed), list(listed.values()), rest)
        known = listed | {first: peak} | {token: next(values) for token in own}
        summaries.append(_Summary(mask.words.tobytes(), depth, listing, first, known))
    return summaries
