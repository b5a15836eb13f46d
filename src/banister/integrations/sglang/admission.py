"""Gives each request's grammar what SGLang's interface does not: the request, with its budget."""

import weakref
from typing import Any

from sglang.srt.constrained.grammar_manager import GrammarManager
from sglang.srt.dllm.mixin.scheduler import SchedulerDllmMixin
from sglang.srt.runtime_context import get_spec

from banister.engine.vocabulary import Vocabulary
from banister.errors import BanisterError
from banister.integrations.hosts.follower import Follower
from banister.integrations.hosts.guide import Assignment, Guide
from banister.integrations.sglang import NAME, diffusion
from banister.integrations.sglang.structured import Guided, Masker, abort


def install() -> None:
    process = GrammarManager.process_req_with_grammar
    get_ready = GrammarManager.get_ready_grammar_requests
    get_batch = SchedulerDllmMixin.get_new_batch_dllm

    def process_and_admit(manager: Any, req: Any) -> bool:
        if not (waits := bool(process(manager, req))):
            _admit(manager, req)
        return waits

    def get_ready_and_admit(manager: Any) -> Any:
        for req in (ready := get_ready(manager)):
            _admit(manager, req)
        return ready

    def get_batch_with_grammars(scheduler: Any, *arguments: Any, **keywords: Any) -> Any:
        """For diffusion models, SGLang leaves a request that has a grammar waiting for ever."""
        if scheduler.grammar_manager.has_waiting_grammars():
            for req in scheduler.grammar_manager.get_ready_grammar_requests():
                scheduler._add_request_to_queue(req)
        return get_batch(scheduler, *arguments, **keywords)

    GrammarManager.process_req_with_grammar = process_and_admit
    GrammarManager.get_ready_grammar_requests = get_ready_and_admit
    SchedulerDllmMixin.get_new_batch_dllm = get_batch_with_grammars


def _admit(manager: Any, req: Any) -> None:
    # Reasoning wraps both.
    masker = getattr(req.grammar, "grammar", req.grammar)
    backend = getattr(manager.grammar_backend, "grammar_backend", manager.grammar_backend)
    vocabulary = backend.constraints.vocabulary
    try:
        if isinstance(masker, Masker) and req.is_dllm():
            context = manager.scheduler.model_config.context_len
            req.grammar = diffusion.admit(req, masker.compiled, vocabulary, context)
        elif isinstance(masker, Masker):
            _follow(weakref.proxy(req), masker, vocabulary)
        elif assigned := (req.sampling_params.custom_params or {}).get(NAME):
            guide = Guide(Assignment.model_validate_json(assigned), vocabulary)
            # SGLang sends one of these along with each token.
            req.grammar, req.customized_info = Guided(guide), {NAME: guide.lines}
    except Exception as error:
        known = isinstance(error, BanisterError)
        req.set_finish_with_abort(str(error) if known else f"{type(error).__name__}: {error}")


def _follow(req: Any, masker: Masker, vocabulary: Vocabulary) -> None:
    drafts = get_spec().speculative_num_draft_tokens or 0

    def room() -> int:
        # Reasoning may end anywhere among the drafts of a step.
        spent = len(req.output_ids)
        return int(req.sampling_params.max_new_tokens - (spent and spent + drafts))

    def fail(problem: str) -> None:
        req.finished_reason = abort(problem)

    stops = {*(req.sampling_params.stop_token_ids or ()), *(req.eos_token_ids or ())}
    masker.follower, masker.fail = Follower(masker.compiled, vocabulary, room, stops), fail
