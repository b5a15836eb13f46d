"""Always-valid output from language models, without bending what the model meant."""

import importlib
from typing import TYPE_CHECKING, Any

from banister.backends.transformers.loading import load
from banister.decoding.constraint import Constraint, all_of
from banister.decoding.model import Model
from banister.decoding.result import Result
from banister.engine.vocabulary import Vocabulary
from banister.errors import BanisterError, GrammarError, LimitExceeded, Unsatisfiable
from banister.grammar.grammar import Grammar

if TYPE_CHECKING:
    from banister import code as code
    from banister.integrations.transformers.custom_generate import (
        custom_generate as custom_generate,
    )
    from banister.integrations.transformers.logits_processor import (
        LogitsProcessor as LogitsProcessor,
    )

__all__ = [
    "BanisterError",
    "Constraint",
    "Grammar",
    "GrammarError",
    "LimitExceeded",
    "Model",
    "Result",
    "Unsatisfiable",
    "Vocabulary",
    "all_of",
    "load",
]

# Loaded on first use and left out of __all__, so that importing Banister never imports torch.
_NEEDING_TORCH = {
    "LogitsProcessor": "banister.integrations.transformers.logits_processor",
    "custom_generate": "banister.integrations.transformers.custom_generate",
}


def __getattr__(name: str) -> Any:
    if name == "code":
        return importlib.import_module("banister.code")
    if name in _NEEDING_TORCH:
        return getattr(importlib.import_module(_NEEDING_TORCH[name]), name)
    raise AttributeError(f"module 'banister' has no attribute {name!r}")
