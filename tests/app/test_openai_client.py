"""The official client against real models of both kinds."""

import json
from typing import Literal

import openai
import pytest
from pydantic import BaseModel

import banister
from tests.app.scripted import serving

MESSAGES = [{"role": "user", "content": "Is it cold in Oslo?"}]
SMALL = {"model": "test", "max_tokens": 32, "extra_body": {"show_schema": False}}


class Weather(BaseModel):
    city: str
    feel: Literal["cold", "warm"]


@pytest.fixture(
    scope="module", params=["HuggingFaceTB/SmolLM2-135M-Instruct", "answerdotai/ModernBERT-base"]
)
def client(request):
    with (
        serving(banister.load(request.param, device="cpu")) as address,
        openai.OpenAI(base_url=f"{address}/v1", api_key="none", max_retries=0) as client,
    ):
        yield client


def test_parse(client):
    reply = client.chat.completions.parse(messages=MESSAGES, response_format=Weather, **SMALL)
    assert isinstance(reply.choices[0].message.parsed, Weather)


def test_a_streamed_tool_call(client):
    tools = [openai.pydantic_function_tool(Weather)]
    with client.chat.completions.stream(
        messages=MESSAGES, tools=tools, tool_choice="required", **SMALL
    ) as stream:
        (call,) = stream.get_final_completion().choices[0].message.tool_calls
    assert call.function.name == "Weather"
    assert isinstance(call.function.parsed_arguments, Weather)


@pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")
def test_a_suffix(client):
    reply = client.completions.create(
        model="test", prompt="[1, 2, ", suffix="]", max_tokens=4, extra_body={"language": "json"}
    )
    assert len(json.loads(f"[1, 2, {reply.choices[0].text}]")) >= 3
