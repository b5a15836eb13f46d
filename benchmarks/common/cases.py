"""Generated cases: records with a text that states them, and programs with holes."""

import random

SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "age": {"type": "integer"},
        "city": {"type": "string"},
        "job": {"enum": ["nurse", "nursery teacher", "pilot", "pianist", "carpenter"]},
    },
    "required": ["name", "age", "city", "job"],
    "additionalProperties": False,
}
FIRST = "Maria", "Kenji", "Amara", "Lars", "Priya", "Tom", "Elena", "Yusuf"
LAST = "Silva", "Okafor", "Lindgren", "Rao", "Baker", "Petrova", "Demir"
CITIES = "Lisbon", "Osaka", "New Delhi", "Oslo", "San Diego", "Cape Town", "Lyon"
TEXTS = (
    "{name} is {age} years old and works as a {job} in {city}.",
    "At {age}, {name} has moved to {city} to be a {job}.",
    "Our {job}, {name} ({age}), lives in {city}.",
)


def records(count: int, seed: int = 0):
    rng = random.Random(seed)
    for _ in range(count):
        record = {
            "name": f"{rng.choice(FIRST)} {rng.choice(LAST)}",
            "age": rng.randint(19, 70),
            "city": rng.choice(CITIES),
            "job": rng.choice(SCHEMA["properties"]["job"]["enum"]),
        }
        text = rng.choice(TEXTS).format(**record)
        yield f"Extract the person's details.\n\n{text}", record


def cut(problem: dict, holes: int, rng: random.Random) -> list[str]:
    """The fragments left of a HumanEval-X solution, once spans of 5 to 25 characters are cut."""
    head, body = problem["prompt"], problem["canonical_solution"]
    share = len(body.rstrip()) // holes
    fragments, position = [], 0
    for hole in range(holes):
        size = min(share - 1, rng.randint(5, 25))
        start = hole * share + rng.randrange(share - size)
        fragments.append(body[position:start])
        position = start + size
    return [head + fragments[0], *fragments[1:], body[position:]]
