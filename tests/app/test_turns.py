"""Reasoning, tools and log-probabilities on the chat and responses routes, whole and streamed."""

import json
import math

import httpx
import openai
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, TypeAdapter

from tests.app.agent import PERSON, REMARK, THOUGHT, agent
from tests.app.scripted import serving

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "get_weather", "parameters": CITY}
FLAT = [{"type": "function", **WEATHER}]
NESTED = [{"type": "function", "function": WEATHER}]
QUESTION = [{"role": "user", "content": "Oslo or Lima?"}]
CALLS = [("get_weather", {"city": "Oslo"}), ("get_weather", {"city": "Lima"})]
SHOUT = {"syntax": "regex", "definition": "[A-Z]+"}
NO_SCHEMA = {"schema": {"age": 7}, "description": "A person."}
EVENTS = TypeAdapter(ResponseStreamEvent)
PROMPTS = []


class Person(BaseModel):
    name: str
    born: int


@pytest.fixture(scope="module")
def address():
    with serving(agent(PROMPTS), max_body=20_000, max_stored=30_000) as address:
        yield address


@pytest.fixture(scope="module")
def client(address):
    with openai.OpenAI(base_url=f"{address}/v1", api_key="none", max_retries=0) as client:
        yield client


@pytest.fixture(scope="module")
def web(address):
    with httpx.Client(base_url=address, timeout=300, trust_env=False) as client:
        yield client


@pytest.fixture(params=["whole", "streamed"])
def chat(request, client):
    def ask(messages=QUESTION, **fields):
        if request.param == "whole":
            return client.chat.completions.create(model="test", messages=messages, **fields)
        fields["stream_options"] = {"include_usage": True}
        with client.chat.completions.stream(model="test", messages=messages, **fields) as stream:
            return stream.get_final_completion()

    return ask


@pytest.fixture(params=["whole", "streamed"])
def respond(request, web):
    """The response, once it and each of its events have passed OpenAI's own types."""

    def ask(given=QUESTION, **fields):
        body = {"input": given, "stream": request.param == "streamed", **fields}
        reply = web.post("/v1/responses", json=body)
        assert reply.status_code == 200, reply.text
        if not body["stream"]:
            return Response.model_validate(reply.json())
        events = events_of(reply)
        response = events[-1].response
        done = [each.item for each in events if each.type == "response.output_item.done"]
        assert done == response.output
        for item in response.output:
            own = [each for each in events if getattr(each, "item_id", "") == item.id]
            assert "".join(getattr(each, "delta", "") for each in own) == text_of(item)
        return response

    return ask


def events_of(reply):
    blocks = [block.split("\n") for block in reply.text.split("\n\n") if block]
    events = [EVENTS.validate_json(data.removeprefix("data: ")) for _, data in blocks]
    assert [name for name, _ in blocks] == [f"event: {each.type}" for each in events]
    assert [each.sequence_number for each in events] == list(range(len(events)))
    return events


def text_of(item):
    if item.type in ("message", "reasoning"):
        return item.content[0].text
    return item.arguments if item.type == "function_call" else item.input


def results_of(response):
    calls = [item for item in response.output if item.type == "function_call"]
    return [
        {"type": "function_call_output", "call_id": call.call_id, "output": output}
        for call, output in zip(calls, ["cold", "warm"], strict=True)
    ]


