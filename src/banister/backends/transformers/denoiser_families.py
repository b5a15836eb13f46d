"""The conventions of each family of diffusion models, as data.

LLaDA is a Llama and Dream a Qwen2, both with full attention, so their weights load into
transformers' own classes and no code from a checkpoint needs to run.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import transformers

from banister.backends import conventions
from banister.decoding.diffusion.denoiser import Conventions


@dataclass(frozen=True, kw_only=True)
class Family:
    name: str
    conventions: Conventions
    network: str
    """The transformers class that takes the weights."""
    tokenizer: str = "AutoTokenizer"
    config_keys: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Where the checkpoint's config is not that class's: each key, and its names in the former."""
    config_needs: Mapping[str, Any] = field(default_factory=dict)
    """Settings that the class cannot honour unless they have these values."""
    weight_names: Mapping[str, str] = field(default_factory=dict)
    shift: int = 0
    """Row i - shift of the logits is about position i."""
    has_mask: bool = True
    needs_bos: bool = False
    """A plain prompt starts with the tokenizer's BOS token, though the tokenizer adds none."""
    end_names: tuple[str, ...] = ()
    pad_names: tuple[str, ...] = ()
    """The first of these that the tokenizer has follows the end token."""


MASKED_LM = Family(
    name="masked language model",
    conventions=Conventions(block_length=8, writes_ends=False),
    network="AutoModelForMaskedLM",
)

LLADA = Family(
    name="LLaDA",
    conventions=conventions.LLADA,
    network="LlamaForCausalLM",
    tokenizer="PreTrainedTokenizerFast",
    config_keys={
        "vocab_size": ("embedding_size", "vocab_size"),
        "hidden_size": ("d_model",),
        "intermediate_size": ("mlp_hidden_size",),
        "num_hidden_layers": ("n_layers",),
        "num_attention_heads": ("n_heads",),
        "num_key_value_heads": ("n_kv_heads",),
        "max_position_embeddings": ("max_sequence_length",),
        "tie_word_embeddings": ("weight_tying",),
        "rms_norm_eps": ("rms_norm_eps",),
        "rope_theta": ("rope_theta",),
    },
    config_needs={
        "architectures": ["LLaDAModelLM"],
        "block_type": "llama",
        "activation_type": "silu",
        "layer_norm_type": "rms",
        "rope": True,
        "alibi": False,
        "attention_layer_norm": False,
        "include_bias": False,
        "include_qkv_bias": False,
        "input_emb_norm": False,
        "scale_logits": False,
    },
    weight_names={
        r"^model\.transformer\.wte\.": "model.embed_tokens.",
        r"^model\.transformer\.ln_f\.": "model.norm.",
        r"^model\.transformer\.ff_out\.": "lm_head.",
        r"^model\.transformer\.blocks\.": "model.layers.",
        r"\.attn_norm\.": ".input_layernorm.",
        r"\.q_proj\.": ".self_attn.q_proj.",
        r"\.k_proj\.": ".self_attn.k_proj.",
        r"\.v_proj\.": ".self_attn.v_proj.",
        r"\.attn_out\.": ".self_attn.o_proj.",
        r"\.ff_norm\.": ".post_attention_layernorm.",
        r"\.up_proj\.": ".mlp.up_proj.",
        r"\.ff_proj\.": ".mlp.gate_proj.",
        r"\.ff_out\.": ".mlp.down_proj.",
    },
    end_names=("<|eot_id|>",),
    pad_names=("<|endoftext|>",),
)

# DreamCoder and DiffuCoder are Dream checkpoints. DiffuCoder pads with a token of its own.
DREAM = Family(
    name="Dream",
    conventions=conventions.DREAM,
    network="Qwen2ForCausalLM",
    tokenizer="Qwen2Tokenizer",
    config_keys={
        key: (key,)
        for key in (
            "vocab_size",
            "hidden_size",
            "hidden_act",
            "intermediate_size",
            "num_hidden_layers",
            "num_attention_heads",
            "num_key_value_heads",
            "max_position_embeddings",
            "tie_word_embeddings",
            "rms_norm_eps",
            "rope_theta",
            "rope_scaling",
            "rope_parameters",
        )
    },
    shift=1,
    needs_bos=True,
    end_names=("<|im_end|>", "<|endoftext|>"),
    pad_names=("<|dlm_pad|>", "<|endoftext|>"),
)

DIFFUSION_GEMMA = Family(
    name="DiffusionGemma",
    conventions=Conventions(
        max_tokens=256, steps_per_block=48, order="entropy", pace="entropy", redraws=True
    ),
    network="DiffusionGemmaForBlockDiffusion",
    has_mask=False,
    end_names=("<pad>",),
)

# Any other checkpoint with a mask token, run by its own code.
OTHER = Family(
    name="custom", conventions=Conventions(max_tokens=256, block_length=32), network="AutoModel"
)

_BY_MODEL_TYPE = {"llada": LLADA, "dream": DREAM, "diffusion_gemma": DIFFUSION_GEMMA}


def family_of(config: Mapping[str, Any]) -> Family:
    if has_class(config, transformers.MODEL_FOR_MASKED_LM_MAPPING):
        return MASKED_LM
    return _BY_MODEL_TYPE.get(str(config.get("model_type")).lower(), OTHER)


def has_class(config: Mapping[str, Any], classes: Any) -> bool:
    """Whether one of transformers' `MODEL_FOR_..._MAPPING`s has a class for this config."""
    kind = str(config.get("model_type"))
    return kind in transformers.CONFIG_MAPPING and transformers.CONFIG_MAPPING[kind] in classes
