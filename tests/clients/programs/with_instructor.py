"""instructor has no agent of its own: each turn of the loop asks for one type."""

import instructor
from errands import FACT, MODEL, QUESTION, Person, Report, get_weather, report
from pydantic import create_model

client = instructor.from_provider(f"openai/{MODEL}")


def streamed(**request):
    return list(client.create_partial(**request))[-1]


for manner, ask in {"whole": client.create, "streamed": streamed}.items():
    person = ask(messages=[{"role": "user", "content": FACT}], response_model=Person)
    report(f"person {manner}", person)

    messages = [{"role": "user", "content": QUESTION}]
    asked = ask(messages=messages, response_model=create_model("get_weather", city=str))
    function = {"name": "get_weather", "arguments": asked.model_dump_json()}
    messages += [
        {
            "role": "assistant",
            "tool_calls": [{"id": "1", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "1", "content": get_weather(asked.city)},
    ]
    report(f"report {manner}", ask(messages=messages, response_model=Report))
