import dataclasses
import enum
import json
import pickle
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal

import pydantic
import pytest
from pydantic import Field, condate, condecimal, constr

from banister import Grammar


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"


PICKED_BY_FUNCTION = Annotated[
    Annotated[Cat, pydantic.Tag("cat")] | Annotated[Dog, pydantic.Tag("dog")],
    pydantic.Discriminator(lambda value: value.get("kind", "cat")),
]


def without_late_check(kind: Any) -> Grammar:
    return Grammar(dataclasses.replace(Grammar.from_json_schema(kind).rules, check=None))


def is_valid(kind: Any, text: str) -> bool:
    try:
        pydantic.TypeAdapter(kind).validate_json(text)
    except pydantic.ValidationError:
        return False
    return True


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        (dict[int, int], [{"-12": 0}], [{"a": 0}, {"1.5": 0}]),
        (dict[float, int], [{"1.5": 0}], [{"": 0}]),
        (dict[bool, int], [{"true": 0}], [{"maybe": 0}]),
        (dict[Level, int], [{"1": 0, "2": 0}], [{"3": 0}]),
        (dict[constr(pattern="^a"), int], [{"ab": 0}], [{"b": 0}]),
        (Decimal, [1.5, "-1.50", "1E+3"], ["", "cheap"]),
        (condecimal(ge=0), ["0.5"], ["-0.5", -0.5]),
        (
            condecimal(max_digits=4, decimal_places=2),
            [99.99, -5, "99.99", "0.500"],
            [100, 0.001, "100", "0.001"],
        ),
        (pydantic.HttpUrl, ["https://example.com/a?b"], ["ftp://example.com", "http://"]),
        (Annotated[Cat | Dog, Field(discriminator="kind")], [{"kind": "dog"}], [{}]),
        (PICKED_BY_FUNCTION, [{}, {"kind": "dog"}], [{"kind": "eel"}]),
    ],
)
def test_the_grammar_alone_agrees_with_pydantic(kind: Any, good: list, bad: list) -> None:
    grammar = without_late_check(kind)
    for value in good + bad:
        text = json.dumps(value)
        assert grammar.accepts(text) == is_valid(kind, text) == (value in good), text


@pytest.mark.parametrize("bounds", [("ge", "le"), ("gt", "lt")])
def test_bounds_on_a_date(bounds: tuple[str, str]) -> None:
    first = date(2019, 12, 30)
    kind = condate(**dict(zip(bounds, (first, date(2020, 3, 1)), strict=True)))
    grammar = without_late_check(kind)
    for days in (-4000, -365, *range(-40, 110), 365, 4000):
        text = f'"{first + timedelta(days)}"'
        assert grammar.accepts(text) == is_valid(kind, text), text


def test_types_without_a_name_pickle() -> None:
    class Local(pydantic.BaseModel):
        count: int

    price = pickle.loads(pickle.dumps(Grammar.from_json_schema(condecimal(gt=1))))
    assert price.accepts('"1.5"')
    assert not price.accepts('"0.5"')
    copy = pickle.loads(pickle.dumps(Grammar.from_json_schema(Local)))
    assert copy.value_of('{"count":2}').count == 2
