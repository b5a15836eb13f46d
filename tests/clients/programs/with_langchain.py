from errands import FACT, MODEL, QUESTION, Person, Report, get_weather, report
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

question = {"messages": [{"role": "user", "content": QUESTION}]}


def streamed(agent):
    """Asking for "messages" is what makes the agent stream from the model."""
    events = agent.stream(question, stream_mode=["messages", "values"])
    return [state for mode, state in events if mode == "values"][-1]


for api, model in {
    "chat": ChatOpenAI(model=MODEL),
    "responses": ChatOpenAI(model=MODEL, use_responses_api=True),
}.items():
    reader = model.with_structured_output(Person)
    report(f"person whole {api}", reader.invoke(FACT))
    report(f"person streamed {api}", list(reader.stream(FACT))[-1])
    for manner, run in {"whole": lambda a: a.invoke(question), "streamed": streamed}.items():
        report(f"loop {manner} {api}", run(create_agent(model, [get_weather]))["messages"][-1].text)
        state = run(create_agent(model, [get_weather], response_format=Report))
        report(f"report {manner} {api}", state["structured_response"])
