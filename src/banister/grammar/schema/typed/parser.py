"""Reads JSON as a value of one type, or as the arguments of one function."""

import inspect
import pickle
import re
from functools import partial
from typing import Annotated, Any, get_origin

import cloudpickle  # type: ignore[import-untyped]
from pydantic import (
    GetPydanticSchema,
    PydanticUndefinedAnnotation,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
)

from banister.errors import GrammarError
from banister.grammar.lazy import lazy
from banister.grammar.schema.typed.schemas import GuidingSchemas

_CODE_KEYS = ("function", "default_factory", "discriminator", "missing")
_NOT_FOR_VALIDATION = ("serialization", "metadata", "default", "expected", "python_schema")


class TypedParser:
    def __init__(self, kind: Any) -> None:
        self.kind = kind
        self.is_function = inspect.isroutine(kind) or isinstance(kind, partial)

    def __reduce__(self) -> tuple[Any, ...]:
        # A class made in a function has no name to go by, and nor do Pydantic's constraints.
        try:
            return _unpickled, (pickle.dumps(self.kind),)
        except (pickle.PicklingError, AttributeError):
            return _unpickled, (cloudpickle.dumps(self.kind),)

    @lazy
    def adapter(self) -> TypeAdapter[Any]:
        kind: Any = self.kind
        if self.is_function:
            kind = Annotated[kind, GetPydanticSchema(_only_arguments)]
        return TypeAdapter(kind)

    @lazy
    def has_code(self) -> bool:
        """Whether reading a value may run code of the user's."""
        return _holds_code(self.adapter.core_schema)

    def schema(self) -> dict[str, Any]:
        kind = self.kind
        problem = f"expected a schema or a type that Pydantic understands, found {kind!r:.60}"
        if isinstance(kind, re.Pattern):
            raise GrammarError(f"{problem}; for a regex, use Grammar.from_regex", path="#")
        if kind is None or isinstance(kind, list | tuple | int | float):
            raise GrammarError(problem, path="#")
        if self.is_function and _is_predicate(kind):
            raise GrammarError(
                f"{kind!r:.60} looks like a predicate, but a function given as a constraint stands "
                "for its annotated arguments and is never called; to judge the finished text with "
                "it, pass it as check=",
                path="#",
            )
        try:
            return self.adapter.json_schema(schema_generator=GuidingSchemas)
        except (PydanticUserError, PydanticUndefinedAnnotation) as error:
            reason = error.message.splitlines()[0]
            if (
                callable(kind)
                and not isinstance(kind, type)
                and not (self.is_function or get_origin(kind))
            ):
                reason = "if it is a predicate, pass it as check="
            raise GrammarError(f"{problem}: {reason}", path="#") from None

    def __call__(self, text: str) -> Any:
        value = self.adapter.validate_json(text)
        if not self.is_function:
            return value
        positional, named = value
        return inspect.signature(self.kind).bind(*positional).arguments if positional else named

    def objection(self, text: str) -> str | None:
        """Pydantic makes one of a validator's ValueError or AssertionError, and lets others out."""
        try:
            self(text)
        except ValidationError as error:
            first = error.errors()[0]
            return f"at {'.'.join(['$', *map(str, first['loc'])])}: {first['msg']}"
        return None


def _unpickled(kind: bytes) -> TypedParser:
    return TypedParser(pickle.loads(kind))


def _only_arguments(function: Any, handler: Any) -> Any:
    """Pydantic would call the function with what it has read. Nothing is ever dumped."""
    return {**handler(function)["arguments_schema"], "serialization": {"type": "none"}}


def _is_predicate(function: Any) -> bool:
    """Whether it takes one text and says yes or no, or has no annotation to say otherwise."""
    plain = function.func if isinstance(function, partial) else function
    if not inspect.isfunction(getattr(plain, "__func__", plain)) or plain.__name__ == "<lambda>":
        return True
    signature = inspect.signature(function)
    needed = [each for each in signature.parameters.values() if each.default is each.empty]
    if len(needed) != 1:
        return False
    takes, gives = needed[0].annotation, signature.return_annotation
    return takes is signature.empty or (takes in (str, "str") and gives in (bool, "bool"))


def _holds_code(core: Any) -> bool:
    """Pydantic's own functions count too, since many wrap the user's, or import, or read files."""
    if isinstance(core, list | tuple):
        return any(map(_holds_code, core))
    if not isinstance(core, dict):
        return False
    if not isinstance(core.get("type"), str):
        return any(map(_holds_code, core.values()))
    return bool(core.get("post_init") or core.get("custom_init")) or any(
        not _is_harmless(part) if key in _CODE_KEYS and callable(part) else _holds_code(part)
        for key, part in core.items()
        if key not in _NOT_FOR_VALIDATION
    )


def _is_harmless(function: Any) -> bool:
    module = getattr(function, "__module__", None)
    return function in (list, dict, set) or module == "pydantic.networks"
