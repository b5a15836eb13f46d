"""Writes one run inside an engine: it picks each token as the client's walk will, and reports.

Every rank of an engine runs a guide of its own on the same logits, so nothing here is random.
"""

import hashlib
import random
from array import array
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from banister.backends.remote.packed_rules import unpack_rules
from banister.backends.remote.protocol import Failure, Message, Report, Run, pack_mask, unpack_mask
from banister.deadlines import Deadline
from banister.decoding.causal.course import LISTED
from banister.decoding.causal.node import draw_index
from banister.decoding.causal.rows import DenseRow, Listing
from banister.decoding.sampling import NEVER, Sampling, log_sum
from banister.engine.masks.token_sets import TokenSet
from banister.engine.matcher import Matcher
from banister.engine.parser import parser_for
from banister.engine.vocabulary import Vocabulary
from banister.integrations.hosts.follower import STEP_TIMEOUT

# How many of the likeliest refused tokens a report lists.
_LISTED_OUTSIDE = 8

rules_of = lru_cache(maxsize=64)(unpack_rules)


class Assignment(Message):
    """What a route hands to the engine."""

    key: str
    index: int
    """Among the order's runs."""
    prompt_length: int
    prompt_digest: bytes
    run: Run

    @classmethod
    def of(cls, key: str, index: int, prompt: Sequence[int], run: Run) -> "Assignment":
        digest = b""
        for token in prompt if run.seed is not None else ():
            digest = _digest_after(digest, token)
        return cls(key=key, index=index, prompt_length=len(prompt), prompt_digest=digest, run=run)


class Guide:
    """`lines[i]` reports the step at which it picked `tokens[i]`. It never raises."""

    def __init__(self, assignment: Assignment, vocabulary: Vocabulary) -> None:
        self.assignment = assignment
        self.tokens: list[int] = []
        self.lines: list[str] = []
        self._run = assignment.run
        self._vocabulary = vocabulary
        self._end = vocabulary.end_tokens[0]
        self._digests = [assignment.prompt_digest]
        self._matchers: list[list[Matcher]] = []

    def pick(self, step: int, logits: NDArray[np.float32]) -> int:
        """The token after the first `step` of `tokens`. A step may be taken again."""
        if step > len(self.tokens) or self._end in self.tokens[step - 1 : step]:
            return self._end
        del self.tokens[step:], self.lines[step:], self._digests[step + 1 :]
        del self._matchers[step + 1 :]
        message: Report | Failure
        try:
            message = Deadline(STEP_TIMEOUT).run(self._report, step, logits)
        except Exception as error:
            message = Failure(error=f"{type(error).__name__}: {error}")
        token = message.token if isinstance(message, Report) else None
        self.tokens.append(self._end if token is None else token)
        self.lines.append(message.model_dump_json(ensure_ascii=True))
        return self.tokens[-1]

    def _report(self, step: int, logits: NDArray[np.float32]) -> Report:
        run, size = self._run, len(self._vocabulary)
        dense = logits.astype("<f4").tobytes() if run.dense else None
        row = DenseRow(logits.copy, size, Sampling(**run.sampling.model_dump()))
        mask = self._mask(step)
        inside = row.top(mask, LISTED)
        outside = row.top(TokenSet.from_flags(~mask.flags()), _LISTED_OUTSIDE)
        token, uniforms, drawn = next(iter(inside.tokens), None), [], None
        if run.seed is not None and token is not None:
            rng = random.Random(str(run.seed).encode() + self._digests[step])
            uniforms = [rng.random(), rng.random()]
            index = draw_index([*inside.logprobs, inside.rest], uniforms[0])
            if index == len(inside.tokens):
                rest = mask.copy()
                rest.remove(inside.tokens)
                [token], [logprob], others = row.draw(rest, uniforms[1])
                drawn = token, logprob, others
            else:
                token = inside.tokens[index]
        listed = list({*inside.tokens, *outside.tokens, *run.expected})
        parts = mask.copy(), TokenSet.from_flags(~mask.flags())
        for part in parts:
            part.remove(listed)
        inner, outer = (row.top(part, 1) for part in parts)
        goes_on = token is not None and step + 1 < run.length and self._advance(step, token)
        return Report(
            run=self.assignment.index,
            token=token if goes_on else None,
            logprobs=dict(zip(listed, row.logprobs(listed), strict=True)),
            mask=pack_mask(mask),
            unlisted=(_mass(inner), _mass(outer)),
            ceilings=(max(inner.logprobs, default=NEVER), max(outer.logprobs, default=NEVER)),
            uniforms=uniforms,
            drawn=drawn,
            logits=dense,
        )

    def _mask(self, step: int) -> TokenSet:
        size = len(self._vocabulary)
        if not step and self._run.mask is not None:
            return unpack_mask(self._run.mask, size)
        flags, mask = np.ones(size, np.bool_), TokenSet(size)
        for matcher in self._matchers[step] if step else ():
            matcher.fork().fill_mask(mask.words)
            flags &= mask.flags()
        return TokenSet.from_flags(flags)

    def _advance(self, step: int, token: int) -> bool:
        """Whether the masks after `token` are known."""
        run, vocabulary = self._run, self._vocabulary.reserving(self._run.reserved)
        data = vocabulary.tokens[token]
        if token in self._vocabulary.end_tokens:
            return False
        if not self._matchers:
            rules = map(rules_of, run.grammars)
            self._matchers = [[Matcher(parser_for(each), vocabulary) for each in rules]]
        matchers = [matcher.fork() for matcher in self._matchers[step]]
        if matchers and not step:
            if data is None or not data.startswith(run.pending):
                return False
            data = run.text + data[len(run.pending) :]
        self._matchers.append(matchers)
        self._digests.append(_digest_after(self._digests[step], token))
        return all(data and matcher.advance_bytes(data) for matcher in matchers)


def _mass(listing: Listing) -> float:
    return log_sum([*listing.logprobs, listing.rest])


def _digest_after(digest: bytes, token: int) -> bytes:
    """Draws depend on the seed and the context alone, and not on where a run began."""
    return hashlib.blake2b(digest + array("i", [token]).tobytes(), digest_size=8).digest()
