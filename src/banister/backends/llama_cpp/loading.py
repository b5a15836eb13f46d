"""From a GGUF file's name to a `Model`."""

import os
from pathlib import Path

import llama_cpp as llama

from banister.backends.llama_cpp.causal import LlamaBackend
from banister.backends.llama_cpp.tokenizer import GgufTokenizer
from banister.backends.llama_cpp.weights import Weights
from banister.decoding.model import Model


def load_gguf(
    name: str,
    *,
    threads: int | None = None,
    gpu_layers: int | None = None,
    context_length: int | None = None,
) -> Model:
    weights = Weights(Path(name).expanduser(), gpu_layers)
    tokenizer = GgufTokenizer(weights)
    threads = threads or int(os.environ.get("OMP_NUM_THREADS", 0)) or len(os.sched_getaffinity(0))
    length = context_length or llama.llama_model_n_ctx_train(weights.model)
    backend = LlamaBackend(weights, tokenizer.start, threads, length)
    return Model.from_backend(backend, tokenizer.vocabulary, tokenizer, name)
