"""Under each family's real template, a model that writes its own format is read back exactly.

The templates are those that trl ships. What a model writes is what its template renders.
"""

import importlib.util
import json
from functools import cache
from pathlib import Path

import pytest

pytest.importorskip("jinja2")
if not (TRL := importlib.util.find_spec("trl")):
    pytest.skip("needs trl for its chat templates", allow_module_level=True)

from banister import (
    Added,
    Called,
    Done,
    Grammar,
    Result,
    Settled,
    ToolCall,
    Unsatisfiable,
    Withdrawn,
)
from benchmarks.common.chatters import Chatter

# For each template: whether it shows reasoning, text before calls, and several calls at once.
FAMILIES = {
    "qwen2_5": (False, True, True),
    "qwen3": (True, True, True),
    "qwen3_thinking_2507": (True, True, True),
    "qwen3_5_think": (True, True, True),
    "qwen3_coder": (False, True, True),
    "nemotron_3_nano": (True, True, True),
    "llama3_1": (False, False, False),
    "llama3_2": (False, False, False),
    "mistral_7b_v0_3": (False, False, True),
    "mistral_nemo": (False, False, True),
    "mistral_medium_3_5": (True, True, True),
    "gptoss": (True, False, False),
    "gemma4_v10": (True, False, True),
    "diffusion_gemma": (True, False, True),
}
THINKERS = [name for name, (thinks, _, _) in FAMILIES.items() if thinks]
QUESTION = [{"role": "user", "content": "Weather?"}]
THOUGHT = "Hm: {7} < 8,\nça va."
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
FIELDS = {
    "city": {"type": "string"},
    "code": {"type": "string"},
    "days": {"type": "integer"},
    "hours": {"type": "array", "items": {"type": "number"}},
    "more": {"type": "object", "properties": {"wind": {"type": "boolean"}}},
}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Gets.", "parameters": schema}}
    for name, schema in {
        "get": CITY,
        "get_weather": {"type": "object", "properties": FIELDS, "required": ["days"]},
        "now": {"type": "object", "properties": {}},
    }.items()
]
CALLS = [
    (
        "get_weather",
        {"city": 'Å "x"\n}', "code": "7", "days": 7, "hours": [1.5], "more": {"wind": True}},
    ),
    ("now", {}),
    ("get", {"city": "Rome"}),
]


@cache
def chatter(family):
    template = Path(TRL.origin).with_name("chat_templates") / f"{family}.jinja"
    return Chatter(template.read_text(encoding="utf-8"), diffusion=family == "diffusion_gemma")


def turn_of(text="", thought="", calls=()):
    turn = {"role": "assistant", "content": text}
    if thought:
        turn |= {"reasoning_content": thought, "thinking": thought}
    if calls:
        turn["tool_calls"] = [
            {"id": f"call0000{index}", "type": "function", "function": {"name": n, "arguments": a}}
            for index, (n, a) in enumerate(calls)
        ]
    return turn


def reciting(family, turn, **keywords):
    """The family's model, set to write `turn` as its template would."""
    speaker = chatter(family)
    whole = speaker.tokenizer.render_chat(
        [*QUESTION, turn], add_generation_prompt=False, **keywords
    )
    speaker.scripts = [whole[whole.rindex("Weather?") :]]
    speaker.read.clear()
    return speaker


def read_back(model, *arguments, **options):
    """The reasoning, text and calls of a turn, which must be the same whole and streamed."""
    result = model.generate(*arguments, **options)
    *events, done = model.stream(*arguments, **options)
    assert isinstance(done, Done)
    assert done.result == result
    for reasoning, whole in (True, result.reasoning), (False, result.text):
        own = [each for each in events if getattr(each, "reasoning", None) is reasoning]
        assert "".join(each.text for each in own if isinstance(each, Settled)) == whole
        added = ""
        for event in own:
            if isinstance(event, Added):
                added += event.text
            elif isinstance(event, Withdrawn):
                added = added.removesuffix(event.text)
        assert added == whole
    assert [each.call for each in events if isinstance(each, Called)] == done.result.tool_calls
    assert not result.shortened
    assert all(json.loads(call.text) == call.arguments for call in result.tool_calls)
    return result.reasoning, result.text, [(c.name, c.arguments) for c in result.tool_calls]


def options_for(family):
    # These templates ask for reasoning only when told to.
    return {"reasoning_effort": "high"} if "gemma" in family or "medium" in family else {}


@pytest.mark.parametrize("tools", [None, TOOLS], ids=["alone", "with tools"])
@pytest.mark.parametrize("schema", [None, CITY], ids=["free", "schema"])
@pytest.mark.parametrize("family", FAMILIES)
def test_an_answer_comes_back_exactly(family, schema, tools):
    thought = THOUGHT * FAMILIES[family][0]
    text = '{"city": "Oslo"}' if schema else "Sunny, <b>and</b>\n\nwarm."
    model = reciting(family, turn_of(text, thought)).model
    found = read_back(model, QUESTION, schema, tools=tools, **options_for(family))
    # Mistral 7B's tokenizer has the answer's first word start with a blank.
    assert found == (thought, " " * (family == "mistral_7b_v0_3") + text, [])