def test_a_chat_loop(chat):
    first = chat(tools=NESTED)
    (choice,) = first.choices
    message = choice.message
    assert (message.reasoning_content, message.content) == (THOUGHT, REMARK)
    assert [
        (c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls
    ] == CALLS
    assert choice.finish_reason == "tool_calls"
    assert first.usage.completion_tokens_details.reasoning_tokens == len(THOUGHT)
    assert first.usage.completion_tokens > len(THOUGHT + REMARK + "OsloLima")
    results = [
        {"role": "tool", "tool_call_id": call.id, "content": output}
        for call, output in zip(message.tool_calls, ["cold", "warm"], strict=True)
    ]
    (last,) = chat([*QUESTION, message, *results], tools=NESTED).choices
    assert (last.message.content, last.finish_reason) == ("It is cold and warm.", "stop")


@pytest.mark.parametrize(
    ("fields", "calls"),
    [
        ({"parallel_tool_calls": False}, 1),
        ({"tool_choice": NESTED[0]}, 1),
        ({"tool_choice": "required"}, 2),
        ({"tool_choice": "none"}, 0),
    ],
)
def test_the_choice_of_tools(chat, fields, calls):
    assert len(chat(tools=NESTED, **fields).choices[0].message.tool_calls or ()) == calls


def test_each_choice_numbers_its_own_calls(chat):
    choices = chat(tools=NESTED, n=2, temperature=0).choices
    assert [len(choice.message.tool_calls) for choice in choices] == [2, 2]


def test_functions_in_place_of_tools(chat):
    (choice,) = chat(functions=[WEATHER], function_call={"name": "get_weather"}).choices
    called = choice.message.function_call
    assert (called.name, json.loads(called.arguments)) == CALLS[0]
    assert (choice.finish_reason, choice.message.tool_calls) == ("function_call", None)
    result = {"role": "function", "name": called.name, "content": "cold"}
    (last,) = chat([*QUESTION, choice.message, result], functions=[WEATHER]).choices
    assert last.message.content == "It is cold."
    assert '"city": "Oslo"' in PROMPTS[-1]


def test_a_custom_tool_in_chat(client):
    custom = {"name": "shout", "format": {"type": "grammar", "grammar": SHOUT}}
    tools = [{"type": "custom", "custom": custom}]
    reply = client.chat.completions.create(model="test", messages=QUESTION, tools=tools)
    assert reply.choices[0].message.tool_calls[0].custom.input == "HEY"
    assert "[A-Z]+" in PROMPTS[-1]


@pytest.mark.parametrize(
    ("fields", "thought"),
    [
        ({"reasoning_effort": "high"}, THOUGHT),
        ({"reasoning_effort": "none"}, None),
        ({"chat_template_kwargs": {"enable_thinking": False}}, None),
        ({"thinking_token_budget": 2}, THOUGHT[:2]),
    ],
)
def test_reasoning_is_switched_and_bounded(chat, fields, thought):
    message = chat(extra_body=fields).choices[0].message
    assert (getattr(message, "reasoning_content", None), message.content) == (
        thought,
        "It is fine.",
    )


@pytest.mark.parametrize(
    ("start", "rest"),
    [
        ("<think></think>", "It is fine."),
        ("<think></think>It is", " fine."),
        ("<think>Ea", "It is fine."),
    ],
)
def test_a_start_with_reasoning_takes_nothing_from_the_answer(chat, start, rest):
    messages = [*QUESTION, {"role": "assistant", "content": start}]
    fields = {"continue_final_message": True}
    assert chat(messages, extra_body=fields).choices[0].message.content == rest


@pytest.mark.parametrize("field", ["prefix", "partial"])
def test_another_server_s_prefill_is_not_ignored(chat, field):
    with pytest.raises(openai.BadRequestError, match=f"{field}.*continue_final_message"):
        chat([*QUESTION, {"role": "assistant", "content": "It", field: True}])


def test_a_completion_streams_the_log_probabilities_of_text_that_it_holds_back(client):
    ask = {"model": "test", "prompt": "<|im_start|>assistant\n</think>", "logprobs": 0}
    ask["stop"] = ["is not", "e."]
    whole = client.completions.create(**ask).choices[0].logprobs
    parts = [each.choices[0].logprobs for each in client.completions.create(**ask, stream=True)]
    for column in "tokens", "text_offset":
        streamed = [each for part in parts if part for each in getattr(part, column)]
        assert streamed == getattr(whole, column)


def test_log_probabilities(chat, respond):
    in_chat = chat(logprobs=True, top_logprobs=2).choices[0].logprobs.content
    in_response = respond(top_logprobs=2).output[-1].content[0].logprobs
    for tokens in in_chat, in_response:
        assert "".join(each.token for each in tokens) == "It is fine."
        for each in tokens:
            best, second = each.top_logprobs
            assert (best.bytes, best.logprob) == (each.bytes, each.logprob)
            assert math.isclose(best.logprob - second.logprob, 20, abs_tol=1e-3)


def test_a_response_loop_reads_as_the_chat_does(respond, client):
    first = respond(tools=FLAT, instructions="Be brief.")
    assert [(item.type, text_of(item)) for item in first.output] == [
        ("reasoning", THOUGHT),
        ("message", REMARK),
        *(("function_call", json.dumps(arguments)) for _, arguments in CALLS),
    ]
    assert first.usage.output_tokens_details.reasoning_tokens == len(THOUGHT)

    turn = client.chat.completions.create(model="test", messages=QUESTION, tools=NESTED).choices[0]
    results = [{"role": "tool", "content": output} for output in ("cold", "warm")]
    messages = [*QUESTION, turn.message, *results]
    client.chat.completions.create(model="test", messages=messages, tools=NESTED)
    in_chat = PROMPTS[-1]

    resent = [item.model_dump() for item in first.output]
    named = [{"type": "item_reference", "id": item.id} for item in first.output]
    for earlier, fields in [
        (QUESTION + resent, {}),
        (QUESTION + named, {}),
        ([], {"previous_response_id": first.id}),
    ]:
        last = respond(earlier + results_of(first), tools=FLAT, **fields)
        assert (last.status, last.output_text) == ("completed", "It is cold and warm.")
        assert PROMPTS[-1] == in_chat


def test_a_custom_tool_in_a_response(respond):
    tools = [{"type": "custom", "name": "shout", "format": {"type": "grammar", **SHOUT}}]
    (call,) = respond(tools=tools, reasoning={"effort": "none"}).output
    assert (call.type, call.name, call.input) == ("custom_tool_call", "shout", "HEY")
    output = {"type": "custom_tool_call_output", "call_id": call.call_id, "output": "loud"}
    assert respond([*QUESTION, call.model_dump(), output], tools=tools).output_text == "It is loud."


def test_a_cut_answer_is_not_parsed(client):
    ask = {"model": "test", "input": "Ada?", "text_format": Person}
    assert client.responses.parse(**ask).output_parsed == Person(**PERSON)
    cut = client.responses.parse(**ask, max_output_tokens=30)
    assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert cut.output_parsed is None
    assert Person.model_validate_json(cut.output_text) != Person(**PERSON)


def test_a_cut_call_is_incomplete(respond):
    cut = respond(tools=FLAT, tool_choice="required", max_output_tokens=16)
    assert (cut.status, cut.output[-1].status) == ("incomplete", "incomplete")


def test_a_formats_description_is_shown(respond):
    schema = {"schema": Person.model_json_schema(), "description": "A countess."}
    respond(text={"format": {"type": "json_schema", "name": "person", **schema}})
    assert "A countess." in PROMPTS[-1]


def test_a_response_repeats_a_number_that_json_lacks_as_null(web):
    tools = [FLAT[0] | {"parameters": CITY | {"x-weight": math.inf}}]
    body = json.dumps({"input": "Hi", "tools": tools})
    reply = web.post("/v1/responses", content=body, headers={"content-type": "application/json"})
    assert reply.json()["tools"][0]["parameters"] == CITY | {"x-weight": None}


def test_what_is_stored_is_bounded(web):
    def ask(given="Hi", **fields):
        return web.post("/v1/responses", json={"input": given, **fields})

    unstored, oldest = ask(store=False).json(), ask().json()
    assert ask(previous_response_id=unstored["id"]).status_code == 404
    assert ask([{"id": unstored["output"][0]["id"]}]).status_code == 404
    assert ask([{"id": oldest["id"]}] * 200).status_code == 413
    for _ in range(2):
        ask([{"type": "reasoning", "content": "a" * 15_000}], max_output_tokens=1)
    assert "--max-stored" in ask(previous_response_id=oldest["id"]).json()["error"]["message"]


def test_a_late_fault_ends_the_stream(web, client):
    reply = web.post("/v1/responses", json={"input": "crash", "stream": True})
    assert [each.type for each in events_of(reply)[-2:]] == ["error", "response.failed"]
    assert "secret" not in reply.text
    with pytest.raises(openai.APIError, match="log"):
        list(client.responses.create(model="test", input="crash", stream=True))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"input": []}, "input"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "input_image"),
        ({"input": [{"type": "web_search_call"}]}, "web_search_call"),
        ({"tools": [{"type": "web_search"}]}, "web_search"),
        ({"tools": [{"type": "function", "name": "f", "parameters": {"type": "array"}}]}, "'f'"),
        ({"tools": [{"type": "custom", "name": "f", "parameters": CITY}]}, "parameters"),
        (
            {"tools": [{"type": "custom", "name": "f", "format": {"type": "text", **SHOUT}}]},
            "syntax",
        ),
        ({"tools": FLAT, "tool_choice": {"type": "file_search"}}, "tool_choice"),
        ({"text": {"format": {"type": "json_object"}}, "guided_regex": "a"}, "one constraint"),
        ({"text": {"format": {"type": "json_schema", **NO_SCHEMA}}}, "age"),
        ({"text": {"verbosity": "low"}}, "verbosity"),
        ({"conversation": "c"}, "conversation"),
        ({"background": True}, "background"),
        ({"temperature": -1}, "temperature"),
    ],
)
def test_bad_responses_requests(web, fields, message, stream):
    reply = web.post("/v1/responses", json={"input": "Hi", "stream": stream, **fields})
    assert reply.status_code == 400
    assert message in reply.json()["error"]["message"]
