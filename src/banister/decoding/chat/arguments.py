"""Reads arguments that a model wrote in a notation of its own. Each reader gives JSON, or None."""

import ast
import json
import re
from contextlib import suppress

from banister.grammar.grammar import Grammar

GEMMA_QUOTE = '<|"|>'
_GEMMA_KEY = re.compile(r"([{,])\s*([^{}\[\],:]+?)\s*:")
_PARAMETER = re.compile(r"\s*<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
_UNREADABLE = ValueError, SyntaxError, TypeError, RecursionError, MemoryError


def read_xml(text: str, grammar: Grammar) -> str | None:
    """Values have no quotes here, so only the schema says whether `7` is a string."""
    members, position = [], 0
    while found := _PARAMETER.match(text, position):
        key, position = _json(found[1]), found.end()
        value = _literal(found[2])
        if value is None or not grammar.completable([f"{{{key}: {value} ", ""]):
            value = _json(found[2])
        members.append(f"{key}: {value}")
    return None if text[position:].strip() else "{" + ", ".join(members) + "}"


def read_gemma(text: str, grammar: Grammar) -> str | None:
    """JSON after its first brace, with bare keys, and strings that have no escapes."""
    parts = ("{" + text).split(GEMMA_QUOTE)
    parts[1::2] = map(_json, parts[1::2])
    parts[::2] = (
        re.sub(r'\bNone\b(?!")', "null", _GEMMA_KEY.sub(r'\1"\2":', part)) for part in parts[::2]
    )
    with suppress(*_UNREADABLE):
        return _json(json.loads("".join(parts)))
    return None


def _literal(text: str) -> str | None:
    """The JSON of a value that is no string. Templates write `True` and `None` as Python does."""
    for read in json.loads, ast.literal_eval:
        with suppress(*_UNREADABLE):
            value = read(text.strip())
            return None if isinstance(value, str) else _json(value)
    return None


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)
