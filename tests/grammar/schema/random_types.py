"""Seeded random Python types, each with a function that makes its values."""

import collections
import dataclasses
import datetime as dt
import enum
import ipaddress as ip
import pathlib
import re
import uuid
from decimal import Decimal
from random import Random
from typing import Annotated, Any, Literal, NamedTuple

import pydantic
from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict


class Colour(enum.Enum):
    RED = "röd"
    NONE = None
    TINY = 1e-7


class Access(enum.IntFlag):
    READ = 1
    WRITE = 4


def text(rng: Random, alphabet: str = 'aZ9 _é字🐍"\\/\n\x00\x7f', least: int = 0) -> str:
    return "".join(rng.choices(alphabet, k=rng.randint(least, 6)))


def number(rng: Random) -> float:
    return round(rng.uniform(-9, 9), rng.randrange(17)) * 10.0 ** rng.choice(
        [0, 0, 3, -7, 20, -300]
    )


def decimal(rng: Random, lowest: int = -12, highest: int = 4) -> Decimal:
    return Decimal(rng.choice([0, 1, rng.randint(-999, 999)])).scaleb(rng.randint(lowest, highest))


def zone(rng: Random) -> dt.timezone:
    return dt.timezone(dt.timedelta(minutes=rng.choice([0, 330, -480, 1439])))


def moment(rng: Random) -> dt.datetime:
    later = dt.timedelta(rng.randrange(3_000_000), rng.randrange(86400), rng.choice([0, 1, 5000]))
    return dt.datetime.min + later


def period(rng: Random) -> dt.timedelta:
    units = rng.sample(["days", "hours", "minutes", "seconds", "microseconds"], rng.randrange(4))
    return dt.timedelta(**{unit: rng.randint(-50, 800) for unit in units})


def address(rng: Random) -> ip.IPv4Address | ip.IPv6Address:
    bits = rng.choice([32, 48, 128])
    return ip.ip_address(rng.getrandbits(bits) & rng.choice([-1, rng.getrandbits(8) << bits - 8]))


def parsed(kind: Any, make) -> tuple[Any, Any]:
    return kind, lambda rng: TypeAdapter(kind).validate_python(make(rng))


def url(rng: Random, schemes: list[str]) -> str:
    user = rng.choice(["", "", "ana@", "a:p%40@"])
    host = rng.choice(["example.com", "münchen.de", "a_b:8080", "10.0.0.1", "[::1]:65535"])
    return f"{rng.choice(schemes)}://{user}{host}/{text(rng, 'aé /?#|^[]{}%`=&')}"


