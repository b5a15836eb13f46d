"""The columns that a job adds to the user's own, and an answer's cells in them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from banister.app.batch.answers import Answer
from banister.app.batch.cells import Cell, Cells, Json, cell_of, members, object_text
from banister.app.batch.job import Job
from banister.compiling.sources import Source

_WHOLE = ""


class _Value(NamedTuple):
    """The whole answer or one of its fields, and the columns for it."""

    pointer: str
    column: str
    confidence: str | None


class Columns:
    """They follow from the job alone, so that the header can be written before any answer."""

    def __init__(self, job: Job, own: Sequence[str]) -> None:
        self.own = list(own)
        self.added: dict[str, set[str]] = {}
        """Each column's name, and the JSON types that it is declared to hold."""
        self._taken = {name.casefold() for name in own}
        source = job.source
        schema = json.loads(source.text) if source and source.notation == "schema" else None
        self._is_json = schema is not None or source == Source("language", "json")
        self._fields = {
            name: self._add_value(name, "/" + name.replace("~", "~0").replace("/", "~1"), types)
            for name, types in _fields_of(schema).items()
        }
        if self._fields:
            self._whole = _Value(_WHOLE, self._add("answer"), None)
        else:
            self._whole = self._add_value("answer", _WHOLE, _types_of(schema, schema))
        extras = {"probabilities": job.rank, "reasoning": job.keywords.get("reasoning")}
        self._extras = {name: self._add(name) for name, wanted in extras.items() if wanted}
        self.cut, self.error, self.key = map(self._add, ("cut", "error", "key"))

    def _add_value(self, name: str, pointer: str, types: set[str]) -> _Value:
        column = self._add(name, types)
        return _Value(pointer, column, self._add(f"{column}_confidence", {"number"}))

    def _add(self, name: str, types: set[str] | None = None) -> str:
        """The user's names come first. Databases do not tell names apart by their case."""
        while not name or name.casefold() in self._taken:
            name = f"answer_{name}"
        self._taken.add(name.casefold())
        self.added[name] = types or set()
        return name

    def cells(self, answer: Answer, key: str) -> Cells:
        cells: Cells = dict.fromkeys(self.added)
        cells[self.key], cells[self.error] = key, answer.get("error")
        if "error" in answer:
            return cells
        whole = cells[self._whole.column] = self._whole_of(answer)
        found = members(whole) if isinstance(whole, Json) else {}
        cut = answer.get("cut", [])
        lost = []
        for name, field in self._fields.items():
            if any(_is_within(pointer, field.pointer) for pointer in cut):
                lost.append(field.column)
            elif name in found:
                cells[field.column] = found[name]
                cells[str(field.confidence)] = _confidence(answer, field.pointer)
        if answer.get("shortened"):
            cells[self.cut] = ", ".join(lost or [self._whole.column])
        elif self._whole.confidence:
            cells[self._whole.confidence] = _confidence(answer, _WHOLE)
        for name, column in self._extras.items():
            extra = answer.get(name)
            cells[column] = Json(object_text(extra)) if isinstance(extra, dict) else extra
        return cells

    def _whole_of(self, answer: Answer) -> Cell:
        text: str = answer["text"]
        if self._is_json or "value" in answer:
            with suppress(ValueError, RecursionError):  # The row had a constraint of its own.
                json.loads(text, parse_int=str)
                return cell_of(text)
        return text


def _is_within(pointer: str, outer: str) -> bool:
    return f"{pointer}/".startswith(f"{outer}/")


def _confidence(answer: Answer, pointer: str) -> Cell:
    """That of an array or an object is that of its least certain part."""
    if "probabilities" in answer:
        shares = [answer["probabilities"][answer["text"]]]
    else:
        shares = [p for at, p in answer.get("confidence", {}).items() if _is_within(at, pointer)]
    return Json(round(min(shares), 4)) if shares else None


def _fields_of(schema: Any) -> dict[str, set[str]]:
    """The keys that the schema declares for the whole answer, with their types."""
    fields: dict[str, set[str]] = {}
    for part in _parts(schema, schema, set()):
        for name, field in (part.get("properties") or {}).items():
            fields.setdefault(name, set()).update(_types_of(schema, field))
    return fields


def _types_of(root: Any, schema: Any) -> set[str]:
    types = set()
    for part in _parts(root, schema, set()):
        named = part.get("type", [])
        for name in [named] if isinstance(named, str) else named:
            is_texts = name == "array" and part.get("items") == {"type": "string"}
            types.add("strings" if is_texts else name)
    return types - {"null", "array"}


def _parts(root: Any, schema: Any, seen: set[int]) -> Iterator[dict[str, Any]]:
    """`schema` and the others that may apply to the same value."""
    if not isinstance(schema, dict) or id(schema) in seen:
        return
    seen.add(id(schema))
    yield schema
    others = [each for word in ("allOf", "anyOf", "oneOf") for each in schema.get(word) or ()]
    if isinstance(reference := schema.get("$ref"), str):
        with suppress(Unresolvable):
            resolver = Registry().resolver_with_root(DRAFT202012.create_resource(root))
            others.insert(0, resolver.lookup(reference).contents)
    for other in *others, schema.get("then"), schema.get("else"):
        yield from _parts(root, other, seen)
