"""Requests through the official OpenAI client."""

import json
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import openai

from tests.servers.launching import KEY

_SGLANG_FIELDS = {"grammar": "ebnf"}


def together(function, items):
    with ThreadPoolExecutor(32) as pool:
        return list(pool.map(function, items))


def ask(server, prompt="Give an example in JSON.", *, schema=None, extra=None, **options):
    """The answer's choice. `regex=` and `grammar=` go where each server takes them."""
    own = {name: options.pop(name) for name in ("regex", "grammar") if name in options}
    if server.host == "sglang":
        extra = {_SGLANG_FIELDS.get(name, name): text for name, text in own.items()} | (extra or {})
    elif own:
        extra = {"structured_outputs": own} | (extra or {})
    if schema is not None:
        named = {"name": "answer", "schema": schema}
        options["response_format"] = {"type": "json_schema", "json_schema": named}
    address = f"{server.address}/v1"
    with openai.OpenAI(base_url=address, api_key=KEY, max_retries=0, timeout=3600) as client:
        return client.chat.completions.create(
            model="small",
            messages=[{"role": "user", "content": prompt}],
            extra_body=extra,
            **{"temperature": 0, "max_tokens": 24} | options,
        ).choices[0]


def is_valid(text, schema):
    try:
        jsonschema.validate(json.loads(text), schema)
    except (ValueError, jsonschema.ValidationError):
        return False
    return True
