import openai
from errands import FACT, MODEL, QUESTION, Person, get_weather, report
from pydantic import create_model

chat = openai.OpenAI().chat.completions
tools = [openai.pydantic_function_tool(create_model("get_weather", city=str))]


def streamed(**request):
    with chat.stream(**request) as stream:
        return stream.get_final_completion()


for manner, ask in {"whole": chat.parse, "streamed": streamed}.items():
    reply = ask(model=MODEL, messages=[{"role": "user", "content": FACT}], response_format=Person)
    report(f"person {manner}", reply.choices[0].message.parsed)

    messages = [{"role": "user", "content": QUESTION}]
    messages.append(ask(model=MODEL, messages=messages, tools=tools).choices[0].message)
    for call in messages[-1].tool_calls:
        result = get_weather(call.function.parsed_arguments.city)
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    reply = ask(model=MODEL, messages=messages, tools=tools)
    report(f"loop {manner}", reply.choices[0].message.content)
