"""Calls on left-to-right checkpoints: prompts, limits, and transformers' own generate."""

import re
from dataclasses import replace

import pytest
import torch
import transformers

import banister
from banister import Grammar, LimitExceeded
from banister.decoding.causal.infill.fim import FORMATS
from tests.backends.transformers import tiny_causal

TEMPLATE = "{% for m in messages %}<turn>{{ m.role }}:{{ m.content }}{% endfor %}<turn>"


@pytest.fixture(scope="module")
def tokenizer():
    return tiny_causal.byte_level_tokenizer(chat_template=TEMPLATE)


@pytest.fixture(scope="module")
def model(tokenizer):
    return banister.load(tiny_causal.network("llama"), tokenizer=tokenizer)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("family", ["llama", "mistral", "bloom"])
def test_a_gpu_writes_what_the_cpu_writes(family, tokenizer):
    grammar, prompts = Grammar.from_regex("(up|down)[a-z ]{9,20}!"), [[7], [8, 9, 10] * 4]
    on_cpu, on_gpu = (
        banister.load(tiny_causal.network(family).to(device), tokenizer=tokenizer).generate_many(
            prompts, grammar, temperature=1, seed=0, max_tokens=24, max_passes=99, method="mask"
        )
        for device in ("cpu", "cuda")
    )
    assert [result.tokens for result in on_cpu] == [result.tokens for result in on_gpu]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("family", ["llama", "bloom"])
def test_rows_fetched_as_from_an_accelerator_give_the_same_answers(family, dtype, tokenizer):
    grammar, prompts = Grammar.from_regex("(up|down)[a-z ]{9,20}!"), [[7], [8, 9, 10] * 4]
    options = {"temperature": 1, "top_k": 200, "seed": 0, "max_tokens": 24, "method": "mask"}
    network = tiny_causal.network(family).to(dtype)
    direct, fetched = (banister.load(network, tokenizer=tokenizer) for _ in range(2))
    fetched.decoder.backend._is_cpu = False
    expected = direct.generate_many(prompts, grammar, **options)
    assert fetched.generate_many(prompts, grammar, **options) == expected


def test_greedy_decoding_matches_transformers(tokenizer, model):
    letters = [
        token for token, data in enumerate(model.vocabulary.tokens) if data and data.isalpha()
    ]
    banned = sorted(set(range(320)) - set(letters))
    expected = tiny_causal.network("llama").generate(
        torch.tensor([[7, 8, 9]]), max_new_tokens=12, do_sample=False, suppress_tokens=banned
    )
    grammar = Grammar.from_regex("[A-Za-z]{12,}")
    result = model.generate([7, 8, 9], grammar, method="mask", max_tokens=40)
    assert result.tokens[:8] == expected[0, 3:11].tolist()


@pytest.mark.parametrize("method", ["adaptive", "exact", "adaptrack"])
def test_lookahead_saves_passes_and_changes_no_draw(model, method):
    grammar = Grammar.from_regex("(up|down)!!!!")
    ahead, plain = (
        model.generate([7], grammar, method=method, temperature=1, seed=1, lookahead=lookahead)
        for lookahead in (True, False)
    )
    assert (ahead.tokens, ahead.backtracks) == (plain.tokens, plain.backtracks)
    assert ahead.passes <= plain.passes / 2


def test_a_batch_gives_what_single_calls_give(model):
    prompts, grammar = ["red", "the red fox", ""], Grammar.from_regex("[a-z]{3,9}")
    batch = model.generate_many(prompts, grammar, method="mask", raw=True)
    for prompt, together in zip(prompts, batch, strict=True):
        alone = model.generate(prompt, grammar, method="mask", raw=True)
        # What shares a pass changes its rounding.
        assert together == replace(alone, confidence=pytest.approx(alone.confidence, rel=1e-3))


def test_end_tokens_are_the_union_of_every_source(tokenizer):
    network = tiny_causal.network("llama")
    network.generation_config.eos_token_id = [2, 319]
    assert set(banister.load(network, tokenizer=tokenizer).vocabulary.end_tokens) == {0, 1, 2}


