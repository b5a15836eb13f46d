"""The default method leaves out guessed fields, and goes back to a union's wrong branch."""

import json
from itertools import product

import numpy as np
import pytest

from banister import Grammar, Model, Settled, all_of
from benchmarks.common import toy_models as toys

TEXT = "Ana Silva is 34 and keeps bees in Porto."
STRING = {"type": "string"}
PERSON = {
    "type": "object",
    "properties": {
        "title": STRING,
        "name": STRING,
        "age": {"type": "integer"},
        "born": STRING,
        "city": STRING,
        "keepsBees": {"type": "boolean"},
    },
    "required": ["name"],
}


def hesitant(script, prompt):
    """Writes `script` byte by byte, and gives the byte after each `?` a probability of 0.6."""
    data, skip = script.replace("?", "").encode(), len(prompt.encode())
    marks = [at for at, letter in enumerate(script) if letter == "?"]
    unsure = {len(script[:at].replace("?", "").encode()) for at in marks}

    def next_logprobs(context):
        at, row = len(context) - skip, np.full(257, 1e-9)
        row[data[at] if at < len(data) else 256] = 0.6
        row[ord("f" if data[at : at + 1] == b"t" else "9")] += 0.4 * (at in unsure)
        return toys.logs(row)

    return Model.from_causal(next_logprobs, toys.BYTES)


def answer(script, schema=PERSON, prompt=TEXT, **options):
    *events, done = hesitant(script, prompt).stream(prompt, schema, **options)
    result = done.result
    assert "".join(each.text for each in events if isinstance(each, Settled)) == result.text
    assert hesitant(script, prompt).generate(prompt, schema, **options).text == result.text
    return result


@pytest.mark.parametrize(
    ("script", "text"),
    [
        ('{"name": "Ana", "age": 34, "city": "?Lima"}', '{"name": "Ana", "age": 34}'),
        ('{"title":"?Dr","name":"Ana","age":34}', '{"name":"Ana","age":34}'),
        (
            '{\n "name": "Ana",\n "age": ?41,\n "born": "?Lima",\n "city": "Porto"\n}',
            '{\n "name": "Ana",\n "city": "Porto"\n}',
        ),
        # One mention speaks for one value.
        ('{"name":"Ana","born":"?Porto","city":"Porto"}', '{"name":"Ana","city":"Porto"}'),
    ],
)
def test_an_unsure_value_that_the_input_lacks_is_left_out(script, text):
    result = answer(script)
    assert result.text == text
    assert min(result.confidence.values()) > 0.99
    for options in {"keep_guesses": True}, {"method": "mask"}:
        assert answer(script, **options).text == script.replace("?", "")


@pytest.mark.parametrize(
    "script",
    [
        pytest.param('{"name":"Ana","age":34,"city":"Lima"}', id="sure"),
        pytest.param('{"name":"Ana","age":?34,"city":"?Porto"}', id="quoted"),
        pytest.param('{"name":"Ana","age":34,"keepsBees":?true}', id="its key is mentioned"),
        pytest.param('{"name":"?Eve","age":34,"city":"Porto"}', id="required"),
        pytest.param('{"name":"Ana","age":?41,"city":"?Lima"}', id="no extraction"),
    ],
)
def test_other_values_stay(script):
    assert answer(script).text == script.replace("?", "")


def test_a_required_guess_becomes_null_where_it_may():
    properties = PERSON["properties"] | {"city": {"type": ["string", "null"]}}
    schema = {"properties": properties, "required": ["name", "age", "city"]}
    result = answer('{"name":"Ana","age":?34,"city":"?Lima"}', schema)
    assert result.value == {"name": "Ana", "age": 34, "city": None}
    assert result.confidence == pytest.approx({"/name": 1, "/age": 0.9, "/city": 0.8}, abs=1e-3)


def test_each_record_of_a_list_is_judged_as_it_closes():
    script = '[{"name":"Ana","age":34,"city":"?Lima"},{"name":"Silva","age":?7,"city":"Porto"}]'
    result = answer(script, {"type": "array", "items": PERSON})
    assert result.value == [{"name": "Ana", "age": 34}, {"name": "Silva", "city": "Porto"}]


def test_a_check_that_wants_the_guess_gets_it():
    script = '{"name":"Ana","age":34,"city":"?Lima"}'
    assert "city" in answer(script, check=lambda text: "city" in json.loads(text)).value


def after_text(paths, text=TEXT):
    """A scripted model whose token 0 is the input."""
    return toys.scripted({f"{text}|{path}": p for path, p in paths.items()}, map(chr, range(128)))


