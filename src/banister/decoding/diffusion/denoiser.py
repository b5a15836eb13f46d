"""What the decoder needs from a model."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar

import numpy as np

from banister.decoding.diffusion.rows import Rows
from banister.decoding.options import BadArgument


@dataclass(frozen=True, kw_only=True)
class Habits:
    """How a family of models expects to be decoded."""

    max_tokens: int = 64
    block_length: int | None = None
    steps_per_block: int | None = None
    """None is one step for each mask."""
    order: str = "confidence"
    pace: Literal["even", "linear", "entropy"] = "even"
    redraws: bool = False
    """Each step predicts the whole block again, so nothing in it is final until it is full."""
    writes_ends: bool = True
    """The model pads its answer with end tokens. One that does not is never shown any."""
    pad_token: int | None = None
    """The end token that follows the first. None repeats the first."""
    context: int | None = None
    """The most tokens that the model can read."""


@dataclass(frozen=True)
class Request:
    """One forward pass over `tokens`, where None is a mask, for the rows at the `wanted` places."""

    tokens: list[int | None]
    wanted: list[int]
    progress: float = 0.0
    """The share of the block's steps that are done."""
    seed: int = 0
    memo: dict[str, Any] = field(default_factory=dict)
    """For what a model carries from one pass of a run to the next."""


ValueT = TypeVar("ValueT")
# Work that yields the requests it needs, is sent their rows, and returns a value.
Passes = Generator[list[Request], list[Rows], ValueT]


class Denoiser(Protocol):
    def predict(self, requests: Sequence[Request]) -> list[Rows]: ...


@dataclass(frozen=True)
class FunctionDenoiser:
    logprobs: Callable[[list[int | None]], Any]
    width: int

    def predict(self, requests: Sequence[Request]) -> list[Rows]:
        return [self._rows(request) for request in requests]

    def _rows(self, request: Request) -> Rows:
        table = np.asarray(self.logprobs(list(request.tokens)))
        if table.ndim != 2 or len(table) != len(request.tokens) or table.shape[1] < self.width:
            raise BadArgument(
                f"the denoiser returned an array of shape {table.shape}; it must have a row for "
                f"each of the {len(request.tokens)} positions and {self.width} columns"
            )
        return Rows(table[request.wanted, : self.width].astype(np.float64, copy=False))
