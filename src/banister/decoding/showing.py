"""Shows a chat model the JSON Schema of its answer, in words and short types.

Small models copy a schema that is shown as JSON, since it looks like an answer.
"""

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

# What says nothing to the model, or is said by the type's own form.
_UNSHOWN = re.compile(
    r"\$.*|x-.*|id|title|description|definitions|discriminator|type|format|const|enum|properties"
    r"|required|additionalProperties|items|prefixItems|anyOf|oneOf|allOf|nullable"
)
_COMBINED = {"$ref", "allOf", "anyOf", "oneOf"}


def show_schema(schema: Any) -> list[str]:
    """The note for the prompt, unless the schema says nothing."""
    if not isinstance(schema, Mapping) or not schema:
        return []
    # Labels go unlisted, as with `from_choices`: a small model would copy the first.
    if (labels := _list(schema, "enum")) and all(isinstance(each, str) for each in labels):
        return _remarks(schema)
    names: dict[str, str] = {}
    if (
        schema.get("type", "object") == "object"
        and schema.get("properties")
        and not schema.keys() & _COMBINED
    ):
        lines = _keys(schema, names)
    else:
        lines = [f"Answer in JSON of this type: {_type(schema, names)}"]
    # Showing one definition may name further ones.
    for reference in (references := list(names)):
        if (target := _target(schema, reference)) is not None:
            lines.append(f"{names[reference]} = {_type(target, names)}")
            references += [each for each in names if each not in references]
    return ["\n".join(lines)]


def _keys(schema: Mapping[str, Any], names: dict[str, str]) -> list[str]:
    """An object's keys and, unless all are strings, a line for each: one with none gets skipped."""
    properties = schema["properties"]
    lines = [f"Answer in JSON with the keys {', '.join(map(str, properties))}."]
    lines += _remarks(schema)
    types = {key: _type(value, names) for key, value in properties.items()}
    if set(types.values()) != {"string"}:
        for key, shown in types.items():
            if re.fullmatch(r'"[^",\\]+"( \| "[^",\\]+")*', shown):
                shown = "one of: " + shown[1:-1].replace('" | "', ", ")
            else:
                shown = f"{'an' if shown[0] in 'aeio' else 'a'} {shown}"
            lines.append(f"{key} is {shown}")
    if properties.keys() - set(_list(schema, "required")):
        lines.append("Leave out keys that have no value.")
    return lines


def _type(schema: Any, names: dict[str, str]) -> str:
    if not isinstance(schema, Mapping):
        return "any" if schema else "never"
    parts = [_own_type(schema, names)]
    if isinstance(reference := schema.get("$ref"), str):
        parts.append(names.setdefault(reference, reference.rpartition("/")[2].strip("#") or "Root"))
    for keyword, joiner in ("anyOf", " | "), ("oneOf", " | "), ("allOf", " & "):
        parts.append(
            joiner.join(dict.fromkeys(_type(each, names) for each in _list(schema, keyword)))
        )
    text = " & ".join(filter(None, parts)) or "any"
    text += " | null" * (schema.get("nullable") is True)
    remarks = _remarks(schema)
    return f"{text} ({'; '.join(remarks)})" if remarks else text


def _remarks(schema: Mapping[str, Any]) -> list[str]:
    return [
        *map(str, filter(None, [schema.get("description")])),
        *(
            f"{keyword}: {_literal(value)}"
            for keyword, value in schema.items()
            if not _UNSHOWN.fullmatch(str(keyword)) and (keyword, value) != ("default", None)
        ),
    ]


def _own_type(schema: Mapping[str, Any], names: dict[str, str]) -> str:
    if listed := [schema["const"]] if "const" in schema else _list(schema, "enum"):
        return " | ".join(map(_literal, listed))
    implied = ["object"] if "properties" in schema else ["array"] * ("items" in schema)
    kinds = [schema["type"]] if isinstance(schema.get("type"), str) else _list(schema, "type")
    return " | ".join(_kind(str(kind), schema, names) for kind in kinds or implied)


def _kind(kind: str, schema: Mapping[str, Any], names: dict[str, str]) -> str:
    if kind == "object":
        required = _list(schema, "required")
        members = [
            f"{_literal(key)}{'?' * (key not in required)}: {_type(value, names)}"
            for key, value in (schema.get("properties") or {}).items()
        ]
        if isinstance(others := schema.get("additionalProperties"), Mapping):
            members.append(f"string: {_type(others, names)}")
        return "{" + ", ".join(members) + "}" if members else kind
    if kind == "array":
        items = [
            _type(each, names) for each in _list(schema, "prefixItems") or _list(schema, "items")
        ]
        if isinstance(others := schema.get("items"), Mapping):
            items += [_type(others, names), "..."]
        return "[" + ", ".join(items) + "]" if items else kind
    return str(schema.get("format", kind)) if kind == "string" else kind


def _target(schema: Any, reference: str) -> Any:
    """What a pointer into the schema's own definitions leads to."""
    steps = reference.split("/")
    for step in steps[1:]:
        schema = (
            schema.get(step.replace("~1", "/").replace("~0", "~"))
            if isinstance(schema, Mapping)
            else None
        )
    return schema if steps[0] == "#" and steps[1:] else None


def _list(schema: Mapping[str, Any], keyword: str) -> list[Any]:
    return value if isinstance(value := schema.get(keyword), list) else []


def _literal(value: Any) -> str:
    return json.dumps(_without_extensions(value), ensure_ascii=False, default=_plain)


def _plain(value: Any) -> float | str:
    return float(value) if isinstance(value, Decimal) else str(value)


def _without_extensions(value: Any) -> Any:
    """Such as the documents that fields must quote, which are for the prompt to give."""
    if isinstance(value, Mapping):
        return {k: _without_extensions(v) for k, v in value.items() if not str(k).startswith("x-")}
    return list(map(_without_extensions, value)) if isinstance(value, list) else value
