import json
from itertools import pairwise

import numpy as np
import pytest
import torch
import transformers

import banister
from banister import Sampling
from banister.backends.transformers.denoiser_networks import TensorLogits
from banister.decoding.diffusion.decoder import DiffusionDecoder
from banister.decoding.diffusion.denoiser import MaskedInput
from banister.decoding.diffusion.logits import SlotLogits
from banister.decoding.diffusion.options import ORDERS
from tests.backends.transformers import tiny_denoisers as tiny

MASK = 259
SLOTS = [5, 80, None, 33, None, None, 200]
WANTED = [2, 4, 5]
NO_TOKENS = np.array([], dtype=np.intp)
BUILDERS = {
    "llada": tiny.llada,
    "dream": tiny.dream,
    "diffucoder": lambda folder: tiny.dream(folder, pad="<|dlm_pad|>"),
    "modernbert": lambda folder: tiny.masked_lm(folder, "modernbert"),
    "roberta": lambda folder: tiny.masked_lm(folder, "roberta"),
    "bert": lambda folder: tiny.masked_lm(folder, "bert"),
    "gemma": tiny.diffusion_gemma,
}


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    """The loaded model of a family, and the weights or network that were saved."""
    made = {}

    def get(name):
        if name not in made:
            folder = tmp_path_factory.mktemp(name)
            saved = BUILDERS[name](folder)
            made[name] = banister.load(folder, device="cpu"), saved
        return made[name]

    return get


def logs_of(model, *requests):
    found = []
    for request, rows in zip(requests, model.decoder.denoiser.predict(requests), strict=True):
        rows.prepare(Sampling(), NO_TOKENS)
        found.append(rows.logs(range(len(request.wanted))))
    return found


def assert_same(logs, logits):
    expected = logits[:, : logs.shape[1]].log_softmax(-1).detach().numpy()
    np.testing.assert_allclose(logs, expected, atol=2e-3)


def with_masks(slots):
    return [MASK if slot is None else slot for slot in slots]


@pytest.mark.parametrize(
    ("name", "names", "shift"),
    [
        ("llada", tiny.LLADA_NAMES, 0),
        ("dream", tiny.DREAM_NAMES, 1),
        ("diffucoder", tiny.DREAM_NAMES, 1),
    ],
)
def test_logits_are_those_of_the_saved_weights_under_full_attention(family, name, names, shift):
    model, weights = family(name)
    logits = tiny.plain_forward(weights, names, with_masks(SLOTS))
    assert_same(
        logs_of(model, MaskedInput(SLOTS, WANTED))[0], logits[[at - shift for at in WANTED]]
    )


@pytest.mark.parametrize("name", ["modernbert", "roberta", "bert"])
def test_a_masked_model_reads_its_usual_frame(family, name):
    model, network = family(name)
    logits = network(torch.tensor([[256, *with_masks(SLOTS), 257]])).logits[0]
    bare, opened = MaskedInput(SLOTS, WANTED), MaskedInput([256, *SLOTS], [at + 1 for at in WANTED])
    for logs in logs_of(model, bare, opened):
        assert_same(logs, logits[opened.wanted])


@pytest.mark.parametrize("name", ["llada", "dream", "modernbert", "roberta"])
def test_padding_in_a_batch_changes_nothing(family, name):
    model, _ = family(name)
    requests = [
        MaskedInput(SLOTS, WANTED),
        MaskedInput([None, 7], [0]),
        MaskedInput(SLOTS * 3, [9, 19]),
    ]
    for request, together in zip(requests, logs_of(model, *requests), strict=True):
        np.testing.assert_allclose(together, logs_of(model, request)[0], atol=2e-3)


def test_gemma_sees_the_block_and_its_last_logits_as_its_own_generate_does(family, monkeypatch):
    model, network = family("gemma")
    prompt, seen = list(range(40, 51)), []
    forward = network.forward

    def record(**inputs):
        output = forward(**inputs)
        seen.append((inputs["decoder_input_ids"], output.logits))
        return output

    monkeypatch.setattr(network, "forward", record)
    network.generate(torch.tensor([prompt]), max_new_tokens=8, max_denoising_steps=3)
    assert len(seen) == 3
    memo = {}
    for step, (block, logits) in enumerate(seen):
        request = MaskedInput(prompt + block[0].tolist(), list(range(11, 19)), step / 3, memo=memo)
        assert_same(logs_of(model, request)[0], logits[0] / (0.8 - 0.4 * step / 3))


@pytest.mark.parametrize(
    ("name", "ends", "pad"),
    [
        ("llada", {257, 258}, 257),
        ("dream", {256, 258}, 256),
        ("diffucoder", {256, 258, 260}, 260),
        ("modernbert", {257}, None),
        ("gemma", {256, 257, 259}, None),
    ],
)
def test_end_and_padding_tokens(family, name, ends, pad):
    model, _ = family(name)
    assert set(model.vocabulary.end_tokens) == ends
    assert model.decoder.conventions.pad_token == pad


