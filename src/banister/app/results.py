"""A `Result` as JSON values."""

import json
from dataclasses import fields
from typing import Any

from pydantic_core import from_json, to_jsonable_python

from banister.decoding.constraint import AllOf
from banister.decoding.result import Result


def whole_result(result: Result, constraint: AllOf) -> dict[str, Any]:
    others = {each.name: getattr(result, each.name) for each in fields(result)}
    del others["parsed"]
    first = {"text": result.text, "value": json_value(result, constraint)}
    return first | dict(to_jsonable_python(others, bytes_mode="base64", inf_nan_mode="null"))


def json_value(result: Result, constraint: AllOf) -> Any:
    """The JSON that the model wrote. None if it was cut, or if other programs could not read it
    back: Python reads a valid 1e999 as infinity."""
    if result.cut or not constraint.is_json:
        return None
    try:
        value = from_json(result.text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return None
    return value
