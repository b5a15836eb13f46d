"""`--dllm-algorithm Banister`: SGLang's LowConfidence, or under a constraint our decoder."""

import weakref
import zlib
from functools import lru_cache
from http import HTTPStatus
from typing import Any

import torch
from sglang.srt.constrained.base_grammar_backend import BaseGrammarObject
from sglang.srt.dllm.algorithm.low_confidence import LowConfidence
from sglang.srt.runtime_context import get_exec

from banister.deadlines import Deadline
from banister.decoding.diffusion.layout import TokenKinds
from banister.decoding.diffusion.options import DiffusionOptions
from banister.decoding.options import BadArgument
from banister.decoding.prompts import Prompter
from banister.engine.vocabulary import Vocabulary
from banister.grammar.grammar import Grammar
from banister.integrations.hosts.follower import STEP_TIMEOUT
from banister.integrations.sglang import NAME
from banister.integrations.sglang.blocks import BlockWriter

# Each step takes time in proportion to the canvas, and a request with no budget gets the context's.
_LONGEST_CANVAS = 4096


class _Writing(BaseGrammarObject):
    """A request's writer, which stands where its grammar did and lives as long."""

    def __init__(self, req: Any, writer: BlockWriter, size: int) -> None:
        super().__init__()
        self.req: Any = weakref.proxy(req)
        self.writer, self.size = writer, size


_writings: weakref.WeakValueDictionary[str, _Writing] = weakref.WeakValueDictionary()


def admit(req: Any, grammar: Grammar, vocabulary: Vocabulary, context: int) -> _Writing:
    config, asked = req.dllm_config, req.sampling_params
    if config.algorithm != Banister.__name__:
        raise BadArgument("a diffusion model takes constraints with --dllm-algorithm Banister")
    if req.require_reasoning:
        raise BadArgument("a diffusion model cannot reason before a constrained answer")
    room = context - context % config.block_size - len(req.origin_input_ids)
    asked.max_new_tokens = min(asked.max_new_tokens, room, _LONGEST_CANVAS)
    options = DiffusionOptions(
        max_tokens=asked.max_new_tokens,
        temperature=0 if asked.top_k == 1 else asked.temperature,
        top_k=asked.top_k if asked.top_k < len(vocabulary) else None,
        top_p=asked.top_p,
        min_p=asked.min_p,
        # Every rank must draw alike.
        seed=zlib.crc32(str(asked.sampling_seed or req.rid).encode()),
    )
    kinds, prompter = _tokens(grammar.vocabulary_for(vocabulary))
    threshold = config.algorithm_config.get("threshold", 0.95)
    writer = Deadline(STEP_TIMEOUT).run(BlockWriter, grammar, kinds, prompter, options, threshold)
    _writings[req.rid] = writing = _Writing(req, writer, kinds.width)
    return writing


@lru_cache(maxsize=8)
def _tokens(vocabulary: Vocabulary) -> tuple[TokenKinds, Prompter]:
    return TokenKinds(vocabulary, len(vocabulary)), Prompter(vocabulary)


class Banister(LowConfidence):
    @classmethod
    def validate_request(cls, req: Any) -> str | None:
        asked = req.sampling_params
        constraints = asked.json_schema, asked.regex, asked.ebnf, asked.structural_tag
        if constraints != (None,) * 4 and get_exec().kernel.grammar_backend != NAME:
            return f"constraints need --grammar-backend {NAME}"
        return None

    def max_steps(self, block_size: int) -> int:
        return BlockWriter.most_steps(block_size) + 1

    def step(self, forward_batch: Any, full_logits: torch.Tensor, states: list[Any]) -> list[bool]:
        blocks = forward_batch.input_ids.view(-1, self.block_size)
        logits, read = full_logits.view(len(blocks), self.block_size, -1), blocks.tolist()
        done: list[bool] = super().step(forward_batch, full_logits, states)
        for row, rid in enumerate(forward_batch.rids):
            if (writing := _writings.get(rid)) is not None:
                tokens = self._step(writing, read[row], logits[row])
                blocks[row] = torch.tensor(tokens)
                # The cache holds a block's final tokens only after a pass that read them.
                done[row] = done[row] and tokens == read[row]
        return done

    def _step(self, writing: _Writing, read: list[int], logits: torch.Tensor) -> list[int]:
        from sglang.srt.managers.schedule_batch import FINISH_ABORT

        from banister.backends.transformers.denoiser_networks import TensorLogits

        req, writer = writing.req, writing.writer
        first = req.dllm_block_offset - len(req.origin_input_ids)
        block = range(max(first, 0), max(first + self.block_size, 0))
        try:
            if req.to_finish is None and (masks := writer.masks(block)):
                rows = TensorLogits(logits[[at - first for at in masks]], writing.size)
                Deadline(STEP_TIMEOUT).run(writer.step, block, rows)
        except Exception as error:
            req.to_finish = FINISH_ABORT(str(error), HTTPStatus.BAD_REQUEST, "BadRequestError")
        mask = self.mask_id if req.to_finish is None else 0
        written = [mask if token is None else token for token in writer.tokens(block)]
        return read[: self.block_size - len(block)] + written
