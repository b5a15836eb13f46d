"""The paged back end, on the CPU: against fresh reads, the host's rows and the default back end."""

import random

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

import banister
from banister import BanisterError, Grammar, Sampling
from banister.backends.transformers import tree_attention, tree_backend, tree_cache
from banister.backends.transformers.paged import backend, graphs, pool, rows
from banister.decoding.causal.backend import EMPTY, Contexts, Query
from banister.decoding.causal.rows import DenseRow
from banister.engine.masks.token_sets import TokenSet
from tests.backends.transformers import tiny_causal
from tests.backends.transformers.tiny_causal import assert_fresh, count_tokens, rows_of, walk

LONG = random.Random(0).choices(range(3, 300), k=120)
TOKENIZER = tiny_causal.byte_level_tokenizer()
WORDS = Grammar.from_regex("(up|down) the [a-z ]{9,20}!")
PROMPTS = [[7], [8, 9, 10] * 4]


class Tape(TorchDispatchMode):
    """Stands in for a CUDA graph: a replay runs the recorded operations, and no Python between."""

    def __init__(self, device=None):
        super().__init__()
        self.steps = []

    def record(self, work):
        work()
        with Tape() as tape:
            work()
        return tape.replay

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if isinstance(result, int | float) or operation is torch.ops.aten.lift_fresh.default:
            raise RuntimeError(f"{operation} moves a value between the host and the device")
        self.steps.append((operation, (args, kwargs or {}), tree_leaves(result)))
        return result

    def replay(self):
        new = {}
        for operation, arguments, results in self.steps:
            args, kwargs = tree_map(lambda each: new.get(id(each), each), arguments)
            new.update(zip(map(id, results), tree_leaves(operation(*args, **kwargs)), strict=True))


@pytest.fixture
def taped(monkeypatch):
    monkeypatch.setattr(graphs, "Recorder", Tape)
    monkeypatch.setattr(graphs, "_LEAST", graphs._LEAST._replace(keys=64))


def wrap(network, paged="eager"):
    return banister.load(network, tokenizer=TOKENIZER, paged=paged)


def assert_all_fresh(model, network, *texts):
    for row, text in zip(rows_of(model, *texts), texts, strict=True):
        assert_fresh(row, network, text)


def count_calls(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(a) or function(*a, **k))
    return calls


@pytest.mark.parametrize("family", tiny_causal.ON_A_TREE)
def test_each_family_is_right(family):
    network = tiny_causal.network(family)
    model = wrap(network)
    assert_all_fresh(model, network, LONG[:40], [5], [*LONG[:30], 9])
    walk(model, network, 3)


def test_it_keeps_the_protocol():
    model = wrap(tiny_causal.network("llama"))
    banister.check_backend(model.decoder.backend, model.vocabulary)


def test_a_call_goes_on_when_its_network_is_cast_to_half_precision():
    network, call = tiny_causal.network("llama", initializer_range=0.1), Contexts()
    model = wrap(network)
    model.decoder.backend.rows([Query(call, [call.extend(EMPTY, LONG[:8])])])
    expected = (
        network(torch.tensor([LONG[:9]])).logits[0, -1, : len(TOKENIZER)].log_softmax(0).tolist()
    )
    network.to(torch.bfloat16)
    [new] = rows_of(model, LONG[:9])
    [[old]] = model.decoder.backend.rows([Query(call, [call.extend(EMPTY, LONG[:9])])])
    for row in new, old:
        assert row.logprobs(range(row.size)) == pytest.approx(expected, abs=0.05)


def test_a_layer_attends_once_for_all_calls(monkeypatch):
    model = wrap(tiny_causal.network("llama"))
    calls = count_calls(monkeypatch, tree_attention, "scaled_dot_product_attention")
    rows_of(model, *(LONG[start : 2 * start] for start in range(1, 9)))
    assert [len(queries) for queries, *_ in calls] == [8, 8]


def test_long_prompts_are_read_in_parts_and_not_padded_to(monkeypatch):
    monkeypatch.setattr(tree_backend, "_PROMPT_PART", 50)
    monkeypatch.setattr(backend, "MOST_KEYS", 200)
    network = tiny_causal.network("llama")
    model = wrap(network)
    counts = count_tokens(model)
    assert_all_fresh(model, network, [1, 2], [2], LONG, [3], [4, 5])
    assert counts == [50, 50, 3, 20, 3]


def test_calls_share_the_pages_of_a_prompt_and_give_back_their_own(monkeypatch):
    monkeypatch.setattr(pool, "FIRST_SIZE", 256)
    network = tiny_causal.network("llama")
    model = wrap(network)
    for turn in range(20):
        assert_all_fresh(model, network, *([*LONG[:100], turn, end, end] for end in range(5)))
    assert model.decoder.backend._pool.size == 256


def test_one_calls_nan_reaches_no_other():
    network = tiny_causal.network("llama", tie_word_embeddings=False)
    network.get_input_embeddings().weight.data[[0, 299]] = torch.nan
    _, row = rows_of(wrap(network), [299] * 30, [5, 6])
    assert_fresh(row, network, [5, 6])


