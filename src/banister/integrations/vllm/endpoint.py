"""Banister's routes in vLLM's API server."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import cache
from typing import Any

from vllm.inputs import tokens_input
from vllm.renderers.chat_utils import load_chat_template
from vllm.sampling_params import RequestOutputKind, SamplingParams

from banister.errors import BanisterError
from banister.integrations.hosts.guide import Assignment
from banister.integrations.hosts.routes import Served, router
from banister.integrations.vllm.model import read_vocabulary, tokenizer_of
from banister.integrations.vllm.rows import ARGUMENT, TAKE_LINES, Rows

_PROCESSOR = f"{Rows.__module__}:{Rows.__name__}"


class Endpoint:
    name = "banister"
    required_tasks = ("generate",)

    def __init__(self) -> None:
        self._lines: dict[str, list[str]] = {}
        self._ended: list[str] = []
        self._fetching = asyncio.Lock()

    def attach_router(self, app: Any) -> None:
        app.include_router(router(cache(self._served)))

    async def init_state(self, engine_client: Any, state: Any, args: Any) -> None:
        self._engine = engine_client
        self._template = load_chat_template(args.chat_template)

    def _served(self) -> Served:
        config = self._engine.vllm_config
        model = config.model_config
        if not {_PROCESSOR, Rows} & set(model.logits_processors or ()):
            raise BanisterError(f"start vLLM with --logits-processors {_PROCESSOR}")
        tokenizer, vocabulary = tokenizer_of(config), read_vocabulary(config)
        name, longest = model.served_model_name, model.max_model_len - 1
        return Served(name, tokenizer, vocabulary, longest, self._write, self._template)

    async def _write(self, prompt: list[int], assignment: Assignment) -> AsyncGenerator[str]:
        parameters = SamplingParams(
            temperature=0,
            max_tokens=assignment.run.length,
            detokenize=False,
            output_kind=RequestOutputKind.DELTA,
            extra_args={ARGUMENT: assignment.model_dump_json()},
        )
        key, written, sent = assignment.key, 0, 0
        lines = self._lines[key] = []
        outputs = self._engine.generate(tokens_input(prompt), parameters, f"banister-{key}")
        try:
            async with aclosing(outputs):
                async for output in outputs:
                    written += len(output.outputs[0].token_ids)
                    async with self._fetching:
                        if len(lines) < written:
                            await asyncio.shield(self._fetch())
                    for line in lines[sent:]:
                        sent += 1
                        yield line
        finally:
            del self._lines[key]
            self._ended.append(key)

    async def _fetch(self) -> None:
        """One call brings the new lines of every run. Several ranks may have the same ones."""
        known, ended = {key: len(lines) for key, lines in self._lines.items()}, self._ended
        self._ended = []
        # The client's own collective_rpc keeps only the first of several data-parallel engines.
        engines = await self._engine.engine_core.call_utility_all_async(
            "collective_rpc", TAKE_LINES, None, (known, ended), None
        )
        for found in (worker for workers in engines for worker in workers):
            for key, new in found.items():
                if (lines := self._lines.get(key)) is not None:
                    lines += new[len(lines) - known[key] :]
