"""Tools from Python, the fallback for templates that have none, and the chat options."""

import json
from functools import partial

import numpy as np
import pytest
from pydantic import BaseModel, field_validator

from banister import (
    BadArgument,
    CutShort,
    Grammar,
    GrammarError,
    LimitExceeded,
    Model,
    Settled,
    Tool,
    Unsatisfiable,
)
from banister.decoding.causal.backend import FunctionBackend
from benchmarks.common.chatters import Chatter, TemplateTokenizer

PLAIN = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{{ mood }}{% endif %}"
)
NATIVE = (
    "{{ tools | tojson }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for c in m.tool_calls %}<tool_call>\n{{ c.function | tojson }}\n</tool_call>{% endfor %}"
    "<|im_end|>\n{% endfor %}<|im_start|>assistant\n{{ mood }}"
)
TURN = "<|im_end|>\n<|im_start|>assistant\n"
OSLO = '{"name": "weather", "arguments": {"city": "Oslo"}}'
ROME = OSLO.replace("Oslo", "Rome")


def weather(city: str, days: int = 1) -> str:
    """Gives the weather in a city."""


def is_open(shop: str) -> bool: ...


class Order(BaseModel):
    """Orders something."""

    count: int

    @field_validator("count")
    @classmethod
    def is_even(cls, count):
        assert count % 2 == 0
        return count


def native(*calls):
    return Chatter(NATIVE, TURN + "\n".join(f"<tool_call>\n{c}\n</tool_call>" for c in calls))


def falling_back(calls, answer="Mild."):
    """It makes `calls` whenever it is shown tools. Its script for an answer starts earlier."""
    return Chatter(
        PLAIN,
        f"</tools><|im_end|>\n<|im_start|>user\nWeather?{TURN}<tool_call>[{calls}]</tool_call>",
        f"</tool_response>{TURN}<tool_call>[{calls}]</tool_call>",
        f"{TURN}{answer}",
    )


def last_read(speaker):
    return speaker.tokenizer.decode(speaker.read[-1]).decode()


def test_functions_and_classes_are_tools():
    speaker = native(OSLO, '{"name": "Order", "arguments": {"count": 4}}')
    result = speaker.model.generate("Go.", tools=[weather, is_open, Order])
    assert [call.arguments for call in result.tool_calls] == [
        {"city": "Oslo", "days": 1},
        Order(count=4),
    ]
    assert len({call.id for call in result.tool_calls}) == 2
    assert "Gives the weather in a city." in last_read(speaker)
    assert last_read(speaker).count("Orders something.") == 1


def test_a_class_s_validators_hold_for_its_arguments():
    model = native('{"name": "Order", "arguments": {"count": 3}}').model
    [call] = model.generate("Go.", tools=[Order], max_tokens=30, allow_cut=True).tool_calls
    assert call.arguments.count % 2 == 0


def test_a_partial_function_keeps_its_name_and_hides_what_is_bound():
    def weather(city: str, key: str, client: Chatter) -> str: ...

    speaker = native(OSLO)
    tool = partial(weather, key="s3cret", client=speaker)
    [call] = speaker.model.generate("Go.", tools=[tool]).tool_calls
    assert (call.name, call.arguments) == ("weather", {"city": "Oslo"})
    assert "s3cret" not in last_read(speaker)


@pytest.mark.parametrize("parameters", [{"additionalProperties": False}, {"description": "None."}])
def test_arguments_are_an_object_though_the_schema_has_no_type(parameters):
    model = native('{"name": "now", "arguments": 7}').model
    tools = [{"name": "now", "parameters": parameters}]
    [call] = model.generate("Go.", tools=tools, max_tokens=8).tool_calls
    assert isinstance(json.loads(call.text), dict)


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, ["weather", "weather"]),
        ({"parallel_tool_calls": False}, ["weather"]),
        ({"tool_choice": "weather"}, ["weather"]),
        ({"tool_choice": {"type": "function", "function": {"name": "is_open"}}}, ["is_open"]),
        ({"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": []}}, []),
        ({"tool_choice": "none"}, []),
    ],
)
def test_the_choice_of_tools_holds(options, names):
    for speaker in native(OSLO, ROME), falling_back(f"{OSLO}, {ROME}"):
        result = speaker.model.generate(
            "Weather?", tools=[weather, is_open], max_tokens=60, **options
        )
        assert [call.name for call in result.tool_calls] == names