@pytest.mark.parametrize("name", BUILDERS)
@pytest.mark.parametrize("method", ["adaptive", "joint"])
def test_every_family_writes_valid_text(family, name, method):
    model, _ = family(name)
    assert isinstance(model.decoder, DiffusionDecoder)
    schema = {"type": "array", "items": {"type": "integer"}, "minItems": 2}
    options = {"method": method, "steps": 6, "temperature": 0.8, "seed": 1}
    result = model.generate("Numbers:", schema, max_tokens=20, show_schema=False, **options)
    assert len(json.loads(result.text)) >= 2
    assert len(result.tokens) <= 20
    assert result.passes <= 6
    filled = model.infill(["[1", ",", "0]"], schema, max_tokens=4, **options)
    assert json.loads(filled.text) == json.loads("[1{},{}0]".format(*filled.fills))


def test_dream_gets_its_bos_once_on_a_plain_prompt_and_not_in_a_chat(family):
    prompter = family("dream")[0].prompter
    bos, text = prompter.marker("<|beginoftext|>"), prompter.encode_text("a")
    assert prompter.encode("a", raw=True) == [bos, *text]
    assert prompter.encode("<|beginoftext|>a", raw=True) == [bos, *text]
    assert bos not in prompter.encode("a")


def test_gemma_redraws_its_block(family):
    model, _ = family("gemma")
    events = model.stream("Hi", max_tokens=16, temperature=1.0, seed=0, steps=12)
    canvases = [event.pieces for event in events if hasattr(event, "pieces")]
    steps = pairwise(canvases)
    assert any(old not in (None, new) for step in steps for old, new in zip(*step, strict=True))
    assert None not in canvases[-1]


def test_a_variant_with_no_native_class_needs_trust(tmp_path):
    tiny.llada(tmp_path, block_type="sequential")
    with pytest.raises(banister.BanisterError, match=r"block_type='sequential'.*trust_remote_code"):
        banister.load(tmp_path)


def test_trusted_code_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(
        transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules")
    )
    network = tiny.masked_lm(tmp_path, "bert")
    config = json.loads((tmp_path / "config.json").read_text())
    own = {"AutoConfig": "own.OwnConfig", "AutoModel": "own.OwnModel"}
    config |= {"model_type": "own", "auto_map": own, "mask_token_id": MASK}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text(
        "from transformers import BertConfig, BertForMaskedLM\n"
        "class OwnConfig(BertConfig):\n    model_type = 'own'\n"
        "class OwnModel(BertForMaskedLM):\n    config_class = OwnConfig\n"
    )
    with pytest.raises(banister.BanisterError, match="trust_remote_code"):
        banister.load(tmp_path)
    model = banister.load(tmp_path, device="cpu", trust_remote_code=True)
    logits = network(torch.tensor([with_masks(SLOTS)])).logits[0]
    assert_same(
        logs_of(model, MaskedInput(SLOTS, WANTED), MaskedInput([None], [0]))[0], logits[WANTED]
    )


def test_an_encoder_without_a_head_is_refused(tmp_path):
    tiny.masked_lm(tmp_path, "bert", head=False)
    with pytest.raises(banister.BanisterError, match="has no weights for"):
        banister.load(tmp_path)


def test_a_loaded_network_is_wrapped(family):
    model, network = family("bert")
    wrapped = banister.load(network, tokenizer=model.prompter.tokenizer.wrapped)
    assert wrapped.generate("a", max_tokens=6).tokens == model.generate("a", max_tokens=6).tokens


def test_a_long_file_is_cropped_and_a_long_prompt_refused(family):
    model, _ = family("bert")
    result = model.infill(["a" * 900, "b" * 900], max_tokens=2)
    assert result.text == "a" * 900 + result.fills[0] + "b" * 900
    with pytest.raises(banister.LimitExceeded, match="reads at most"):
        model.generate("a" * 900)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    "shape", [(0, None, 1.0), (0.6, None, 1.0), (1, 5, 1.0), (2, None, 0.9), (1, 40, 0.5)]
)
def test_rows_on_a_device_agree_with_rows_on_the_host(order, shape):
    logits = np.random.default_rng(0).normal(size=(9, 700)) * 2
    logits[1, 3], logits[2, 5] = np.nan, np.inf
    sampling = Sampling(shape[0] or 1, *shape[1:])
    host, device = SlotLogits(logits.copy()), TensorLogits(torch.tensor(logits), 700)
    for rows in host, device:
        rows.prepare(sampling, np.array([0, 17]))
    here, there = (
        rows.draw(order, np.random.default_rng(1), greedy=not shape[0]) for rows in (host, device)
    )
    assert here[0] == there[0]
    np.testing.assert_allclose(here[1:], there[1:], atol=1e-4)
    np.testing.assert_allclose(host.logs([0, 1]), device.logs([0, 1]), atol=1e-3)
