"""SGLang's grammar back end: masks for its structured outputs, and guides for Banister's runs."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any, ClassVar

import torch
from sglang.srt.constrained.base_grammar_backend import (
    BaseGrammarBackend,
    BaseGrammarObject,
    InvalidGrammarObject,
)
from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarBackend
from sglang.srt.constrained.torch_ops.token_filter_torch_ops import set_token_filter_torch
from sglang.srt.managers.schedule_batch import FINISH_ABORT
from sglang.srt.parser.reasoning_parser import ReasoningParser
from sglang.srt.runtime_context import get_serving
from sglang.srt.utils import is_pin_memory_available

from banister.errors import BanisterError
from banister.grammar.grammar import Grammar
from banister.integrations.hosts.constraints import Constraints, vocabulary_of
from banister.integrations.hosts.follower import Follower
from banister.integrations.hosts.guide import Guide


def create_backend(server_args: Any, tokenizer: Any, vocab_size: int, ends: Any) -> Any:
    serving = get_serving()
    compact = serving.constrained_json_disable_any_whitespace
    blanks = 0 if compact else serving.constrained_json_max_whitespace_cnt
    backend = Backend(Constraints(vocabulary_of(tokenizer, sorted(ends or ())), blanks))
    if not serving.reasoning_parser:
        return backend
    # SGLang wraps only its own back ends in this.
    parser = ReasoningParser(serving.reasoning_parser, stream_reasoning=False, tokenizer=tokenizer)
    return ReasonerGrammarBackend(backend, parser, tokenizer, serving.enable_strict_thinking)


class _Masks:
    """SGLang asks any one grammar of a batch to make and apply the masks of all."""

    guided: ClassVar[list[tuple[int, Guide, list[int]]]] = []
    """The rows of the present batch that a guide picks for, and what each has written."""

    @staticmethod
    def allocate_vocab_mask(vocab_size: int, batch_size: int, device: Any) -> torch.Tensor:
        _Masks.guided.clear()
        shape, pinned = (batch_size, (vocab_size + 31) // 32), is_pin_memory_available()
        return torch.full(shape, -1, dtype=torch.int32, pin_memory=pinned)

    @staticmethod
    def move_vocab_mask(vocab_mask: torch.Tensor, device: Any) -> torch.Tensor:
        return vocab_mask.to(device, non_blocking=True)

    @staticmethod
    def apply_vocab_mask(logits: torch.Tensor, vocab_mask: torch.Tensor) -> None:
        bits = 1 << torch.arange(8, dtype=torch.uint8, device=logits.device)
        refused = (vocab_mask.view(torch.uint8)[..., None] & bits).flatten(1) == 0
        logits[: len(refused)].masked_fill_(refused[:, : logits.shape[1]], -torch.inf)
        for row, guide, written in _Masks.guided:
            # Among drafts a parent comes before its children, and only the guide's path counts.
            if guide.tokens[: len(written)] == written:
                token = guide.pick(len(written), logits[row].float().cpu().numpy())
                logits[row] = -torch.inf
                logits[row, token] = 0
        _Masks.guided.clear()


class Backend(_Masks, BaseGrammarBackend):
    is_support_token_filter = True
    set_token_filter = staticmethod(set_token_filter_torch)

    def __init__(self, constraints: Constraints) -> None:
        super().__init__()
        self.constraints = constraints

    def dispatch_json(self, key_string: str) -> Any:
        return self._grammar("schema", "true" if key_string == "$$ANY$$" else key_string)

    def dispatch_regex(self, key_string: str) -> Any:
        return self._grammar("regex", key_string)

    def dispatch_ebnf(self, key_string: str) -> Any:
        return self._grammar("grammar", key_string)

    def dispatch_structural_tag(self, key_string: str) -> Any:
        return self._grammar("structural_tag", key_string)

    def _grammar(self, notation: str, text: str) -> Any:
        try:
            return Masker(self.constraints.grammar(notation, text))
        except BanisterError as error:
            return InvalidGrammarObject(str(error))


class Masker(_Masks, BaseGrammarObject):
    """It follows a text once `admission` has told it of its request."""

    follower: Follower
    fail: Callable[[str], None]

    def __init__(self, compiled: Grammar) -> None:
        super().__init__()
        self.compiled = compiled

    def copy(self) -> "Masker":
        return Masker(self.compiled)

    def accept_token(self, token: int) -> None:
        self.current_token = token
        if not self.follower.accept(token):
            raise ValueError(f"the constraint refuses the token {token}")

    def rollback(self, k: int) -> None:
        self.follower.rollback(k)

    def is_terminated(self) -> bool:
        return self.follower.ended

    def fill_vocab_mask(self, vocab_mask: torch.Tensor, idx: int) -> None:
        self.follower.fill(vocab_mask[idx].numpy())

    @property
    def finished(self) -> bool:
        return bool(self._finished)

    @finished.setter
    def finished(self, finished: bool) -> None:
        """Only now is it sure that the tokens were no drafts, for which raising ends the engine."""
        self._finished = finished
        if finished and (problem := self.follower.problem):
            self.fail(problem)


class Guided(_Masks, BaseGrammarObject):
    def __init__(self, guide: Guide) -> None:
        super().__init__()
        self._guide = guide
        self._written: list[int] = []

    def accept_token(self, token: int) -> None:
        self.current_token = token
        self._written.append(token)

    def rollback(self, k: int) -> None:
        del self._written[len(self._written) - k :]

    def fill_vocab_mask(self, vocab_mask: torch.Tensor, idx: int) -> None:
        # With drafts, the mask is this request's slice of the batch's.
        row = idx + int(vocab_mask.storage_offset()) // vocab_mask.shape[1]
        self.guided.append((row, self._guide, self._written.copy()))


def abort(problem: str) -> Any:
    return FINISH_ABORT(problem, HTTPStatus.BAD_REQUEST, "BadRequestError")
