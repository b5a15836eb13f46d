"""Constraints made to be costly. Each family draws one, not yet compiled."""

import string
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from banister import Grammar

LANGUAGES = "cpp", "python", "rust", "smiles", "sql", "typescript", "json"
_RECORD = {
    "type": "object",
    "properties": {"id": {"type": "integer"}, "name": {"type": "string"}},
    "required": ["id", "name"],
}


class Hard(NamedTuple):
    compile: Callable[[], Grammar]
    fragments: list[str] | None = None


def regex(pattern: str) -> Hard:
    return Hard(partial(Grammar.from_regex, pattern))


def gbnf(*rules: str, fragments: list[str] | None = None) -> Hard:
    return Hard(partial(Grammar.from_gbnf, "\n".join(rules)), fragments)


def schema(body: Any, fragments: list[str] | None = None) -> Hard:
    return Hard(partial(Grammar.from_json_schema, body), fragments)


def words(rng, count, length=6):
    return ["".join(rng.choices(string.ascii_lowercase, k=length)) for _ in range(count)]


def keywords(rng):
    wanted = words(rng, rng.choice([8, 12, 16, 30]), rng.choice([1, 5]))
    return regex("".join(f"(?=.*{word})" for word in wanted) + rng.choice([".*", ".{0,300}"]))


def subsets(rng):
    count = rng.choice([15, 25, 60])
    other = rng.choice(["", f"(?=.*b.{{{count}}}$)", f"(?!.*a.{{{count}}}$)"])
    return regex(f"{other}.*a.{{{count}}}")


def nested_counts(rng):
    pattern = rng.choice([r"\w?", "(a|ab|b)", r"\S+ ?"])
    for _ in range(rng.randint(2, 4)):
        pattern = f"({pattern}){{{rng.choice([0, 3, 40])},{rng.choice([50, 900])}}}"
    return regex(pattern)


def lookarounds(rng):
    parts = [
        rng.choice([r"(?<!{}.{{6}})", r"(?!.{{0,9}}{})", r"(?=\w*{})", r"\b{}?"]).format(letter)
        for letter in words(rng, rng.choice([4, 12]), 1)
    ]
    return regex(f"({'.'.join(parts)}.)+")


def ambiguity(rng):
    body = rng.choice(
        ['root root root | root root | [^x] | ""', '[^x] root [^x] | root root | "a"']
    )
    return gbnf(f"root ::= {body}", fragments=rng.choice([None, ["a" * 400, "b" * 400, "x"]]))


def doubling(rng):
    depth = rng.choice([10, 18, 40])
    levels = (f"r{level} ::= r{level + 1} r{level + 1}" for level in range(depth))
    return gbnf("root ::= r0", *levels, f"r{depth} ::= {rng.choice(['[a-z]', '[a-z]?'])}")


def many_rules(rng):
    names = [f"r{index}" for index in range(rng.choice([300, 3000, 20_000]))]
    bodies = (
        f'{name} ::= "{word}" | {rng.choice(names)} {rng.choice(names)}? [ a-z]'
        for name, word in zip(names, words(rng, len(names), 3), strict=True)
    )
    return gbnf("root ::= r0+", *bodies)


def lark_terminals(rng):
    names = [f"T{index}" for index in range(rng.choice([10, 60, 400]))]
    bodies = (
        f"{name}: /[a-z]*{word}[a-z]{{0,9}}/"
        for name, word in zip(names, words(rng, len(names), 2), strict=True)
    )
    lines = [f"start: ({' | '.join(names)})+", *bodies, '%ignore " "']
    return Hard(partial(Grammar.from_lark, "\n".join(lines)))


def long_lists(rng):
    texts = words(rng, rng.choice([5000, 100_000]), 12)
    make, given = rng.choice(
        [(Grammar.from_choices, texts), (Grammar.from_passage, " ".join(texts[:20_000]))]
    )
    return Hard(partial(make, given))


def counted_items(rng):
    items = rng.choice([_RECORD, {"type": "string"}, {"type": "integer"}, {"enum": [1, 2, 3]}])
    least, unique = rng.choice([50, 5000, 10**6]), rng.random() < 0.5
    return schema({"type": "array", "items": items, "minItems": least, "uniqueItems": unique})


def many_keys(rng):
    keys = words(rng, rng.choice([30, 300, 4000]))
    body = {"type": "object", "properties": dict.fromkeys(keys, _RECORD), "required": keys[::2]}
    body["minProperties"] = rng.choice([0, len(keys) + 20])
    return schema(body, rng.choice([None, ["{", f'"{keys[3]}":', ",", f'"{keys[0]}":', "}"]]))


def combinations(rng):
    keys, kind = words(rng, rng.choice([8, 16, 60])), rng.choice(["anyOf", "oneOf"])

    def clause():
        return {
            "properties": {rng.choice(keys): {"const": rng.random() < 0.5}},
            "required": [rng.choice(keys)],
        }

    clauses = [{kind: [clause(), {"not": clause()}, clause()]} for _ in keys]
    return schema({"type": "object", "allOf": clauses})


def narrow_scalars(rng):
    patterns = [{"pattern": f"{word}.{{{rng.randint(3, 20)}}}$"} for word in words(rng, 6, 1)]
    return schema(
        rng.choice(
            [
                {"type": "string", "allOf": patterns, "maxLength": 5000},
                {"type": "string", "format": "uri", "minLength": rng.choice([300, 10**6])},
                {"type": "number", "multipleOf": rng.choice([0.000731, 99991]), "minimum": 1e300},
                {
                    "type": "object",
                    "patternProperties": {each["pattern"]: each for each in patterns},
                },
            ]
        )
    )


def deep_nesting(rng):
    body = {"type": "string"}
    for key in words(rng, rng.choice([20, 100, 400])):
        inner = {"type": "object", "properties": {key: body}, "required": [key]}
        body = rng.choice([inner, {"type": "array", "items": body, "minItems": 2}])
    return schema(body)


def code(rng):
    return Hard(partial(Grammar.builtin, rng.choice(LANGUAGES)))


def code_with_holes(rng):
    scraps = [")", "]", "}", "else", ";", "*/", ",", "(", ":", "1", "def", "\n", "if"]
    fragments = [" ".join(rng.choices(scraps, k=3)) for _ in range(rng.choice([2, 8, 40]))]
    return code(rng)._replace(fragments=["", *fragments, ""])


FAMILIES = (
    *(keywords, subsets, nested_counts, lookarounds, ambiguity, doubling, many_rules),
    *(lark_terminals, long_lists, counted_items, many_keys, combinations, narrow_scalars),
    *(deep_nesting, code, code_with_holes),
)
