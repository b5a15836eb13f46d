"""A valid answer holds the values that the model meant, or says that it does not."""

import json
import time
from datetime import date, datetime
from datetime import time as clock
from decimal import Decimal

import numpy as np
import pytest
from pydantic import BaseModel, field_validator

from banister import BadArgument, CutShort, Grammar, LimitExceeded, Model, Settled, Unsatisfiable
from banister.decoding.causal.methods.spelling.readings import readings
from benchmarks.common import toy_models as toys


def following(text, slip=1e-4):
    """Writes `text`, and after a change finds its place again by the end of what is written."""
    data = text.encode()

    def next_logprobs(context):
        written = bytes(context)
        ends = (written[start:] for start in range(len(written) + 1))
        tail = next(end for end in ends if end in data)
        position = data.index(tail) + len(tail) if tail or not written else len(data)
        row = np.full(257, slip / 257)
        row[ord("9")], row[data[position] if position < len(data) else 256] = slip, 1
        return toys.logs(row)

    return Model.from_causal(next_logprobs, toys.BYTES)


def record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


NUMBER, INTEGER = {"type": "number"}, {"type": "integer"}
DATE, MOMENT = ({"type": "string", "format": name} for name in ("date", "date-time"))


@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize(
    ("field", "written", "value"),
    [
        (NUMBER, '"$8,629.50"', 8629.5),
        (NUMBER, "8,629.50", 8629.5),
        (NUMBER, '"1.234,56 €"', 1234.56),
        (NUMBER, '"-$12.5 million"', -12_500_000),
        (NUMBER, '"2.5 kg"', 2.5),
        (INTEGER, "1,250,000", 1_250_000),
        (INTEGER, "34.0", 34),
        (INTEGER, '"twenty-one"', 21),
        (INTEGER, '"3 dozen"', 36),
        ({"type": ["integer", "null"]}, '"N/A"', None),
        ({"type": "boolean"}, "True", True),
        ({"type": "boolean"}, '"No"', False),
        ({"type": "string", "pattern": r"^\d+\.\d\d$"}, "1499.5", "1499.50"),
        ({"enum": ["bill_due", "Billing"]}, '"Bill Due"', "bill_due"),
        ({"enum": ["g", "kg", "lb"]}, '"pounds"', "lb"),
        ({"enum": ["g", "kg", "lb"]}, '"lbs"', "lb"),
        (DATE, '"March 14th, 2025"', "2025-03-14"),
        (DATE, '"14/03/2025"', "2025-03-14"),
        (DATE, '"2025-03-14T10:00:00"', "2025-03-14"),
        (MOMENT, '"2025-03-14 9:30 pm +02:00"', "2025-03-14T21:30:00+02:00"),
        (MOMENT, '"2025-03-14T09:30:00"', "2025-03-14T09:30:00Z"),
        ({"type": "string", "pattern": r"^\d\d:\d\d$"}, '"3pm"', "15:00"),
    ],
)
def test_a_value_in_the_models_own_spelling_is_kept(field, written, value, temperature):
    model = following(f'{{"v":{written}}}')
    *events, done = model.stream([], record(v=field), temperature=temperature, seed=0)
    result = done.result
    assert result.value == {"v": value}
    assert not result.exact
    assert result.confidence["/v"] > 0.9
    assert "".join(each.text for each in events if isinstance(each, Settled)) == result.text
    assert bytes(result.tokens).decode() == result.text


