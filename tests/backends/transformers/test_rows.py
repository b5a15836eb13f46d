"""The rows of the two left-to-right back ends against transformers' own, and what they read."""

import random

import pytest
import torch

import banister
from banister import Grammar
from banister.backends.transformers import state_backend, tree_backend, tree_cache
from banister.decoding.causal.backend import EMPTY, Contexts, Query
from tests.backends.transformers import tiny_causal
from tests.backends.transformers.tiny_causal import assert_fresh, count_tokens, rows_of, walk

LONG = random.Random(0).choices(range(3, 300), k=300)
SHORT = LONG[:7]
CHOICES = Grammar.from_choices(["positive", "negative", "neutral"])
TOKENIZER = tiny_causal.byte_level_tokenizer()


def wrap(network):
    return banister.load(network, tokenizer=TOKENIZER)


def assert_right_and_reads_little(network, reference):
    model = wrap(network)
    counts = count_tokens(model)
    model.generate(LONG, CHOICES, temperature=1, seed=0)
    assert 300 < sum(counts) <= 400
    for texts in [SHORT], [LONG[::-1], SHORT[::-1]], [[*LONG[:200], 5], SHORT, LONG[:250]]:
        for row, text in zip(rows_of(model, *texts), texts, strict=True):
            assert_fresh(row, reference, text)
    return model


@pytest.mark.parametrize("family", tiny_causal.FAMILIES)
def test_each_family_is_right_alone_and_beside_others_and_reads_its_prompt_once(family):
    network = tiny_causal.network(family)
    model = assert_right_and_reads_little(network, network)
    backend = model.decoder.backend
    assert isinstance(backend, tree_backend.TreeBackend) == (family in tiny_causal.ON_A_TREE)
    walk(model, network, 5)


@pytest.mark.parametrize("family", ["llama", "phi3", "lfm2"])
def test_the_back_ends_keep_the_protocol(family):
    model = wrap(tiny_causal.network(family))
    banister.check_backend(model.decoder.backend, model.vocabulary, model.prompter.tokenizer)


@pytest.mark.parametrize("family", ["mistral", "phi3", "lfm2", "mamba"])
def test_what_was_forgotten_is_read_again(family, monkeypatch):
    monkeypatch.setattr(tree_cache, "SPARE_SLOTS", 4)
    monkeypatch.setattr(state_backend, "CACHE_BYTES", 0)
    network = tiny_causal.network(family)
    walk(wrap(network), network, 40)


@pytest.mark.parametrize("on_a_tree", [True, False])
def test_a_text_that_grows_past_the_short_rope_is_encoded_anew(on_a_tree, monkeypatch):
    if not on_a_tree:
        monkeypatch.setattr(tree_backend, "_LAYER_TYPES", set())
    network, call = tiny_causal.network("phi3", layer_types=["full_attention"] * 2), Contexts()
    backend = wrap(network).decoder.backend
    for length in 11, 12, 13, 14, 12, 13:
        [[row]] = backend.rows([Query(call, [call.extend(EMPTY, LONG[:length])])])
        assert_fresh(row, network, LONG[:length])


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("lfm2", {"layer_types": ["conv", "full_attention"]}),
        ("roberta", {"is_decoder": True, "pad_token_id": 1}),
        ("recurrent_gemma", {"lru_width": 32, "num_hidden_layers": 3}),
    ],
)
def test_a_network_is_right_though_its_config_does_not_tell(family, settings, monkeypatch):
    monkeypatch.setattr(tree_backend, "_LAYER_TYPES", {"conv", "full_attention"})
    network = tiny_causal.network(family, **settings)
    walk(wrap(network), network, 4)


def test_dynamic_rope_forgets_the_long_text_that_its_owner_read():
    rope = {"rope_type": "dynamic", "factor": 4.0}
    network, reference = (
        tiny_causal.network("llama", rope_parameters=rope, max_position_embeddings=64)
        for _ in range(2)
    )
    network(torch.tensor([LONG]))
    texts = LONG[:64], SHORT
    for row, text in zip(rows_of(wrap(network), *texts), texts, strict=True):
        assert_fresh(row, reference, text)


