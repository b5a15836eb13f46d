import dataclasses
import datetime
import decimal
import enum
import pickle
from collections.abc import Callable
from typing import Annotated, Any, Literal

import pydantic
import pytest

from banister import Grammar, GrammarError


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


@dataclasses.dataclass
class Stamp:
    day: datetime.date


class Box(pydantic.BaseModel):
    count: Annotated[int, pydantic.Field(gt=0)]
    sizes: set[Size] = set()
    price: decimal.Decimal | None = None
    stamp: Stamp | None = None
    inner: "Box | None" = None

    @pydantic.field_validator("count")
    @classmethod
    def is_not_thirteen(cls, count: int) -> int:
        if count == 13:
            raise ValueError("unlucky")
        return count


class Open(pydantic.BaseModel, extra="allow"):
    kind: Literal["open"]


def test_a_class_is_closed_and_its_validators_count() -> None:
    grammar = pickle.loads(pickle.dumps(Grammar.from_json_schema(Box)))
    text = '{"inner":{"count":2,"price":"1.5"},"count":1,"stamp":{"day":"2020-01-31"}}'
    assert grammar.accepts(text)
    assert grammar.value_of(text).stamp == Stamp(datetime.date(2020, 1, 31))
    for start in ('{"x', '{"stamp":{"x', '{"inner":{"x', '{"count":0', '{"sizes":["s","s'):
        assert not grammar.completable([start, ""])
    assert "unlucky" in grammar.explain('{"count":13}')


def test_other_types() -> None:
    assert Grammar.from_json_schema(Open).accepts('{"kind":"open","more":1}')
    assert Grammar.from_json_schema(dict[str, int]).accepts('{"any":1}')
    assert Grammar.from_json_schema(tuple[int, Size]).value_of('[1,"l"]') == (1, Size.LARGE)


@pytest.mark.parametrize("kind", [pydantic.UUID4, pydantic.NaiveDatetime, datetime.datetime])
def test_the_grammar_alone_leads_to_what_pydantic_takes(kind: Any) -> None:
    grammar = Grammar(dataclasses.replace(Grammar.from_json_schema(kind).rules, check=None))
    for seed in range(5):
        [text] = grammar.complete(["", ""], seed=seed)
        assert pydantic.TypeAdapter(kind).validate_json(text)


def test_text_as_people_save_it() -> None:
    text = '\ufeff{\r\n"enum": ["да", 0.10000000000000000001]\r\n}'
    for source in (text, text.encode()):
        grammar = Grammar.from_json_schema(source)
        assert grammar.accepts('"да"')
        assert grammar.accepts("0.10000000000000000001")
        assert not grammar.accepts("0.1")


def test_broken_json_shows_its_place() -> None:
    with pytest.raises(GrammarError) as caught:
        Grammar.from_json_schema('{\n  "type" "string"}')
    assert (caught.value.line, caught.value.column) == (2, 10)


@pytest.mark.parametrize("source", ["[]", '"string"', b"\xff", None, 3, [], object(), Callable])
def test_what_is_no_schema(source: Any) -> None:
    with pytest.raises(GrammarError):
        Grammar.from_json_schema(source)
