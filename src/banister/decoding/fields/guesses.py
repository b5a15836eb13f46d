"""Weighs the values of an extracted record against the input, and leaves out the guesses.

A model writes a key before it finds that it has no value for it, and then makes one up. Such a
value has two marks: the model is unsure of it, and the input mentions neither it nor its key.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from banister.decoding.fields.places import spans
from banister.decoding.fields.words import stems
from banister.decoding.showing import show_schema

# A value's odds rise by this factor if the input has it, and fall by it if the input is silent.
MENTION = 6
# From this confidence up, a value stays the likelier though the input is silent.
SURE = MENTION / (1 + MENTION)
# A record counts as extracted if so many of its values, and this share of its words, are quoted.
_QUOTED_VALUES, _QUOTED_SHARE = 2, 0.2
_TRUTHS = ["true"], ["false"], ["yes"], ["no"]
_THOUSANDS = re.compile(r"(?<=\d),")
_PADDING = re.compile(r"(?<=\d)(?:\.0+|(\.\d*[1-9])0+)\b")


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
    """The words of the input: what follows a prompt's schema and examples, if it has any."""

    def __init__(self, prompt: str, schema: Any) -> None:
        for note in show_schema(schema):
            prompt = prompt.rpartition(note)[2]
        keys = schema.get("properties") if isinstance(schema, Mapping) else None
        last = max((prompt.rfind(f'"{key}"') for key in keys or ()), default=-1)
        if last >= 0:
            prompt = prompt[prompt.find("}", last) + 1 :]
        self.stems = Counter(stems(prompt)) | Counter(stems(_unpadded(_THOUSANDS.sub("", prompt))))

    def add_spelling(self, words: str, spelling: str) -> None:
        """If the input has `words`, such as `3pm`, it also mentions `spelling`, such as `15:00`."""
        if all(stem in self.stems for stem in stems(words)):
            self.stems |= Counter(stems(_unpadded(spelling)))

    def has_spare(self, value: str, record: bytes) -> bool:
        """Whether the input has all of `value`, besides what the start of `record` has taken."""
        words = stems(_unpadded(value))
        taken = Counter(stem for own in _words_of_values(record).values() for stem in own)
        return bool(words) and all(taken[stem] < self.stems[stem] for stem in words)


def _unpadded(text: str) -> str:
    """Without the zeros that end a fraction."""
    return _PADDING.sub(r"\1", text)


def _words_of_values(record: bytes) -> dict[str, list[str]]:
    return {
        span.pointer: stems(_unpadded(str(value)))
        for span in spans(record)
        if span.is_scalar
        and (value := json.loads(record[span.start : span.end], parse_int=str, parse_float=str))
        is not None
    }


def weighed(record: bytes, confidence: dict[str, float], source: Source) -> dict[str, float]:
    """The model's `confidence` in the values of a JSON text, given what the input mentions."""
    factors = odds_factors(record, confidence, source)
    return confidence | {
        pointer: factors[pointer] * share / (factors[pointer] * share + 1 - share)
        for pointer, share in confidence.items()
        if pointer in factors
    }


def guesses_in(record: bytes, confidence: dict[str, float], source: Source) -> list[str]:
    """The pointers of the members of a JSON object that are guesses."""
    return [
        pointer
        for pointer, factor in odds_factors(record, confidence, source).items()
        if factor < 1 and confidence.get(pointer, 1) < SURE and pointer.count("/") == 1
    ]


def odds_factors(record: bytes, confidence: dict[str, float], source: Source) -> dict[str, float]:
    """None for a value of which only the key is mentioned, or in a text that is no extraction."""
    values = _words_of_values(record)
    used: Counter[tuple[str, str]] = Counter()
    quoted, factors = [], dict[str, float]()
    # Within an object or array, a mention speaks for one value: the one the model is surest of.
    for pointer in sorted(values, key=lambda each: -confidence.get(each, 1)):
        words, (parent, _, key) = values[pointer], pointer.rpartition("/")
        found = [(parent, stem) for stem in words if used[parent, stem] < source.stems[stem]]
        if 2 * len(found) > len(words) and words not in _TRUTHS:
            used.update(found)
            quoted.append(len(found))
            factors[pointer] = MENTION
        elif key.isdigit() or source.stems.keys().isdisjoint(stems(key)):
            factors[pointer] = 1 / MENTION
    total = sum(map(len, values.values()))
    is_extracted = len(quoted) >= _QUOTED_VALUES and sum(quoted) >= _QUOTED_SHARE * total
    return factors if is_extracted else {}


def without(data: bytes, pointers: Iterable[str], takes: Callable[[bytes], bool]) -> bytes:
    """A JSON text with each of some members gone, or else null, as far as `takes` agrees."""
    for pointer in pointers:
        data = next(filter(takes, _omissions(data, pointer)), data)
    return data


def _omissions(data: bytes, pointer: str) -> Iterator[bytes]:
    found, parent = list(spans(data)), pointer.rpartition("/")[0]
    members = [each for each in found if each.pointer and each.pointer.rpartition("/")[0] == parent]
    for index, member in enumerate(members):
        if member.pointer == pointer:
            tail = data[member.end :]
            if index:
                yield data[: members[index - 1].end] + tail
            else:  # The first member has no comma before it, so the one after it goes.
                start = next(each.start for each in found if each.pointer == parent)
                yield data[: start + 1] + re.sub(rb"\A\s*,", b"", tail)
            yield data[: member.start] + b"null" + tail
