"""What needs a server that is started in its own way, or may not outlive the test."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
import torch
import transformers

import banister
from tests.app.scripted import wait_until
from tests.servers.asking import ask, is_valid, together
from tests.servers.launching import KEY, free_port, settings_for

RECORD = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "tags": {"type": "array", "minItems": 1}},
    "required": ["name", "tags"],
}
DISTINCT = {"type": "array", "items": {"enum": [1, 2, 3]}, "minItems": 3, "uniqueItems": True}


@pytest.mark.parametrize("host", ["sglang", "vllm"])
def test_drafts_and_reasoning_against_the_hosts_own_classes(host, environments, checkpoint):
    script = Path(__file__).with_name(f"drafts_in_{host}.py")
    python = environments / host / "bin" / "python"
    subprocess.run([python, script, checkpoint], env=settings_for(host), check=True)


@pytest.fixture(scope="module")
def random_sdar(checkpoint, tmp_path_factory):
    """SDAR's layers are Qwen3's, and SGLang takes its mask to be token 151669."""
    folder = tmp_path_factory.mktemp("sdar")
    sizes = {"hidden_size": 32, "intermediate_size": 64, "head_dim": 16, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.Qwen3Config(
        vocab_size=151680, initializer_range=1.0, eos_token_id=2, **sizes, **heads
    )
    torch.manual_seed(0)
    transformers.Qwen3ForCausalLM(config).save_pretrained(folder)
    config.architectures = ["SDARForCausalLM"]
    config.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(checkpoint).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("scheduling", ["--dllm-fdfo", "--no-dllm-fdfo"])
def test_diffusion_under_a_constraint(start, random_sdar, scheduling):
    cases = [
        {"schema": schema, "max_tokens": budget, "temperature": temperature}
        for schema in (RECORD, DISTINCT)
        for budget in (14, 41)
        for temperature in (0, 1)
    ]
    options = "--dllm-algorithm", "Banister", "--disable-cuda-graph", scheduling
    with start("sglang", *options, model=random_sdar) as server:
        *answers, free = together(lambda case: ask(server, **case), [*cases, {"max_tokens": 6}])
        with pytest.raises(openai.BadRequestError):
            ask(server, regex="[0-9]{200}")
        digits = ask(server, regex="[0-9]{3}-[a-z]+").message.content
    for case, answer in zip(cases, answers, strict=True):
        assert is_valid(answer.message.content, case["schema"]), answer.message.content
    assert free.finish_reason == "length"
    assert re.fullmatch("[0-9]{3}-[a-z]+", digits)


def test_when_the_server_dies_a_call_raises_and_a_batch_resumes(start, tmp_path, monkeypatch):
    monkeypatch.setenv("BANISTER_SERVER_KEY", KEY)
    port, source, out = free_port(), tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    source.write_text("".join(json.dumps({"prompt": f"Add 1 to {n}."}) + "\n" for n in range(40)))
    command = [sys.executable, "-m", "banister.app", "batch", source, out, "--regex", "[0-9]{6}"]
    command += ["--model", f"http://127.0.0.1:{port}", "--method", "mask"]
    with start("sglang", port=port) as server, ThreadPoolExecutor() as pool:
        model, job = banister.load(server.address), subprocess.Popen(command)
        wait_until(lambda: job.poll() is not None or (out.exists() and out.stat().st_size))
        call = pool.submit(model.generate, "Count.", banister.Grammar.from_regex("[0-9]{500}"))
        wait_until(lambda: model.scheduler.passes > 1 or call.done())
        server.kill()
        with pytest.raises(banister.Unavailable):
            call.result()
    assert job.wait() != 0
    kept = out.read_text().splitlines()
    with start("sglang", port=port):
        subprocess.run(command, check=True)
    lines = out.read_text().splitlines()
    print(f"\n{len(kept)} of {len(lines)} rows were written before the server died")
    assert 0 < len(kept) < len(lines) == 40
    assert set(kept) < set(lines)
    assert all(re.fullmatch("[0-9]{6}", json.loads(line)["text"]) for line in lines)
