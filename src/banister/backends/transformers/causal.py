"""From a left-to-right network to a `Model`, on the fastest back end that is right for it."""

from contextlib import suppress
from typing import Any, Literal

import torch

from banister.backends.transformers.network_backend import agree, input_device
from banister.backends.transformers.network_copy import own_copy
from banister.backends.transformers.paged.backend import PagedBackend
from banister.backends.transformers.state_backend import StateBackend
from banister.backends.transformers.tokenizer import wrap_tokenizer
from banister.backends.transformers.tree_attention import UnsupportedAttention
from banister.backends.transformers.tree_backend import TreeBackend
from banister.decoding.causal.backend import Backend
from banister.decoding.model import Model
from banister.engine.vocabulary import Vocabulary
from banister.errors import BanisterError

Paging = Literal["eager", "graphs"] | None


def wrap_causal(
    network: Any, tokenizer: Any, name: str, *, watched: bool, paged: Paging = None
) -> Model:
    """A model on `network`'s weights. It is `watched` if someone else may change it."""
    read = Vocabulary.from_tokenizer(tokenizer)
    ends: list[int] = []
    for config in network.config.get_text_config(), getattr(network, "generation_config", None):
        given = getattr(config, "eos_token_id", None)
        ends += [given] if isinstance(given, int) else given or []
    vocabulary = read.with_ends(end for end in ends if 0 <= end < len(read))
    first = tokenizer.bos_token_id
    start = vocabulary.end_tokens[:1] or [0] if first is None else [first]
    backend: Backend | None = None
    with suppress(UnsupportedAttention):
        if paged:
            backend = PagedBackend(network, start, len(vocabulary), watched, paged == "graphs")
        else:
            backend = TreeBackend(network, start, len(vocabulary), watched)
    if backend is None and paged:
        raise BanisterError(
            f"a {type(network).__name__} cannot run paged, which needs a network that mixes "
            "tokens by plain attention alone"
        )
    if backend is None:
        _require_left_to_right(own_copy(network), len(vocabulary))
        backend = StateBackend(network, start, len(vocabulary), watched)
    return Model.from_backend(backend, vocabulary, wrap_tokenizer(tokenizer), name)


@torch.inference_mode()
def _require_left_to_right(network: Any, size: int) -> None:
    """Diffusion models that come with their own code often call themselves `ForCausalLM`."""
    texts = torch.tensor([[size // 2, size // 3], [size // 2, size // 4]])
    first, second = network(input_ids=texts.to(input_device(network))).logits[:, :-1]
    if len(first) and not agree(first, second, network.dtype):
        raise BanisterError(
            f"a {type(network).__name__} attends to later tokens, so it is no left-to-right model, "
            "and it is no diffusion model that Banister knows"
        )
