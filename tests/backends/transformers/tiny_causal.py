"""Tiny random networks and tokenizers with the layouts of real ones."""

import copy
import random

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from banister.decoding.causal.backend import EMPTY, Contexts, Query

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
EXPERTS = {**SIZES, "num_local_experts": 2, "num_experts_per_tok": 1}
MAMBA = {"mamba_n_heads": 8, "mamba_d_head": 8, "mamba_d_state": 4, "mamba_chunk_size": 8}
DELTA_NET = {
    **SIZES,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [2.0, 4, 8, 16]}
PHI = {**SIZES, "original_max_position_embeddings": 12, "rope_parameters": LONG_ROPE}
PIXELS = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
VISION = {**PIXELS, "num_attention_heads": 2, "image_size": 8, "patch_size": 4}
QWEN_VL = {
    "text_config": {
        **SIZES,
        "rope_parameters": {"rope_type": "default", "mrope_section": [2, 1, 1]},
    },
    "vision_config": {
        "hidden_size": 16,
        "intermediate_size": 16,
        "depth": 1,
        "num_heads": 2,
        "out_hidden_size": 32,
    },
}
ON_A_TREE = {
    "llama": SIZES,
    "mistral": {**SIZES, "sliding_window": 4},
    "qwen2": {**SIZES, "use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1},
    "starcoder2": {**SIZES, "sliding_window": 4},
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "initializer_range": 0.3},
    "phi3": PHI,
    "gemma2": {**SIZES, "sliding_window": 4, "attn_logit_softcapping": 0.5},
    "gpt_oss": {**EXPERTS, "sliding_window": 4, "rope_parameters": {"rope_type": "default"}},
    "llama4_text": {
        **EXPERTS,
        "intermediate_size_mlp": 48,
        "attention_chunk_size": 5,
        "no_rope_layers": [1, 0],
        "floor_scale": 4,
    },
    "mistral3": {"text_config": SIZES, "vision_config": VISION},
    "llava": {"text_config": SIZES, "vision_config": VISION},
    "qwen2_5_vl": QWEN_VL,
    "qwen3_vl": QWEN_VL,
}
ON_STATES = {
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4, "initializer_range": 0.3},
    "qwen3_5_text": DELTA_NET,
    "qwen3_next": {
        **DELTA_NET,
        "num_experts": 2,
        "num_experts_per_tok": 1,
        "moe_intermediate_size": 16,
        "shared_expert_intermediate_size": 16,
    },
    "lfm2": {**SIZES, "layer_types": ["conv", "full_attention"]},
    "granitemoehybrid": {**EXPERTS, **MAMBA, "layer_types": ["mamba", "attention"]},
    "falcon_h1": {**SIZES, **MAMBA, "mamba_d_ssm": 64},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4, "initializer_range": 0.3},
}
FAMILIES = ON_A_TREE | ON_STATES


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
    own = copy.deepcopy(FAMILIES.get(family, SIZES) | changes)
    if sees := "text_config" in own:
        own["text_config"] |= settings
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **own if sees else settings | own)
    auto = transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForCausalLM
    # Only eager attention has soft caps and sinks on a CPU.
    attention = "eager" if family in ("gemma2", "gpt_oss") else None
    return auto.from_config(config, attn_implementation=attention).eval()


def rows_of(model, *texts):
    """Banister's rows after texts, as new calls that share a pass."""
    calls = [Contexts() for _ in texts]
    queries = [
        Query(call, [call.extend(EMPTY, text)]) for call, text in zip(calls, texts, strict=True)
    ]
    return [row for [row] in model.decoder.backend.rows(queries)]


@torch.no_grad()
def assert_fresh(row, network, tokens):
    """The row is what transformers itself gives for these tokens."""
    logits = network(input_ids=torch.tensor([tokens]), use_cache=False).logits[0, -1, : row.size]
    found = torch.tensor(row.logprobs(range(row.size)))
    torch.testing.assert_close(found, logits.log_softmax(0), atol=5e-4, rtol=0)


def walk(model, network, steps):
    """Two calls fork, go back and settle at random."""
    rng, backend = random.Random(0), model.decoder.backend
    calls = [Contexts(), Contexts()]
    known = [[call.extend(EMPTY, rng.choices(range(300), k=7))] for call in calls]
    for _ in range(steps):
        queries = []
        for call, seen in zip(calls, known, strict=True):
            for _ in range(count := rng.randint(1, min(4, backend.width))):
                start = rng.choice([seen[-1], rng.choice(seen)])
                seen.append(call.extend(start, rng.choices(range(3), k=rng.randint(0, 3))))
            queries.append(Query(call, list(dict.fromkeys(seen[-count:])), settled=start))
        for query, rows in zip(queries, backend.rows(queries), strict=True):
            assert rows
            for context, row in zip(query.wanted, rows, strict=False):
                assert_fresh(row, network, query.contexts.tokens(context))


def count_tokens(model):
    """A list that gains the number of tokens in each forward pass."""
    counts = []
    model.decoder.backend.network.get_input_embeddings().register_forward_pre_hook(
        lambda _, inputs: counts.append(inputs[0].numel())
    )
    return counts
