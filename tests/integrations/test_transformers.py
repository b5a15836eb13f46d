"""LogitsProcessor and custom_generate inside transformers' generate, on a tiny random model."""

import copy
import json
import pickle
import re
import subprocess
import sys

import jsonschema
import pydantic
import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import banister
from banister import CutShort, Grammar, Unsatisfiable
from banister.decoding.options import BadArgument

# A random network seldom ends of its own accord.
pytestmark = pytest.mark.filterwarnings("ignore:.*allow_cut=True")
END, OTHER_END, WIDTH = 256, 257, 320
STORY = {
    "type": "object",
    "properties": {"story": {"type": "string"}, "year": {"type": "integer"}},
    "required": ["story", "year"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def tokenizer():
    pieces = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "<end>", "<turn>", "ab", '{"', '":']
    backend = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        eos_token="<end>",
        pad_token="<end>",
        extra_special_tokens=["<turn>"],
        padding_side="left",
    )


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=WIDTH,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        initializer_range=0.5,
        bos_token_id=None,
        eos_token_id=END,
        pad_token_id=END,
    )
    return transformers.LlamaForCausalLM(config).eval()


@pytest.fixture
def answers(network, tokenizer):
    def answers(prompts=("Hi", "A longer one"), **options):
        inputs = tokenizer(list(prompts), return_tensors="pt", padding=True)
        torch.manual_seed(1)
        output = network.generate(inputs.input_ids, attention_mask=inputs.attention_mask, **options)
        written = output[:, inputs.input_ids.shape[1] :]
        assert written.max() < len(tokenizer)
        return tokenizer.batch_decode(written, skip_special_tokens=True)

    return answers


def allowed(processor, tokenizer, texts, scores=None):
    ids = torch.tensor(tokenizer(texts).input_ids)
    scores = processor(ids, torch.zeros(len(texts), WIDTH) if scores is None else scores)
    return [set(tokenizer.batch_decode(row.isfinite().nonzero())) for row in scores]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"do_sample": True, "top_k": 0, "num_return_sequences": 3},
        {"num_beams": 3, "num_return_sequences": 3},
        {"num_beams": 2, "do_sample": True},
        {"prompts": ["abab abab"], "prompt_lookup_num_tokens": 3},
    ],
)
def test_json_closes_in_time(answers, tokenizer, options):
    processor = banister.LogitsProcessor(STORY, tokenizer, 24)
    for text in answers(logits_processor=[processor], max_new_tokens=24, **options):
        jsonschema.validate(json.loads(text), STORY)


def test_a_smaller_budget_of_generate_itself_holds(answers, tokenizer):
    processor = banister.LogitsProcessor(Grammar.from_regex("<[a-z]*>"), tokenizer, 100)
    for text in answers(logits_processor=[processor], max_new_tokens=4):
        assert re.fullmatch("<[a-z]*>", text)


def test_a_rule_beyond_the_grammar_holds(answers, tokenizer):
    schema = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True, "minItems": 3}
    processor = banister.LogitsProcessor(schema, tokenizer, 9)
    for text in answers(logits_processor=[processor], max_new_tokens=9, do_sample=True):
        jsonschema.validate(json.loads(text), schema)


def test_a_budget_that_nothing_fits_is_refused_up_front(tokenizer):
    with pytest.raises(Unsatisfiable, match="max_new_tokens"):
        banister.LogitsProcessor(STORY, tokenizer, 5)


def test_a_tokenizer_that_lacks_a_character_is_blamed_and_not_the_budget():
    backend = Tokenizer(models.BPE({"a": 0, "}": 1, "<end>": 2}, []))
    lacking = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<end>")
    with pytest.raises(Unsatisfiable, match="cannot spell any valid text"):
        banister.LogitsProcessor({"type": "object"}, lacking, 500)


def test_the_mask_is_exactly_what_fits_the_budget(tokenizer):
    grammar = Grammar.from_regex("abc|xyz|d")
    for budget, expected in [(3, {"a", "ab", "x", "d"}), (2, {"ab", "d"}), (1, {"d"})]:
        processor = banister.LogitsProcessor(grammar, tokenizer, budget)
        assert allowed(processor, tokenizer, ["?"]) == [expected]


