"""From a GGUF file's name to a `Model`."""

import os
from numbers import Integral
from pathlib import Path
from typing import Any

import llama_cpp as llama

from banister.backends.llama_cpp.causal import LlamaBackend
from banister.backends.llama_cpp.denoiser import diffusion_model
from banister.backends.llama_cpp.machine import usable_threads
from banister.backends.llama_cpp.sources import find
from banister.backends.llama_cpp.tokenizer import GgufTokenizer
from banister.backends.llama_cpp.two_layouts import load_layouts
from banister.backends.llama_cpp.weights import OutOfMemory
from banister.decoding.model import Model
from banister.decoding.options import BadArgument
from banister.errors import BanisterError

# How many layers to try on a GPU, until the model fits. -1 is all of them.
_GPU_LAYERS = -1, 64, 48, 32, 24, 16, 8, 0


def load_gguf(
    source: str | os.PathLike[str],
    *,
    threads: int | None = None,
    gpu_layers: int | None = None,
    context_length: int | None = None,
    device: Any = None,
    revision: str | None = None,
) -> Model:
    """A left-to-right or diffusion model. docs/reference/models.md explains the defaults."""
    _require_count("threads", threads, 1, 512)
    _require_count("gpu_layers", gpu_layers, -1, 1 << 20)
    _require_count("context_length", context_length, 1, 1 << 30)
    tries = _layers_to_try(device) if gpu_layers is None else [gpu_layers]
    name, threads = os.fspath(source), threads or usable_threads()
    try:
        path = find(name, revision)
        for layers in tries[:-1]:
            try:
                return _model(path, name, threads, layers, context_length)
            except OutOfMemory:
                continue
        return _model(path, name, threads, tries[-1], context_length)
    except (BanisterError, OSError) as error:
        raise BanisterError(f"cannot load the model {name!r}: {error}") from error.__cause__


def _model(path: Path, name: str, threads: int, gpu_layers: int, length: int | None) -> Model:
    layouts = load_layouts(path, gpu_layers)
    weights = layouts[0]
    if not weights.size or llama.llama_model_has_encoder(weights.model):
        raise weights.unsuited()
    tokenizer = GgufTokenizer(weights)
    if llama.llama_model_is_diffusion(weights.model):
        return diffusion_model(weights, tokenizer, name, threads, length)
    backend = LlamaBackend(layouts, tokenizer.start, threads, length)
    return Model.from_backend(backend, tokenizer.vocabulary, tokenizer, name)


def _layers_to_try(device: Any) -> list[int]:
    if str(device) == "cpu" or (device is None and not llama.llama_supports_gpu_offload()):
        return [0]
    if device is not None:
        raise BadArgument(
            f'for a GGUF file, device can only be "cpu", not {device!r}: llama.cpp uses the GPUs '
            "that it was built for, and gpu_layers says how much"
        )
    return list(_GPU_LAYERS)


def _require_count(name: str, value: Any, least: int, most: int) -> None:
    if value is not None and not (isinstance(value, Integral) and least <= int(value) <= most):
        raise BadArgument(f"{name} must be a whole number from {least} to {most}, not {value!r}")
