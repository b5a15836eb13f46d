// The form: its examples, the user's changes to each of them, and the request that it makes.

import { field } from "./dom.js";
import { Editor } from "./editor.js";
import { EXAMPLES } from "./examples.js";
import { locate } from "./places.js";

const HOLE = "<|hole|>";
const NEARLY_A_HOLE = /<?\| ?[holesHOLE]{3,5} ?\|?>|<\|? ?[holesHOLE]{3,5} ?\|>?|<hole>/g;
const BLANK = { prompt: "", notation: "", constraint: "", template: "", temperature: 0, "max-tokens": "", seed: 0 };
const editors = { constraint: new Editor(field("constraint")), template: new Editor(field("template")) };

// A browser may refuse to store, and then the work lasts as long as the page.
const stored = {
  refused: new Map(),
  get(key) {
    try {
      return this.refused.has(key) ? this.refused.get(key) : JSON.parse(localStorage.getItem(`banister ${key}`));
    } catch {
      return null;
    }
  },
  set(key, value) {
    try {
      localStorage.setItem(`banister ${key}`, JSON.stringify(value));
      this.refused.delete(key);
    } catch {
      this.refused.set(key, value);
      addEventListener("beforeunload", warnOfLoss);
    }
  },
};
const warnOfLoss = (event) => event.preventDefault();

// Each example keeps the user's `versions` of it, the newest first. `shown` is -1 for the original.
const drafts = () => stored.get(`drafts of ${field("example").value}`) ?? { versions: [], shown: -1 };
const keep = (changed) => stored.set(`drafts of ${field("example").value}`, changed);

// An edit of the original starts a new version, so that it overwrites none.
function keepEdit() {
  const { versions, shown } = drafts();
  const values = Object.fromEntries(Object.keys(BLANK).map((id) => [id, field(id).value]));
  keep(shown < 0 ? { versions: [values, ...versions], shown: 0 } : { versions: versions.with(shown, values), shown });
}

function show() {
  const { versions, shown } = drafts();
  const values = { ...BLANK, ...(versions[shown] ?? EXAMPLES[field("example").value]) };
  for (const id in BLANK) field(id).value = values[id];
  field("holes").open = Boolean(values.template);
  clearMarks();
  showState();
}

function showState() {
  const { versions, shown } = drafts();
  const onwards = versions[shown + 1] ? "Show my earlier text" : "Show the original";
  field("restore").hidden = !versions.length;
  field("restore").textContent = shown < 0 ? "Back to my text" : onwards;
  field("holes-used").hidden = !field("template").value.trim();
}

function clearMarks() {
  for (const editor of Object.values(editors)) editor.clear();
}

// `replaced` is called when the form shows something else, and `edited` when the user changes it.
export function setUpForm({ replaced, edited }) {
  field("example").append(...Object.keys(EXAMPLES).map((name) => new Option(name)));
  if (stored.get("example") in EXAMPLES) field("example").value = stored.get("example");
  field("example").addEventListener("change", () => {
    stored.set("example", field("example").value);
    show();
    replaced();
  });
  field("restore").addEventListener("click", () => {
    const { versions, shown } = drafts();
    keep({ versions, shown: versions[shown + 1] ? shown + 1 : -1 });
    show();
    replaced();
  });
  field("form").addEventListener("input", ({ target }) => {
    if (!(target.id in BLANK)) return;
    keepEdit();
    showState();
    edited();
  });
  // Tabs share the drafts. Each follows the others' edits, so that none overwrites text that it does not show.
  addEventListener("storage", ({ key }) => {
    if (key !== `banister drafts of ${field("example").value}`) return;
    show();
    edited();
  });
  show();
}

// The request, or null if the form has a slip, which is then marked.
export function readForm() {
  clearMarks();
  const template = field("template").value;
  const mistyped = [...template.matchAll(NEARLY_A_HOLE)].find(([mark]) => mark !== HOLE);
  if (mistyped || (template.trim() && !template.includes(HOLE))) {
    const place = mistyped && [mistyped.index, mistyped.index + mistyped[0].length];
    editors.template.mark(`Mark each hole with exactly ${HOLE}, or empty this text to answer the prompt.`, place);
    return null;
  }
  const notation = field("notation").value;
  const text = field("constraint").value;
  const values = {
    regex: text.replace(/\n+$/, ""),
    choices: text.split("\n").map((line) => line.trim()).filter(Boolean),
    language: text.trim().toLowerCase().replace("c++", "cpp"),
  };
  const number = (id) => (field(id).value === "" ? null : field(id).valueAsNumber);
  return {
    prompt: field("prompt").value,
    fragments: template.trim() ? template.split(HOLE) : undefined,
    structured_outputs: { [notation]: values[notation] ?? text },
    temperature: number("temperature"),
    max_tokens: number("max-tokens"),
    seed: number("seed"),
  };
}

// Shows a message of the server's at the text that it is about. False if it is about neither.
export function markFault(message, code) {
  const isOfHoles = code !== "invalid_constraint" && message.startsWith("line ");
  const isOfConstraint = code === "invalid_constraint" || message.startsWith("schema at ");
  if (!(isOfHoles || isOfConstraint)) return false;
  const editor = isOfHoles ? editors.template : editors.constraint;
  const place = locate(message, editor.area.value, isOfHoles ? HOLE : "\n");
  // With the place marked, the excerpt and its caret on the message's last lines are not needed.
  editor.mark(place ? message.split("\n")[0] : message, place, code ? "error" : "warning");
  return true;
}