def test_a_backtrack_reads_nothing_again():
    model, call = wrap(tiny_causal.network("llama")), Contexts()
    counts, fork = count_tokens(model), call.extend(EMPTY, range(20))
    for context in call.extend(fork, [5, 6, 7]), call.extend(fork, [9]):
        model.decoder.backend.rows([Query(call, [context])])
    assert counts == [23, 1]


def test_settled_text_frees_the_branches_that_part_from_it():
    backend, call = wrap(tiny_causal.network("llama")).decoder.backend, Contexts()
    text = call.extend(EMPTY, range(9))
    for _ in range(200):
        wanted = [call.child(text, token) for token in range(5)]
        backend.rows([Query(call, wanted, settled=text)])
        text = wanted[0]
    assert len(call.cache[0].slots) < 400


def test_settled_text_frees_the_states_before_it():
    backend, call = wrap(tiny_causal.network("lfm2")).decoder.backend, Contexts()
    text = call.extend(EMPTY, range(9))
    for token in range(20):
        backend.rows([Query(call, [call.child(text, token)], settled=text)])
        text = call.child(text, token)
    assert len(call.cache[0].states) == 3


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("family", ["llama", "lfm2"])
def test_calls_that_start_alike_share_their_prompt(family, dtype):
    model = wrap(tiny_causal.network(family).to(dtype))
    counts = count_tokens(model)
    rows_of(model, *([*LONG[:100], token, token] for token in range(6)))
    # A state cannot be cut back, so it takes the second call to show where the prompts part.
    assert sum(counts) == (100 if family == "llama" else 200) + 12
    counts.clear()
    first, again = (rows_of(model, LONG[::-1])[0].logprobs(range(300)) for _ in range(2))
    assert sum(counts) == 301
    assert first == pytest.approx(again, abs=1e-4)


def test_half_precision_does_not_hide_a_network_that_resumes_only_token_by_token():
    backends = [
        wrap(tiny_causal.network("mamba").to(x)).decoder.backend
        for x in (torch.float32, torch.bfloat16)
    ]
    assert backends[0]._resumes_in_bulk == backends[1]._resumes_in_bulk


def train(network):
    network.train()(torch.tensor([SHORT]), labels=torch.tensor([SHORT])).loss.backward()
    torch.optim.SGD(network.parameters(), lr=0.1).step()
    network.eval()


@pytest.mark.parametrize("family", ["llama", "lfm2"])
@pytest.mark.parametrize(
    "change",
    [
        train,
        lambda network: network.get_input_embeddings().weight.data[SHORT[2]].neg_(),
        lambda network: network.load_state_dict(
            {name: value * 1.1 for name, value in network.state_dict().items()}, assign=True
        ),
    ],
)
def test_rows_follow_the_weights(family, change):
    network = tiny_causal.network(family)
    model = wrap(network)
    rows_of(model, SHORT)
    change(network)
    assert_fresh(*rows_of(model, SHORT), network, SHORT)


def test_rows_follow_an_adapter_that_is_switched_or_merged():
    peft = pytest.importorskip("peft")
    network = peft.get_peft_model(
        tiny_causal.network("llama"), peft.LoraConfig(init_lora_weights=False)
    ).eval()
    model = assert_right_and_reads_little(network, network)
    assert isinstance(model.decoder.backend, tree_backend.TreeBackend)
    with network.disable_adapter():
        assert_fresh(*rows_of(model, SHORT), network, SHORT)
    network.merge_adapter()
    assert_fresh(*rows_of(model, SHORT), network, SHORT)


def test_an_adapter_that_adds_virtual_tokens_is_not_dropped():
    peft = pytest.importorskip("peft")
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
    network = peft.get_peft_model(tiny_causal.network("llama"), config).eval()
    walk(wrap(network), network, 2)


@pytest.mark.parametrize("whole", [True, False])
def test_a_compiled_network_runs_on_a_tree(whole):
    network = tiny_causal.network("llama")
    if whole:
        network = torch.compile(network)
    else:
        network.forward = torch.compile(network.forward)
    model = assert_right_and_reads_little(network, tiny_causal.network("llama"))
    assert isinstance(model.decoder.backend, tree_backend.TreeBackend)