def test_a_failed_pass_leaves_the_call_as_it_was():
    network, call = tiny_causal.network("llama"), Contexts()
    paged = wrap(network).decoder.backend
    paged.rows([Query(call, [call.extend(EMPTY, [5, 6])])])
    with (
        paged.network.lm_head.register_forward_hook(lambda *_: 1 / 0),
        pytest.raises(ArithmeticError),
    ):
        paged.rows([Query(call, [call.extend(EMPTY, [5, 6, 7, 8])])])
    [[row]] = paged.rows([Query(call, [call.extend(EMPTY, [5, 6, 9])])])
    assert_fresh(row, network, [5, 6, 9])


@pytest.mark.parametrize("family", ["qwen2", "gemma2", "phi3"])
def test_replays_are_right_while_the_pool_grows_and_branches_are_freed(family, taped, monkeypatch):
    monkeypatch.setattr(pool, "FIRST_SIZE", 64)
    monkeypatch.setattr(tree_cache, "SPARE_SLOTS", 4)
    network = tiny_causal.network(family)
    model = wrap(network, "graphs")
    paged, counts = model.decoder.backend, count_tokens(model)
    walk(model, network, steps := 30)
    assert paged._pool.moves
    assert len(counts) < steps


def test_replays_follow_the_weights(taped):
    network = tiny_causal.network("llama")
    model = wrap(network, "graphs")
    network.load_state_dict({k: v * 1.1 for k, v in network.state_dict().items()}, assign=True)
    assert_all_fresh(model, network, LONG[:4])


@pytest.mark.parametrize(
    "sampling",
    [
        Sampling(),
        Sampling(1e-6),
        Sampling(0.7, 5),
        Sampling(2, None, 0.6),
        Sampling(1, 40, 0.9, 0.1),
    ],
)
def test_rows_on_the_device_answer_as_rows_on_the_host_do(sampling):
    rng, size = np.random.default_rng(0), 301
    logits = (rng.normal(size=(5, 320)) * 4).astype(np.float32)
    logits[1, 3], logits[2, :200], logits[3] = np.nan, -np.inf, -np.inf
    masks = [TokenSet.from_flags(rng.random(size) < share) for share in (0.5, 0.02, 1, 0.5, 0)]
    query = Query(
        Contexts(), range(5), sampling, masks=dict(enumerate(masks)), expected={1: [3, 8]}
    )
    _, found = rows.device_rows(
        torch.tensor(logits[[0, *range(5)]]), [Query(Contexts(), [0], Sampling(3)), query], size
    )

    def assert_alike(ours, theirs):
        assert ours.tokens == theirs.tokens
        expected = pytest.approx([*theirs.logprobs, theirs.rest], rel=1e-4, abs=1e-4)
        assert [*ours.logprobs, ours.rest] == expected

    for row, line, mask in zip(found, logits, masks, strict=True):
        host = DenseRow(line.copy, size, sampling)
        assert row.likeliest == host.likeliest
        assert row.logprobs([3, 8]) == pytest.approx(host.logprobs([3, 8]), rel=1e-4, abs=1e-4)
        for allowed, count in (mask, 12), (mask, 1), (mask, 40), (masks[0], 4):
            assert_alike(row.top(allowed, count), host.top(allowed, count))
        for uniform in rng.random(3):
            assert_alike(row.draw(mask, uniform), host.draw(mask, uniform))


@pytest.mark.parametrize(
    "options",
    [{}, {"temperature": 1, "top_k": 200}, {"temperature": 0.8, "repetition_penalty": 1.3}],
)
def test_it_writes_what_the_default_back_end_writes(options):
    network = tiny_causal.network("llama")
    default, paged = (
        wrap(network, each).generate_many(
            PROMPTS, WORDS, seed=0, max_tokens=30, method="mask", **options
        )
        for each in (None, "eager")
    )
    assert [each.tokens for each in paged] == [each.tokens for each in default]


def test_a_pass_takes_one_transfer_for_all_its_rows_and_their_guesses(monkeypatch):
    model = wrap(tiny_causal.network("llama"))
    transfers = count_calls(monkeypatch, rows, "to_host")
    grammar = Grammar.from_regex("(up|down) the red fox (up|down) the red fox")
    results = model.generate_many(PROMPTS, grammar, method="mask")
    assert len(transfers) == model.scheduler.passes < min(len(each.tokens) for each in results)


def test_what_cannot_run_paged_is_refused_at_once():
    for family, paged, cause in [
        ("lfm2", "eager", "attention alone"),
        ("llama", "graphs", "needs a CUDA GPU"),
        ("llama", True, "must be 'eager' or 'graphs'"),
    ]:
        with pytest.raises(BanisterError, match=cause):
            wrap(tiny_causal.network(family), paged)


def test_a_network_that_asks_the_host_is_refused_graphs(taped):
    rope = {"rope_type": "dynamic", "factor": 4.0}
    with pytest.raises(BanisterError, match="use paged='eager'"):
        wrap(tiny_causal.network("llama", rope_parameters=rope), "graphs")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("paged", ["eager", "graphs"])
@pytest.mark.parametrize("family", ["llama", "mistral", "gemma2"])
def test_a_gpu_gives_the_cpus_rows(family, paged):
    walk(wrap(tiny_causal.network(family).cuda(), paged), tiny_causal.network(family), 30)