def test_state_follows_the_rows_when_they_swap_and_when_a_new_prompt_comes(tokenizer):
    processor = banister.LogitsProcessor(Grammar.from_regex("x12|y34"), tokenizer, 9)
    assert allowed(processor, tokenizer, ["p", "q"]) == [{"x", "y"}] * 2
    assert allowed(processor, tokenizer, ["px", "qy"]) == [{"1"}, {"3"}]
    assert allowed(processor, tokenizer, ["qy3", "px1"]) == [{"4"}, {"2"}]
    assert allowed(processor, tokenizer, ["next"]) == [{"x", "y"}]


def test_a_used_processor_can_be_sent_to_another_process(tokenizer):
    processor = banister.LogitsProcessor(Grammar.from_regex("x1"), tokenizer, 9)
    allowed(processor, tokenizer, ["p"])
    assert allowed(pickle.loads(pickle.dumps(processor)), tokenizer, ["px"]) == [{"x"}]


def test_the_last_output_can_be_the_next_prompt(network, tokenizer):
    processor = banister.LogitsProcessor(Grammar.from_regex("[xy]{4}"), tokenizer, 9)
    ids = tokenizer("Hi", return_tensors="pt").input_ids
    for _ in range(2):
        ids = network.generate(ids, logits_processor=[processor], max_new_tokens=9)
    assert re.fullmatch("Hi([xy]{4}<end>){2}", tokenizer.decode(ids[0]))


def test_generation_stops_though_tokenizer_and_config_name_different_ends(network, tokenizer):
    processor = banister.LogitsProcessor(Grammar.from_regex("ok"), tokenizer, 20)
    ids = tokenizer("Hi", return_tensors="pt").input_ids
    ids = network.generate(
        ids, logits_processor=[processor], max_new_tokens=20, eos_token_id=OTHER_END
    )
    assert re.fullmatch("Hiok(<end>)?<turn>", tokenizer.decode(ids[0]))


def test_every_end_token_waits_for_a_valid_text(tokenizer):
    processor = banister.LogitsProcessor(
        Grammar.from_regex("x"), tokenizer, 5, end_tokens=[OTHER_END]
    )
    assert allowed(processor, tokenizer, ["?"]) == [{"x"}]
    assert allowed(processor, tokenizer, ["?x"]) == [{"<end>", "<turn>"}]


@pytest.mark.parametrize("score", [-torch.inf, torch.nan])
def test_hopeless_scores_and_padded_columns(tokenizer, score):
    scores = torch.full((1, WIDTH), score)
    scores[0, 300] = 9
    processor = banister.LogitsProcessor(Grammar.from_regex("ok"), tokenizer, 5)
    assert allowed(processor, tokenizer, ["?"], scores) == [{"o"}]


def test_custom_generate_gives_what_the_wrapped_model_gives(answers, network, tokenizer):
    model = banister.load(network, tokenizer=tokenizer)
    prompts = ["Hi", "A longer one"]
    texts = answers(custom_generate=banister.custom_generate(STORY, tokenizer), max_new_tokens=24)
    assert texts == [model.generate(prompt, STORY, max_tokens=24).text for prompt in prompts]


def test_custom_generate_samples_by_torchs_seed_and_honours_a_check(answers, tokenizer):
    loop = banister.custom_generate(
        Grammar.from_regex("[0-9]{3}"), tokenizer, check=lambda text: int(text) % 2
    )
    options = {"do_sample": True, "top_k": 0, "num_return_sequences": 3, "max_new_tokens": 5}
    texts = answers(custom_generate=loop, **options)
    assert all(int(text) % 2 for text in texts)
    assert len(set(texts)) > 2
    assert answers(custom_generate=loop, **options) == texts