@pytest.mark.parametrize(
    "text",
    [
        "01/02/2024",
        "3/14/25",
        "March 14",
        "10-20",
        "5 ft 10",
        "1,2,3",
        "1/2",
        "two and a half",
        "x",
        *["three quarters", "5万", "1½", "10³", "12.50-", "twenty first", "300 K", "02134 MA"],
        *["9am-5pm", "9:00-17:00", "Monday, March 2025", "2025-03-14 10:00 +25:00", "9" * 30],
    ],
)
def test_what_is_ambiguous_or_incomplete_has_no_reading(text):
    assert list(readings(text)) == []


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("1,234", "1234"),
        ("1.234", "1.234"),
        ("0,125", "0.125"),
        ("1,5", "1.5"),
        ("1.234.567", "1234567"),
        ("12,34,567.80", "1234567.80"),
        ("5 m", "5"),
        ("$5M", "5000000"),
        ("2.5M", "2500000"),
        ("3 millions", "3000000"),
        ("$1.2T", "1200000000000"),
        ("1e6", "1000000"),
        ("12 m²", "12"),
        ("3.30pm", "15:30:00"),
        ("4:45 p.m.", "16:45:00"),
        ("3pm EST", "15:00:00-05:00"),
        ("12 am", "00:00:00"),
        ("10:00 GMT+3", "10:00:00+03:00"),
    ],
)
def test_the_first_reading(text, reading):
    assert next(readings(text)) == reading


def test_a_named_zone_is_never_read_as_utc():
    assert not any(each.endswith("Z") for each in readings("2025-03-14 3pm IST"))


@pytest.mark.parametrize("ending", [',"note":"x"}', "]", ""])
@pytest.mark.parametrize("amount", ['"1499.99"', "1499.99"])
def test_wrong_punctuation_after_a_value_does_not_change_it(amount, ending):
    class Pay(BaseModel):
        amount: Decimal

    result = following(f'{{"amount":{amount}{ending}').generate([], Pay)
    assert result.value.amount == Decimal("1499.99")


def test_a_class_gets_dates_and_times_as_people_write_them():
    class Visit(BaseModel):
        day: date
        at: clock
        until: datetime

    model = following('{"day":"2 May 2025","at":"noon","until":"May 3, 2025 at 6:15 PM"}')
    expected = Visit(day=date(2025, 5, 2), at=clock(12), until=datetime(2025, 5, 3, 18, 15))
    assert model.generate([], Visit).value == expected


@pytest.mark.parametrize("nothing", ["null", '"N/A"'])
def test_an_optional_key_with_nothing_to_say_is_left_out(nothing):
    schema = record(a=INTEGER, b={"enum": ["north", "south"]}, c=INTEGER) | {"required": ["a", "c"]}
    assert following(f'{{"a":1,"b":{nothing},"c":3}}').generate([], schema).text == '{"a":1,"c":3}'


@pytest.mark.parametrize(
    ("written", "grammar", "text"),
    [
        ('"Bill due".', Grammar.from_choices(["bill_due", "other"]), "bill_due"),
        ("No, it is not.", Grammar.from_choices(["yes", "no"]), "no"),
        ("$1,499.99", Grammar.from_regex(r"\d+\.\d\d"), "1499.99"),
    ],
)
def test_a_whole_answer_is_respelled_too(written, grammar, text):
    assert following(written).generate([], grammar).text == text


def test_only_declared_keys_are_written_unless_asked():
    model, schema = following('{"type":"x","age":34}'), record(age=INTEGER)
    assert list(model.generate([], schema).value) == ["age"]
    free = model.generate([], schema, extra_keys=True, ordered=False)
    assert free.value == {"type": "x", "age": 34}
    assert model.generate([], schema, prefix='{"type":"x",').value == free.value


@pytest.mark.parametrize("method", ["adaptive", "mask"])
@pytest.mark.parametrize(
    ("written", "schema", "budget", "cut"),
    [
        ('{"a":"xy","n":1250000}', record(a={"type": "string"}, n=INTEGER), 17, ["/n", ""]),
        ('{"a":"xyzw","n":1}', record(a={"type": "string"}, n=INTEGER), 15, ["/a", "/n"]),
        ("[1,2,3,4,5]", {"type": "array"}, 7, ["/2", ""]),
        ("1250000", INTEGER, 2, [""]),
    ],
)
def test_a_cut_value_does_not_pass_for_the_models(written, schema, budget, cut, method):
    options = {"max_tokens": budget, "method": method}
    result = following(written).generate([], schema, **options)
    assert (result.shortened, result.cut) == (True, cut)
    with pytest.raises(CutShort, match=cut[0] or "the whole value"):
        result.value  # noqa: B018
    accepted = following(written).generate([], schema, allow_cut=True, **options)
    assert accepted.value == json.loads(result.text)


