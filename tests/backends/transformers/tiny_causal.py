"""Tiny random networks and tokenizers with the layouts of real ones."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

CORPUS = ['{"name": "red fox", "age": 12}', "return the red fox\n    x = f(y);", "é 🐍 up down"] * 9
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 512,
    "initializer_range": 0.3,
}
FAMILIES = {
    "llama": SIZES,
    "mistral": {**SIZES, "sliding_window": 4},
    "qwen2": {**SIZES, "use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1},
    "starcoder2": {**SIZES, "sliding_window": 4},
    "gemma2": {**SIZES, "sliding_window": 4, "attn_implementation": "eager"},
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "initializer_range": 0.3},
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4, "initializer_range": 0.3},
}


def byte_level_tokenizer(**settings):
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=300,
        special_tokens=["<end>", "<stop>", "<turn>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(CORPUS, trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<end>", **settings
    )


def network(family: str, **changes):
    """Its logits are wider than the tokenizer, and its config names another end token."""
    settings = {"vocab_size": 320, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
    settings |= FAMILIES[family] | changes
    attention = settings.pop("attn_implementation", None)
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **settings)
    return transformers.AutoModelForCausalLM.from_config(
        config, attn_implementation=attention
    ).eval()
