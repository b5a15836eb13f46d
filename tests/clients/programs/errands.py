"""What each client is asked to do. It finds the server by OPENAI_BASE_URL."""

import json

from pydantic import BaseModel

MODEL = "test"
FACT = "Ada Lovelace was born in 1815."
QUESTION = "What is the weather in Oslo?"


class Person(BaseModel):
    name: str
    born: int


class Report(BaseModel):
    weather: str


def get_weather(city: str) -> str:
    """Gives the weather in a city."""
    return f"{len(city)} degrees in {city}"


def report(errand, outcome):
    plain = outcome.model_dump() if isinstance(outcome, BaseModel) else outcome
    print(json.dumps([errand, plain]), flush=True)
