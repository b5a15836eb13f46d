"""The schema of a Python type, made to say more of what Pydantic will check.

A rule left to Pydantic's validators is found only when the text is whole, and a model cannot guess
it from a plain "string".
"""

import re
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from banister.grammar.schema.scalars.formats import LOCAL_DATE_TIME

Schema = dict[str, Any]

_DIGITS = "(?:0|[1-9][0-9]*)"
_NUMBER = rf"-?{_DIGITS}(?:\.[0-9]+)?(?:[Ee][+-]?[0-9]{{1,3}})?"
# How a key that is no string is written.
_KEY_PATTERNS = {"integer": f"-?{_DIGITS}", "number": _NUMBER, "boolean": "true|false"}


class StrictSchemas(GenerateJsonSchema):
    def model_schema(self, schema: Any) -> Schema:
        return _closed(super().model_schema(schema))

    def dataclass_schema(self, schema: Any) -> Schema:
        return _closed(super().dataclass_schema(schema))

    def typed_dict_schema(self, schema: Any) -> Schema:
        return _closed(super().typed_dict_schema(schema))

    def tagged_union_schema(self, schema: Any) -> Schema:
        plain = super().tagged_union_schema(schema)
        if "discriminator" in plain:
            # Pydantic needs the tag even where it has a default.
            return {**plain, "required": [plain["discriminator"]["propertyName"]]}
        # A function picks the member, so a value may fit several.
        return {"anyOf" if keyword == "oneOf" else keyword: each for keyword, each in plain.items()}

    def dict_schema(self, schema: Any) -> Schema:
        plain = super().dict_schema(schema)
        if "patternProperties" in plain:
            return {**plain, "additionalProperties": False}
        keys = self.generate_inner(schema["keys_schema"]) if "keys_schema" in schema else {}
        if "$ref" in keys:
            keys = self.get_schema_from_definitions(keys["$ref"]) or {}
        kind = str(keys.get("type"))
        if kind == "integer" and "enum" in keys:
            return {**plain, "propertyNames": {"enum": [str(key) for key in keys["enum"]]}}
        if kind in _KEY_PATTERNS:
            return {**plain, "propertyNames": {"pattern": f"^(?:{_KEY_PATTERNS[kind]})$"}}
        return plain

    def decimal_schema(self, schema: Any) -> Schema:
        number = super().decimal_schema(schema)["anyOf"][0]
        digits, places = schema.get("max_digits"), schema.get("decimal_places")
        pattern = _NUMBER
        if places is not None:
            whole = _DIGITS
            number.setdefault("multipleOf", float(Decimal(1).scaleb(-places)))
            if digits is not None and digits >= places:
                room = digits - places
                whole = f"(?:0|[1-9][0-9]{{0,{room - 1}}})" if room else "0"
                ceiling = min(10**room, number.get("exclusiveMaximum", 10**room))
                floor = max(-(10**room), number.get("exclusiveMinimum", -(10**room)))
                number.update(exclusiveMinimum=floor, exclusiveMaximum=ceiling)
            pattern = rf"-?{whole}(?:\.(?=[0-9])[0-9]{{0,{places}}}0*)?"
        if any(schema.get(bound) is not None and schema[bound] >= 0 for bound in ("ge", "gt")):
            pattern = pattern.removeprefix("-?")
        return {"anyOf": [number, {"type": "string", "pattern": f"^{pattern}$"}]}

    def url_schema(self, schema: Any) -> Schema:
        plain = super().url_schema(schema)
        if not (schemes := schema.get("allowed_schemes")):
            return plain
        listed = "|".join(re.sub("[+.]", r"[\g<0>]", scheme) for scheme in schemes)
        host = "//[^/?#]" if schema.get("host_required") or "http" in schemes else ""
        return {**plain, "pattern": f"^(?:{listed}):{host}"}

    def date_schema(self, schema: Any) -> Schema:
        plain, pattern = super().date_schema(schema), ""
        for bound, days in (("ge", 0), ("gt", 1), ("le", 0), ("lt", -1)):
            if isinstance(day := schema.get(bound), date):
                pattern += f"(?={_from(day + timedelta(days), upwards=bound[0] == 'g')})"
        return {**plain, "pattern": f"^{pattern}"} if pattern else plain

    def datetime_schema(self, schema: Any) -> Schema:
        if schema.get("tz_constraint") == "naive":
            return {"type": "string", "pattern": f"^{LOCAL_DATE_TIME}$"}
        return super().datetime_schema(schema)

    def uuid_schema(self, schema: Any) -> Schema:
        plain = super().uuid_schema(schema)
        if (version := schema.get("version")) is None:
            return plain
        groups = "x{8}-x{4}-Vx{3}-[89ab]x{3}-x{12}".replace("V", str(version))
        return {**plain, "pattern": f"^{groups.replace('x', '[0-9a-f]')}$"}


def _closed(schema: Schema) -> Schema:
    """A class has only its own fields, unless it allows extra ones in so many words."""
    return {"additionalProperties": False, **schema} if "properties" in schema else schema


def _from(day: date, upwards: bool) -> str:
    """A pattern for the start of `day` and of each date on one side of it."""
    text = day.isoformat()
    options = [text]
    for index, digit in enumerate(text):
        if digit not in ("-", "9" if upwards else "0"):
            low, high = (int(digit) + 1, 9) if upwards else (0, int(digit) - 1)
            options.append(f"{text[:index]}[{low}-{high}]")
    return "|".join(options)