def test_a_required_call_is_made_though_the_model_would_talk():
    for template in PLAIN, NATIVE:
        model = Chatter(template, f"{TURN}Hello!").model
        assert model.generate("Hi", tools=[weather]).text == "Hello!"
        result = model.generate("Hi", tools=[weather], tool_choice="required", max_tokens=20)
        assert (result.text, [call.name for call in result.tool_calls]) == ("", ["weather"])


@pytest.mark.parametrize("template", [PLAIN, NATIVE], ids=["fallback", "native"])
@pytest.mark.parametrize(("written", "kept"), [("ab-12", "ab-12"), ("what?", None)])
def test_a_custom_tool_s_input_meets_its_grammar(template, written, kept):
    call = json.dumps({"name": "code", "arguments": {"input": written}})
    script = f"<tool_call>\n{call}\n</tool_call>" if template is NATIVE else f"<tool_call>[{call}]"
    speaker = Chatter(template, TURN + script, f"{written}{TURN}zz-9")
    grammar = {"syntax": "regex", "definition": r"[a-z]+-\d+"}
    tool = {
        "type": "custom",
        "custom": {"name": "code", "format": {"type": "grammar", "grammar": grammar}},
    }
    result = speaker.model.generate("Go.", tools=[tool])
    assert [call.arguments for call in result.tool_calls] == [kept or "zz-9"]
    assert result.message["tool_calls"][0]["custom"] == {"name": "code", "input": kept or "zz-9"}


def test_a_cut_call_is_not_passed_off_as_the_model_s():
    result = native(OSLO, ROME).model.generate("Go.", tools=[weather], max_tokens=10)
    [call] = result.tool_calls
    assert result.shortened
    assert result.completion_tokens <= 10
    assert json.loads(call.text).keys() == {"city"}
    with pytest.raises(CutShort):
        _ = call.arguments
    with pytest.raises(Unsatisfiable, match="the tool 'weather'"):
        native(OSLO).model.generate("Go.", tools=[weather], tool_choice="required", max_tokens=2)


def test_a_tool_that_the_model_had_no_time_to_choose_is_cut():
    tools = [{"name": "delete_all"}, weather]
    result = native(OSLO).model.generate("Go.", tools=tools, tool_choice="required", timeout=0)
    assert result.shortened
    with pytest.raises(CutShort):
        _ = result.tool_calls[0].arguments


def with_context(speaker, tokens):
    speaker.model.decoder.backend.max_length = tokens
    return speaker.model


def test_tools_that_do_not_fit_the_context_are_not_dropped():
    with pytest.raises(LimitExceeded, match="tools"):
        with_context(falling_back(OSLO), 100).generate("Weather?", tools=[weather])


@pytest.mark.parametrize("spare", [2, 12])
def test_a_turn_that_fills_the_context_keeps_its_whole_calls(spare):
    for speaker in native(OSLO, ROME), falling_back(f"{OSLO}, {ROME}"):
        speaker.model.generate("Weather?", tools=[weather], parallel_tool_calls=False)
        model = with_context(speaker, len(speaker.read[-1]) + spare)
        result = model.generate("Weather?", tools=[weather])
        assert [call.arguments["city"] for call in result.tool_calls] == ["Oslo"]
        assert result.shortened


