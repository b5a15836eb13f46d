import dataclasses
import pickle
import re
from functools import partial
from typing import Annotated

import pydantic
import pytest
from pydantic import AfterValidator, BaseModel, Field

from banister import Grammar, GrammarError
from benchmarks.common.toy_models import BYTES

calls = []


def noted(value=0):
    calls.append(value)
    return value


class Validated(BaseModel):
    function: Annotated[int, AfterValidator(noted)] = Field(0, validate_default=True)


class Factory(BaseModel):
    metadata: int = Field(default_factory=noted)


class PostInit(BaseModel):
    def model_post_init(self, context):
        noted()


class OwnInit(BaseModel):
    def __init__(self, **fields):
        super().__init__(**fields)
        noted()


@dataclasses.dataclass
class Plain:
    def __post_init__(self):
        noted()


@pytest.mark.parametrize("kind", [Validated, Factory, PostInit, OwnInit, Plain])
def test_only_a_finished_text_meets_the_users_code(kind):
    calls.clear()
    grammar = Grammar.from_json_schema(tuple[kind])
    for quiet in (grammar.for_writing(), grammar.without_validators()):
        assert quiet.has_validators and quiet.accepts("[{}]")
        assert quiet.complete(["", ""]) and quiet.matcher(BYTES).closing()
    assert not calls
    assert grammar.for_writing().validation_error("[{}]") is None
    assert len(calls) == 1


def test_pydantics_own_rules_stay_in_the_grammar_of_a_class_without_code():
    class Visit(BaseModel):
        day: pydantic.PastDate
        notes: list[pydantic.HttpUrl] = Field(default_factory=list)

    grammar = Grammar.from_json_schema(Visit)
    assert not grammar.has_validators and grammar.without_validators() is grammar
    assert not grammar.for_writing().accepts('{"day": "9000-01-01"}')


def test_a_validator_refuses_with_some_exceptions_and_raises_the_others():
    def capital(name):
        assert name != "nobody", "somebody is needed"
        return str(int(name)) if name.startswith("1") else name[0].upper() + name[1:]

    grammar = Grammar.from_json_schema(Annotated[str, AfterValidator(capital)])
    assert grammar.value_of('"ines"') == "Ines"
    assert "somebody is needed" in grammar.validation_error('"nobody"')
    assert not grammar.accepts('"1x"')
    for ask in (grammar.accepts, grammar.validation_error):
        with pytest.raises(IndexError):
            ask('""')


def send_letters(to: str, count: Annotated[int, Field(gt=0)] = 1):
    noted((to, count))


def add(first: int, second: int, /):
    noted(first)


def test_a_function_stands_for_its_signature_and_is_never_called():
    calls.clear()
    grammar = pickle.loads(pickle.dumps(Grammar.from_json_schema(send_letters)))
    assert grammar.value_of('{"to": "Ana", "count": 25}') == {"to": "Ana", "count": 25}
    assert grammar.accepts('{"to": "Ana"}') and not grammar.has_validators
    assert not grammar.completable(['{"count": 0', ""])
    assert Grammar.from_json_schema(add).value_of("[1, 2]") == {"first": 1, "second": 2}
    assert not calls


def is_short(text: str, longest: int = 9) -> bool:
    return len(text) <= longest


def unannotated(text):
    return text == "a"


@pytest.mark.parametrize(
    "predicate",
    [
        *(lambda text: text == "a", is_short, unannotated, partial(is_short, longest=3)),
        *(str.isdigit, re.compile("a").fullmatch),
    ],
)
def test_a_predicate_is_refused_by_name(predicate):
    with pytest.raises(GrammarError, match=r"predicate.*check="):
        Grammar.from_json_schema(predicate)
