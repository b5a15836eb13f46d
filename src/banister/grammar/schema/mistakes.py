"""Slips that JSON Schema would pass over in silence, and so drop a constraint.

The specification ignores a key that it does not know. A schema that names its draft asks for just
that, so it gets a warning where any other is refused.
"""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from enum import Enum, auto
from typing import Any, NamedTuple

from banister.grammar.schema.drafts import ANNOTATIONS, KEYWORDS, LATEST, TYPES
from banister.grammar.schema.scalars.formats import FORMATS

_LATEST = KEYWORDS[LATEST]
_BY_LOWER_CASE = {keyword.lower(): keyword for keyword in _LATEST}
_KNOWN_KEYS = _LATEST.keys() | ANNOTATIONS
# Under these keys, requests and tool definitions hold a schema, or a further wrapper.
_WRAPPING_KEYS = (
    *("schema", "json_schema", "jsonSchema", "response_format", "response_schema", "function"),
    *("parameters", "input_schema", "inputSchema", "guided_json", "json", "tools"),
)
_TYPE_NAMES = {*TYPES, "str", "int", "float", "bool", "list", "dict"}


class Stops(Enum):
    """What a slip stops with an error, where no draft is named. The rest goes on with a warning."""

    NOTHING = auto()
    WRITING = auto()
    EVERYTHING = auto()


class Slip(NamedTuple):
    key: str | None
    problem: str
    stops: Stops = Stops.EVERYTHING
    # The keywords that were plainly meant.
    remedy: Mapping[str, Any] | None = None


def suggestion(word: Any, known: Iterable[str], likeness: float = 0.6) -> str:
    """The words that end an error, if one of `known` is close to `word`."""
    names = {name.lower(): name for name in known}
    close = get_close_matches(word.lower(), names, 1, likeness) if isinstance(word, str) else []
    return f"; did you mean {names[close[0]]!r}?" if close else ""


def slips_in(schema: Mapping[Any, Any], is_root: bool) -> Iterator[Slip]:
    unknown = {
        key: value
        for key, value in schema.items()
        if key not in _KNOWN_KEYS and not str(key).startswith(("x-", "_"))
    }
    misspelled = [slip for key in unknown if (slip := _misspelling(schema, str(key), unknown[key]))]
    yield from misspelled
    keywords = schema.keys() & _LATEST.keys()
    if misspelled or keywords - {"type"}:
        return
    kind = schema.get("type", "object")
    inner = (key for key in _WRAPPING_KEYS if isinstance(unknown.get(key), dict | list | type))
    if is_root and (key := next(inner, None)):
        yield Slip(None, f"this wraps a schema; pass the schema itself, from under {key!r}")
    elif kind != "object":
        return
    elif unknown and all(map(_is_schema, unknown.values())):
        problem = f'{next(iter(unknown))!r} is no keyword; fields belong under "properties"'
        yield Slip(None, problem, Stops.NOTHING, {"type": "object", "properties": unknown})
    elif _lists_types(unknown or schema):
        problem = 'this is a dict of types; use a class, or {"type": "object", "properties": ...}'
        yield Slip(None, problem)
    elif is_root and not keywords and unknown:
        problem = "is no schema keyword, and there is none; for any JSON value, pass True"
        yield Slip(None, f"{next(iter(unknown))!r} {problem}")


def format_slip(name: str) -> Slip | None:
    meant = next((known for known in FORMATS if _is_near(name, known)), None)
    problem = f"the format {name!r} is unknown, and so not enforced; did you mean {meant!r}?"
    return Slip("format", problem, Stops.NOTHING) if meant else None


def _misspelling(schema: Mapping[Any, Any], key: str, value: Any) -> Slip | None:
    for lower, keyword in _BY_LOWER_CASE.items():
        if keyword not in schema and _is_near(key, lower) and _LATEST[keyword][1](value):
            problem = f"{key!r} is no keyword; did you mean {keyword!r}?"
            # Published schemas have keys in the wrong case, and data that relies on their silence.
            return Slip(key, problem, Stops.WRITING if key.lower() == lower else Stops.EVERYTHING)
    return None


def _is_near(written: str, known: str) -> bool:
    """Whether at most one letter is missing, extra, wrong or swapped, case and dashes aside."""
    left, right = (word.lower().replace("_", "").replace("-", "") for word in (written, known))
    if abs(len(left) - len(right)) > 1:
        return False
    while left and left[:1] == right[:1]:
        left, right = left[1:], right[1:]
    swapped = left[1::-1] + left[2:]
    return left[1:] in (right, right[1:]) or right[1:] == left or swapped == right


def _is_schema(value: Any) -> bool:
    return isinstance(value, dict) and any(
        key in _LATEST and _LATEST[key][1](part) for key, part in value.items()
    )


def _lists_types(schema: Mapping[Any, Any]) -> bool:
    """Whether a value is a Python type, or all of them name one."""
    values = [value for key, value in schema.items() if key != "type"]
    names = [isinstance(value, str) and value in _TYPE_NAMES for value in values]
    is_type = (callable(value) or hasattr(value, "__args__") for value in values)
    return any(is_type) or (bool(names) and all(names))
