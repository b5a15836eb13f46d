import { EXAMPLES } from "./examples.js";
import { Search } from "./views.js";

const HOLE = "<|hole|>";
const field = (id) => document.getElementById(id);
let running = null;

async function ask(path, options = {}) {
  const key = field("key").value;
  const response = await fetch(path, { ...options, headers: key ? { Authorization: `Bearer ${key}` } : {} });
  if (response.status === 401) field("key-field").hidden = false;
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

async function* serverEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let read; !(read = await reader.read()).done; ) {
    const events = (pending + read.value).split("\n\n");
    pending = events.pop();
    for (const event of events) yield JSON.parse(event.slice("data: ".length));
  }
}

class Panel {
  constructor() {
    const element = field("panel").content.firstElementChild.cloneNode(true);
    for (const name of ["method", "search", "answer", "status"]) {
      this[name] = element.querySelector(`.${name}`);
    }
    field("panels").append(element);
  }

  say(text, failed = false) {
    this.status.textContent = text;
    this.status.classList.toggle("error", failed);
  }

  async run(request, signal) {
    const search = new Search(request.fragments);
    const started = performance.now();
    let frame = 0;
    const draw = () => this.search.replaceChildren(...search.draw());
    this.answer.textContent = "";
    this.answer.classList.remove("cut");
    this.say("Running…");
    draw();
    try {
      const body = JSON.stringify({ ...request, method: this.method.value || null });
      const response = await ask("playground/events", { method: "POST", body, signal });
      for await (const event of serverEvents(response)) {
        if (event.error) throw new Error(event.error.message);
        if (event.event === "Done") this.finish(event, (performance.now() - started) / 1000);
        search.take(event);
        cancelAnimationFrame(frame);
        frame = requestAnimationFrame(draw);
      }
    } catch (error) {
      this.say(signal.aborted ? "Stopped." : error.message, !signal.aborted);
    }
    cancelAnimationFrame(frame);
    draw();
  }

  finish({ text, tokens, passes, backtracks, exact, shortened, cut, warnings }, seconds) {
    this.answer.textContent = text;
    this.answer.classList.toggle("cut", shortened);
    const notes = [`tokens ${tokens}`, `passes ${passes}`, `backtracks ${backtracks}`];
    notes.push(`${seconds.toFixed(1)} s`, exact && "exact");
    const fields = cut.map((pointer) => pointer || "the whole value").join(", ") || "its end";
    const faults = shortened ? [`Cut short, so it may be wrong at ${fields}`, ...warnings] : warnings;
    this.say([...faults, notes.filter(Boolean).join(" · ")].join("\n"), faults.length > 0);
  }
}

function readForm() {
  const notation = field("notation").value;
  const text = field("constraint").value;
  const values = { choices: text.split("\n").filter(Boolean), language: text.trim() };
  const number = (id) => (field(id).value === "" ? null : field(id).valueAsNumber);
  const template = field("holes").open ? field("template").value : "";
  return {
    prompt: field("prompt").value,
    fragments: template.includes(HOLE) ? template.split(HOLE) : undefined,
    structured_outputs: { [notation]: values[notation] ?? text },
    temperature: number("temperature"),
    max_tokens: number("max-tokens"),
    seed: number("seed"),
  };
}

function showExample() {
  const example = EXAMPLES[field("example").value];
  for (const id of ["prompt", "notation", "constraint", "template"]) field(id).value = example[id] ?? "";
  field("constraint").rows = Math.max(3, example.constraint.split("\n").length);
  field("holes").open = "template" in example;
}

// The first method is the model's default. It is shown beside masking, or else the last one.
async function showModel() {
  try {
    const { name, methods } = await (await ask("playground/model")).json();
    field("model").textContent = name;
    const chosen = [methods.includes("mask") ? "mask" : methods.at(-1), methods[0]];
    panels.forEach((panel, side) => {
      const options = methods.map((each, at) => new Option(at ? each : `${each} (default)`, each));
      panel.method.replaceChildren(...options);
      panel.method.value = chosen[side];
    });
  } catch (error) {
    field("model").textContent = error.message;
  }
}

function setRunning(controller) {
  running = controller;
  field("run").disabled = Boolean(running);
  field("stop").disabled = !running;
}

const panels = [new Panel(), new Panel()];
field("example").append(...Object.keys(EXAMPLES).map((name) => new Option(name)));
field("example").addEventListener("change", showExample);
field("key").addEventListener("change", showModel);
field("stop").addEventListener("click", () => running?.abort());
field("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  setRunning(new AbortController());
  await Promise.all(panels.map((panel) => panel.run(readForm(), running.signal)));
  setRunning(null);
});
showExample();
showModel();
