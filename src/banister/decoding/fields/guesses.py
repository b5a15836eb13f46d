"""Leaves out the fields of an extracted record that the model only guessed.

A model writes a key before it finds that it has no value for it, and then makes one up. Such a
value has two marks: the model is unsure of it, and the input mentions neither it nor its key.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

from banister.decoding.fields.places import Span, spans
from banister.decoding.fields.words import stems
from banister.decoding.showing import show_schema

# From this confidence up, a value stands though the input words it in another way.
_SURE = 0.85
# A record counts as extracted if so many of its values, and this share of its words, are quoted.
_QUOTED_VALUES, _QUOTED_SHARE = 2, 0.25
_TRUTHS = ["true"], ["false"], ["yes"], ["no"]


def may_omit(schema: Any) -> bool:
    """Whether some key in the schema may be left out, or some value be null."""
    if isinstance(schema, Mapping):
        keys, required = schema.get("properties"), schema.get("required")
        if isinstance(keys, Mapping) and len(keys) > len(
            required if isinstance(required, list) else ()
        ):
            return True
        return schema.get("nullable") is True or any(map(may_omit, schema.values()))
    return any(map(may_omit, schema)) if isinstance(schema, list) else schema == "null"


class Source:
    """The words of the input: what follows the shown schema in a prompt, or else all of it."""

    def __init__(self, prompt: str, schema: Any) -> None:
        for note in show_schema(schema):
            prompt = prompt.rpartition(note)[2]
        self.stems = Counter(stems(prompt)) | Counter(stems(re.sub(r"(?<=\d),", "", prompt)))


def without_guesses(
    record: bytes, confidence: dict[str, float], source: Source, takes: Callable[[bytes], bool]
) -> tuple[bytes, dict[str, float]]:
    """A JSON object and its confidences, with each guess gone or else null, if `takes` agrees."""
    confidence = confidence.copy()
    for pointer in _guesses(record, confidence, source):
        for text in _without(record, pointer):
            if takes(text):
                record, confidence[pointer] = text, 1 - confidence[pointer]
                break
    return record, confidence


def _guesses(record: bytes, confidence: dict[str, float], source: Source) -> list[str]:
    values = {
        span.pointer: stems(str(value))
        for span in spans(record)
        if span.is_scalar
        and (value := json.loads(record[span.start : span.end], parse_int=str, parse_float=str))
        is not None
    }
    used: Counter[str] = Counter()
    quoted, guesses = [], []
    # A mention speaks for one value only: the one that the model is surest of.
    for pointer in sorted(values, key=lambda each: -confidence.get(each, 1)):
        words = values[pointer]
        found = [stem for stem in words if used[stem] < source.stems[stem]]
        if 2 * len(found) > len(words) and words not in _TRUTHS:
            used.update(found)
            quoted.append(len(found))
        elif confidence.get(pointer, 1) < _SURE and pointer.count("/") == 1:
            guesses += [pointer] * source.stems.keys().isdisjoint(stems(pointer))
    total = sum(map(len, values.values()))
    is_extracted = len(quoted) >= _QUOTED_VALUES and sum(quoted) >= _QUOTED_SHARE * total
    return guesses if is_extracted else []


def _without(record: bytes, pointer: str) -> tuple[bytes, bytes]:
    """The object without one of its members, and with null for its value."""
    members = [Span("", 1, 1, False), *(s for s in spans(record) if s.pointer.count("/") == 1)]
    before, member = next(pair for pair in pairwise(members) if pair[1].pointer == pointer)
    head, tail = record[: before.end], record[member.end :]
    # The first member has no comma before it, so the one after it goes.
    rest = re.sub(rb"\A\s*,", b"", tail) if before is members[0] else tail
    return head + rest, record[: member.start] + b"null" + tail
