"""The keywords of a diffusion model's calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import ClassVar

from banister.decoding.options import BadArgument, Options

ORDERS = ("confidence", "probability", "margin", "entropy", "random", "left")
# These are defined by the tokens before a place, which a canvas may not have yet.
_LEFT_TO_RIGHT = (
    "frequency_penalty",
    "presence_penalty",
    "repetition_penalty",
    "min_tokens",
    "logprobs",
)


@dataclass(frozen=True, kw_only=True)
class DiffusionOptions(Options):
    """What is left as None follows the conventions of the model's family."""

    METHODS: ClassVar[tuple[str, ...]] = ("adaptive", "joint", "reject", "splice")

    steps: int | None = None
    block_length: int | None = None
    order: str | None = None
    hole_lengths: Sequence[int] | None = None
    beam: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in _LEFT_TO_RIGHT:
            if getattr(self, name) != getattr(Options, name):
                raise BadArgument(f"{name} needs a model that writes from left to right")
        for name in ("steps", "block_length", "beam"):
            self.require_count(name, least=1)
        if self.order is not None and self.order not in ORDERS:
            raise BadArgument(f"order must be one of {', '.join(ORDERS)}, not {self.order!r}")
        if self.hole_lengths is not None and not (
            isinstance(self.hole_lengths, Sequence)
            and all(isinstance(each, Integral) and each >= 0 for each in self.hole_lengths)
        ):
            raise BadArgument("hole_lengths is a list with a number of tokens for each hole")
