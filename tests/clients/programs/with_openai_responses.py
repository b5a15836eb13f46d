import openai
from errands import FACT, MODEL, QUESTION, Person, get_weather, report
from pydantic import create_model

responses = openai.OpenAI().responses
tools = [openai.pydantic_function_tool(create_model("get_weather", city=str))]


def streamed(**request):
    with responses.stream(**request) as stream:
        return stream.get_final_response()


for manner, ask in {"whole": responses.parse, "streamed": streamed}.items():
    report(f"person {manner}", ask(model=MODEL, input=FACT, text_format=Person).output_parsed)

    first = ask(model=MODEL, input=QUESTION, tools=tools)
    results = [
        {
            "type": "function_call_output",
            "call_id": call.call_id,
            "output": get_weather(call.parsed_arguments.city),
        }
        for call in first.output
        if call.type == "function_call"
    ]
    items = [{"role": "user", "content": QUESTION}, *first.output, *results]
    report(f"loop {manner}", ask(model=MODEL, input=items, tools=tools).output_text)
    chained = ask(model=MODEL, input=results, tools=tools, previous_response_id=first.id)
    report(f"loop {manner} by id", chained.output_text)
