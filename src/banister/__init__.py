"""Always-valid output from language models, without bending what the model meant.

All that a user needs is imported from here. docs/internals/architecture.md maps the packages below.
"""

import importlib
from typing import TYPE_CHECKING, Any

from banister.backends.conformance import check_backend
from banister.backends.loading import load
from banister.deadlines import Deadline
from banister.decoding.causal.backend import Backend, Contexts, Query
from banister.decoding.causal.infill.editing import Editing
from banister.decoding.causal.rows import DenseRow, Listing, Row
from banister.decoding.chat.tools import Tool
from banister.decoding.constraint import Constraint, Rule, all_of
from banister.decoding.diffusion.denoiser import Conventions, Denoiser, MaskedInput
from banister.decoding.diffusion.events import Snapshot
from banister.decoding.diffusion.logits import SlotLogits
from banister.decoding.model import Model, Stream
from banister.decoding.options import BadArgument
from banister.decoding.result import (
    Added,
    Called,
    Done,
    Event,
    Result,
    Settled,
    TokenLogprob,
    ToolCall,
    Withdrawn,
)
from banister.decoding.sampling import Sampling
from banister.decoding.tokenizer import Tokenizer
from banister.engine.canvas.canvas import Canvas
from banister.engine.infiller import Infiller
from banister.engine.masks.token_sets import TokenSet
from banister.engine.matcher import Matcher, fill_masks
from banister.engine.vocabulary import Vocabulary
from banister.errors import (
    BanisterError,
    Cancelled,
    CutShort,
    GrammarError,
    LimitExceeded,
    Unavailable,
    Unsatisfiable,
)
from banister.extras import require_extra
from banister.grammar import limits
from banister.grammar.grammar import Grammar

if TYPE_CHECKING:
    from banister import code as code
    from banister.app.canvas_view import CanvasView as CanvasView
    from banister.app.server.application import create_app as create_app
    from banister.app.server.settings import Settings as Settings
    from banister.integrations.transformers.custom_generate import (
        custom_generate as custom_generate,
    )
    from banister.integrations.transformers.logits_processor import (
        LogitsProcessor as LogitsProcessor,
    )

__all__ = [
    "Added",
    "Backend",
    "BadArgument",
    "BanisterError",
    "Called",
    "Cancelled",
    "Canvas",
    "Constraint",
    "Contexts",
    "Conventions",
    "CutShort",
    "Deadline",
    "Denoiser",
    "DenseRow",
    "Done",
    "Editing",
    "Event",
    "Grammar",
    "GrammarError",
    "Infiller",
    "LimitExceeded",
    "Listing",
    "MaskedInput",
    "Matcher",
    "Model",
    "Query",
    "Result",
    "Row",
    "Rule",
    "Sampling",
    "Settled",
    "SlotLogits",
    "Snapshot",
    "Stream",
    "TokenLogprob",
    "TokenSet",
    "Tokenizer",
    "Tool",
    "ToolCall",
    "Unavailable",
    "Unsatisfiable",
    "Vocabulary",
    "Withdrawn",
    "all_of",
    "check_backend",
    "fill_masks",
    "limits",
    "load",
]

# Each name's module and extra. They load on first use, so that importing Banister needs no extra.
_LAZY = {
    "CanvasView": ("app.canvas_view", None),
    "LogitsProcessor": ("integrations.transformers.logits_processor", "transformers"),
    "Settings": ("app.server.settings", None),
    "create_app": ("app.server.application", "serve"),
    "custom_generate": ("integrations.transformers.custom_generate", "transformers"),
}


def __getattr__(name: str) -> Any:
    if name == "code":
        return importlib.import_module("banister.code")
    if name not in _LAZY:
        raise AttributeError(f"module 'banister' has no attribute {name!r}")
    module, extra = _LAZY[name]
    if extra:
        require_extra(extra)
    return getattr(importlib.import_module(f"banister.{module}"), name)
