"""Tiny GGUF files with random weights, and a way to ask a back end for one row."""

import gguf
import numpy as np
from scipy.special import softmax

from banister.backends.llama_cpp.session import BATCH, Entry

SPECIALS = ["<unk>", "<s>", "</s>", "<mask>", "<a>", "<b>", "<c>"]
WORDS = ["▁", "ab", "▁the"]
TOKENS = [*SPECIALS, *(f"<0x{byte:02X}>" for byte in range(256)), *WORDS]
MASK = SPECIALS.index("<mask>")
TEMPLATE = "{% for m in messages %}<a>{{ m.content }}<b>{% endfor %}<c>"
HEADS, LAYERS = 2, 2


def shapes(architecture, width):
    """Each tensor's name and NumPy shape."""
    square, line = (width, width), (width,)
    attention = dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), square)
    dense = {"ffn_norm": line, **dict.fromkeys(("ffn_gate", "ffn_up", "ffn_down"), square)}
    layers = [{**attention, **dense}] * LAYERS
    if architecture == "gemma2":
        layers = [{**layers[0], "post_attention_norm": line, "post_ffw_norm": line}] * LAYERS
    elif architecture == "lfm2":
        convolution = {"conv": (width, 3), "in_proj": (3 * width, width), "out_proj": square}
        norms = dict.fromkeys(("attn_q_norm", "attn_k_norm"), (width // HEADS,))
        first = {f"shortconv.{name}": shape for name, shape in convolution.items()}
        layers = [{**first, **dense}, {**layers[1], **norms}]
    last_norm = "token_embd_norm" if architecture == "lfm2" else "output_norm"
    found = {"token_embd": (len(TOKENS), width), last_norm: line}
    for index, layer in enumerate(layers):
        found |= {
            f"blk.{index}.{name}": each for name, each in {"attn_norm": line, **layer}.items()
        }
    return {f"{name}.weight": shape for name, shape in found.items()}


def random_tensors(architecture, width=32):
    rng = np.random.default_rng(0)
    return {
        name: (rng.normal(0, 1.5 / width**0.5, shape) + (len(shape) == 1)).astype(np.float32)
        for name, shape in shapes(architecture, width).items()
    }


def write(path, architecture="llama", *, width=32, length=4096, fields=None, parts=0):
    """`fields` are further metadata, or replace the usual; None leaves one out."""
    tensors = random_tensors(architecture, width)
    writer = gguf.GGUFWriter(
        path, architecture, split_max_tensors=parts and len(tensors) // parts + 1
    )
    kinds = [2] + [3] * (len(SPECIALS) - 1) + [6] * 256 + [1] * len(WORDS)
    own = {
        "context_length": length,
        "embedding_length": width,
        "feed_forward_length": width,
        "block_count": LAYERS,
        "attention.head_count": HEADS,
        "attention.head_count_kv": [0, HEADS] if architecture == "lfm2" else HEADS,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "attention.sliding_window": 4 if architecture == "gemma2" else None,
        "shortconv.l_cache": 3,
    }
    metadata = {
        **{f"{architecture}.{key}": value for key, value in own.items()},
        "general.file_type": 0,
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": TOKENS,
        "tokenizer.ggml.scores": [0.0] * len(TOKENS),
        "tokenizer.ggml.token_type": kinds,
        "tokenizer.ggml.mask_token_id": MASK,
        "tokenizer.chat_template": TEMPLATE,
        **(fields or {}),
    }
    for key, value in metadata.items():
        if type(value) is int:
            writer.add_uint32(key, value)
        elif value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def chances(row):
    return np.exp(row.logprobs(range(row.size)))


def fresh_chances(backend, tokens):
    """From one plain read, past the trie. Nothing else may use this back end."""
    entries = [Entry(token, at, [0], at == len(tokens) - 1) for at, token in enumerate(tokens)]
    backend.session.clear()
    for start in range(0, len(entries), BATCH):
        logits = backend.session.read(entries[start : start + BATCH])
    return softmax(logits[0].astype(np.float64))


def distance(first, second):
    return abs(first - second).sum() / 2
