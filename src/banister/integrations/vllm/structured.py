"""vLLM's structured outputs by Banister. vLLM has no registry, so this takes XGrammar's place."""

from typing import Any

from vllm.v1 import structured_output
from vllm.v1.structured_output import backend_xgrammar
from vllm.v1.structured_output.backend_types import StructuredOutputBackend, StructuredOutputGrammar

from banister.integrations.hosts.constraints import Constraints
from banister.integrations.hosts.follower import Follower
from banister.integrations.vllm.model import read_vocabulary

_NOTATIONS = {
    "JSON": "schema",
    "JSON_OBJECT": "schema",
    "REGEX": "regex",
    "GRAMMAR": "grammar",
    "CHOICE": "choices",
    "STRUCTURAL_TAG": "structural_tag",
}


def install() -> None:
    manager = structured_output.StructuredOutputManager
    create = manager._create_grammar

    def create_with_budget(request: Any, backend: Any) -> Any:
        if isinstance(backend, Backend):
            return backend.grammar_for(request)
        return create(request, backend)

    manager._create_grammar = staticmethod(create_with_budget)
    structured_output.XgrammarBackend = Backend
    # This would run on the API server's event loop. The engine reports a bad constraint too.
    backend_xgrammar.validate_xgrammar_grammar = lambda sampling_params: None


class Backend(StructuredOutputBackend):
    def __init__(self, vllm_config: Any, tokenizer: Any, vocab_size: int) -> None:
        super().__init__(vllm_config, tokenizer, vocab_size)
        compact = vllm_config.structured_outputs_config.disable_any_whitespace
        self._constraints = Constraints(read_vocabulary(vllm_config), 0 if compact else None)

    def grammar_for(self, request: Any) -> "Masker":
        config = self.vllm_config
        most = min(
            request.max_tokens, config.model_config.max_model_len - request.num_prompt_tokens
        )

        def room() -> int:
            # Reasoning may end anywhere among the drafts of a step.
            spent = request.num_output_tokens
            return int(most - (spent and spent + config.num_spec_tokens_for_verification))

        kind, text = request.structured_output_request.structured_output_key
        return self._grammar(kind, text, room, request.sampling_params.all_stop_token_ids)

    def compile_grammar(
        self, request_type: Any, grammar_spec: str, stop_token_ids: Any = None
    ) -> Any:
        longest = self.vllm_config.model_config.max_model_len
        return self._grammar(request_type, grammar_spec, lambda: longest, stop_token_ids)

    def destroy(self) -> None:
        self._constraints.close()

    def _grammar(self, kind: Any, text: str, room: Any, stops: Any) -> "Masker":
        text = '{"type": "object"}' if kind.name == "JSON_OBJECT" else text
        grammar = self._constraints.grammar(_NOTATIONS[kind.name], text)
        return Masker(Follower(grammar, self._constraints.vocabulary, room, stops or ()))


class Masker(StructuredOutputGrammar):
    def __init__(self, follower: Follower) -> None:
        self._follower = follower

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        """False for a text that must not be given out, upon which vLLM fails the request."""
        if (count := self._accept(tokens)) < len(tokens):
            self._follower.rollback(count)
        return count == len(tokens)

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        self._follower.rollback(count := self._accept(tokens))
        return tokens[:count]

    def rollback(self, num_tokens: int) -> None:
        self._follower.rollback(num_tokens)

    def fill_bitmask(self, bitmask: Any, batch_index: int) -> None:
        self._follower.fill(bitmask[batch_index].numpy())

    def is_terminated(self) -> bool:
        return self._follower.ended

    def reset(self) -> None:
        self._follower.rollback(len(self._follower))

    def _accept(self, tokens: list[int]) -> int:
        follower = self._follower
        for count, token in enumerate(tokens):
            if not follower.accept(token):
                return count
            if follower.problem:
                follower.rollback(1)
                return count
        return len(tokens)
