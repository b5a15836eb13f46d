"""The keys under which Pydantic takes the fields of a class."""

from collections.abc import Mapping
from typing import Any

from banister.grammar.schema.drafts import ALIASES_KEYWORD

Schema = dict[str, Any]
Path = list[str | int]


def paths_of(name: str, field: Mapping[str, Any], config: Mapping[str, Any]) -> list[Path]:
    """Where the field may stand, the preferred place first."""
    alias = field.get("validation_alias") if config.get("validate_by_alias", True) else None
    if alias is None:
        return [[name]]
    alias = [alias] if isinstance(alias, str) else alias
    paths: list[Path] = alias if isinstance(alias[0], list) else [alias]
    by_name = config.get("validate_by_name") or config.get("populate_by_name")
    return [*paths, [name]] if by_name else paths


def with_aliases(schema: Schema, fields: Mapping[str, list[Path]]) -> Schema:
    """`schema` with each field under all its plain keys, or at its path if it has no such key.

    Pydantic's own schema has a field under its first plain key, or else under its name.
    """
    keys = {name: [str(p[0]) for p in paths if len(p) == 1] for name, paths in fields.items()}
    taken = {names[0] for names in keys.values() if names}
    result: Schema = {**schema, "properties": {}, "required": []}
    for name, paths in fields.items():
        key, *others = keys[name] or [name]
        if key not in schema["properties"]:
            continue
        value, required = schema["properties"][key], key in schema.get("required", ())
        _put(result, [key] if keys[name] else paths[0], value, required)
        if others := [other for other in dict.fromkeys(others) if other not in taken]:
            taken.update(others)
            result.setdefault(ALIASES_KEYWORD, {})[key] = others
    return {keyword: value for keyword, value in result.items() if value != []}


def _put(container: Schema, path: Path, value: Schema, required: bool) -> None:
    step, *rest = path
    if isinstance(step, str):
        container.update(type="object")
        inner = container.setdefault("properties", {}).setdefault(step, {})
        if required and step not in container.setdefault("required", []):
            container["required"].append(step)
    else:
        length = step + 1 if step >= 0 else -step
        container.update(
            type="array", minItems=max(container.get("minItems", 0), length * required)
        )
        items = container.setdefault("prefixItems", [])
        items += [{} for _ in range(step + 1 - len(items))]
        # No keyword counts from the end, so such an item is left to Pydantic.
        inner = items[step] if step >= 0 else {}
    if rest:
        _put(inner, rest, value, required)
    else:
        inner.update(value)
