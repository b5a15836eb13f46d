"""What the plug-in reads from vLLM's configuration."""

from typing import Any

from vllm.tokenizers import cached_tokenizer_from_config

from banister.engine.vocabulary import Vocabulary
from banister.integrations.hosts.constraints import vocabulary_of


def tokenizer_of(config: Any) -> Any:
    tokenizer = cached_tokenizer_from_config(model_config=config.model_config)
    # vLLM wraps Mistral's tokenizers in a class of its own.
    return getattr(tokenizer, "transformers_tokenizer", tokenizer)


def read_vocabulary(config: Any) -> Vocabulary:
    ends = config.model_config.try_get_generation_config().get("eos_token_id") or []
    return vocabulary_of(tokenizer_of(config), [ends] if isinstance(ends, int) else ends)
