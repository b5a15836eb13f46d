"""SmolLM2-135M as an F32 file, against the checkpoint that it was converted from."""

import json
import random
from collections import Counter

import pytest
import torch
import transformers
from scipy.stats import chisquare
from typer.testing import CliRunner

import banister
from banister import Grammar
from banister.app.cli import app
from banister.backends.llama_cpp.chat_template import render
from banister.decoding.causal.backend import EMPTY, Contexts, Query
from benchmarks.common.cases import SCHEMA, records
from benchmarks.common.llama_builds import gguf_file
from tests.backends.llama_cpp.tiny_files import chances, distance

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def model():
    return banister.load(gguf_file(NAME, "F32"))


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(NAME)


@pytest.fixture(scope="module")
def network():
    return transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)


@pytest.fixture(scope="module")
def twin(network, tokenizer):
    return banister.load(network, tokenizer=tokenizer)


def test_tokens_and_prompts_are_those_of_transformers(model, twin):
    assert model.vocabulary.tokens == twin.vocabulary.tokens
    assert model.vocabulary.end_tokens[0] in twin.vocabulary.end_tokens
    messages = [{"role": role, "content": "Grüße 😀\n\tx 12.5  y"} for role in ("system", "user")]
    for prompt in "Hello", messages:
        for raw in False, True:
            assert model.prompter.encode(prompt, raw=raw) == twin.prompter.encode(prompt, raw=raw)
    assert model.prompter.encode_text("<|im_end|>") == twin.prompter.encode_text("<|im_end|>")


def test_templates_render_as_in_transformers(tokenizer):
    template = (
        "{% for m in messages %}\n  {% if loop.index > 1 %}{% break %}{% endif %}\n"
        "{% generation %}{{ m | tojson }}{{ tools | tojson(indent=1) }}{% endgeneration %}\n"
        "{% endfor %}{{ strftime_now('%Y') }}{{ documents is none }}{{ add_generation_prompt }}\n"
    )
    messages, tools = [{"role": "user", "content": "<é>"}] * 2, [{"z": 1, "a": "'"}]
    assert render(template, messages, {"tools": tools}) == tokenizer.apply_chat_template(
        messages, tools, chat_template=template, add_generation_prompt=True, tokenize=False
    )


def test_rows_after_any_backtrack_match_transformers(model, network):
    rng, contexts, backend = random.Random(0), Contexts(), model.decoder.backend
    known = [contexts.extend(EMPTY, model.prompter.encode("Once upon a time", raw=True))]
    words = model.prompter.encode_text(" there was a little old king and")
    for _ in range(4):
        for _ in range(3):
            known.append(contexts.extend(rng.choice(known), rng.choices(words, k=2)))
        [rows] = backend.rows([Query(contexts, known[-3:], chances=[1.0, 1.0])])
        for context, row in zip(known[-3:], rows, strict=False):
            with torch.no_grad():
                logits = network(torch.tensor([contexts.tokens(context)])).logits[0, -1]
            assert distance(chances(row), logits.double().softmax(0).numpy()) < 2e-4
    backend.release(contexts)


def test_answers_are_the_same_on_both_back_ends(model, twin):
    [(text, _)] = records(1)
    assert model.generate(text, SCHEMA).text == twin.generate(text, SCHEMA).text
    story = [each.generate("Tell a story.", max_tokens=12).text for each in (model, twin)]
    assert story[0] == story[1]
    fills = [
        each.infill(["def add(a, b):\n    return ", "\n"], max_tokens=6) for each in (model, twin)
    ]
    assert fills[0].text == fills[1].text


@pytest.mark.parametrize("method", ["exact", "adaptrack", "adaptive"])
def test_draws_follow_the_probabilities_that_transformers_gives(model, twin, method):
    prompt, options = "Name a colour. Answer in one word.", ["Red", "Blue", "Green"]
    expected = twin.rank(prompt, options)
    assert model.rank(prompt, options) == pytest.approx(expected, abs=2e-3)
    results = model.sample(prompt, Grammar.from_choices(options), n=300, method=method, seed=0)
    counts = Counter(result.text for result in results)
    test = chisquare([counts[each] for each in options], [300 * expected[each] for each in options])
    assert test.pvalue > 1e-3


def test_the_command_line_answers_and_runs_a_batch(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"prompt": "Is ice cold?"}\n{"prompt": "Is fire cold?"}\n')
    options = ["--model", str(gguf_file(NAME, "F32")), "--regex", "Yes|No", "--threads", "1"]
    done = CliRunner().invoke(app, ["generate", *options, "Is ice cold?"])
    assert (done.exit_code, done.stdout.strip()) in [(0, "Yes"), (0, "No")]
    files = [str(tmp_path / name) for name in ("in.jsonl", "out.jsonl")]
    assert CliRunner().invoke(app, ["batch", *files, *options]).exit_code == 0
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [row["text"] in ("Yes", "No") for row in rows] == [True, True]