@pytest.mark.parametrize("budget", [8, 9, 10])
def test_dropping_blanks_is_no_cut(budget):
    model = toys.scripted({'{|"|n|"|:|1|2|\n|}|\n': 0.99, '{|"|n|"|:|1|2|}|\n': 0.01})
    result = model.generate([], record(n=INTEGER), max_tokens=budget)
    assert (result.value, result.shortened) == ({"n": 12}, False)


def test_an_answer_that_just_fits_is_not_shortened():
    result = following("Paris!").generate([], Grammar.from_choices(["Paris"]), max_tokens=5)
    assert (result.text, result.shortened) == ("Paris", False)


def test_with_no_budget_a_long_answer_arrives_whole():
    numbers = list(range(1500))
    result = toys.reciting(json.dumps(numbers)).generate([], {"type": "array", "items": INTEGER})
    assert result.value == numbers


def test_a_model_that_goes_round_in_circles_is_stopped():
    model = toys.reciting('["start", ' + '"again and again", ' * 5000)
    result = model.generate([], {"type": "array"})
    assert result.cut[-1] == ""
    assert len(result.tokens) < 700
    counted = toys.reciting("a" * 900).generate([], Grammar.from_regex("a{900}"))
    assert not counted.shortened


class Guest(BaseModel):
    name: str

    @field_validator("name")
    @classmethod
    def capital(cls, name):
        return name[0].upper() + name[1:]


def test_validators_see_only_what_the_model_wrote():
    model = following('{"name": "ines"}')
    assert model.generate([], Guest).value.name == "Ines"
    for limit in {"max_tokens": 11}, {"timeout": 0}:
        with pytest.raises(CutShort):
            model.generate([], Guest, **limit)
    assert model.generate([], Guest, max_tokens=14, allow_cut=True).value.name == "In"


def test_a_check_does_not_see_the_grammars_ending():
    seen, model = [], following("abc.")
    grammar, options = Grammar.from_regex(r"[a-c]*\."), {"max_passes": 2}
    with pytest.raises(CutShort, match="allow_cut"):
        model.generate([], grammar, check=seen.append, **options)
    assert seen == []
    assert model.generate([], grammar, check=bool, allow_cut=True, **options).text == "ab."


def test_an_exception_in_a_check_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        following("a").generate([], check=lambda text: 1 / 0)


def test_an_async_check_is_refused():
    async def never(text):
        return False

    for check in never, lambda text: never(text):
        with pytest.raises(BadArgument, match="check"):
            following("a").generate([], check=check)


