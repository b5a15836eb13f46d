"""What SGLang calls in each of its processes. The hooks do nothing for another back end."""

from typing import Any

from banister.integrations.hosts.hooks import require_hooks
from banister.integrations.sglang import NAME

TESTED = "0.5.23"
_MANAGER = "constrained.grammar_manager.GrammarManager"
_NEEDED = (
    f"{_MANAGER}.process_req_with_grammar",
    f"{_MANAGER}.get_ready_grammar_requests",
    "constrained.reasoner_grammar_backend.ReasonerGrammarBackend",
    "dllm.mixin.scheduler.SchedulerDllmMixin.get_new_batch_dllm",
    "managers.scheduler.Scheduler._add_request_to_queue",
    "runtime_context.get_serving",
)


def register() -> None:
    registries = (
        "constrained.base_grammar_backend.register_grammar_backend",
        "plugins.hook_registry",
    )
    require_hooks("sglang.srt", TESTED, *registries, "server_args.add_grammar_backend_choices")
    from sglang.srt.constrained.base_grammar_backend import register_grammar_backend
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType
    from sglang.srt.server_args import add_grammar_backend_choices

    add_grammar_backend_choices([NAME])
    register_grammar_backend(NAME, _backend)
    starting = "sglang.srt.managers.tokenizer_manager.TokenizerManager.__init__"
    HookRegistry.register(starting, _add_routes, HookType.AFTER)

    # Last, so that a release whose diffusion differs still has the rest.
    from sglang.srt.dllm.algorithm import algo_name_to_cls

    from banister.integrations.sglang.diffusion import Banister

    algo_name_to_cls[Banister.__name__] = Banister


def _backend(*arguments: Any) -> Any:
    """Runs in the scheduler, if asked for. SGLang would only log a hook that is missing."""
    require_hooks("sglang.srt", TESTED, *_NEEDED)
    from banister.integrations.sglang import admission, structured

    admission.install()
    return structured.create_backend(*arguments)


def _add_routes(_: None, manager: Any, *arguments: Any, **keywords: Any) -> None:
    if manager.config_value("grammar_backend") == NAME:
        from banister.integrations.sglang.endpoint import add_routes

        add_routes(manager)
