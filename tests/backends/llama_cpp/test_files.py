"""Finding and opening GGUF files, and what is read from them."""

import json
import os
import signal
import subprocess
import sys

import huggingface_hub
import llama_cpp
import pytest

import banister
from banister import BadArgument, BanisterError, Grammar
from banister.backends.llama_cpp import causal, loading, machine
from banister.backends.llama_cpp.weights import OutOfMemory
from tests.backends.llama_cpp.tiny_files import SPECIALS, write

WORDS = Grammar.from_regex("[a-d]{6}")
KINDS = "Q4_K_M", "Q8_0", "BF16", "F16"


def length_of(name, **options):
    """Files are told apart by their context length."""
    return banister.load(name, **options).decoder.backend.max_length


def test_a_split_file_opens_by_any_part_or_by_its_folder(tmp_path):
    expected = (
        banister.load(write(tmp_path / "whole.gguf")).generate("a", WORDS, method="mask").text
    )
    (folder := tmp_path / "split").mkdir()
    write(folder / "x.gguf", parts=3)
    parts = sorted(folder.iterdir())
    assert len(parts) == 3
    for name in parts[0], parts[2], folder:
        assert banister.load(name).generate("a", WORDS, method="mask").text == expected
    parts[1].unlink()
    with pytest.raises(BanisterError, match=r"No such file.*00002-of-00003"):
        banister.load(parts[0])


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """A repository in a hub cache of our own, with the hub offline."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    root = tmp_path / "models--someone--tiny-GGUF"
    (snapshot := root / "snapshots" / ("a" * 40)).mkdir(parents=True)
    (root / "refs").mkdir()
    (root / "refs/main").write_text(snapshot.name)
    for index, kind in enumerate(KINDS):
        write(snapshot / f"tiny-{kind}.gguf", length=100 + index)
    write(snapshot / "mmproj-F16.gguf", "clip")
    (snapshot / "Q2_K").mkdir()
    write(snapshot / "Q2_K/tiny-Q2_K.gguf", length=104, parts=2)
    return snapshot


@pytest.mark.parametrize(
    ("ending", "length"),
    [("", 100), (":q8_0", 101), (":F16", 103), ("/tiny-BF16.gguf", 102), (":Q2_K", 104)],
)
def test_a_hub_name_chooses_the_quantisation(repository, ending, length):
    assert length_of(f"someone/tiny-GGUF{ending}") == length


def test_only_the_chosen_files_are_downloaded(repository, monkeypatch):
    listing = [str(path.relative_to(repository)) for path in repository.rglob("*.gguf")]
    fetched = []

    def download(_, file, revision):
        fetched.append((file, revision))
        return repository / file

    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda *_, **__: listing)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert length_of("hf.co/someone/other:Q2_K", revision="v2") == 104
    assert fetched == [(f"Q2_K/tiny-Q2_K-0000{part}-of-00002.gguf", "v2") for part in (1, 2)]


def test_a_missing_quantisation_or_repository_is_named(repository):
    with pytest.raises(BanisterError, match=r"no Q4_K file; it has .*tiny-Q8_0\.gguf"):
        banister.load("someone/tiny-GGUF:Q4_K")
    with pytest.raises(BanisterError, match=r"someone/else-GGUF.*offline"):
        banister.load("someone/else-GGUF")


def test_ollama_models_are_found_by_their_manifests(tmp_path, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path))
    (tmp_path / "blobs").mkdir()

    def pull(place, length, kinds=("license", "model")):
        write(tmp_path / f"blobs/sha256-{length}", length=length)
        layers = [
            {
                "mediaType": f"application/vnd.ollama.image.{kind}",
                "digest": f"sha256:{length if kind == 'model' else 0}",
            }
            for kind in kinds
        ]
        (manifest := tmp_path / "manifests" / place).parent.mkdir(parents=True, exist_ok=True)
        manifest.write_text(json.dumps({"layers": layers}))

    pull("registry.ollama.ai/library/tiny/latest", 100)
    pull("registry.ollama.ai/someone/tiny/1b", 101)
    pull("hf.co/someone/tiny-GGUF/Q8_0", 102)
    pull("registry.ollama.ai/library/tiny/tuned", 103, ("model", "adapter"))
    pull("registry.ollama.ai/library/tiny/cloud", 104, ())
    names = "tiny", "someone/tiny:1b", "hf.co/someone/tiny-GGUF:Q8_0"
    assert [length_of(f"ollama:{name}") for name in names] == [100, 101, 102]
    for tag, message in ("2b", "ollama pull tiny:2b"), ("tuned", "adapter"), ("cloud", "no GGUF"):
        with pytest.raises(BanisterError, match=message):
            banister.load(f"ollama:tiny:{tag}")


def cut(path, share):
    data = write(path).read_bytes()
    path.write_bytes(data[: int(share * len(data))])


BAD_FILES = {
    "no such file": lambda path: None,
    "not a GGUF file": lambda path: path.write_text("<html>Not found</html>"),
    "x.gguf is not": lambda path: path.touch(),
    "cut short or damaged .*bounds": lambda path: cut(path, 0.9),
    "cut short or damaged": lambda path: cut(path, 0.01),
    "unknown model architecture: 'novel'": lambda path: write(path, "novel"),
    "block_count": lambda path: write(path, fields={"llama.block_count": None}),
    "is no left-to-right": lambda path: write(path, fields={"llama.attention.causal": False}),
    "no mask token": lambda path: write(
        path, "llada", fields={"tokenizer.ggml.mask_token_id": None}
    ),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_gets_one_message(tmp_path, capfd, message):
    BAD_FILES[message](tmp_path / "x.gguf")
    with pytest.raises(BanisterError, match=f"cannot load the model .*{message}") as caught:
        banister.load(tmp_path / "x.gguf")
    assert "\n" not in str(caught.value)
    assert capfd.readouterr() == ("", "")


def test_a_prompt_past_the_context_is_refused_and_an_answer_ends_at_it(tmp_path):
    model = banister.load(write(tmp_path / "x.gguf"), context_length=64)
    with pytest.raises(banister.LimitExceeded, match=r"takes 65 tokens .* at most 64"):
        model.generate([7] * 65)
    assert len(model.generate([7] * 58, WORDS, method="mask").text) == 6


@pytest.mark.parametrize(
    "options", [{"threads": 0}, {"context_length": "8"}, {"dtype": "float16"}, {"device": "cuda"}]
)
def test_a_bad_option_is_named(tmp_path, options):
    with pytest.raises(BadArgument, match=next(iter(options))):
        banister.load(write(tmp_path / "x.gguf"), **options)


def test_the_default_context_fits_in_a_share_of_memory(tmp_path, monkeypatch):
    path = write(tmp_path / "x.gguf", length=1 << 20)
    monkeypatch.setattr(causal, "usable_memory", lambda: 4 << 20)
    # Keys and values of two layers, 32 wide, take 512 bytes a token.
    assert 1200 < length_of(path) <= 2048


def test_threads_follow_the_affinity_and_the_environment(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert machine.usable_threads() == 3
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
    assert machine.usable_threads() == 1


def test_fewer_layers_go_to_a_gpu_that_cannot_hold_them_all(tmp_path, monkeypatch):
    tried, load_layouts = [], loading.load_layouts

    def small_gpu(path, layers):
        tried.append(layers)
        if not 0 <= layers <= 30:
            raise OutOfMemory
        return load_layouts(path, 0)

    monkeypatch.setattr(llama_cpp, "llama_supports_gpu_offload", lambda: True)
    monkeypatch.setattr(loading, "load_layouts", small_gpu)
    banister.load(write(tmp_path / "x.gguf"))
    assert (tried[0], tried[-1]) == (-1, 24)


def test_tokens_and_markers_come_from_the_file(tmp_path):
    markers = [SPECIALS.index(name) for name in ("<a>", "<b>", "<c>")]
    keys = [f"tokenizer.ggml.fim_{part}_token_id" for part in ("pre", "suf", "mid")]
    fields = {**dict(zip(keys, markers, strict=True)), "tokenizer.ggml.eot_token_id": 3}
    model = banister.load(write(tmp_path / "x.gguf", fields=fields))
    prompter, vocabulary = model.prompter, model.vocabulary
    assert vocabulary.end_tokens == (2, 3)
    assert vocabulary.tokens[6:8] + vocabulary.tokens[-1:] == (None, b"\0", b" the")
    assert model.decoder.fim.markers == markers
    assert prompter.encode("x")[:2] == [1, markers[0]]
    assert (
        prompter.encode("<s>x", raw=True).count(1) == prompter.encode("x", raw=True).count(1) == 1
    )
    assert vocabulary.spell(prompter.encode_text("é<a>\0 z")) == "é<a>\0 z".encode()
    assert model.infill(["a", "d"], WORDS, method="mask").text[::5] == "ad"


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ raise_exception('no system role') }}", "no system role"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{% if %}", "chat template"),
    ],
)
def test_a_template_runs_in_a_sandbox_and_may_refuse(tmp_path, template, message):
    model = banister.load(write(tmp_path / "x.gguf", fields={"tokenizer.chat_template": template}))
    with pytest.raises(BadArgument, match=message):
        model.generate("a")


SCRIPT = """
import signal, sys, threading, banister
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits "ignore".
model, grammar = banister.load(sys.argv[1]), banister.Grammar.from_regex("[a-d]{200}")
def answer():
    return len(model.generate("a", grammar, max_tokens=200, method="mask").text)
try:
    print(answer(), flush=True)
    while True:
        answer()
except KeyboardInterrupt:
    assert not {"torch", "transformers"} & sys.modules.keys()
threading.Thread(target=lambda: [answer() for _ in range(99)], daemon=True).start()
threading.Thread(target=lambda: print(answer())).start()
"""


def test_ctrl_c_leaves_the_model_usable_and_exit_is_silent(tmp_path):
    banister.load(path := write(tmp_path / "x.gguf")).generate("a", WORDS, method="mask")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SCRIPT, path], **pipes) as process:
        assert process.stdout.readline() == "200\n"
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate()
    assert (output, process.returncode) == ("200\n", 0)
    assert all("compiling the engine" in line for line in errors.splitlines())
