import dataclasses
import enum
import json
import pickle
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from random import Random
from typing import Annotated, Any, Literal

import pydantic
import pytest
from pydantic import AliasChoices, AliasPath, Field, condate, condecimal, constr
from pydantic_core import PydanticSerializationError

from banister import Grammar
from benchmarks.common.toy_models import reciting
from tests.grammar.schema.random_types import SCALARS, random_type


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


class Aliased(pydantic.BaseModel, populate_by_name=True):
    code: int = Field(validation_alias=AliasChoices("zip", "postcode"))
    tags: set[str] = Field(set(), alias="Tags")


class Nested(pydantic.BaseModel):
    city: str = Field(validation_alias=AliasPath("homes", 1, "city"))
    floor: int = Field(0, validation_alias=AliasPath("homes", 1, "floor"))


class Square(pydantic.BaseModel, ser_json_timedelta="float", regex_engine="python-re"):
    side: int = 1
    wait: timedelta = timedelta(0)
    name: str = Field("a", pattern=r"^(?!b)\w$")

    @pydantic.computed_field
    def area(self) -> int:
        return self.side**2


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
        (pydantic.HttpUrl, ["http://münchen.de/ß"], ["https:", "http://a b", "http://a:65536"]),
        (dict[pydantic.conint(le=5), int], [{"5": 0}], [{"6": 0}]),
        (condecimal(le=100), ["99.5", "-0E+3"], ["250"]),
        (condecimal(decimal_places=0), ["1E+2", "15"], ["1.5", "1.5E+0"]),
        (time, ["10:30", "10:30:00.5+02:00"], ["24:00", "10"]),
        (datetime, ["2025-03-14T09:30:00", "2025-03-14 09:30Z"], ["2025-02-29T09:30:00"]),
        (pydantic.AwareDatetime, ["2025-03-14T09:30:00Z"], ["2025-03-14T09:30:00"]),
        (pydantic.NaiveDatetime, ["2025-03-14T09:30:00"], ["2025-03-14T09:30:00Z"]),
        (timedelta, ["PT1H5S", "PT1.5S", "-P1Y2D", "P2W", "01:30:00"], ["P", "PT1", "1H"]),
        (constr(pattern=r"^\w+$"), ["Müller"], ["a b", "a\n"]),
        (constr(pattern=r"^[\w&&[^\d]--a]+\b{end}"), ["é"], ["a", "7"]),
        (pydantic.IPvAnyAddress, ["192.0.2.7", "::1"], ["192.0.2.7.", "192.0.2.256"]),
        (pydantic.IPvAnyNetwork, ["10.0.0.0/8"], ["10.0.0.0/33"]),
        (pydantic.Json[dict[str, Level]], ['{"a\\"":\n1}'], ['{"a": 3}', "{", {}]),
        (Aliased, [{"postcode": 1, "tags": []}, {"code": 1, "Tags": []}], [{}, {"zip": "a"}]),
        (Nested, [{"homes": [0, {"city": "", "floor": 1}]}], [{"city": ""}, {"homes": [0, {}]}]),
        (Square, [{"wait": 1.5, "name": "é", "area": 1}], [{"name": "b"}]),
        (Annotated[int, pydantic.AfterValidator(int), Field(gt=3)], [4], [3]),
        (Annotated[Cat | Dog, Field(discriminator="kind")], [{"kind": "dog"}], [{}]),
        (PICKED_BY_FUNCTION, [{}, {"kind": "dog"}], [{"kind": "eel"}]),
    ],
)
def test_the_grammar_alone_agrees_with_pydantic(kind: Any, good: list, bad: list) -> None:
    grammar = without_late_check(kind)
    for value in good + bad:
        text = json.dumps(value)
        assert Grammar.from_json_schema(kind).accepts(text) == (value in good), text
        assert grammar.accepts(text) == is_valid(kind, text) == (value in good), text


def test_a_datetime_needs_its_time() -> None:
    assert not Grammar.from_json_schema(datetime).completable(['"2025-03-14"', ""])


def test_a_compiled_pattern_keeps_its_flags() -> None:
    kind = Annotated[str, Field(pattern=re.compile("^[a-z]+ $", re.I | re.X))]
    if not is_valid(kind, '"Abc"'):
        pytest.skip("this Pydantic drops the flags")
    grammar = without_late_check(kind)
    assert grammar.accepts('"Abc"') and not grammar.accepts('"Ab1"')


def test_addresses_for_mail() -> None:
    pytest.importorskip("email_validator")
    grammar = without_late_check(tuple[pydantic.EmailStr, pydantic.NameEmail])
    assert grammar.accepts('["josé@münchen.de", "Ana B <ana@example.com>"]')
    assert not grammar.completable(['["ana@example"', ""])


def dumped(adapter: pydantic.TypeAdapter, value: Any, rng: Random) -> str:
    options = {"by_alias": rng.random() < 0.5, "indent": rng.choice([None, 2])}
    return adapter.dump_json(value, round_trip=True, **options).decode()


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")  # Other tests' garbage.
@pytest.mark.parametrize("depth", [0, 1, 2])
def test_what_pydantic_dumps_is_accepted_and_can_be_written(depth: int) -> None:
    rng = Random(depth)
    for kind, make in [random_type(rng, depth) for _ in range(40)] if depth else SCALARS:
        adapter, grammar = pydantic.TypeAdapter(kind), Grammar.from_json_schema(kind)
        try:
            texts = [dumped(adapter, make(rng), rng) for _ in range(8)]
        except PydanticSerializationError as error:
            # Some versions cannot dump an address within Json[...].
            assert depth and "ipaddress" in str(error)
            continue
        for text in texts:
            assert grammar.explain(text) is None, kind
        result = reciting(text).generate([], grammar.for_writing(), max_tokens=len(text) * 4 + 1)
        assert (result.text, result.value) == (text, adapter.validate_json(text)), kind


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
