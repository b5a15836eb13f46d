// Runs the form's request in both panels, and keeps what is shown true to the form.

import { field } from "./dom.js";
import { readForm, setUpForm } from "./form.js";
import { Panel } from "./panel.js";
import { describeModel } from "./server.js";
import { INVITATION, verdict } from "./verdict.js";

const panels = [new Panel(), new Panel()];
let running = null;

// The first method is the model's default. It is shown beside masking, or else the last one.
async function showModel() {
  const { name, methods } = await describeModel();
  field("model").textContent = name;
  if (panels[0].method.length) return;
  const chosen = [methods.includes("mask") ? "mask" : methods.at(-1), methods[0]];
  panels.forEach((panel, side) => {
    panel.method.append(...methods.map((each, at) => new Option(at ? each : `${each} (default)`, each)));
    panel.method.value = chosen[side];
  });
}

function tryModel() {
  showModel().catch((error) => (field("model").textContent = error.message));
}

function showSnippet() {
  const snippets = panels[field("code-method").selectedIndex]?.snippets;
  field("code").hidden = !snippets;
  field("snippet").textContent = snippets?.[field("code-form").value] ?? "";
  field("copy").textContent = "Copy";
}

async function copySnippet() {
  getSelection().selectAllChildren(field("snippet"));
  try {
    await navigator.clipboard.writeText(field("snippet").textContent);
    field("copy").textContent = "Copied";
  } catch {
    field("copy").textContent = "Selected"; // Only a secure page may use the clipboard.
  }
}

async function clearResults() {
  running?.controller.abort();
  await running?.done;
  for (const panel of panels) panel.clear();
  field("stale").hidden = true;
  field("verdict").textContent = INVITATION;
  showSnippet();
}

async function run(request, signal) {
  try {
    // The key may have been typed a moment ago, and without it the methods are unknown.
    if (!panels[0].method.length) await showModel();
  } catch (error) {
    return panels.forEach((panel) => panel.say(error.message, true));
  }
  const answers = await Promise.all(panels.map((panel) => panel.run(request, signal)));
  if (answers.every(Boolean)) field("verdict").textContent = verdict(answers, request.temperature);
  field("code-method").replaceChildren(...panels.map(({ method }, side) => new Option(method.value, side, false, side)));
  showSnippet();
}

function setRunning(state) {
  running = state;
  field("run").disabled = Boolean(running);
  field("stop").disabled = !running;
}

field("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  await clearResults();
  const request = readForm();
  if (!request) return;
  const isStacked = field("results").offsetTop > field("actions").offsetTop;
  field(isStacked ? "actions" : "results").scrollIntoView({ block: isStacked ? "start" : "nearest" });
  const controller = new AbortController();
  setRunning({ controller, done: run(request, controller.signal).finally(() => setRunning(null)) });
});
field("stop").addEventListener("click", () => running?.controller.abort());
field("key").addEventListener("change", tryModel);
field("panels").addEventListener("change", clearResults);
field("code").addEventListener("change", showSnippet);
field("copy").addEventListener("click", copySnippet);
setUpForm({
  replaced: clearResults,
  edited: () => (field("stale").hidden = !(running || panels.some((panel) => panel.answer.textContent))),
});
clearResults();
tryModel();
