"""What a `Report` says about any set of tokens, and when that is too little."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from banister.backends.remote.protocol import Report, unpack_mask
from banister.decoding.causal.course import LISTED
from banister.decoding.causal.rows import LISTED_RANGE, Listing
from banister.decoding.sampling import NEVER, log_sum
from banister.engine.masks.token_sets import TokenSet

# Doubt about this share of a mass is less than the rounding of the logits.
_ROUNDING = math.log(1e-6)


class SparseRow:
    """The methods of a `Row`, which give None for what the report leaves in doubt."""

    def __init__(self, report: Report, size: int) -> None:
        self._report = report
        self._known = sorted(report.logprobs.items(), key=lambda item: (-item[1], item[0]))
        self._mask = unpack_mask(report.mask, size)
        unlisted = TokenSet.from_flags(np.ones(size, np.bool_))
        unlisted.remove(report.logprobs)
        mask, others = np.asarray(self._mask.words), np.asarray(unlisted.words)
        self._parts = others & mask, others & ~mask

    @property
    def likeliest(self) -> int:
        return self._known[0][0] if self._known else 0

    def logprobs(self, tokens: Sequence[int]) -> list[float] | None:
        known = self._report.logprobs
        return [known[token] for token in tokens] if known.keys() >= set(tokens) else None

    def top(self, allowed: TokenSet, count: int) -> Listing | None:
        most, doubt, ceiling = self._unlisted(allowed)
        known = [item for item in self._known if item[0] in allowed and item[1] > NEVER]
        listed = [item for item in known[:count] if item[1] >= ceiling]
        if most > NEVER or len(known) > count:
            if not listed:
                return None
            listed = [item for item in listed if item[1] > listed[0][1] - LISTED_RANGE]
        if doubt > _ROUNDING + log_sum([logprob for _, logprob in known]):
            return None
        rest = log_sum([most, *(logprob for _, logprob in known[len(listed) :])])
        return Listing([token for token, _ in listed], [logprob for _, logprob in listed], rest)

    def drawn(self, allowed: TokenSet, uniform: float) -> Listing | None:
        """The server's own draw from the rest of its mask, if this is that draw."""
        report = self._report
        if report.drawn is None or uniform != report.uniforms[-1]:
            return None
        token, logprob, others = report.drawn
        rest, listing = self._mask.copy(), self.top(self._mask, LISTED)
        rest.remove(listing.tokens if listing else ())
        return Listing([token], [logprob], others) if rest.words == allowed.words else None

    def difference(self, allowed: TokenSet) -> NDArray[np.intp]:
        """The tokens that are in only one of `allowed` and the server's mask."""
        return np.flatnonzero(allowed.flags() != self._mask.flags())

    def _unlisted(self, allowed: TokenSet) -> tuple[float, float, float]:
        """For the unlisted of `allowed`: the most mass, how much less it may be, and a ceiling."""
        words, report = np.asarray(allowed.words), self._report
        masses, doubts, ceilings = [NEVER], [NEVER], [NEVER]
        for part, mass, ceiling in zip(self._parts, report.unlisted, report.ceilings, strict=True):
            asked = int(np.bitwise_count((part & words).view(np.uint32)).sum())
            if not asked or mass == NEVER:
                continue
            others = int(np.bitwise_count((part & ~words).view(np.uint32)).sum())
            ceilings.append(ceiling)
            masses.append(min(mass, math.log(asked) + ceiling) if others else mass)
            if others:
                doubts.append(min(masses[-1], math.log(others) + ceiling))
        return log_sum(masses), log_sum(doubts), max(ceilings)