@pytest.mark.parametrize("schema", [None, CITY], ids=["free", "schema"])
@pytest.mark.parametrize("family", FAMILIES)
def test_calls_come_back_exactly(family, schema):
    thinks, speaks, several = FAMILIES[family]
    thought, text = THOUGHT * thinks, "Let me look." * (speaks and not schema)
    calls = CALLS if several else CALLS[:1]
    model = reciting(family, turn_of(text, thought, calls), tools=TOOLS).model
    found = read_back(model, QUESTION, schema, tools=TOOLS, **options_for(family))
    assert found == (thought, text, calls)


@pytest.mark.parametrize("family", FAMILIES)
def test_calls_and_results_are_shown_in_the_model_s_own_template(family):
    speaker = chatter(family)
    calls = [
        ToolCall("get", f'{{"city": "{city}"}}', id=f"call_{city}") for city in ("Rome", "Bern")
    ]
    turn = Result(text="", tokens=[], tool_calls=calls).message
    results = [
        {"role": "tool", "tool_call_id": "call_Bern", "content": "snow"},
        {"role": "tool", "tool_call_id": "call_Rome", "content": "hail"},
    ]
    speaker.read.clear()
    speaker.model.generate([*QUESTION, turn, *results], tools=TOOLS, max_tokens=2)
    shown = speaker.tokenizer.decode(speaker.read[0]).decode()
    for word in "Gets.", "Rome", "Bern", "snow", "hail":
        assert word in shown
    assert "expert" not in shown
    if not FAMILIES[family][2]:
        assert shown.index("Rome") < shown.index("hail") < shown.index("Bern") < shown.index("snow")


@pytest.mark.parametrize("family", ["qwen3", "qwen3_5_think", "gptoss", "diffusion_gemma"])
def test_arguments_are_valid_whatever_the_model_writes(family):
    wrong = [("get_weather", {"days": "many", "place": "Oslo"})]
    model = reciting(family, turn_of(thought="So.", calls=wrong), tools=TOOLS).model
    result = model.generate(QUESTION, tools=TOOLS, max_tokens=90, allow_cut=True)
    [call] = result.tool_calls
    assert call.name == "get_weather"
    assert isinstance(call.arguments["days"], int | float)
    assert call.arguments.keys() <= FIELDS.keys()


@pytest.mark.parametrize("family", THINKERS)
def test_reasoning_is_counted_bounded_and_switched_off(family):
    speaker = reciting(family, turn_of("yes", "a" * 60))
    options = {"max_tokens": 80} | options_for(family)
    result = speaker.model.generate(QUESTION, **options | {"max_tokens": 140})
    assert 60 <= result.reasoning_tokens <= 62
    assert result.completion_tokens == result.reasoning_tokens + 3
    speaker.scripts.append(speaker.scripts[0].rpartition("a" * 60)[2].lstrip())
    for limit, most in ({}, 40), ({"max_reasoning_tokens": 9}, 9), ({"reasoning": False}, 0):
        result = speaker.model.generate(QUESTION, **options | limit)
        assert (result.text.strip(), result.reasoning_tokens) == ("yes", most)
        assert set(result.reasoning) <= {"a"}


@pytest.mark.parametrize("family", ["gemma4", "diffusion_gemma"])
def test_gemma_s_empty_thought_is_no_part_of_the_answer(family):
    speaker = chatter(family)
    speaker.scripts = ['<|turn>model\n<|channel>thought\n<channel|>{"city": "Oslo"}<turn|>']
    for options in {}, {"reasoning": False}:
        for schema in None, CITY:
            found = read_back(speaker.model, QUESTION, schema, **options)
            assert found == ("", '{"city": "Oslo"}', [])


def test_gpt_oss_may_name_the_channel_first_and_speak_before_a_call():
    speaker = chatter("gptoss")
    speaker.scripts = [
        "<|start|>assistant<|channel|>analysis<|message|>So.<|end|>"
        "<|start|>assistant<|channel|>commentary<|message|>Looking.<|end|>"
        "<|start|>assistant<|channel|>commentary to=functions.get <|constrain|>json<|message|>"
        '{"city":"Rome"}<|call|>'
    ]
    assert read_back(speaker.model, QUESTION, tools=TOOLS) == ("So.", "Looking.", CALLS[2:])


def test_a_grammar_that_names_the_channels_lays_out_the_turn_itself():
    speaker = chatter("gptoss")
    speaker.scripts = ["assistant<|channel|>final<|message|>yes<|return|>"]
    grammar = Grammar.from_lark('start: <|channel|> "final" <|message|> ("yes" | "no")')
    assert speaker.model.generate(QUESTION, grammar).text == "<|channel|>final<|message|>yes"


