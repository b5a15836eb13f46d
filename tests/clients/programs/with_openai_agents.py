import asyncio

from agents import Agent, Runner, function_tool, set_tracing_disabled
from errands import FACT, MODEL, QUESTION, Person, Report, get_weather, report

set_tracing_disabled(True)  # It would upload each run to OpenAI.
tools = [function_tool(get_weather)]


async def main():
    for errand, agent, prompt in [
        ("person", Agent("a", model=MODEL, output_type=Person), FACT),
        ("loop", Agent("a", model=MODEL, tools=tools), QUESTION),
        ("report", Agent("a", model=MODEL, tools=tools, output_type=Report), QUESTION),
    ]:
        report(f"{errand} whole", (await Runner.run(agent, prompt)).final_output)
        run = Runner.run_streamed(agent, prompt)
        async for _ in run.stream_events():
            pass
        report(f"{errand} streamed", run.final_output)


asyncio.run(main())