def test_a_chat_model_is_shown_the_schema(model, tokenizer):
    schema = {"type": "integer", "description": "legs"}

    def prompt(**options):
        return tokenizer.decode(model._task("Fox?", schema, options).prompt)

    assert prompt().endswith("Fox?<turn>") and "integer (legs)" in prompt()
    assert prompt(show_schema=False) == "<turn>user:Fox?<turn>"
    assert prompt(raw=True) == "Fox?"


def test_a_long_prompt_after_a_shared_start_is_read_in_parts(tokenizer):
    network = tiny_causal.network("llama", max_position_embeddings=2048)
    model = banister.load(network, tokenizer=tokenizer)
    tiny_causal.rows_of(model, [5, 6, 7])
    counts, prompt = tiny_causal.count_tokens(model), [5, *range(8, 300)] * 4
    [row] = tiny_causal.rows_of(model, prompt)
    assert counts == [512, 512, len(prompt) - 1025]
    tiny_causal.assert_fresh(row, network, prompt)


def test_given_text_never_becomes_a_special_token(model):
    text = "a<end>\r\n<turn> é"
    assert model.vocabulary.spell(model.prompter.encode_text(text)) == text.encode()


def test_the_context_window_bounds_prompt_and_answer(model):
    with pytest.raises(LimitExceeded, match="512"):
        model.generate([7] * 513)
    with pytest.raises(banister.Unsatisfiable, match="room in the context"):
        model.generate([7] * 508, Grammar.from_regex("(a;){9}"), max_tokens=60)
    assert len(model.generate([7] * 508, Grammar.from_regex("[0-9]+;")).tokens) <= 4


def test_a_file_longer_than_the_window_can_be_filled(model):
    fragments = ["x;" * 600, ";y" * 600, ";z"]
    result = model.infill(fragments, Grammar.from_regex("[a-z;]+"), max_tokens=3, method="mask")
    assert (
        result.text
        == f"{fragments[0]}{result.fills[0]}{fragments[1]}{result.fills[1]}{fragments[2]}"
    )


@pytest.mark.parametrize(
    ("family", "fim"), list(zip(["starcoder2", "qwen2", "llama", "llama"], FORMATS, strict=True))
)
def test_a_fill_in_the_middle_checkpoint_is_prompted_in_its_format(family, fim):
    tokenizer = tiny_causal.byte_level_tokenizer()
    tokenizer.add_tokens([*fim.markers, *fim.enders])
    model = banister.load(tiny_causal.network(family), tokenizer=tokenizer)
    read = []
    model.decoder.backend.network.register_forward_pre_hook(
        lambda _, __, inputs: read.append(inputs["input_ids"][0].tolist()), with_kwargs=True
    )
    fragments = ["x = ", "\r\n" + fim.markers[2]]
    grammar = Grammar.from_regex("x = [a-z]+" + re.escape(fragments[1]))
    result = model.infill(fragments, grammar, max_tokens=4, lookahead=False, method="mask")
    assert grammar.accepts(result.text)
    before, between, after = fim.markers
    assert tokenizer.decode(read[0]) == f"{before}{fim.lead}x = {between}{fragments[1]}{after}"
    assert [token for token in read[0] if token >= 300] == tokenizer.encode("".join(fim.markers))


def test_the_code_llama_prompt_has_a_blank_before_the_prefix_only():
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *"▁ab=", "▁a"]
    ids = {piece: token for token, piece in enumerate(pieces)}
    tokenizer = transformers.CodeLlamaTokenizer(vocab=ids, merges=[("▁", "a")])
    model = banister.load(tiny_causal.network("llama", eos_token_id=2), tokenizer=tokenizer)
    queries = []
    rows = model.decoder.backend.rows
    model.decoder.backend.rows = lambda asked: queries.extend(asked) or rows(asked)
    model.infill(["a = ", "\r\nb"], max_tokens=1, method="mask")
    prompt = queries[0].contexts.tokens(queries[0].wanted[0])
    expected = "<s> ▁<PRE> ▁a ▁ = ▁ ▁<SUF> <0x0D> <0x0A> b ▁<MID>"
    assert tokenizer.convert_ids_to_tokens(prompt) == expected.split()
