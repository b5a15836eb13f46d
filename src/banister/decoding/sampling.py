"""What temperature, top-k, top-p and min-p mean, for every decoder. Weights are natural logs."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from banister.decoding.options import Options

NEVER = -math.inf
# Tokens that the last three cut lose this many nats rather than everything, so they are drawn only
# where the constraint leaves nothing else.
CUT_OFF = 200.0


class Sampling(NamedTuple):
    """How logits become probabilities, before the constraint is applied."""

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0
    min_p: float = 0.0
    """Cuts the tokens that have less than this share of the likeliest one's probability."""

    @classmethod
    def of(cls, options: Options) -> "Sampling":
        """Greedy decoding compares branches by the model's own probabilities, with nothing cut."""
        if options.temperature == 0:
            return cls()
        # Dividing by less would overflow float32.
        return cls(
            max(float(options.temperature), 1e-6), options.top_k, options.top_p, options.min_p
        )

    @property
    def ranks(self) -> bool:
        return self.top_k is not None or self.top_p < 1

    @property
    def truncates(self) -> bool:
        return self.ranks or self.min_p > 0

    def last_kept(self, sums: Any) -> Any:
        """The rank of the last token that is kept, in each row of a NumPy or torch array.

        `sums` are the running sums of the probabilities, from the likeliest token down.
        """
        sums = sums[..., : self.top_k]
        return (sums < self.top_p * (sums[..., -1:] if self.top_k else 1))[..., :-1].sum(-1)


def log_sum(logs: Sequence[float]) -> float:
    peak = max(logs) if logs else NEVER
    if peak == NEVER:
        return NEVER
    return peak + math.log(sum([math.exp(log - peak) for log in logs]))