def test_a_check_judges_the_text_that_a_stop_string_ended():
    start = '{"name":"|Ana|","age":|34|,"city":"|'
    model = after_text({start + 'Lima|"}\n': 0.6, start + 'Rome|"}\n': 0.4})
    assert model.generate([0], PERSON, stop="\n").value == {"name": "Ana", "age": 34}
    assert "city" in model.generate([0], PERSON, stop="\n", check=lambda t: "city" in t).value


def test_a_value_that_the_budget_cut_is_still_reported():
    script = '{"name":"Ana","age":34,"born":"?Lima","city":"Porto keeps bees"}'
    result = answer(script, max_tokens=len(script) - 6, allow_cut=True)
    assert result.shortened and "/city" in result.cut


@pytest.mark.parametrize(
    ("said", "own", "fee"),
    [("$12.50", "12.5", 12.5), ("$1,200", "1200.0", 1200), ("$5M", "$5M", 5e6), ("ten", "ten", 10)],
)
def test_a_number_that_the_input_spells_otherwise_stays(said, own, fee):
    cities, fees = {"Porto": 0.9, "Lima": 0.1}, {own: 0.6, "7": 0.4, "|".join(f"{fee:.0f}"): 1e-3}
    paths = {
        f'{{"name":"|Ana|","city":"|{city}|","fee":|{written}|}}': cities[city] * fees[written]
        for city, written in product(cities, fees)
    }
    schema = {"properties": {"name": STRING, "city": STRING, "fee": {"type": "number"}}}
    assert after_text(paths, f"Ana of Porto paid {said}.").generate([0], schema).value["fee"] == fee


def test_objects_that_one_token_closes_are_all_judged():
    pet = {"properties": {"kind": STRING, "city": STRING, "born": STRING}}
    schema = {"properties": {"name": STRING, "title": STRING, "pet": pet}}
    start = '{"name":"|Ana|","title":"|%s|","pet":{"kind":"|bees|","city":"|Porto|","born":"|%s|"}}'
    paths = {
        start % ("Dr", "May"): 0.4,
        start % ("Dr", "June"): 0.2,
        start % ("Ms", "May"): 0.4 - 1e-3,
    }
    value = after_text(paths).generate([0], schema).value
    assert value == {"name": "Ana", "pet": {"kind": "bees", "city": "Porto"}}


def test_scripts_without_blanks_are_matched_too():
    script = '{"name":"李明","age":34,"born":"?上海","city":"?北京"}'
    result = answer(script, prompt="李明今年34岁住在北京。")
    assert result.value == {"name": "李明", "age": 34, "city": "北京"}


def branch(**properties):
    return {"properties": properties, "required": list(properties), "type": "object"}


@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize(
    ("branches", "wrong", "right"),
    [
        (
            [
                branch(kind={"const": "cat"}, name=STRING, lives=STRING),
                branch(kind={"const": "dog"}, name=STRING, breed=STRING),
            ],
            '{"kind":"|cat|","name":"|R|e|x|","|%s|":"x"}',
            '{"kind":"|dog|","name":"|R|e|x|","|breed|":"x"}',
        ),
        (
            [branch(cat=STRING, lives=STRING), branch(dog=STRING, breed=STRING)],
            '{"|cat|":"|R|e|x|","|%s|":"x"}',
            '{"|dog|":"|R|e|x|","|breed|":"x"}',
        ),
    ],
)
def test_a_loss_is_charged_to_the_branch_that_caused_it(branches, wrong, right, temperature):
    model = toys.scripted({wrong % "breed": 0.6, wrong % "lives": 0.1, right: 0.3})
    grammar = Grammar.from_json_schema({"oneOf": branches})
    results = toys.fresh_draws(model, grammar, 1 + 199 * temperature, temperature=temperature)
    share = np.mean(["dog" in each.text for each in results])
    assert share == pytest.approx(0.75 if temperature else 1, abs=0.09)
    assert "cat" in model.generate([], grammar, method="mask").text


def test_a_loss_that_the_rival_would_pay_too_changes_nothing():
    schema = branch(kind={"enum": ["cat", "dog"]}, lives=STRING)
    paths = {'{"kind":"|cat|","|breed|":"x"}': 0.69, '{"kind":"|cat|","|lives|":"x"}': 0.01}
    model = toys.scripted(paths | {'{"kind":"|dog|","|lives|":"x"}': 0.3})
    assert model.generate([], schema).value["kind"] == "cat"


