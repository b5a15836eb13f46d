"""The servers' own structured-output requests, through the plug-ins."""

import ast
import json
import re
import subprocess
from pathlib import Path

import openai

from benchmarks.common.harness import read_lines
from tests.servers.asking import ask, is_valid, together
from tests.servers.launching import settings_for

RARE_KEYWORDS = re.compile(r'"(uniqueItems": true|multipleOf"|not"|contains"|if")')


def real_schemas(data):
    """The first that have a short valid instance: 22 plain ones, and 8 with a rare keyword."""
    plain, rare = [], []
    for row in read_lines(data / "schemas.jsonl"):
        if any(test["valid"] and len(json.dumps(test["data"])) < 160 for test in row["tests"]):
            (rare if RARE_KEYWORDS.search(json.dumps(row["schema"])) else plain).append(
                row["schema"]
            )
    return plain[:22] + rare[:8]


def test_real_schemas_give_valid_answers(server, data, environments):
    schemas = real_schemas(data)
    answers = together(lambda schema: ask(server, schema=schema, max_tokens=64), schemas)
    texts = [answer.message.content for answer in answers]
    script = Path(__file__).with_name("own_verdicts.py")
    verdicts = subprocess.check_output(
        [environments / server.host / "bin" / "python", script, server.host],
        input=json.dumps(schemas).encode(),
        env=settings_for(server.host),
    )
    refused = sum(json.loads(verdicts.splitlines()[-1]))
    valid, cut = sum(map(is_valid, texts, schemas)), [each.finish_reason for each in answers]
    print(f"\n{server.host}: {valid} of {len(schemas)} valid, {cut.count('length')} at max_tokens")
    print(f"its own back end refuses {refused}")
    assert valid == len(schemas) == 30
    assert refused > 0


def test_each_notation_is_valid_within_its_budget(server):
    numbers = {"type": "array", "items": {"enum": [1, 2, 3]}, "minItems": 3, "uniqueItems": True}
    tag = {"begin": "<a>", "content": {"type": "regex", "pattern": "[0-9]{2}"}, "end": "</a>"}
    tagged = {"type": "structural_tag", "format": {"type": "tag", **tag}}
    cases = [
        ({"regex": r"[A-Z][a-z ]+!", "max_tokens": 6}, re.compile(r"[A-Z][a-z ]+!").fullmatch),
        ({"grammar": 'root ::= "(" root ")" | "x"'}, re.compile(r"\(*x\)*").fullmatch),
        ({"grammar": 'start: "yes" | "no"'}, {"yes", "no"}.__contains__),
        ({"grammar": "python"}, ast.parse),
        ({"response_format": {"type": "json_object"}}, lambda text: is_valid(text, {})),
        ({"response_format": tagged}, re.compile(r"<a>\d\d</a>").fullmatch),
        ({"schema": numbers, "temperature": 1}, lambda text: is_valid(text, numbers)),
    ]
    answers = together(lambda case: ask(server, "Write a long story.", **case[0]), cases)
    for (options, accepts), answer in zip(cases, answers, strict=True):
        assert accepts(answer.message.content), (options, answer.message.content)


def test_a_bad_constraint_fails_only_its_own_request(server):
    bad = [
        {"schema": {"type": "nonsense"}},
        {"schema": {"$ref": "#/nowhere"}},
        {"schema": {"type": "integer", "minimum": 2, "maximum": 1}},
        {"schema": {"anyOf": [{"const": number} for number in range(60_000)]}},
        {"regex": "(unclosed"},
        {"regex": "a" * 300_000},
        {"regex": "(" * 5000 + ")" * 5000},
        {"regex": "[0-9]{200}", "max_tokens": 8},
        {"grammar": "root ::= missing"},
        {"grammar": "no grammar at all"},
    ]

    def outcome(options):
        try:
            return ask(server, **options).message.content
        except openai.BadRequestError as error:
            return error

    good = {"regex": "[0-9]{6}"}
    first, *refusals = together(outcome, [good, *bad])
    for options, refusal in zip(bad, refusals, strict=True):
        assert isinstance(refusal, openai.BadRequestError), str(options)[:80]
    assert "max_tokens=200 would be enough" in str(refusals[7])
    assert re.fullmatch(good["regex"], first)
    assert outcome(good) == first


def test_a_request_with_no_constraint_is_left_alone(server):
    assert "Paris" in ask(server, "What is the capital of France?", max_tokens=10).message.content
