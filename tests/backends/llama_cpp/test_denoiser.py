"""Diffusion files, against the same weights in transformers."""

import gguf
import numpy as np
import pytest
import torch
import transformers

import banister
from banister.decoding.diffusion.denoiser import MaskedInput
from tests.backends.llama_cpp.tiny_files import HEADS, LAYERS, MASK, TOKENS, random_tensors, write


def reference_logits(architecture, tokens):
    tensors = random_tensors(architecture)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": HEADS}
    config = transformers.LlamaConfig(vocab_size=len(TOKENS), num_hidden_layers=LAYERS, **sizes)
    network = transformers.LlamaForCausalLM(config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, LAYERS)
    for name, parameter in network.named_parameters():
        tensor = tensors.get(names.get_name(name, [".weight"]), tensors["token_embd.weight"])
        if architecture == "llada" and ("q_proj" in name or "k_proj" in name):
            # For this family llama.cpp rotates neighbouring columns, not the two halves of a head.
            tensor = tensor.reshape(HEADS, -1, 2, 32).swapaxes(1, 2).reshape(32, 32)
        parameter.data = torch.tensor(tensor)
    sees_all = torch.zeros(1, 1, len(tokens), len(tokens))
    return network(torch.tensor([tokens]), attention_mask=sees_all).logits[0].detach().numpy()


@pytest.mark.parametrize(("architecture", "shift"), [("llada", 0), ("dream", 1)])
def test_a_diffusion_file_gives_its_rows_and_valid_answers(tmp_path, architecture, shift):
    fields = {} if shift else {"diffusion.shift_logits": False}
    model = banister.load(write(tmp_path / "x.gguf", architecture, fields=fields))
    for length in 9, 600:
        tokens = [None if index % 4 == 3 else 7 + index % 200 for index in range(length)]
        [logits] = model.decoder.denoiser.predict([MaskedInput(tokens, [7, 3])])
        expected = reference_logits(architecture, [MASK if x is None else x for x in tokens])
        assert np.allclose(logits._logits, expected[[7 - shift, 3 - shift]], atol=2e-3)
    grammar = banister.Grammar.from_regex(r"\[[a-d]{2,5}\]")
    assert grammar.accepts(model.generate("x", grammar, max_tokens=8).text)
    assert grammar.accepts(model.infill(["[", "]"], grammar, max_tokens=4).text)