@pytest.mark.parametrize("options", [{"num_beams": 2}, {"bad_words_ids": [[5]]}])
def test_custom_generate_drops_no_setting_silently(answers, tokenizer, options):
    loop = banister.custom_generate(STORY, tokenizer)
    with pytest.raises(BadArgument, match="cannot honour"):
        answers(custom_generate=loop, max_new_tokens=30, **options)


def wanting(text, tokenizer, network):
    """A network that likes `text` best, byte by byte, after a prompt of one token."""
    scripted, wanted = copy.deepcopy(network), [*map(tokenizer.encode, text), [END]]

    def write(_, __, inputs, output):
        positions = inputs["position_ids"][0]
        keep = inputs["logits_to_keep"]
        for row, position in zip(
            output.logits[0],
            positions[-keep:] if isinstance(keep, int) else positions[keep],
            strict=True,
        ):
            row[wanted[min(position, len(text))]] += 100

    scripted.register_forward_hook(write, with_kwargs=True)
    return scripted


@pytest.fixture(params=["masking", "backtracking"])
def write(request, tokenizer, network):
    def write(text, constraint, budget, **options):
        if request.param == "masking":
            way = {
                "logits_processor": [
                    banister.LogitsProcessor(constraint, tokenizer, budget, **options)
                ]
            }
        else:
            way = {"custom_generate": banister.custom_generate(constraint, tokenizer, **options)}
        output = wanting(text, tokenizer, network).generate(
            torch.tensor([[7]]), max_new_tokens=budget, **way
        )
        return tokenizer.decode(output[0, 1:])

    return write


AMOUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


@pytest.mark.filterwarnings("error:.*allow_cut=True")
def test_a_cut_value_never_passes_in_silence(write):
    text = '{"n":1250000}'
    assert write(text, AMOUNT, 20) == text + "<end>"
    with pytest.warns(UserWarning, match="max_new_tokens"):
        assert write(text, AMOUNT, 8) == '{"n":12}'
    assert write(text, AMOUNT, 8, allow_cut=True) == '{"n":12}'
    with pytest.raises(CutShort):
        write(text, AMOUNT, 8, allow_cut=False)


def test_only_declared_keys_are_written_unless_others_are_asked_for(write):
    text = '{"n":1,"x":2}'
    assert "x" not in write(text, AMOUNT, 20)
    assert write(text, AMOUNT, 20, extra_keys=True) == text + "<end>"
    assert " " not in write('{"n": 1}', AMOUNT, 20, max_blanks=0)


def test_validators_see_only_what_the_model_wrote(write):
    seen = []

    class Amount(pydantic.BaseModel):
        n: int

        @pydantic.field_validator("n")
        @classmethod
        def record(cls, value):
            seen.append(value)
            return value

    assert write('{"n":125}', Amount, 20) == '{"n":125}<end>'
    with pytest.raises(CutShort):
        write('{"n":1250000}', Amount, 8)
    assert set(seen) == {125}


@pytest.mark.parametrize("budget", [10, 20])
def test_masking_does_not_return_what_a_validator_refuses(tokenizer, network, budget):
    class Even(pydantic.BaseModel):
        n: int

        @pydantic.field_validator("n")
        @classmethod
        def even(cls, value):
            assert value % 2 == 0, "odd"
            return value

    processor = banister.LogitsProcessor(Even, tokenizer, budget)
    with pytest.raises(Unsatisfiable, match=r"(?s)odd.*custom_generate"):
        wanting('{"n":125}', tokenizer, network).generate(
            torch.tensor([[7]]), logits_processor=[processor], max_new_tokens=budget
        )


def test_torch_and_the_code_package_load_on_first_use():
    source = """
import sys, banister
assert "banister.code" not in sys.modules
assert banister.code.python_api and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", source], check=True)


def test_a_grammar_names_the_tokenizers_special_tokens(tokenizer):
    processor = banister.LogitsProcessor(Grammar.from_lark('start: <turn> "a"'), tokenizer, 8)
    assert allowed(processor, tokenizer, ["x"]) == [{"<turn>"}]
    assert allowed(processor, tokenizer, ["x<turn>"]) == [{"a"}]