def test_log_probabilities_hold_no_markup():
    model = Chatter(NATIVE, f"{TURN}So\nnow.\n<tool_call>\n{OSLO}\n</tool_call>").model
    *events, done = model.stream("Go.", tools=[weather], logprobs=0)
    streamed = [each for event in events if isinstance(event, Settled) for each in event.logprobs]
    assert b"".join(each.data for each in streamed) == b"So\nnow."
    assert streamed == model.generate("Go.", tools=[weather], logprobs=0).logprobs
    assert streamed == done.result.logprobs


def test_where_no_call_fits_the_answer_is_still_valid():
    choices = Grammar.from_choices(["no"])
    result = native(OSLO).model.generate("Go.", choices, tools=[weather], max_tokens=2)
    assert (result.text, result.tool_calls, result.shortened) == ("no", [], True)


def test_a_loop_ends_though_the_model_would_call_for_ever():
    speaker = falling_back(OSLO)
    messages = [{"role": "user", "content": "Weather?"}]
    first = speaker.model.generate(messages, tools=[weather])
    [call] = first.tool_calls
    messages += [
        first.message,
        {"role": "tool", "tool_call_id": call.id, "content": {"degrees": 9}},
    ]
    second = speaker.model.generate(messages, tools=[weather])
    assert (second.text, second.tool_calls, second.completion_tokens) == ("Mild.", [], 5)
    assert '{"degrees": 9}' in last_read(speaker)
    assert "tool_" not in last_read(speaker)
    # Agents end a loop by requiring a call to a tool that takes the answer.
    last = speaker.model.generate(
        messages, tools=[weather, is_open], tool_choice="required", max_tokens=30
    )
    assert last.tool_calls[0].name == "is_open"


@pytest.mark.parametrize(
    ("chance", "sure_of_city", "calls"), [(0.99, False, 1), (0.6, True, 1), (0.6, False, 0)]
)
def test_a_doubted_call_stands_only_if_its_arguments_are_no_guess(chance, sure_of_city, calls):
    speaker = falling_back(OSLO)

    def scores(tokens):
        row, text = speaker.next_scores(tokens), speaker.tokenizer.decode(tokens)
        if b"<tools>" in text and text.endswith(TURN.encode()):
            row[ord("N")] = np.log(1 / chance - 1)
        if text.endswith(b'"city": "') and not sure_of_city:
            row[list(b"BCD")] = -0.1
        return row

    vocabulary = speaker.tokenizer.vocabulary
    backend = FunctionBackend(scores, len(vocabulary))
    model = Model.from_backend(backend, vocabulary, speaker.tokenizer)
    result = model.generate("Weather?", tools=[weather])
    assert (len(result.tool_calls), result.text) == (calls, "" if calls else "Mild.")


def test_a_model_that_declines_answers_without_a_word_about_tools():
    speaker = falling_back("", answer='{"count": 2}')
    assert speaker.model.generate("Weather?", Order, tools=[weather]).value == Order(count=2)
    assert "tool" not in last_read(speaker)


@pytest.mark.parametrize("template", [PLAIN, NATIVE], ids=["fallback", "native"])
def test_a_random_model_writes_only_valid_turns_within_the_budget(template):
    tokenizer = TemplateTokenizer(template + "{# <think></think> #}")
    size = len(tokenizer.vocabulary)

    def scores(tokens):
        logits = np.random.default_rng(tokens[-3:]).normal(size=size)
        logits[256:] += 3
        return logits

    model = Model.from_backend(FunctionBackend(scores, size), tokenizer.vocabulary, tokenizer)
    arguments, calls = Grammar.from_json_schema(weather), 0
    for choice in "auto", "required":
        options = {"tools": [weather], "tool_choice": choice, "max_tokens": 30, "seed": 0}
        results = model.sample("Go.", n=10, **options)
        assert results == model.sample("Go.", n=10, **options)
        for result in results:
            assert result.completion_tokens <= 30
            assert result.tool_calls or choice == "auto"
            assert all(arguments.accepts(call.text) for call in result.tool_calls)
            calls += len(result.tool_calls)
    assert calls >= 10


