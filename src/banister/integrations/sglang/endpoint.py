"""Banister's routes in SGLang's HTTP server."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import cache, partial
from typing import Any

from sglang.srt.entrypoints.http_server import app
from sglang.srt.managers.io_struct import GenerateReqInput

from banister.errors import BanisterError
from banister.integrations.hosts.constraints import vocabulary_of
from banister.integrations.hosts.guide import Assignment
from banister.integrations.hosts.routes import Served, router
from banister.integrations.sglang import NAME


def add_routes(manager: Any) -> None:
    app.include_router(router(cache(partial(_served, manager))))


def _served(manager: Any) -> Served:
    if manager.config_value("dllm_algorithm") or manager.config_value("pp_size") > 1:
        raise BanisterError("it gives no rows for a diffusion model or with pipeline parallelism")
    ends = sorted(manager.model_config.hf_eos_token_id or ())
    vocabulary, longest = vocabulary_of(manager.tokenizer, ends), manager.max_req_input_len - 1
    name, write = manager.served_model_name, partial(_write, manager)
    return Served(name, manager.tokenizer, vocabulary, longest, write)


async def _write(manager: Any, prompt: list[int], assignment: Assignment) -> AsyncGenerator[str]:
    # A server's preferred parameters fill in those that are left out.
    parameters = {
        "max_new_tokens": assignment.run.length,
        "temperature": 0,
        "repetition_penalty": 1.0,
        "presence_penalty": 0.0,
        "frequency_penalty": 0.0,
        "stream_interval": 1,
        "custom_params": {NAME: assignment.model_dump_json()},
    }
    request = GenerateReqInput(input_ids=prompt, sampling_params=parameters, stream=True)
    sent = 0
    async with aclosing(manager.generate_request(request)) as outputs:
        async for output in outputs:
            ending = output["meta_info"].get("finish_reason") or {}
            if ending.get("type") == "abort":
                raise BanisterError(ending.get("message") or "the request was aborted")
            for line in output["meta_info"].get(NAME, [])[sent:]:
                sent += 1
                yield line
