import asyncio

from errands import FACT, MODEL, QUESTION, Person, Report, get_weather, report
from pydantic_ai import Agent


async def main():
    for api in "openai", "openai-chat":
        model = f"{api}:{MODEL}"
        for errand, agent, prompt in [
            ("person", Agent(model, output_type=Person), FACT),
            ("loop", Agent(model, tools=[get_weather]), QUESTION),
            ("report", Agent(model, tools=[get_weather], output_type=Report), QUESTION),
        ]:
            report(f"{errand} whole {api}", (await agent.run(prompt)).output)
            async with agent.run_stream_events(prompt) as events:
                *_, last = [event async for event in events]
            report(f"{errand} streamed {api}", last.result.output)


asyncio.run(main())
