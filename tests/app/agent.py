"""A scripted model that thinks, calls a weather tool, and answers in whichever form is asked."""

import json
import re

import numpy as np

from banister import Model
from banister.decoding.causal.backend import FunctionBackend
from benchmarks.common.chatters import TemplateTokenizer

THOUGHT = "Easy."
REMARK = "Let me look."
PERSON = {"name": "Ada Lovelace", "born": 1815}

_OPENING = "<|im_start|>assistant\n"
_TEMPLATE = r"""
{%- for tool in tools or () %}{{ "Tool: " + tool.function | tojson + "\n" }}{% endfor %}
{%- for message in messages %}
    {{- "<|im_start|>" + message.role + "\n" }}
    {%- if message.reasoning_content %}
        {{- "<think>" + message.reasoning_content + "</think>" }}
    {%- endif %}
    {{- message.content }}
    {%- for call in message.tool_calls or () %}
        {{- "<tool_call>\n" + call.function | tojson + "\n</tool_call>" }}
    {%- endfor %}
    {{- "<|im_end|>" }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- "<|im_start|>assistant\n" }}
    {%- if enable_thinking is false %}{{ "<think></think>" }}{% endif %}
{%- endif %}
"""


def agent(prompts: list[str] | None = None) -> Model:
    """Each new prompt that it reads is added to `prompts`."""
    tokenizer = TemplateTokenizer(_TEMPLATE)

    def next_logprobs(tokens):
        prompt, _, written = tokenizer.decode(tokens).decode(errors="ignore").rpartition(_OPENING)
        if prompts is not None and prompts[-1:] != [prompt]:
            prompts.append(prompt)
        _, thought, said = written.partition("</think>")
        turns = _turns(prompt) if thought else [f"<think>{THOUGHT}</think>"]
        done = said if thought else written
        rests = [each[len(done) :] for each in turns if each.startswith(done)]
        if rests == ["crash"]:
            raise RuntimeError("a secret of the server's")
        row = np.full(len(tokenizer.pieces), -20.0)
        for rank, rest in reversed([*enumerate(rests or [""])]):
            row[tokenizer.first_token(rest.encode())] = -5.0 * rank
        return row

    backend = FunctionBackend(next_logprobs, len(tokenizer.pieces))
    return Model.from_backend(backend, tokenizer.vocabulary, tokenizer)


def _turns(prompt: str) -> list[str]:
    """What it would like to say after thinking, best first."""
    tools = re.findall(r'^Tool: \{"name": "(\w+)"', prompt, re.MULTILINE)
    results = re.findall(r"<\|im_start\|>tool\n(.*?)<", prompt)
    has_schema = "Answer in JSON" in prompt
    # instructor puts "Partial" before the name of a tool that it streams.
    if not results and (asks := [name for name in tools if name.endswith("get_weather")]):
        cities = re.findall("Oslo|Lima", prompt)
        calls = "".join(_call(asks[0], {"city": city}) for city in cities)
        return [calls] if has_schema else [REMARK + calls, calls]
    weather = " and ".join(results)
    value = {"weather": weather} if results else PERSON
    if "shout" in tools and not results:
        return [_call("shout", {"input": "HEY"})]
    if others := [name for name in tools if name not in ("get_weather", "shout")]:
        return [_call(others[0], value)]
    if has_schema:
        return [json.dumps(value)]
    return ["Now I crash" if "crash" in prompt else f"It is {weather or 'fine'}."]


def _call(name: str, arguments: dict) -> str:
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"