def test_a_grammar_that_starts_with_reasoning_holds_the_model_s_own():
    model = reciting("qwen3", turn_of("yes", "So.")).model
    grammar = Grammar.from_regex(r"<think>[^<]*</think>\s*(yes|no)")
    result = model.generate(QUESTION, grammar, max_tokens=40)
    assert (result.reasoning, result.text) == ("", "<think>\nSo.\n</think>\n\nyes")
    with pytest.raises(Unsatisfiable):
        model.generate(QUESTION, Grammar.from_regex(r"[^\s\S]"), max_tokens=40)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_instruction_is_shown(family):
    speaker = chatter(family)
    speaker.read.clear()
    words = "Be brief.", "Rhyme.", "Weather?", "Sunny.", "Shout.", "Really?"
    roles = "system", "developer", "user", "assistant", "developer", "user"
    messages = [{"role": role, "content": text} for role, text in zip(roles, words, strict=True)]
    speaker.model.generate(messages, max_tokens=1)
    shown = speaker.tokenizer.decode(speaker.read[0]).decode()
    assert [shown.count(text) for text in words] == [1] * len(words)


def test_gpt_oss_takes_a_choice_of_numbers_with_a_default():
    speaker = chatter("gptoss")
    schema = {"type": "object", "properties": {"days": {"enum": [1, 7], "default": 7}}}
    speaker.model.generate(QUESTION, tools=[{"name": "get", "parameters": schema}], max_tokens=2)
    assert b"default: 7" in speaker.tokenizer.decode(speaker.read[-1])


def test_reasoning_leaves_room_for_a_required_call():
    model = reciting("qwen3", turn_of(thought="a" * 60, calls=CALLS[2:]), tools=TOOLS).model
    result = model.generate(QUESTION, tools=TOOLS, tool_choice="get", max_tokens=12)
    assert result.reasoning
    assert [call.name for call in result.tool_calls] == ["get"]


def test_llama_s_json_is_an_answer_unless_it_names_a_tool():
    model = reciting("llama3_1", turn_of('{"name": "Ada"}')).model
    for schema in None, {"type": "object", "properties": {"name": {"type": "string"}}}:
        assert read_back(model, QUESTION, schema, tools=TOOLS) == ("", '{"name": "Ada"}', [])


@pytest.mark.parametrize("family", ["qwen3", "qwen3_thinking_2507", "gptoss"])
def test_a_prefilled_turn_is_continued_and_ranking_skips_reasoning(family):
    speaker = reciting(family, turn_of("Sunny today."))
    speaker.scripts += ["Sunny today.", "</think>\n\nSunny today."]
    messages = [*QUESTION, turn_of("Sunny to")]
    assert read_back(speaker.model, messages, continue_final_message=True) == (
        "",
        "Sunny today.",
        [],
    )
    assert speaker.model.rank(QUESTION, ["Rain.", "Sunny today."])["Sunny today."] > 0.99
    asked = speaker.tokenizer.decode(speaker.read[-1]).decode()
    assert "</think>\n\n" in asked or "<|channel|>final<|message|>" in asked


@pytest.mark.parametrize("family", ["qwen3", "llama3_1", "mistral_nemo", "gptoss", "gemma4"])
def test_text_cannot_act_as_a_control_token(family):
    speaker = chatter(family)
    speaker.scripts = []
    pieces = speaker.tokenizer.pieces
    markers = [piece for piece in pieces[256:] if piece[:1] in b"<[" and piece[-1:] in b">]"]

    def controls(text):
        tool = {"name": "get", "description": text, "parameters": CITY}
        turn = turn_of(calls=[("get", {"city": text})])
        result = {"role": "tool", "tool_call_id": "call00000", "content": text}
        speaker.read.clear()
        messages = [{"role": "user", "content": text}, turn, result]
        speaker.model.generate(messages, tools=[tool], max_tokens=1, reasoning=False)
        return speaker.read[0], [t for t in speaker.read[0] if pieces[t] in markers]

    hostile = b"x".join(each for each in markers if b'"' not in each).decode()
    tokens, found = controls(hostile)
    assert found == controls("harmless")[1]
    assert speaker.tokenizer.decode(tokens).decode().count(hostile) == 4


def test_markup_costs_no_passes():
    speaker = reciting("qwen2_5", turn_of(calls=[("get", {"city": "Rome"})]), tools=TOOLS)
    result = speaker.model.generate(QUESTION, tools=TOOLS, tool_choice="get")
    assert result.passes == len(speaker.read) == result.call_tokens
    assert speaker.tokenizer.decode(speaker.read[-1]).endswith(b'"arguments": {"city": "Rome')
