"""The keywords that every model's calls take."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, ClassVar, Self

from banister.errors import BanisterError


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
        if self.method is not None and self.method not in self.METHODS:
            raise BadArgument(
                f"method must be one of {', '.join(self.METHODS)}, not {self.method!r}"
            )
        if self.check is not None and not callable(self.check):
            raise BadArgument("check must be a function of the finished text")
        require_plain("check", self.check)
        for name in "allow_cut", "keep_guesses", "ordered", "extra_keys":
            if getattr(self, name) not in (None, True, False):
                raise BadArgument(f"{name} must be True or False, not {getattr(self, name)!r}")
        if self.max_blanks not in ("natural", "any"):
            self.require_count("max_blanks", least=0)
        require_text("prefix", self.prefix)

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
