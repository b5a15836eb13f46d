"""Generated records that give amounts, counts, dates, times and units as people write them."""

import random
from datetime import date, datetime, time
from decimal import Decimal
from typing import Literal, NamedTuple

from pydantic import BaseModel


class Payment(BaseModel):
    payee: str
    amount: Decimal


class Invoice(BaseModel):
    customer: str
    total: float
    due_date: date


class Stock(BaseModel):
    product: str
    count: int


class Appointment(BaseModel):
    person: str
    day: date
    start_time: time


class Arrival(BaseModel):
    guest: str
    arrives_at: datetime


class Parcel(BaseModel):
    contents: str
    weight: float
    unit: Literal["g", "kg", "lb", "oz"]


class Record(NamedTuple):
    text: str
    gold: BaseModel
    scored: tuple[str, ...]
    """The fields other than names."""


PEOPLE = "Ana Silva", "Tom Berg", "Mei Chen", "Omar Aziz", "Lena Koch", "Raj Patel", "Sara Levi"
FIRMS = "Northwind", "Blue Finch Ltd", "Orbit Labs", "Greenleaf", "Harbor Foods", "Kite & Co"
GOODS = "bolts", "notebooks", "lamps", "cables", "mugs", "tiles", "batteries", "chairs"
FOODS = "coffee", "rice", "flour", "tea", "almonds", "sugar"
UNITS = {"g": ("g", " g", " grams"), "kg": ("kg", " kg", " kilograms"), "lb": (" lb", " pounds")}
SMALL = {2: "two", 3: "three", 6: "six", 8: "eight", 12: "twelve", 20: "twenty", 40: "forty"}


def records(count: int, seed: int) -> list[Record]:
    rng = random.Random(seed)
    kinds = payment, invoice, stock, appointment, arrival, parcel
    return [kinds[index % len(kinds)](rng) for index in range(count)]


def plain_schema(kind: type[BaseModel]) -> dict:
    """The schema as one would write it by hand."""
    written = {
        str: {"type": "string"},
        Decimal: {"type": "number"},
        float: {"type": "number"},
        int: {"type": "integer"},
        date: {"type": "string", "format": "date"},
        time: {"type": "string", "pattern": "^([01][0-9]|2[0-3]):[0-5][0-9]$"},
        datetime: {"type": "string", "format": "date-time"},
    }
    properties = {
        name: written.get(field.annotation) or {"enum": list(field.annotation.__args__)}
        for name, field in kind.model_fields.items()
    }
    return {"type": "object", "properties": properties, "required": list(properties)}


def money(rng):
    amount = Decimal(rng.randrange(100, 10 ** rng.choice([4, 5, 6, 7]))) / 100
    if rng.random() < 0.25:
        amount = Decimal(int(amount) * 10)
    digits = f"{amount:,}" if amount == int(amount) else f"{amount:,.2f}"
    return amount, rng.choice(["${}", "${}", "£{}", "€{}", "{} dollars", "USD {}"]).format(digits)


def some_day(rng):
    day = date(rng.randrange(2021, 2028), rng.randrange(1, 13), rng.randrange(1, 29))
    ending = {1: "st", 2: "nd", 3: "rd", 21: "st", 22: "nd", 23: "rd"}.get(day.day, "th")
    forms = [f"%B {day.day}, %Y", f"{day.day} %B %Y", f"%b {day.day}, %Y", "%Y-%m-%d"]
    forms += [f"%B {day.day}{ending}, %Y", *["%m/%d/%Y"] * (day.day > 12)]
    return day, day.strftime(rng.choice(forms))


def some_time(rng):
    at = time(rng.randrange(6, 22), rng.choice([0, 0, 15, 30, 45, 20]))
    hour, half = at.hour % 12 or 12, "am" if at.hour < 12 else "pm"
    forms = [f"{hour}:%M {half}", f"{hour}:%M {half.upper()}", "%H:%M", f"{hour}:%M{half}"]
    forms += [f"{hour}{half}", f"{hour} {half}"] * (at.minute == 0)
    return at, at.strftime(rng.choice(forms))


def payment(rng):
    payee, (amount, written) = rng.choice(PEOPLE + FIRMS), money(rng)
    form = rng.choice(["Pay {0} {1}.", "Please send {1} to {0}.", "We owe {0} {1} for the work."])
    return Record(form.format(payee, written), Payment(payee=payee, amount=amount), ("amount",))


def invoice(rng):
    firm, (total, written), (day, said) = rng.choice(FIRMS), money(rng), some_day(rng)
    form = rng.choice(
        ["Invoice for {0}: total {1}, due {2}.", "{0} has to pay {1} in total by {2}."]
    )
    gold = Invoice(customer=firm, total=float(total), due_date=day)
    return Record(form.format(firm, written, said), gold, ("total", "due_date"))


def stock(rng):
    goods = rng.choice(GOODS)
    count = rng.choice([rng.choice(list(SMALL)), *(rng.randrange(10**n) for n in (3, 5, 7))])
    form = rng.choice(["We have {1} {0} in stock.", "The warehouse counted {1} {0} today."])
    text = form.format(goods, SMALL.get(count, f"{count:,}"))
    return Record(text, Stock(product=goods, count=count), ("count",))


def appointment(rng):
    person, (day, said), (at, told) = rng.choice(PEOPLE), some_day(rng), some_time(rng)
    form = rng.choice(["Book {0} for {1} at {2}.", "{0} is coming at {2} on {1}."])
    gold = Appointment(person=person, day=day, start_time=at)
    return Record(form.format(person, said, told), gold, ("day", "start_time"))


def arrival(rng):
    guest, (day, said), (at, told) = rng.choice(PEOPLE), some_day(rng), some_time(rng)
    form = rng.choice(["{0} arrives on {1} at {2}.", "Expect {0} at {2} on {1}."])
    gold = Arrival(guest=guest, arrives_at=datetime.combine(day, at))
    return Record(form.format(guest, said, told), gold, ("arrives_at",))


def parcel(rng):
    food, unit = rng.choice(FOODS), rng.choice(list(UNITS))
    weight = rng.randrange(50, 2500) if unit == "g" else rng.randrange(5, 400) / 10
    form = rng.choice(["The parcel holds {1} of {0}.", "A bag of {0} that weighs {1}."])
    text = form.format(food, f"{weight:,g}{rng.choice(UNITS[unit])}")
    return Record(text, Parcel(contents=food, weight=weight, unit=unit), ("weight", "unit"))
