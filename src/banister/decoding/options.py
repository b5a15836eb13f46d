"""The keywords that every model's calls take."""

import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from banister.errors import BanisterError

_MOST_BIAS = 1000
_MOST_LOGPROBS = 1000
_SWITCHES = (
    "allow_cut",
    "keep_guesses",
    "ordered",
    "extra_keys",
    "reasoning",
    "parallel_tool_calls",
    "continue_final_message",
)
# What Banister gives a template itself, and what transformers would take as its own arguments.
_NOT_FOR_TEMPLATES = re.compile(
    "self|messages|conversation|tools|chat_template|add_generation_prompt|continue_final_message"
    "|tokenize|tokenizer_kwargs|padding|truncation|max_length|return_.*"
)


class BadArgument(BanisterError, ValueError):
    """A prompt, constraint or option is not of a kind or size that the call takes."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each kind of model extends these with its own, and names its `METHODS`."""

    METHODS: ClassVar[tuple[str, ...]] = ()

    max_tokens: int | None = None
    token_limit: int | None = None
    """A cap on the default budget, for a call that gives no `max_tokens`."""
    temperature: float = 0.0
    top_k: int | None = None
    top_p: float = 1.0
    min_p: float = 0.0
    logit_bias: Mapping[int, float] | None = None
    frequency_penalty: float = 0.0
    presence_penalty: float = 0.0
    repetition_penalty: float = 1.0
    min_tokens: int = 0
    stop: str | Sequence[str] = ()
    logprobs: int | None = None
    """How many of the likeliest tokens to report beside each one that was written."""
    seed: int | None = None
    method: str | None = None
    max_passes: int | None = None
    timeout: float | None = None
    check: Callable[[str], object] | None = None
    prefix: str = ""
    raw: bool = False
    show_schema: bool = True
    end_tokens: Sequence[int] = ()
    allow_cut: bool = False
    keep_guesses: bool = False
    ordered: bool | None = None
    extra_keys: bool | None = None
    max_blanks: int | str | None = None
    tools: Sequence[Any] = ()
    tool_choice: str | Mapping[str, Any] = "auto"
    parallel_tool_calls: bool = True
    reasoning: bool | None = None
    reasoning_effort: str | None = None
    reasoning_start: str | None = None
    reasoning_end: str | None = None
    max_reasoning_tokens: int | None = None
    template_keywords: Mapping[str, Any] | None = None
    continue_final_message: bool = False

    @classmethod
    def read(cls, keywords: Mapping[str, Any]) -> Self:
        """The options that `keywords` name. None stands for the default."""
        known = [option.name for option in fields(cls)]
        given = {name: value for name, value in keywords.items() if value is not None}
        if unknown := sorted(given.keys() - known):
            raise BadArgument(
                f"this model has no option {unknown[0]!r}; it takes {', '.join(known)}"
            )
        return cls(**given)

    def __post_init__(self) -> None:
        self.require_count("max_tokens", least=0)
        self.require_count("token_limit", least=1)
        self.require_count("top_k", least=1)
        self.require_count("seed", least=-(2**63))
        self.require_count("max_passes", least=1)
        self.require_number("temperature", least=0)
        self.require_number("timeout", least=0)
        self.require_number("top_p", least=0, most=1)
        self._check_controls()
        self._check_chat()
        if self.method is not None and self.method not in self.METHODS:
            raise BadArgument(
                f"method must be one of {', '.join(self.METHODS)}, not {self.method!r}"
            )
        if self.check is not None and not callable(self.check):
            raise BadArgument("check must be a function of the finished text")
        require_plain("check", self.check)
        for name in _SWITCHES:
            if getattr(self, name) not in (None, True, False):
                raise BadArgument(f"{name} must be True or False, not {getattr(self, name)!r}")
        if self.max_blanks not in ("natural", "any"):
            self.require_count("max_blanks", least=0)
        require_text("prefix", self.prefix)

    def _check_controls(self) -> None:
        self.require_number("min_p", least=0, most=1)
        self.require_number("frequency_penalty", least=-_MOST_BIAS, most=_MOST_BIAS)
        self.require_number("presence_penalty", least=-_MOST_BIAS, most=_MOST_BIAS)
        self.require_number("repetition_penalty", least=1 / _MOST_BIAS, most=_MOST_BIAS)
        self.require_count("min_tokens", least=0)
        self.require_count("logprobs", least=0)
        if (self.logprobs or 0) > _MOST_LOGPROBS:
            raise BadArgument(f"logprobs must be at most {_MOST_LOGPROBS}, not {self.logprobs}")
        if not isinstance(self.logit_bias, Mapping | None):
            raise BadArgument("logit_bias must map token ids to numbers")
        for bias in (self.logit_bias or {}).values():
            if not (isinstance(bias, Real) and float(bias) <= _MOST_BIAS):
                raise BadArgument(
                    f"each logit_bias must be a number up to {_MOST_BIAS}, not {bias!r}"
                )
        if not isinstance(self.stop, Sequence):
            raise BadArgument("stop must be a text, or a list of texts")
        if self.stops and self.min_tokens:
            raise BadArgument("min_tokens cannot go with stop")
        if self.max_tokens is not None and self.min_tokens > self.max_tokens:
            raise BadArgument(f"min_tokens is more than max_tokens={self.max_tokens}")

    def _check_chat(self) -> None:
        self.require_count("max_reasoning_tokens", least=0)
        for name in "reasoning_effort", "reasoning_start", "reasoning_end":
            if (text := getattr(self, name)) is not None:
                require_text(name, text)
                if not text.strip():
                    raise BadArgument(f"{name} cannot be empty")
        if not isinstance(self.template_keywords, Mapping | None):
            raise BadArgument("template_keywords must map the template's variables to values")
        for name in self.template_keywords or ():
            if not isinstance(name, str) or _NOT_FOR_TEMPLATES.fullmatch(name):
                raise BadArgument(f"template_keywords cannot set {name!r}")

    @cached_property
    def stops(self) -> list[bytes]:
        """The stop strings that are not empty."""
        texts = [self.stop] if isinstance(self.stop, str) else self.stop
        for text in texts:
            require_text("each stop string", text)
        return [text.encode() for text in texts if text]

    @cached_property
    def biases(self) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """The tokens of `logit_bias`, and what is added to the logit of each."""
        biases = self.logit_bias or {}
        return np.array(list(biases), np.intp), np.array(list(biases.values()), np.float64)

    def require_tokens(self, size: int) -> None:
        """Raises if an option names a token that a vocabulary of `size` lacks."""
        for name, tokens in ("end", self.end_tokens), ("logit_bias's", self.logit_bias or ()):
            for token in tokens:
                if not (isinstance(token, Integral) and 0 <= int(token) < size):
                    raise BadArgument(f"{name} token {token!r} is not one of the model's tokens")

    def budget(self, default: int) -> int:
        """`max_tokens`, or else `default` within `token_limit`."""
        return (
            min(default, self.token_limit or default)
            if self.max_tokens is None
            else self.max_tokens
        )

    def require_count(self, name: str, least: int) -> None:
        value = getattr(self, name)
        if value is not None and not (isinstance(value, Integral) and int(value) >= least):
            raise BadArgument(f"{name} must be a whole number from {least} up, not {value!r}")

    def require_number(self, name: str, least: float, most: float = math.inf) -> None:
        value = getattr(self, name)
        if value is None:
            return
        if not (isinstance(value, Real) and math.isfinite(value) and least <= float(value) <= most):
            bounds = f"from {least} up" if most == math.inf else f"from {least} to {most}"
            raise BadArgument(f"{name} must be a number {bounds}, not {value!r}")


def require_plain(name: str, *functions: object) -> None:
    if any(map(inspect.iscoroutinefunction, functions)):
        raise BadArgument(f"{name} cannot be async: its verdict is needed while the model writes")


def require_text(name: str, value: object) -> None:
    if not isinstance(value, str):
        raise BadArgument(f"{name} must be text, not {type(value).__name__}")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise BadArgument(f"{name} holds a lone surrogate at character {error.start}") from None
