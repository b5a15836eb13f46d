"""Tiny random checkpoints with each family's files, config keys and weight names."""

import json
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

WIDTH, HEADS, KEY_HEADS, INNER, LAYERS, ROWS = 16, 4, 2, 24, 2, 288
THETA, EPSILON = 500.0, 1e-5
BYTES = {piece: token for token, piece in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
CHAT = "{% for m in messages %}{{ m['role'] }}: {{ m['content'] }}\n{% endfor %}assistant:"
UNTRUSTED = "raise RuntimeError('the checkpoint ran its own code')\n"

# The parts of a layer, in the order that `plain_forward` unpacks them.
LAYER_PARTS = {
    "attn_norm": "input_layernorm",
    "q_proj": "self_attn.q_proj",
    "k_proj": "self_attn.k_proj",
    "v_proj": "self_attn.v_proj",
    "attn_out": "self_attn.o_proj",
    "ff_norm": "post_attention_layernorm",
    "ff_proj": "mlp.gate_proj",
    "up_proj": "mlp.up_proj",
    "ff_out": "mlp.down_proj",
}
LLADA_LAYER, DREAM_LAYER = LAYER_PARTS.keys(), LAYER_PARTS.values()
LLADA_NAMES = (
    "model.transformer.wte",
    [[f"model.transformer.blocks.{i}.{part}" for part in LLADA_LAYER] for i in range(LAYERS)],
    "model.transformer.ln_f",
    "model.transformer.ff_out",
)
DREAM_NAMES = (
    "model.embed_tokens",
    [[f"model.layers.{i}.{part}" for part in DREAM_LAYER] for i in range(LAYERS)],
    "model.norm",
    "lm_head",
)


def plain_forward(weights, names, tokens):
    """The logits of a rotary transformer with full attention, straight from its saved weights."""
    embedding, layers, last_norm, head = names
    size = WIDTH // HEADS
    angles = torch.outer(torch.arange(len(tokens)), THETA ** -(torch.arange(0, size, 2) / size))
    cos, sin = angles.cos(), angles.sin()

    def linear(name, x):
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def norm(name, x):
        return x / (x.square().mean(-1, keepdim=True) + EPSILON).sqrt() * weights[f"{name}.weight"]

    def heads(x):
        x = x.view(len(tokens), -1, size).transpose(0, 1)
        return x.repeat_interleave(HEADS // len(x), 0)

    def rotate(x):
        a, b = x.chunk(2, -1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)

    x = weights[f"{embedding}.weight"][tokens]
    for first, query, key, value, out, second, gate, up, down in layers:
        q, k, v = (heads(linear(name, norm(first, x))) for name in (query, key, value))
        attention = (rotate(q) @ rotate(k).transpose(1, 2) / size**0.5).softmax(-1)
        x = x + linear(out, (attention @ v).transpose(0, 1).flatten(1))
        y = norm(second, x)
        x = x + linear(down, torch.nn.functional.silu(linear(gate, y)) * linear(up, y))
    return linear(head, norm(last_norm, x))


def _save_weights(folder, names, biased):
    torch.manual_seed(0)
    embedding, layers, last_norm, head = names
    keys = WIDTH // HEADS * KEY_HEADS
    square, keyed, wide = (WIDTH, WIDTH), (keys, WIDTH), (INNER, WIDTH)
    layer_shapes = [(WIDTH,), square, keyed, keyed, square, (WIDTH,), wide, wide, (WIDTH, INNER)]
    shapes = {embedding: (ROWS, WIDTH), last_norm: (WIDTH,), head: (ROWS, WIDTH)}
    for layer in layers:
        shapes.update(zip(layer, layer_shapes, strict=True))
    weights = {f"{name}.weight": torch.randn(shape) / 2 for name, shape in shapes.items()}
    if biased:
        for layer in layers:
            weights |= {f"{name}.bias": torch.randn(shapes[name][0]) for name in layer[1:4]}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return weights


def _write(folder: Path, name, content):
    (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


def _byte_tokenizer(specials):
    tokenizer = Tokenizer(models.BPE(BYTES, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(specials)
    return tokenizer


def llada(folder, **changes):
    """Tokens 256 to 259 are the start, the end, the end of a turn and the mask."""
    specials = ["<|startoftext|>", "<|endoftext|>", "<|eot_id|>", "<|mdm_mask|>"]
    _byte_tokenizer(specials).save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|endoftext|>"}
    _write(folder, "tokenizer_config.json", {**settings, "chat_template": CHAT})
    config = {
        "architectures": ["LLaDAModelLM"],
        "model_type": "llada",
        "auto_map": {
            "AutoConfig": "configuration_llada.LLaDAConfig",
            "AutoModel": "modeling_llada.LLaDAModelLM",
            "AutoModelForCausalLM": "modeling_llada.LLaDAModelLM",
        },
        "activation_type": "silu",
        "block_type": "llama",
        "layer_norm_type": "rms",
        "d_model": WIDTH,
        "n_heads": HEADS,
        "n_kv_heads": KEY_HEADS,
        "n_layers": LAYERS,
        "mlp_hidden_size": INNER,
        "embedding_size": ROWS,
        "vocab_size": ROWS,
        "max_sequence_length": 512,
        "rope": True,
        "rope_theta": THETA,
        "rms_norm_eps": EPSILON,
        "include_bias": False,
        "weight_tying": False,
        "eos_token_id": 257,
        "pad_token_id": 257,
        "mask_token_id": 259,
    }
    _write(folder, "config.json", config | changes)
    _write(folder, "configuration_llada.py", UNTRUSTED)
    _write(folder, "modeling_llada.py", UNTRUSTED)
    return _save_weights(folder, LLADA_NAMES, biased=False)


def dream(folder, pad="<|endoftext|>"):
    """Tokens 256 to 259 are the end, the start and the end of a turn, and the mask."""
    specials = dict.fromkeys(["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|mask|>", pad])
    added = {str(256 + i): {"content": name, "special": True} for i, name in enumerate(specials)}
    _write(folder, "vocab.json", BYTES)
    _write(folder, "merges.txt", "#version: 0.2\n")
    settings = {
        "tokenizer_class": "DreamTokenizer",
        "auto_map": {"AutoTokenizer": ["tokenization_dream.DreamTokenizer", None]},
        "added_tokens_decoder": added,
        "eos_token": "<|endoftext|>",
        "bos_token": "<|beginoftext|>",
        "mask_token": "<|mask|>",
        "pad_token": pad,
        "chat_template": CHAT,
    }
    _write(folder, "tokenizer_config.json", settings)
    config = {
        "architectures": ["DreamModel"],
        "model_type": "Dream",
        "auto_map": {
            "AutoConfig": "configuration_dream.DreamConfig",
            "AutoModel": "modeling_dream.DreamModel",
        },
        "hidden_act": "silu",
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KEY_HEADS,
        "num_hidden_layers": LAYERS,
        "max_position_embeddings": 512,
        "rms_norm_eps": EPSILON,
        "rope_theta": THETA,
        "rope_scaling": None,
        "tie_word_embeddings": False,
        "vocab_size": ROWS,
        "eos_token_id": 256,
        "mask_token_id": 259,
    }
    _write(folder, "config.json", config)
    generation = {"alg": "origin", "steps": 512, "temperature": 0.0, "eos_token_id": 256}
    _write(folder, "generation_config.json", generation)
    for name in "configuration_dream.py", "modeling_dream.py", "tokenization_dream.py":
        _write(folder, name, UNTRUSTED)
    return _save_weights(folder, DREAM_NAMES, biased=True)


def masked_lm(folder, kind, head=True):
    """Tokens 256 to 259 are the opening, the separator, the padding and the mask."""
    names = {
        "cls_token": "[CLS]",
        "sep_token": "[SEP]",
        "pad_token": "[PAD]",
        "mask_token": "[MASK]",
    }
    tokenizer = _byte_tokenizer(list(names.values()))
    tokenizer.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]", special_tokens=[("[CLS]", 256), ("[SEP]", 257)]
    )
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **names).save_pretrained(
        folder
    )
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=ROWS,
        hidden_size=WIDTH,
        intermediate_size=INNER,
        num_hidden_layers=LAYERS,
        num_attention_heads=HEADS,
        max_position_embeddings=400,
        initializer_range=0.5,
        bos_token_id=256,
        cls_token_id=256,
        eos_token_id=257,
        sep_token_id=257,
        pad_token_id=258,
    )
    network = (transformers.AutoModelForMaskedLM if head else transformers.AutoModel).from_config(
        config
    )
    network.save_pretrained(folder)
    return network.eval()


def diffusion_gemma(folder):
    """Tokens 256 to 259 are the padding, the end, the start and the end of a turn."""
    tokenizer = _byte_tokenizer(["<pad>", "<eos>", "<bos>", "<turn|>"])
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<eos>", bos_token="<bos>", chat_template=CHAT
    ).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "head_dim": 8,
    }
    config = transformers.DiffusionGemmaConfig(
        text_config={
            **sizes,
            "vocab_size": ROWS,
            "num_hidden_layers": LAYERS,
            "layer_types": ["sliding_attention", "full_attention"],
            "sliding_window": 6,
            "global_head_dim": 8,
            "num_experts": 2,
            "top_k_experts": 1,
            "moe_intermediate_size": 8,
            "pad_token_id": 256,
            "eos_token_id": 257,
            "bos_token_id": 258,
        },
        vision_config={"model_type": "gemma4_vision", "num_hidden_layers": 1, **sizes},
        canvas_length=8,
        initializer_range=0.5,
    )
    network = transformers.DiffusionGemmaForBlockDiffusion(config)
    network.generation_config.eos_token_id = [257, 259]
    network.save_pretrained(folder)
    return network.eval()
