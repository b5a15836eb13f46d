"""Chat templates, in the dialect of Jinja that transformers defined for them.

A template comes with a model from a stranger, so it runs in Jinja's sandbox.
"""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from banister.decoding.options import BadArgument


def render(source: str, messages: Sequence[Mapping[str, Any]], keywords: Mapping[str, Any]) -> str:
    defaults = {"add_generation_prompt": True, "tools": None, "documents": None}
    try:
        return _compile(source).render({**defaults, **keywords, "messages": messages})
    except Exception as error:  # A template is a program, and may fail in any way.
        raise BadArgument(f"the model's chat template refuses the messages: {error}") from None


class _Generation(Extension):
    """`{% generation %}` marks the assistant's text for training, and adds nothing."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


@lru_cache(maxsize=8)
def _compile(source: str) -> Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    functions = {"raise_exception": _refuse, "strftime_now": _now}
    return environment.from_string(source, functions)


def _to_json(value: Any, ensure_ascii: bool = False, **layout: Any) -> str:
    """Jinja's own filter escapes for HTML and sorts the keys."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _now(layout: str) -> str:
    return datetime.now().strftime(layout)
