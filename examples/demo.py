"""Three things that Banister does, on two small models that it downloads once (about 900 MB)."""

import os
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

import banister
from banister import Added, CanvasView, Done, Event, Grammar, Withdrawn
from banister.app.files import printable

console = Console(markup=False, highlight=False)

PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "age": {"type": "integer"},
        "job": {"enum": ["computer salesperson", "programmer", "nurse"]},
    },
    "required": ["name", "age", "job"],
    "additionalProperties": False,
}


def show_search(events: Iterable[Event]) -> banister.Result:
    """Prints the text as it stood at each backtrack."""
    text = ""
    for event in events:
        if isinstance(event, Added):
            text += event.text
        elif isinstance(event, Withdrawn):
            text = text.removesuffix(event.text)
            taken_back = (f"[{printable(event.text)}]", "red strike")
            console.print(Text.assemble("backtrack  ", printable(text), taken_back))
        elif isinstance(event, Done):
            return event.result
    raise AssertionError("a stream ends with its result")


def fill_a_schema(model: banister.Model) -> None:
    console.rule("1. A schema, left to right")
    prompt = "Maria, 34, works as a computer programmer in Lisbon. Describe her in JSON."
    console.print(f"prompt     {prompt}")
    console.print(f"jobs       {', '.join(PERSON['properties']['job']['enum'])}")
    masked = model.generate(prompt, PERSON, method="mask", max_tokens=48)
    console.print(f"masking    {masked.value!r}")
    result = show_search(model.stream(prompt, PERSON, max_tokens=48))
    console.print(f"Banister   {result.value!r}", style="bold green")


def fill_three_holes(model: banister.Model) -> None:
    console.rule("2. Three holes in a C++ function")
    fragments = [
        "// Returns the sum of the numbers.\n"
        "int sum(const vector<int>& numbers) {\n    int total =",
        ";\n    for (",
        ") {\n        total +=",
        ";\n    }\n    return total;\n}\n",
    ]
    result = model.infill(fragments, Grammar.builtin("cpp"), max_tokens=24)
    shown = Text(fragments[0])
    for fill, given in zip(result.fills, fragments[1:], strict=True):
        shown.append(printable(fill), "bold green").append(given)
    console.print(shown)


def fill_a_canvas(model: banister.Model) -> None:
    console.rule("3. A diffusion canvas")
    prompt = (
        "Tom, 51, is a programmer. "
        '{"name": "Tom", "age": 51, "job": "programmer"}\n'
        "Maria, 34, is a nurse."
    )
    with CanvasView(console, keep=True) as canvas:
        for event in model.stream(prompt, PERSON, max_tokens=20):
            canvas.show(event)
    assert isinstance(event, Done)
    console.print(f"\nBanister   {event.result.value!r}", style="bold green")


if __name__ == "__main__":
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    left_to_right = banister.load("HuggingFaceTB/SmolLM2-135M-Instruct")
    fill_a_schema(left_to_right)
    fill_three_holes(left_to_right)
    fill_a_canvas(banister.load("answerdotai/ModernBERT-base"))
