"""Loading folders: wrappers, adapters, tokenizers, placement, and what is refused."""

import json
import shutil
from pathlib import Path

import pytest
import transformers

import banister
from banister import BanisterError, Grammar
from tests.backends.transformers import tiny_causal
from tests.backends.transformers.tiny_causal import assert_fresh, rows_of

TEXT = list(range(40, 60))
IN_PARTS = (
    "{% for m in messages %}{% for part in m.content | selectattr('type', 'equalto', 'text') %}"
    "<turn>{{ part.text }}{% endfor %}{% endfor %}"
)


@pytest.fixture(scope="module")
def tokenizer():
    return tiny_causal.byte_level_tokenizer()


def save(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("family", ["mistral3", "llava", "qwen2_5_vl", "qwen3_vl"])
def test_the_text_model_in_a_vision_wrapper_loads_with_its_template(family, tmp_path, tokenizer):
    network = tiny_causal.network(family)
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": IN_PARTS}))
    model = banister.load(save(tmp_path, network, tokenizer), device="cpu")
    assert_fresh(*rows_of(model, TEXT), network, TEXT)
    assert tokenizer.decode(model.prompter.encode("Fox?")) == "<turn>Fox?"


@pytest.mark.parametrize("new_tokens", [0, 30])
def test_an_adapter_folder_loads_on_its_base(tmp_path, tokenizer, new_tokens):
    peft = pytest.importorskip("peft")
    base = save(tmp_path / "base", tiny_causal.network("llama"), tokenizer)
    network = transformers.AutoModelForCausalLM.from_pretrained(base)
    if new_tokens:
        larger = tiny_causal.byte_level_tokenizer()
        larger.add_tokens([f"<new{index}>" for index in range(new_tokens)])
        network.resize_token_embeddings(len(larger), mean_resizing=False)
        save(tmp_path / "adapter", larger)
    adapted = peft.get_peft_model(network, peft.LoraConfig(init_lora_weights=False)).eval()
    adapted.save_pretrained(tmp_path / "adapter", save_embedding_layers=bool(new_tokens))
    [row] = rows_of(banister.load(tmp_path / "adapter", device="cpu"), TEXT)
    assert row.size == 300 + new_tokens
    assert_fresh(row, adapted, TEXT)
    shutil.rmtree(base)
    with pytest.raises(BanisterError, match=r"cannot load the model '.*base'"):
        banister.load(tmp_path / "adapter")


@pytest.mark.parametrize("family", ["llama", "lfm2"])
def test_a_device_map_can_leave_weights_on_disk(tmp_path, tokenizer, family):
    pytest.importorskip("accelerate")
    network = tiny_causal.network(family, tie_word_embeddings=False)
    places = {f"model.{name}": "disk" for name, _ in network.model.named_children()}
    places |= {"model.rotary_emb": "cpu", "lm_head": "cpu"}
    model = banister.load(save(tmp_path, network, tokenizer), device_map=places)
    assert model.decoder.backend.network.get_input_embeddings().weight.is_meta
    assert_fresh(*rows_of(model, TEXT), network, TEXT)


def test_a_revision_is_read_from_the_hub_cache(tmp_path, tokenizer, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    repository = tmp_path / "models--tiny--fox"
    (repository / "refs").mkdir(parents=True)
    networks = {"main": tiny_causal.network("llama"), "v2": tiny_causal.network("qwen2")}
    for digit, (revision, network) in enumerate(networks.items()):
        (repository / "refs" / revision).write_text(str(digit) * 40)
        save(repository / "snapshots" / (str(digit) * 40), network, tokenizer)
    for revision, network in networks.items():
        model = banister.load("tiny/fox", "cpu", revision=revision)
        assert_fresh(*rows_of(model, TEXT), network, TEXT)


def test_tekken_reads_and_chats_as_mistral_common_does(tmp_path):
    pytest.importorskip("mistral_common.tokens.tokenizers.mistral")
    data = Path(pytest.importorskip("mistral_common").__file__).parent / "data"
    shutil.copy(data / "tekken_240911.json", tmp_path / "tekken.json")
    network = tiny_causal.network("mistral", vocab_size=131072)
    model = banister.load(save(tmp_path, network), device="cpu")
    own, text = model.prompter.tokenizer.wrapped, "Ça va ? 🐍 [INST]"
    assert isinstance(own, transformers.MistralCommonBackend)
    chat = [{"role": "user", "content": "Ça va ?"}]
    assert model.prompter.encode(chat) == own.apply_chat_template(chat, return_dict=False)
    assert model.prompter.encode("Ça va ?", raw=True) == own.encode("Ça va ?")
    assert model.vocabulary.spell(model.prompter.encode_text(text)) == text.encode()
    assert model.generate(chat, Grammar.from_choices(["oui", "non"])).text in ("oui", "non")


def test_a_network_that_attends_to_later_tokens_is_not_run_left_to_right(tokenizer):
    with pytest.raises(BanisterError, match="attends to later tokens"):
        banister.load(tiny_causal.network("llama", is_causal=False), tokenizer=tokenizer)


def test_a_folder_loads_and_the_wrapped_network_is_left_alone(tmp_path, tokenizer):
    network = tiny_causal.network("llama")
    wrapped = banister.load(network, tokenizer=tokenizer)
    assert network.config._attn_implementation == "sdpa"
    network.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    loaded = banister.load(tmp_path, device="cpu", dtype="float32")
    assert loaded.generate("hi", max_tokens=5) == wrapped.generate("hi", max_tokens=5)


@pytest.mark.parametrize(
    ("config", "settings", "message"),
    [
        (None, {}, "cannot load the model"),
        ("{", {}, "cannot load the model"),
        ('{"model_type": "llama"}', {}, "cannot load the model"),
        ('{"model_type": "bart", "is_encoder_decoder": true}', {}, "encoder-decoder"),
        ('{"model_type": "sdar", "architectures": ["SDARForCausalLM"]}', {}, "SDAR"),
        ('{"model_type": "sdar_moe", "mask_token_id": 5}', {"trust_remote_code": True}, "SDAR"),
        (None, {"device": "cpu", "device_map": "auto"}, "not both"),
        (None, {"device": "abacus"}, "cannot use device"),
        (None, {"dtype": "int3"}, "dtype must be"),
    ],
)
def test_what_cannot_be_loaded_gets_one_message(tmp_path, config, settings, message):
    if config:
        (tmp_path / "config.json").write_text(config)
    with pytest.raises(BanisterError, match=message) as error:
        banister.load(tmp_path, **settings)
    assert "\n" not in str(error.value)