KEYS = [
    (str, text),
    (int, lambda rng: rng.randint(-(10 ** rng.randrange(25)), 99)),
    (float, number),
    (bool, lambda rng: rng.random() < 0.5),
    (Decimal, decimal),
    (Annotated[int, Field(ge=-5, lt=100, multiple_of=5)], lambda rng: rng.randrange(-5, 100, 5)),
    (dt.date, lambda rng: moment(rng).date()),
    (dt.time, lambda rng: moment(rng).time().replace(tzinfo=rng.choice([None, zone(rng)]))),
    (dt.datetime, lambda rng: moment(rng).replace(tzinfo=rng.choice([None, zone(rng)]))),
    (dt.timedelta, period),
    (uuid.UUID, lambda rng: uuid.UUID(int=rng.getrandbits(128))),
    (Literal["a", "é/\n"], lambda rng: rng.choice(["a", "é/\n"])),
    (Annotated[str, Field(pattern=r"^\w+$")], lambda rng: text(rng, "aé字٣_e\u0301", 1)),
    (Annotated[str, Field(pattern=r"^\d*\s*$")], lambda rng: text(rng, "7٣") + text(rng, " \x85")),
    (Annotated[str, Field(pattern=r"^[[:upper:]\p{Greek}]*$")], lambda rng: text(rng, "QΣσ")),
    (Annotated[str, Field(pattern="(?i)^[a-zé]*.?$")], lambda rng: text(rng, "aZÉ") + "\r"),
    (pydantic.IPvAnyAddress, address),
]
SCALARS = [
    *KEYS,
    (type(None), lambda _: None),
    (Any, lambda rng: rng.choice([None, number(rng), [text(rng)], {text(rng): {}}])),
    (bytes, lambda rng: text(rng).encode()),
    (pydantic.conbytes(min_length=4), lambda rng: ("🐍" + text(rng)).encode()),
    (pydantic.constr(min_length=2, max_length=6), lambda rng: text(rng, least=2)),
    (pydantic.confloat(ge=0, lt=1e21), lambda rng: abs(number(rng))),
    (pydantic.condecimal(ge=0, le=10**7), lambda rng: abs(decimal(rng))),
    (pydantic.condecimal(max_digits=14, decimal_places=8), lambda rng: decimal(rng, -8, 3)),
    (pydantic.NaiveDatetime, moment),
    (pydantic.AwareDatetime, lambda rng: moment(rng).replace(tzinfo=zone(rng))),
    (pydantic.UUID4, lambda rng: uuid.UUID(int=rng.getrandbits(128), version=4)),
    (Colour, lambda rng: rng.choice(list(Colour))),
    (Access, lambda rng: Access(rng.choice([0, 1, 4, 5]))),
    (pathlib.Path, lambda rng: pathlib.Path(text(rng))),
    (re.Pattern, lambda rng: re.compile(rng.choice([r"(a)\1", "a++", "(?P<n>[]])"]))),
    (ip.IPv6Address, lambda rng: ip.IPv6Address(rng.choice(["::ffff:1.2.3.4", "fe80::1%eth0"]))),
    (ip.IPv6Interface, lambda rng: ip.IPv6Interface((rng.getrandbits(99), rng.randrange(129)))),
    (pydantic.Base64Bytes, lambda rng: rng.randbytes(rng.choice([0, 1, 2, 60]))),
    (pydantic.ByteSize, lambda rng: pydantic.ByteSize(rng.randrange(10**9))),
    parsed(pydantic.HttpUrl, lambda rng: url(rng, ["http", "https"])),
    parsed(pydantic.AnyUrl, lambda rng: rng.choice([url(rng, ["s3", "ftp"]), "data:,a b"])),
    parsed(pydantic.PostgresDsn, lambda rng: rng.choice(["postgres://a@b:1,c/d", "postgres://b"])),
]


def random_type(rng: Random, depth: int) -> tuple[Any, Any]:
    if not depth:
        return rng.choice(SCALARS)
    (first, one), (second, two) = (random_type(rng, rng.randrange(depth)) for _ in range(2))
    key, make_key = rng.choice(KEYS)

    def some(rng: Random, make=one) -> list[Any]:
        return [make(rng) for _ in range(rng.randrange(3))]

    def record(kind: Any) -> tuple[Any, Any]:
        return kind, lambda rng: kind(first=one(rng), second=two(rng))

    fields = [("first", first), ("second", second)]
    match rng.randrange(11):
        case 0:
            return list[first], some
        case 1:
            return collections.deque[first], lambda rng: collections.deque(some(rng))
        case 2:
            return frozenset[key], lambda rng: frozenset(some(rng, make_key))
        case 3:
            return tuple[first, second], lambda rng: (one(rng), two(rng))
        case 4:
            return dict[key, first], lambda rng: {make_key(rng): each for each in some(rng)}
        case 5:
            return list[first] | None, lambda rng: rng.choice([None, some(rng)])
        case 6:
            return pydantic.Json[list[first]], some
        case 7:
            return record(dataclasses.make_dataclass("Data", fields))
        case 8:
            return record(NamedTuple("Pair", fields))
        case 9:
            return record(TypedDict("Table", dict(fields)))
    config = pydantic.ConfigDict(alias_generator=str.upper, populate_by_name=True)
    declared = {name: (kind, ...) for name, kind in fields}
    model = pydantic.create_model("Model", __config__=config, **declared)
    return model, lambda rng: model.model_construct(first=one(rng), second=two(rng))
