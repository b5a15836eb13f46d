import { openai } from "@ai-sdk/openai";
import { generateText, Output, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const person = {
  prompt: "Ada Lovelace was born in 1815.",
  output: Output.object({ schema: z.object({ name: z.string(), born: z.number().int() }) }),
};
const loop = {
  prompt: "What is the weather in Oslo?",
  stopWhen: stepCountIs(5),
  tools: {
    get_weather: tool({
      description: "Gives the weather in a city.",
      inputSchema: z.object({ city: z.string() }),
      execute: ({ city }) => `${city.length} degrees in ${city}`,
    }),
  },
};
const report = { ...loop, output: Output.object({ schema: z.object({ weather: z.string() }) }) };

for (const [api, model] of Object.entries({ responses: openai("test"), chat: openai.chat("test") })) {
  for (const [manner, ask] of Object.entries({ whole: generateText, streamed: streamText })) {
    for (const [errand, request] of Object.entries({ person, loop, report })) {
      const result = await ask({ model, ...request });
      console.log(JSON.stringify([`${errand} ${manner} ${api}`, await result.output]));
    }
  }
}
