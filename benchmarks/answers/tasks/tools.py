"""The calls that a request needs: none, one or several. And whether a tool loop comes to an end.

The peer writes a JSON list of calls, which may be empty. An answer is right if its calls pair off
with the gold ones, with every argument among the right values.
"""

import json
import re
from contextlib import suppress
from itertools import permutations

from llguidance import LLMatcher

import banister
from benchmarks.answers.tasks.peer import masked
from benchmarks.answers.tasks.task import Task
from benchmarks.common.harness import read_lines

PEER_INSTRUCTION = (
    "You can call the functions below. Answer with a JSON list of the calls that the request "
    'needs, each as {"name": ..., "arguments": {...}}. Make several calls if it needs several. '
    "If no function fits the request, answer with the empty list [].\n\nFunctions:\n"
)
LOOPS = 30
_MOST_TURNS = 4


def cases(data):
    return read_lines(data / "tools.jsonl")


def peer(model, case):
    functions = [tool["function"] for tool in case["tools"]]
    calls = [
        {
            "type": "object",
            "properties": {
                "name": {"const": function["name"]},
                "arguments": function["parameters"] | {"additionalProperties": False},
            },
            "required": ["name", "arguments"],
            "additionalProperties": False,
        }
        for function in functions
    ]
    schema = {"type": "array", "items": {"anyOf": calls}}
    system = {"role": "system", "content": PEER_INSTRUCTION + json.dumps(functions)}
    grammar = LLMatcher.grammar_from_json_schema(schema, {"lenient": True})
    answer = masked(model, [system, *case["messages"]], grammar)
    with suppress(ValueError):
        return answer | {"calls": json.loads(answer["text"])}
    return answer | {"calls": None}


def calls_of(result):
    return [{"name": call.name, "arguments": json.loads(call.text)} for call in result.tool_calls]


def own(**options):
    def answer(model, case):
        # The peer writes no text when it declines, so this stops where Banister's starts.
        events = model.stream(case["messages"], tools=case["tools"], max_tokens=256, **options)
        try:
            for event in events:
                if isinstance(event, banister.Done):
                    return {"calls": calls_of(event.result), "passes": event.result.passes}
                if isinstance(event, banister.Added) and model.template.calls is None:
                    return {"calls": []}
        except banister.BanisterError as error:
            return {"calls": None, "error": str(error)}
        finally:
            events.close()

    return answer


def matches(value, wanted):
    """As the leaderboard compares: strings without case, blanks or some punctuation."""
    if isinstance(wanted, dict):
        return (
            isinstance(value, dict)
            and value.keys() <= wanted.keys()
            and all(
                any(matches(value[key], each) for each in right) if key in value else "" in right
                for key, right in wanted.items()
            )
        )
    if isinstance(wanted, list):
        same_length = isinstance(value, list) and len(value) == len(wanted)
        return same_length and all(map(matches, value, wanted))
    if isinstance(wanted, str):
        return isinstance(value, str) and _plain(value) == _plain(wanted)
    return value == wanted and isinstance(value, bool) == isinstance(wanted, bool)


def _plain(text):
    return re.sub(r"[ ,./_*^-]", "", text).lower().replace("'", '"')


def is_right(calls, gold):
    if calls is None or len(calls) != len(gold):
        return False
    fits = [[c["name"] in g and matches(c["arguments"], g[c["name"]]) for g in gold] for c in calls]
    orders = permutations(range(len(gold)))
    return any(all(row[at] for row, at in zip(fits, order, strict=True)) for order in orders)


def scores(case, answer):
    return {"right": is_right(answer["calls"], case["gold"])}


def remarks(cases, answers):
    kinds = {"no tool fits": range(1), "one call": range(1, 2), "several calls": range(2, 99)}
    errors, lines = {}, []
    for arm, own_answers in answers.items():
        pairs = zip(cases, own_answers, strict=True)
        marks = [(len(case["gold"]), is_right(a["calls"], case["gold"])) for case, a in pairs]
        errors[arm] = sum(not right for _, right in marks)
        groups = {
            kind: [ok for size, ok in marks if size in sizes] for kind, sizes in kinds.items()
        }
        counts = ", ".join(f"{kind} {sum(each)} of {len(each)}" for kind, each in groups.items())
        lines.append(f"{arm}, right: {counts}")
        if arm != "peer" and errors.get("peer"):
            lines[-1] += f"; {errors[arm] / errors['peer']:.2f} times the peer's errors"
    return [f"{line}." for line in lines]


def loop_cases(data):
    """Enough for either half to have `LOOPS` requests that need a call."""
    halves = ([case for case in cases(data)[start::2] if case["gold"]] for start in (0, 1))
    return [case for pair in list(zip(*halves, strict=False))[:LOOPS] for case in pair]


def loop(model, case):
    """Every call gets a made-up result."""
    messages, calls = list(case["messages"]), 0
    for _ in range(_MOST_TURNS):
        result = model.generate(messages, tools=case["tools"], max_tokens=128)
        if not result.tool_calls:
            return {"text": result.text, "calls": calls}
        messages.append(result.message)
        for call in result.tool_calls:
            content = json.dumps({"result": 4217 + calls})
            messages.append({"role": "tool", "tool_call_id": call.id, "content": content})
            calls += 1
    return {"text": "", "calls": calls}


def loop_scores(case, answer):
    text = answer["text"]
    return {
        "ends in text": bool(text.strip()),
        "after a call": bool(text.strip() and answer["calls"]),
        "gives the result": bool(re.search("4,?217", text)),
        "shows markup": bool(re.search('<tool|"arguments"', text)),
    }


TOOLS = Task(cases, {"peer": peer, "mask": own(method="mask"), "default": own()}, scores, remarks)
TOOL_LOOPS = Task(loop_cases, {"default": loop}, loop_scores)
