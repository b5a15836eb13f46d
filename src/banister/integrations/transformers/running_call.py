"""The settings of the `generate` call that is running, read from the caller's stack.

transformers hands a logits processor only tokens and scores, and has no hook at the start of a
call. So a processor is told neither the call's length nor its end tokens, and the tokens cannot
show where a call begins: a new prompt may be the last output. Without these, a call with a smaller
budget than the processor's would return an invalid text. The one other way to learn them is to
patch `generate` for the whole process.
"""

import inspect
from typing import Any

import torch
import transformers

_GENERATE = inspect.unwrap(transformers.GenerationMixin.generate).__code__


def running_config() -> Any:
    """The outermost call's own copy of its settings, or None. Inner calls are a draft model's."""
    config, frame = None, inspect.currentframe()
    while frame is not None:
        if frame.f_code is _GENERATE:
            config = frame.f_locals["generation_config"]
        frame = frame.f_back
    return config


def stop_tokens_of(config: Any, size: int) -> list[int]:
    """Those of the first `size` tokens at which `generate` stops."""
    tokens = getattr(config, "eos_token_id", None)
    listed = [] if tokens is None else torch.as_tensor(tokens).flatten().tolist()
    return [token for token in listed if token < size]
