"""The protocol for a diffusion model: the logits of some places in a sequence with masks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np

from banister.decoding.diffusion.logits import SlotLogits
from banister.decoding.options import BadArgument


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """How a family of models expects to be decoded. A call's options override these."""

    max_tokens: int = 64
    block_length: int | None = None
    steps_per_block: int | None = None
    """None is one step for each mask."""
    order: str = "confidence"
    pace: Literal["even", "linear", "entropy"] = "even"
    """How many masks a step commits: as in LLaDA, Dream or DiffusionGemma."""
    redraws: bool = False
    """Each step predicts the whole block again, so nothing in it is final until it is full."""
    writes_ends: bool = True
    """The model pads its answer with end tokens. One that does not is never shown any."""
    pad_token: int | None = None
    """The end token that follows the first. None repeats the first."""
    context: int | None = None
    """The most tokens that the model can read."""


@dataclass(frozen=True)
class MaskedInput:
    """The prompt and the canvas as `tokens`, where None is a mask, and the `wanted` indices."""

    tokens: list[int | None]
    wanted: list[int]
    progress: float = 0.0
    """The share of the block's steps that are done."""
    seed: int = 0
    """For any noise that the model needs."""
    memo: dict[str, Any] = field(default_factory=dict)
    """For what a model carries from one pass of a run to the next."""


@runtime_checkable
class Denoiser(Protocol):
    """Runs a network that predicts masks. Two of its passes never run at once."""

    def predict(self, inputs: Sequence[MaskedInput], /) -> list[SlotLogits]:
        """One forward pass: for each input, a row for each wanted place, in order.

        If this raises, the inputs of each call in the batch are asked again on their own.
        """


DenoiserFunction = Callable[[list[int | None]], Any]


@dataclass(frozen=True)
class FunctionDenoiser:
    """A function from the tokens to `width` scores for each of them."""

    logprobs: DenoiserFunction
    width: int

    def predict(self, inputs: Sequence[MaskedInput]) -> list[SlotLogits]:
        return [self._logits(each.tokens, each.wanted) for each in inputs]

    def _logits(self, tokens: list[int | None], wanted: list[int]) -> SlotLogits:
        table = np.asarray(self.logprobs(list(tokens)))
        if table.ndim != 2 or len(table) != len(tokens) or table.shape[1] < self.width:
            raise BadArgument(
                f"the denoiser returned an array of shape {table.shape}; it must have a row for "
                f"each of the {len(tokens)} positions and {self.width} columns"
            )
        kind = np.float32 if table.dtype == np.float32 else np.float64
        return SlotLogits(table[wanted, : self.width].astype(kind, copy=False))


def as_denoiser(model: Denoiser | DenoiserFunction, width: int) -> Denoiser:
    return model if isinstance(model, Denoiser) else FunctionDenoiser(model, width)
