"""Runs transformers networks as denoisers. Their logits stay on the device."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from banister.backends.transformers.kernels import to_host, without_cudnn
from banister.backends.transformers.network_backend import input_device
from banister.decoding.diffusion.denoiser import MaskedInput
from banister.decoding.diffusion.logits import FLOOR, Floats, SlotLogits

_BATCH_TOKENS = 2**14
# DiffusionGemma's temperatures at the last and the first step, unless its checkpoint names others.
_COOLEST, _WARMEST = 0.4, 0.8


class TensorLogits(SlotLogits):
    def __init__(self, logits: torch.Tensor, width: int) -> None:
        logits = logits[:, :width].float()
        if logits.shape[1] < width:
            logits = torch.nn.functional.pad(logits, (0, width - logits.shape[1]), value=-np.inf)
        super().__init__(logits)

    def _from_host(self, values: NDArray[Any]) -> torch.Tensor:
        values = values.astype(np.float32) if values.dtype == np.float64 else values
        return torch.from_numpy(values).to(self._logits.device)

    def _to_host(self, *values: torch.Tensor) -> list[Floats]:
        return [each.numpy().astype(np.float64) for each in to_host(values)]

    def _line(self, values: torch.Tensor, row: int) -> NDArray[Any]:
        return values[row].cpu().numpy()

    def _likeliest(self, logits: torch.Tensor) -> torch.Tensor:
        if logits.device.type == "cpu":  # NumPy's is vectorised, and ten times as fast.
            return torch.from_numpy(logits.numpy().argmax(-1))
        return logits.argmax(-1)

    def _softmax(self, logits: torch.Tensor, temperature: float) -> torch.Tensor:
        return (logits if temperature == 1 else logits / max(temperature, 1e-20)).softmax(-1)

    def _finite(self, logits: torch.Tensor) -> torch.Tensor:
        return logits.nan_to_num(FLOOR, -FLOOR, FLOOR)

    def _largest(self, values: torch.Tensor, count: int) -> torch.Tensor:
        return values.topk(count).values

    def _entropies(self, weights: torch.Tensor) -> torch.Tensor:
        entropies: torch.Tensor = torch.special.entr(weights).sum(-1)
        return entropies

    def _invert(self, weights: torch.Tensor, uniforms: torch.Tensor) -> torch.Tensor:
        sums = weights.cumsum(-1)
        found = torch.searchsorted(sums, uniforms[:, None] * sums[:, -1:], right=True)
        found = found.clamp_(max=weights.shape[1] - 1)
        # Rounding can land on a token of no weight.
        return torch.where(
            weights.gather(1, found)[:, 0] > 0, found[:, 0], self._likeliest(weights)
        )


@dataclass(frozen=True)
class MaskDenoiser:
    """A network that reads a mask token and attends both ways."""

    network: Any
    width: int
    mask: int
    shift: int
    opening: list[int]
    closing: list[int]

    def predict(self, requests: Sequence[MaskedInput]) -> list[SlotLogits]:
        return [rows for batch in self._batches(requests) for rows in self._run(batch)]

    def _batches(self, requests: Sequence[MaskedInput]) -> Iterator[list[MaskedInput]]:
        # A checkpoint's own code may read an attention mask in its own way, so it gets no padding.
        pads = type(self.network).__module__.startswith("transformers.")
        batch: list[MaskedInput] = []
        longest = 0
        for request in requests:
            length = len(request.tokens)
            fits = (len(batch) + 1) * max(longest, length) <= _BATCH_TOKENS
            if batch and not (fits and (pads or length == longest)):
                yield batch
                batch, longest = [], 0
            batch.append(request)
            longest = max(longest, length)
        yield from [batch] if batch else []

    @torch.no_grad()
    def _run(self, batch: list[MaskedInput]) -> list[SlotLogits]:
        framed = [self._frame(request) for request in batch]
        longest = max(len(tokens) for tokens, _ in framed)
        padded = np.full((len(batch), longest), self.mask)
        for line, (tokens, _) in zip(padded, framed, strict=True):
            line[: len(tokens)] = tokens
        device = input_device(self.network)
        inputs = {"input_ids": torch.from_numpy(padded).to(device)}
        lengths = np.array([len(tokens) for tokens, _ in framed])
        if lengths.min() < longest:
            present = np.arange(longest) < lengths[:, None]
            inputs["attention_mask"] = torch.from_numpy(present).to(device)
        flat = np.concatenate([index * longest + rows for index, (_, rows) in enumerate(framed)])
        wanted = torch.from_numpy(flat).to(device)
        with without_cudnn(device), _head_reads_only(self.network, wanted) as narrowed:
            logits = self.network(**inputs).logits.flatten(0, 1)
        parts = (logits if narrowed else logits[wanted]).split([len(rows) for _, rows in framed])
        return [TensorLogits(part, self.width) for part in parts]

    def _frame(self, request: MaskedInput) -> tuple[list[int], NDArray[np.int64]]:
        opened = request.tokens[: len(self.opening)] == self.opening
        opening = [] if opened else self.opening
        tokens = [self.mask if token is None else token for token in request.tokens]
        rows = np.array(request.wanted, dtype=np.int64) + len(opening) - self.shift
        return [*opening, *tokens, *self.closing], rows.clip(min=0)


@contextmanager
def _head_reads_only(network: Any, rows: torch.Tensor) -> Iterator[list[bool]]:
    """Spares the output layer the rows that nobody wants. The list stays empty if it cannot."""
    narrowed: list[bool] = []

    def narrow(_: Any, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...] | None:
        if len(inputs) != 1 or inputs[0].ndim != 3:
            return None
        narrowed.append(True)
        return (inputs[0].flatten(0, 1)[rows][None],)

    head = network.get_output_embeddings()
    if isinstance(head, torch.nn.Linear):
        with head.register_forward_pre_hook(narrow):
            yield narrowed
    else:
        yield narrowed


@dataclass(frozen=True)
class NoiseDenoiser:
    """DiffusionGemma: an encoder caches the text before the block, and a decoder reads the block.

    Random tokens stand for masks, and the decoder also reads its own logits from the last step.
    """

    network: Any
    width: int
    first_token: int

    def predict(self, requests: Sequence[MaskedInput]) -> list[SlotLogits]:
        return [self._run(request) for request in requests]

    @torch.no_grad()
    def _run(self, request: MaskedInput) -> SlotLogits:
        network, memo, start = self.network, request.memo, request.wanted[0]
        length = max(network.config.canvas_length, request.wanted[-1] + 1 - start)
        block = request.tokens[start : start + length]
        block += [None] * (length - len(block))
        context = request.tokens[:start] or [self.first_token]
        random = np.random.default_rng(request.seed)
        if memo.get("context") != (context, length):
            encoded = network.model.encoder(input_ids=self._noised(context, random), use_cache=True)
            # transformers renamed the cache's keyword, and names the output field to match.
            keyword = "cache" if "cache" in encoded else "past_key_values"
            memo.update(context=(context, length), cache={keyword: encoded[keyword]}, logits=None)
        logits = network(
            decoder_input_ids=self._noised(block, random),
            self_conditioning_logits=memo["logits"],
            **memo["cache"],
        ).logits
        settings = network.generation_config
        coolest, warmest = settings.t_min or _COOLEST, settings.t_max or _WARMEST
        logits /= coolest + (warmest - coolest) * (1 - request.progress)
        memo["logits"] = logits.to(network.dtype)
        return TensorLogits(logits[0, [place - start for place in request.wanted]], self.width)

    def _noised(self, tokens: Sequence[int | None], random: np.random.Generator) -> torch.Tensor:
        noise = random.integers(self.network.config.text_config.vocab_size, size=len(tokens))
        known = [
            int(other) if own is None else own for own, other in zip(tokens, noise, strict=True)
        ]
        return torch.tensor([known], device=input_device(self.network))