def test_template_keywords_reach_the_template():
    speaker = Chatter(PLAIN)
    speaker.model.generate("Hi", template_keywords={"mood": "calm"})
    assert last_read(speaker).endswith("assistant\ncalm")


def test_a_template_without_reasoning_shows_an_earlier_turn_as_it_is():
    speaker, example = Chatter(PLAIN), {"role": "assistant", "content": "<think>2+2</think>4"}
    speaker.model.generate([example, {"role": "user", "content": "Again."}])
    assert example["content"] in last_read(speaker)


def test_a_template_that_fails_is_named():
    with pytest.raises(BadArgument, match="chat template"):
        Chatter("{{ mood | dictsort }}").model.generate("Hi", template_keywords={"mood": True})


def test_stop_strings_end_the_answer_but_no_reasoning_or_call():
    speaker = Chatter(NATIVE + "{# <think></think> #}", f"{TURN}<think>a.b</think>\n\nc.d")
    result = speaker.model.generate("Go.", tools=[weather], stop=".", logprobs=0)
    assert (result.reasoning, result.text, result.stop) == ("a.b", "c", ".")
    assert result.logprobs[0].data == b"c"
    [call] = native(OSLO).model.generate("Go.", tools=[weather], stop="s").tool_calls
    assert call.arguments["city"] == "Oslo"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tools": weather}, "must be a list"),
        ({"tools": [3]}, "a tool is a function"),
        ({"tools": [weather, weather]}, "two have 'weather'"),
        ({"tools": [{"name": 'a"b'}]}, "name takes"),
        ({"tools": [{"type": "web_search"}]}, "web_search"),
        ({"tools": [{"name": "f", "parameters": {"type": "array"}}]}, "'f'.*an object"),
        ({"tools": [{"type": "custom", "name": "f", "format": {"type": "x"}}]}, "'f'.*lark"),
        ({"tools": [weather], "tool_choice": "other"}, "'other'"),
        ({"tools": [weather], "tool_choice": 3}, "tool_choice must"),
        ({"tools": [weather], "tool_choice": "required", "prefix": "a"}, "has begun"),
        ({"tool_choice": "required"}, "needs tools"),
        ({"continue_final_message": True}, "assistant's text"),
        ({"template_keywords": {"chat_template": "{{ 1 }}"}}, "cannot set 'chat_template'"),
        ({"reasoning": "high"}, "True or False"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(BadArgument, match=message):
        Chatter(PLAIN).model.stream("Hi", **options)


def test_a_tool_that_does_not_compile_is_named():
    broken = {"name": "move", "parameters": {"properties": {"x": {"$ref": "#/$defs/Gone"}}}}
    with pytest.raises(GrammarError, match="the tool 'move'"):
        Chatter(PLAIN).model.stream("Hi", tools=[weather, broken])
    with pytest.raises(BadArgument, match="custom=True"):
        Tool("find", grammar=Grammar.from_regex("a"))
    with pytest.raises(BadArgument, match=r"'count'.*an object"):
        Tool("count", grammar=Grammar.from_json_schema(int))


@pytest.mark.parametrize(("after_tag", "calls"), [("weather(city='Oslo')", 1), ("[]", 0)])
def test_the_fallback_s_tag_starts_a_call_in_whatever_way_the_model_goes_on(after_tag, calls):
    speaker = Chatter(
        PLAIN,
        '"arguments": {"city": "Oslo"}}]',
        f"</tools><|im_end|>\n<|im_start|>user\nWeather?{TURN}<tool_call>{after_tag}</tool_call>",
        f"{TURN}Mild.",
    )
    result = speaker.model.generate("Weather?", tools=[weather])
    assert [call.arguments["city"] for call in result.tool_calls] == ["Oslo"] * calls