def test_confidence_is_in_the_value_and_not_in_its_layout():
    paths = {'{"a":| "|x|"}': 0.4, '{"a":|"|x|"|}': 0.2, '{"a":| "|x|"|}': 0.2, '{"a":|"|y|"}': 0.2}
    result = toys.scripted(paths).generate([], branch(a={"enum": ["x", "y"]}))
    assert (result.text, result.confidence) == ('{"a": "x"}', {"/a": 1})


def test_a_choice_has_a_confidence_and_a_valid_mass():
    model = toys.scripted({"pan|da": 0.7, "pan|el": 0.1, "bear": 0.2})
    result = model.generate([], Grammar.from_choices(["panel", "bear"]))
    assert result.text == "bear"
    assert (result.confidence[""], result.valid_mass) == pytest.approx((2 / 3, 0.3))


def test_confidence_counts_what_the_input_mentions():
    script = '{"name":"Ana","age":?34,"city":"?Lima","keepsBees":?true}'
    found = answer(script, keep_guesses=True).confidence
    wanted = {"/name": 1, "/age": 0.9, "/city": 0.2, "/keepsBees": 0.6}
    assert found == pytest.approx(wanted, abs=1e-3)
    assert answer(script, method="mask").confidence["/city"] == pytest.approx(0.6, abs=1e-3)


@pytest.mark.parametrize(
    ("rivals", "wanted"),
    [
        ({'"|Por|to|"}': 0.3}, "Porto"),
        ({" |3|4|}": 0.3}, 34),
        pytest.param({'"|Por|to|"}': 0.1}, None, id="too unlikely"),
        pytest.param({'"|Por|to|"}': 0.1, '"|Por|k|"}': 0.09}, None, id="unsure"),
        pytest.param({'"|Lima|"}': 0.4}, None, id="not in the input"),
        pytest.param({'"|Ana|"}': 0.4}, None, id="taken by another field"),
        pytest.param({'"|"}': 0.4}, None, id="empty"),
        pytest.param({"true|}": 0.4}, None, id="no quotation"),
        pytest.param({'[|"|Porto|"|]|}': 0.4}, None, id="no scalar"),
    ],
)
def test_an_unsure_null_gives_way_to_a_value_that_the_input_has(rivals, wanted):
    paths = rivals | {"null|}": 1 - sum(rivals.values())}
    model = after_text({f'{{"name":"|Ana|","x":|{path}': p for path, p in paths.items()})
    schema = {"properties": {"name": STRING, "x": {"default": None}}}
    *events, done = model.stream([0], schema)
    assert done.result.value == {"name": "Ana", "x": wanted}
    assert "".join(each.text for each in events if isinstance(each, Settled)) == done.result.text
    assert model.generate([0], schema, method="mask").value["x"] is None


NULLABLE = {"properties": {"name": STRING, "x": {"type": ["string", "null"]}, "y": STRING}}


def null_or_porto(tails=("}",)):
    values = {"null": 0.7, '"|Por|to|"': 0.3 - 1e-4, '"|Por|to|x|"': 1e-4}
    paths = {
        f'{{"name":"|Ana|","x":|{value}|{tail}': p / len(tails)
        for (value, p), tail in product(values.items(), tails)
    }
    return after_text(paths)


def test_a_null_is_not_cut_because_its_rival_has_no_room():
    result = null_or_porto().generate([0], NULLABLE, max_tokens=5)
    assert result.value == {"name": "Ana", "x": None} and not result.shortened


def test_the_last_passes_go_to_the_answer_and_not_to_a_rival():
    model = null_or_porto([',"y":"|bees|"}'])
    result = model.generate([0], NULLABLE, max_passes=8, lookahead=False)
    assert result.value == {"name": "Ana", "x": None, "y": "bees"} and not result.shortened


def test_a_null_stays_if_a_rule_refuses_the_end_of_its_rival():
    class NotPorto:
        def can_continue(self, text):
            return '"Porto"' not in text

        accepts = can_continue

    assert null_or_porto().generate([0], all_of(NULLABLE, NotPorto())).value["x"] is None


def test_a_check_that_wants_the_null_gets_it_at_the_second_try():
    seen = []

    def has_null(text):
        seen.append(text)
        return "null" in text

    model = null_or_porto([f',"y":"|{a}|{b}|"}}' for a, b in product("abcd", repeat=2)])
    assert model.generate([0], NULLABLE, check=has_null).value["x"] is None
    assert len(seen) == 2


def test_a_prefix_is_no_part_of_the_input():
    prefix = '{"name":"Eve","age":41,'
    model = after_text({f'{prefix}|"born":"May","city":"|{city}|"}}': 0.5 for city in "AB"})
    result = model.generate([0], PERSON, prefix=prefix)
    assert result.confidence == pytest.approx({"/born": 1, "/city": 0.5}, abs=1e-3)
