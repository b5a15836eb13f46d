"""Plain torch for the compiled operations that vLLM's CPU path needs and its wheel lacks.

A cache has the shape (blocks, heads, tokens in a block, size of a head).
"""

from itertools import pairwise

import torch


def register():
    from vllm import _cpu_ops
    from vllm.v1.worker.cpu.structured_outputs import CPUStructuredOutputsWorker
    from vllm.v1.worker.gpu.sample import sampler
    from vllm.v1.worker.gpu.structured_outputs import StructuredOutputsWorker

    torch.ops._C.init_cpu_memory_env = ignore
    _cpu_ops.cpu_attn_get_scheduler_metadata = ignore
    _cpu_ops.cpu_attn_reshape_and_cache = write_cache
    _cpu_ops.cpu_attention_with_kv_cache = attend
    # Triton's interpreter cannot run the kernel that applies masks.
    StructuredOutputsWorker.apply_grammar_bitmask = CPUStructuredOutputsWorker.apply_grammar_bitmask
    sampler.gumbel_sample = draw


def draw(logits, slots, temperatures, *others, **keywords):
    """Triton's interpreter takes longer for this than the model does."""
    noise = -torch.empty_like(logits).exponential_().log()
    return torch.where(temperatures[slots.long(), None] > 0, logits + noise, logits).argmax(-1)


def ignore(*arguments, **keywords):
    pass


def write_cache(key, value, key_cache, value_cache, slots, *others, **keywords):
    [used] = torch.nonzero(slots[: len(key)] >= 0, as_tuple=True)
    block_size = key_cache.shape[2]
    for cache, new in (key_cache, key), (value_cache, value):
        cache[slots[used] // block_size, :, slots[used] % block_size] = new[used]


def attend(*, query, key_cache, value_cache, output, block_table, scale, **batch):
    spans, block_size = pairwise(batch["query_start_loc"].tolist()), key_cache.shape[2]
    for (start, stop), length, blocks in zip(spans, batch["seq_lens"], block_table, strict=False):
        if start < stop:
            places = torch.arange(int(length))
            index = blocks[places // block_size].long(), slice(None), places % block_size
            parts = query[start:stop], key_cache[index], value_cache[index]
            visible = places <= places[start - stop :, None]
            attended = torch.nn.functional.scaled_dot_product_attention(
                *(part.transpose(0, 1)[None] for part in parts),
                visible,
                scale=scale,
                enable_gqa=True,
            )
            output[start:stop] = attended[0].transpose(0, 1)
