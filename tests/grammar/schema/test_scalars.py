"""Numbers against decimal arithmetic, and formats against the standard library."""

import datetime
import ipaddress
import json
import random
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from operator import ge, gt, le, lt

import pytest

from banister import Grammar


def random_number(rng: random.Random, scientific: bool) -> str:
    def digits(least: int) -> str:
        return "".join(rng.choices("00159", k=rng.randint(least, 3)))

    fraction = rng.choice(["", f".{digits(1)}"])
    if scientific and rng.random() < 0.3:
        exponent = rng.choice(["e", "E+", "e-", "e-0"]) + rng.choice(["0", "1", "2", "3", "11"])
        size = rng.choice("159") + fraction + exponent
    else:
        size = rng.choice(["0", rng.choice("159") + digits(0)]) + fraction
    return rng.choice(["", "-"]) + size if Decimal(size) else size


def test_bounds_agree_with_decimals() -> None:
    rng = random.Random(0)
    tests = {"minimum": ge, "maximum": le, "exclusiveMinimum": gt, "exclusiveMaximum": lt}
    for _ in range(200):
        keyword, bound = rng.choice(list(tests)), random_number(rng, True)
        grammar = Grammar.from_json_schema(f'{{"{keyword}": {bound}}}')
        for text in [bound, *(random_number(rng, True) for _ in range(60))]:
            expected = tests[keyword](Decimal(text), Decimal(bound))
            assert grammar.accepts(text) == expected, (keyword, bound, text)


@pytest.mark.parametrize("step", ["1", "7", "50", "1000", "0.5", "0.05", "1.5", "0.001", "0.125"])
def test_multiples_agree_with_fractions(step: str) -> None:
    rng = random.Random(0)
    schema = f'{{"type": "number", "multipleOf": {step}}}'
    grammar, negated = map(Grammar.from_json_schema, (schema, f'{{"not": {schema}}}'))
    assert grammar.rules.check is None
    for text in (random_number(rng, False) for _ in range(400)):
        expected = not Fraction(text) % Fraction(step)
        assert (grammar.accepts(text), negated.accepts(text)) == (expected, not expected), text


def agrees(name: str, parse: Callable[[str], object], texts: list[str]) -> None:
    grammar, verdicts = Grammar.from_json_schema({"format": name}), set()
    for text in texts:
        try:
            valid = parse(text) is not None
        except ValueError:
            valid = False
        assert grammar.accepts(json.dumps(text)) == valid, text
        verdicts.add(valid)
    assert verdicts == {True, False}


def test_dates_follow_the_calendar() -> None:
    days = [f"2023-{month:02}-{day:02}" for month in range(14) for day in range(33)]
    leap_days = [f"{year:04}-02-29" for year in range(2500)]
    agrees("date", datetime.date.fromisoformat, days + leap_days)


def test_addresses_agree_with_ipaddress() -> None:
    rng = random.Random(0)
    octets = ["0", "9", "01", "99", "199", "249", "255", "256", ""]
    groups = ["1", "fF", "abcd", "0", "1", "2", "3", "", "", "12345", "1.2.3.4"]
    four = [".".join(rng.choices(octets, k=rng.randint(3, 5))) for _ in range(500)]
    six = [":".join(rng.choices(groups, k=rng.randint(2, 9))) for _ in range(3000)]
    agrees("ipv4", ipaddress.IPv4Address, four)
    agrees("ipv6", ipaddress.IPv6Address, six)


@pytest.mark.parametrize(
    ("name", "valid", "invalid"),
    [
        ("time", ["23:59:01.5+05:30"], ["24:00:00Z", "12:00:00"]),
        ("date-time", ["2024-02-29T00:00:00Z"], ["2024-02-29 00:00:00Z"]),
        ("duration", ["P1Y2M3DT4H", "P2W", "PT5S"], ["P", "PT", "P1W2D", "P1H"]),
        ("email", ["a.b+c@example.org", '"a b"@[127.0.0.1]'], ["a..b@example.org", "é@x", "a@"]),
        ("idn-email", ["é@例え.jp"], ["é"]),
        ("hostname", ["a-1.example", "a" * 63], ["-a", "a_b", "a" * 64, "a." * 127 + "a"]),
        ("idn-hostname", ["例え.jp"], ["a b", "\u302e실례.kr"]),
        ("uri", ["http://u@[::1]:80/a%20?b#c", "urn:x:y"], ["/a", "http://a b", "a:%2", "a:é"]),
        ("uri-reference", ["", "../a#b", "//h"], ["\\a", "1:a"]),
        ("iri", ["http://é.example/ü"], ["é"]),
        ("iri-reference", ["é"], ["é é"]),
        ("uri-template", ["/a/{b}{?c,d*}{e:3}"], ["/{a", "{}"]),
        ("uuid", ["123e4567-e89b-12d3-A456-426614174000"], ["123e4567e89b12d3a456426614174000"]),
        ("json-pointer", ["", "/a~1b/0"], ["a", "/~2"]),
        ("relative-json-pointer", ["0#", "1/a"], ["01", "/a"]),
        ("regex", ["(a)\\1+"], ["(a"]),
    ],
)
def test_formats(name: str, valid: list[str], invalid: list[str]) -> None:
    schema = {"type": "string", "format": name}
    grammar, negated = map(Grammar.from_json_schema, (schema, {"not": schema}))
    switched_off = Grammar.from_json_schema(schema, formats=False)
    for value in valid + invalid:
        text = json.dumps(value)
        assert grammar.accepts(text) == (value in valid) != negated.accepts(text), value
        assert switched_off.accepts(text)
