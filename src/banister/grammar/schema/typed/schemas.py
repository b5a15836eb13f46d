"""The schema of a Python type, made to say what Pydantic takes.

Pydantic's own schema says too little in places, and a model cannot guess a rule from a plain
"string". Elsewhere it says too much, and would refuse a value that Pydantic itself writes.
"""

import enum
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from decimal import Decimal
from functools import reduce
from operator import or_
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from banister.grammar.schema.drafts import DIALECT_KEYWORD, IGNORED_KEYWORD, NUMBER_KEYWORD
from banister.grammar.schema.typed.aliases import paths_of, with_aliases

Schema = dict[str, Any]

_BOUNDS = GenerateJsonSchema.ValidationsMapping.numeric
_FLAG_LETTERS = {re.ASCII: "a", re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.X: "x"}


class GuidingSchemas(GenerateJsonSchema):
    # The core configuration of the class whose fields are being read.
    class_config: Schema

    def generate(self, schema: Any, mode: Any = "validation") -> Schema:
        self.class_config = {}
        return {DIALECT_KEYWORD: "pydantic", **super().generate(schema, mode)}

    def generate_inner(self, schema: Any) -> Schema:
        plain = super().generate_inner(schema)
        # A bound that follows a validator comes under Pydantic's name, and may be no number.
        for name, keyword in _BOUNDS.items():
            bounds = plain.pop(name, None), plain.pop(keyword, None)
            plain.update((keyword, each) for each in bounds if isinstance(each, int | float))
        return plain

    @contextmanager
    def _within(self, schema: Any) -> Iterator[None]:
        outer, self.class_config = self.class_config, schema.get("config", self.class_config)
        try:
            yield
        finally:
            self.class_config = outer

    def model_schema(self, schema: Any) -> Schema:
        with self._within(schema):
            return _closed(super().model_schema(schema))

    def dataclass_schema(self, schema: Any) -> Schema:
        with self._within(schema):
            return _closed(super().dataclass_schema(schema))

    def typed_dict_schema(self, schema: Any) -> Schema:
        with self._within(schema):
            return _closed(self._keyed(super().typed_dict_schema(schema), schema, schema["fields"]))

    def model_fields_schema(self, schema: Any) -> Schema:
        return self._keyed(super().model_fields_schema(schema), schema, schema["fields"])

    def dataclass_args_schema(self, schema: Any) -> Schema:
        fields = {field["name"]: field for field in schema["fields"]}
        return self._keyed(super().dataclass_args_schema(schema), schema, fields)

    def _keyed(self, plain: Schema, schema: Any, fields: Schema) -> Schema:
        config = self.class_config
        if any("validation_alias" in field for field in fields.values()):
            paths = {name: paths_of(name, field, config) for name, field in fields.items()}
            plain = with_aliases(plain, paths)
        # Pydantic writes computed fields, and passes over them when it reads.
        computed = [field["property_name"] for field in schema.get("computed_fields") or ()]
        if computed and config.get("extra_fields_behavior") != "forbid":
            plain[IGNORED_KEYWORD] = computed
        return plain

    def tagged_union_schema(self, schema: Any) -> Schema:
        # The tag picks the member, or a function does, and then a value may fit several.
        plain = super().tagged_union_schema(schema)
        plain["anyOf"] = plain.pop("oneOf")
        if "discriminator" in plain:
            # Pydantic needs the tag even where it has a default.
            plain["required"] = [plain["discriminator"]["propertyName"]]
        return plain

    def dict_schema(self, schema: Any) -> Schema:
        return self._with_keys(super().dict_schema(schema), schema)

    # Newer versions of Pydantic tell these from a dict.
    counter_schema = frozendict_schema = ordered_dict_schema = dict_schema

    def _with_keys(self, plain: Schema, schema: Any) -> Schema:
        plain.pop("propertyNames", None)
        for values in plain.pop("patternProperties", {}).values():
            plain["additionalProperties"] = values
        keys = self._as_key(self.generate_inner(schema.get("keys_schema", {"type": "any"})))
        return plain if keys in ({}, {"type": "string"}) else {**plain, "propertyNames": keys}

    def _as_key(self, plain: Schema) -> Schema:
        """The strings that stand for these values as keys."""
        if "$ref" in plain:
            return self._as_key(self.get_schema_from_definitions(plain["$ref"]) or {})
        if "anyOf" in plain:
            return {"anyOf": [self._as_key(each) for each in plain["anyOf"]]}
        match plain.get("type"):
            case "integer" | "number" if "enum" in plain:
                return {"enum": [str(key) for key in plain["enum"]]}
            case "integer" | "number":
                return {"type": "string", NUMBER_KEYWORD: plain}
            case "boolean":
                return {"enum": ["true", "false"]}
        return plain if plain.get("type") == "string" else {}

    def enum_schema(self, schema: Any) -> Schema:
        plain = super().enum_schema(schema)
        if issubclass(schema["cls"], enum.Flag):
            bits = reduce(or_, plain.pop("enum"), 0)
            plain.update(type="integer", minimum=0, maximum=bits)
        return plain

    def str_schema(self, schema: Any) -> Schema:
        plain, pattern = super().str_schema(schema), schema.get("pattern")
        engine = schema.get("regex_engine") or self.class_config.get("regex_engine")
        if isinstance(pattern, re.Pattern):
            flags = "".join(char for flag, char in _FLAG_LETTERS.items() if pattern.flags & flag)
            plain["pattern"] = f"(?{flags}){pattern.pattern}" if flags else pattern.pattern
        if isinstance(pattern, re.Pattern) or (pattern and engine == "python-re"):
            plain[DIALECT_KEYWORD] = "python"
        return plain

    def bytes_schema(self, schema: Any) -> Schema:
        """Its bounds count bytes, of which a character has up to four."""
        plain, encoding = super().bytes_schema(schema), self.class_config.get("val_json_bytes")
        if encoding in ("base64", "hex"):
            return {"type": "string", "format": "base64url" if encoding == "base64" else "hex"}
        if "minLength" in plain:
            plain["minLength"] = -(-plain["minLength"] // 4)
        return {**plain, "format": "binary"}

    def float_schema(self, schema: Any) -> Schema:
        plain = super().float_schema(schema)
        if self.class_config.get("ser_json_inf_nan") == "strings":
            return {"anyOf": [plain, {"enum": ["Infinity", "-Infinity", "NaN"]}]}
        return plain

    def decimal_schema(self, schema: Any) -> Schema:
        bounds = {_BOUNDS[name]: float(schema[name]) for name in _BOUNDS if name in schema}
        number: Schema = {"type": "number", **bounds}
        digits, places = schema.get("max_digits"), schema.get("decimal_places")
        if digits is not None:
            size = 10 ** max(digits - (places or 0), 0)
            number["exclusiveMaximum"] = min(size, number.get("exclusiveMaximum", size))
            number["exclusiveMinimum"] = max(-size, number.get("exclusiveMinimum", -size))
        if places is not None:
            number.setdefault("multipleOf", float(Decimal(1).scaleb(-places)))
        text: Schema = {"type": "string", "format": "decimal", NUMBER_KEYWORD: number}
        unusual = ["Infinity", "-Infinity", "NaN"] if schema.get("allow_inf_nan") else []
        return {"anyOf": [number, text, *([{"enum": unusual}] if unusual else [])]}

    def url_schema(self, schema: Any) -> Schema:
        return _with_schemes(super().url_schema(schema), schema)

    def multi_host_url_schema(self, schema: Any) -> Schema:
        return _with_schemes(super().multi_host_url_schema(schema), schema)

    def date_schema(self, schema: Any) -> Schema:
        plain, pattern = super().date_schema(schema), ""
        for bound, days in (("ge", 0), ("gt", 1), ("le", 0), ("lt", -1)):
            if isinstance(day := schema.get(bound), date):
                pattern += f"(?={_from(day + timedelta(days), upwards=bound[0] == 'g')})"
        return self._or_number({**plain, "pattern": f"^{pattern}"} if pattern else plain)

    def time_schema(self, schema: Any) -> Schema:
        return self._or_number(_zoned("time", schema))

    def datetime_schema(self, schema: Any) -> Schema:
        return self._or_number(_zoned("date-time", schema))

    def timedelta_schema(self, schema: Any) -> Schema:
        as_number = self.class_config.get("ser_json_timedelta") == "float"
        return self._or_number({"type": "string", "format": "duration"}, as_number)

    def _or_number(self, plain: Schema, as_number: bool = False) -> Schema:
        """Pydantic takes a count of seconds too, but only a class that writes one invites it."""
        if as_number or self.class_config.get("ser_json_temporal", "iso8601") != "iso8601":
            return {"anyOf": [plain, {"type": "number"}]}
        return plain

    def complex_schema(self, schema: Any) -> Schema:
        return {"type": "string", "format": "complex"}

    def uuid_schema(self, schema: Any) -> Schema:
        plain = super().uuid_schema(schema)
        if (version := schema.get("version")) is None:
            return plain
        groups = "x{8}-x{4}-Vx{3}-[89abAB]x{3}-x{12}".replace("V", str(version))
        return {**plain, "pattern": f"^{groups.replace('x', '[0-9a-fA-F]')}$"}


def _closed(schema: Schema) -> Schema:
    """A class has only its own fields, unless it allows extra ones in so many words."""
    return {"additionalProperties": False, **schema} if "properties" in schema else schema


def _zoned(name: str, schema: Any) -> Schema:
    zone = schema.get("tz_constraint")
    prefix = "" if zone is None else "local-" if zone == "naive" else "zoned-"
    return {"type": "string", "format": prefix + name}


def _with_schemes(plain: Schema, schema: Any) -> Schema:
    schemes = (re.sub("[+.]", r"[\g<0>]", each) for each in schema.get("allowed_schemes") or ())
    listed, host = "|".join(schemes), "//[^/?#]" if schema.get("host_required") else ""
    return {**plain, "pattern": f"^(?:{listed or '[^:]+'}):{host}"} if listed or host else plain


def _from(day: date, upwards: bool) -> str:
    """A pattern for the start of `day` and of each date on one side of it."""
    text = day.isoformat()
    options = [text]
    for index, digit in enumerate(text):
        if digit not in ("-", "9" if upwards else "0"):
            low, high = (int(digit) + 1, 9) if upwards else (0, int(digit) - 1)
            options.append(f"{text[:index]}[{low}-{high}]")
    return "|".join(options)