@pytest.mark.parametrize("method", ["adaptive", "exact"])
def test_a_draw_that_a_limit_could_have_stopped_is_not_exact(method, monkeypatch):
    now = [0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    script = toys.scripted({"a": 0.5, "|".join("b" * 12): 0.5})
    rows = script.decoder.backend.rows
    script.decoder.backend.rows = lambda queries: now.insert(0, now[0] + 1) or rows(queries)
    for limit in {"max_passes": 6}, {"timeout": 6}:
        results = toys.fresh_draws(script, Grammar.from_regex("a|b+"), 60, method=method, **limit)
        exact = [each.text for each in results if each.exact]
        assert not exact or 0.3 < exact.count("a") / len(exact) < 0.7


def test_errors_name_the_cause():
    class NoBears:
        def can_continue(self, prefix):
            return "bear" not in prefix

        def accepts(self, text):
            return False

        def why_rejected(self, text):
            return "error E17"

    model = toys.scripted({"a": 1}, extra="bearx\n")
    with pytest.raises(Unsatisfiable, match="line 2, column 4"):
        model.generate([], NoBears(), prefix="x\nbear")
    with pytest.raises((Unsatisfiable, LimitExceeded), match="error E17"):
        model.generate([], NoBears())


def test_a_part_of_a_date_stands_for_the_prompts_whole():
    prompt = "Ana comes at 7:00 pm on 2023-02-05."
    for written in "7:00 pm", "7PM", "2023-02-05":
        model = following(f'{prompt}{{"v":"{written}"}}')
        assert model.generate(prompt, record(v=MOMENT)).value == {"v": "2023-02-05T19:00:00Z"}


@pytest.mark.parametrize(("copying", "total"), [(0.05, 5296), (0.001, 5)])
def test_a_comma_that_the_model_copied_does_not_end_the_number(copying, total):
    start = '$5,296 |{"total":|5|,|'
    paths = {start + '"n":|1|}': 1 - copying, start + '2|9|6|,|"n":|1|}': copying}
    paths['$5,296 |{"total":|5|2|9|6|,|"n":|1|}'] = 1e-6
    result = toys.scripted(paths).generate([0], record(total=INTEGER, n=INTEGER))
    assert result.value == {"total": total, "n": 1}


def insisting(start, value, end, skip=0):
    """Writes the three parts, and after any change to the value goes on to `end`."""
    data, tail = (start + value + end).encode(), end.encode()

    def next_logprobs(context):
        written, row = bytes(context[skip:]), np.full(257, 1e-7)
        done = max(size for size in range(len(tail) + 1) if written.endswith(tail[:size]))
        rest = data[len(written) :] if data.startswith(written) else tail[done:]
        row[[*rest, 256][0]] = 1
        row[ord('"')] += 0.01
        return toys.logs(row)

    return Model.from_causal(next_logprobs, toys.BYTES)


@pytest.mark.parametrize(
    ("prompt", "field", "written", "value"),
    [
        ("9:00 am, 1:00 pm and 5:00 pm", {"pattern": r"^\d\d:\d\d$"}, '"9:00 am"', "09:00"),
        ("At 4:45 p.m. or so", {"pattern": r"^\d\d:\d\d$"}, '"4:45"', "16:45"),
        ("2025-03-14 at 3:00 pm EST", MOMENT, '"2025-03-14"', "2025-03-14T15:00:00-05:00"),
        ("2025-03-14 at 3pm +02:00", MOMENT, '"3pm"', "2025-03-14T15:00:00+02:00"),
        ("", {"type": ["string", "null"]}, "None", None),
        ("", {}, r"'it\'s\n\ud83d\ude00'", "it's\n😀"),
    ],
)
def test_respelling_keeps_the_meaning(prompt, field, written, value):
    model = insisting('{"v":', written, "}", len(prompt))
    assert model.generate(prompt, record(v={"type": "string", **field})).value == {"v": value}


def test_what_is_no_other_spelling_is_left_to_the_masks():
    model, prompt = insisting('{"v":', '"March 3"', "}", 20), "March 3. 2000 people"
    assert model.generate(prompt, record(v=DATE)).value != {"v": "2000-03-03"}
    model, short = insisting('{"v":', '"two bedroom flat"', "}"), {"type": "string", "maxLength": 7}
    assert model.generate([], record(v=short)).value == {"v": "two bed"}
    model = insisting('{"v":', '"01/02/2024"', "}")
    assert model.generate([], record(v=DATE)).value["v"].startswith("2024-0")


def test_null_for_an_optional_string_leaves_it_out():
    schema = record(a=INTEGER, v={"type": "string"}) | {"required": ["a"]}
    assert insisting('{"a":1,"v":', "null", "}").generate([], schema).value == {"a": 1}


def test_a_number_keeps_its_commas_wherever_it_stands():
    assert insisting("", "1,250,000", "\n").generate([], INTEGER).value == 1_250_000
    numbers = {"type": "array", "items": NUMBER}
    assert insisting("[", "$1,234.50", "]").generate([], numbers).value == [1234.5]
    for prefix in '{"v":', '{"v": ', '{"v":8':
        model = insisting(prefix.removesuffix("8"), "8,629.50", "}")
        assert model.generate([], record(v=NUMBER), prefix=prefix).value == {"v": 8629.5}


@pytest.mark.parametrize("budget", range(7, 16))
def test_a_spelling_that_does_not_fit_is_a_cut(budget):
    result = insisting('{"v":', "1,250,000", "}").generate([], record(v=INTEGER), max_tokens=budget)
    assert ("/v" in result.cut) == (budget < 13)
    assert result.cut or result.value == {"v": 1_250_000}
