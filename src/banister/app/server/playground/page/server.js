// Requests to the server. Each failure becomes an error with a plain message.

import { field } from "./dom.js";

const UNREACHABLE = "The server does not answer. Is it still running?";
const CUT = "The connection was cut before the answer was finished. Run again.";

export class Refusal extends Error {
  constructor({ message, code }) {
    super(message);
    this.code = code;
  }
}

async function ask(path, options = {}) {
  const key = field("key").value.trim();
  if (/[^ -~]/.test(key)) throw new Error("An API key has only ASCII characters.");
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(`playground/${path}`, { ...options, headers }).catch(fail(UNREACHABLE));
  if (response.status === 401) field("key-field").hidden = false;
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new Refusal(error ?? { message: `The server answered with status ${response.status}.` });
}

const fail = (message) => () => Promise.reject(new Error(message));

export async function describeModel() {
  return (await ask("model")).json().catch(fail(UNREACHABLE));
}

// A decoder's events, up to and including "Done".
export async function* decode(request, signal) {
  const response = await ask("events", { method: "POST", body: JSON.stringify(request), signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let read; !(read = await reader.read().catch(fail(CUT))).done; ) {
    const lines = (pending + read.value).split("\n\n");
    pending = lines.pop();
    for (const event of lines.map((line) => JSON.parse(line.slice("data: ".length)))) {
      if (event.error) throw new Refusal(event.error);
      yield event;
      if (event.event === "Done") return;
    }
  }
  throw new Error(CUT);
}
