"""The plug-in for vLLM, which `VLLM_PLUGINS=banister` turns on.

vLLM calls `register` in each of its processes, whether it was asked for or not.
"""

import os

from banister.integrations.hosts.hooks import require_hooks

TESTED = "0.36.0"


def register() -> None:
    if "banister" not in os.environ.get("VLLM_PLUGINS", "").split(","):
        return
    require_hooks(
        "vllm",
        TESTED,
        "v1.structured_output.XgrammarBackend",
        "v1.structured_output.StructuredOutputManager._create_grammar",
        "v1.structured_output.backend_xgrammar.validate_xgrammar_grammar",
        "v1.worker.gpu.sample.logits_processor.interface.LogitsContext",
        "v1.engine.core_client.AsyncMPClient.call_utility_all_async",
        "inputs.tokens_input",
        "renderers.chat_utils.load_chat_template",
        "plugins.endpoint_plugins.interface.EndpointPlugin",
    )
    from banister.integrations.vllm import structured

    structured.install()
