"""What the official client makes of long answers, cut ones, and the layout of JSON."""

import json
from contextlib import contextmanager

import numpy as np
import openai
import pytest
from pydantic import BaseModel

from banister import Model
from benchmarks.common.reciter import BYTES, END, reciter
from tests.app.scripted import noisy_denoiser, serving

ASK = {"model": "test", "messages": [{"role": "user", "content": "?"}]}
TEXT = '{"item": "tea", "amount": 1250000, "note": 1}'


class Order(BaseModel):
    item: str
    amount: int


class Numbers(BaseModel):
    numbers: list[int]


@contextmanager
def client_of(model, **settings):
    with (
        serving(model, **settings) as address,
        openai.OpenAI(base_url=f"{address}/v1", api_key="none", max_retries=0) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def chat():
    with client_of(reciter(TEXT)) as client:
        yield client.chat.completions


@pytest.mark.parametrize(
    "constraint",
    [
        {"response_format": Order},
        {"tools": [openai.pydantic_function_tool(Order)], "tool_choice": "required"},
    ],
    ids=["format", "tool"],
)
def test_a_cut_answer_raises_the_clients_own_error(chat, constraint):
    with pytest.raises(openai.LengthFinishReasonError) as raised:
        chat.parse(**ASK, **constraint, max_tokens=29)
    assert raised.value.completion.choices[0].banister["cut"][0] == "/amount"
    with (
        pytest.raises(openai.LengthFinishReasonError),
        chat.stream(**ASK, **constraint, max_tokens=29) as stream,
    ):
        stream.get_final_completion()


def counter(count):
    wanted = [*json.dumps({"numbers": [*range(count)]}).encode(), END]
    rows = 20.0 * np.eye(len(BYTES))
    return Model.from_causal(lambda ids: rows[wanted[min(len(ids) - 2, len(wanted) - 1)]], BYTES)


def test_2000_numbers_arrive_whole_with_no_max_tokens():
    with client_of(counter(2000)) as client:
        reply = client.chat.completions.parse(**ASK, response_format=Numbers)
    assert reply.choices[0].message.parsed.numbers == [*range(2000)]


@pytest.mark.parametrize("model", [counter(2000), noisy_denoiser()], ids=["causal", "diffusion"])
def test_the_servers_limit_is_the_budget_of_a_request_with_none(model):
    with client_of(model, max_tokens=20) as client:
        reply = client.chat.completions.create(**ASK, extra_body={"guided_regex": ".*"})
    assert 0 < reply.usage.completion_tokens <= 20
    assert reply.choices[0].finish_reason == "length"


def test_key_order_extra_keys_and_blanks(chat):
    properties = {"amount": {"type": "integer"}, "item": {"type": "string"}}
    schema = {"type": "object", "properties": properties, "required": [*properties]}

    def text(switches=None, **layout):
        fields = {"structured_outputs": {"json": schema, **(switches or {})}, "method": "mask"}
        reply = chat.create(**ASK, max_tokens=60, extra_body=fields | layout)
        return reply.choices[0].message.content

    assert text(ordered=False, extra_keys=True) == TEXT
    assert list(json.loads(text(ordered=False))) == ["item", "amount"]
    assert list(json.loads(text(ordered=True))) == ["amount", "item"]
    assert " " in text(ordered=False)
    assert " " not in text(ordered=False, max_blanks=0)
    assert " " not in text({"disable_any_whitespace": True}, ordered=False)
    assert "note" not in text({"disable_additional_properties": True}, ordered=False)


def test_a_tool_gets_only_its_declared_keys(chat):
    function = {"name": "order", "parameters": Order.model_json_schema()}
    request = {**ASK, "tools": [{"type": "function", "function": function}], "max_tokens": 60}

    def arguments(**layout):
        reply = chat.create(**request, tool_choice="required", extra_body=layout)
        return json.loads(reply.choices[0].message.tool_calls[0].function.arguments)

    assert arguments() == {"item": "tea", "amount": 1250000}
    assert arguments(extra_keys=True) == json.loads(TEXT)
    function["parameters"] = {"type": "object", "properties": {}}
    assert arguments() == {}
