// Says in a sentence why two answers differ.

import { withPointers } from "./places.js";

const WAYS = {
  mask: "takes the likeliest valid token at each step and never looks back",
  adaptive: "looks for the valid form of what the model meant",
  exact: "weighs whole valid answers, however long that takes",
  adaptrack: "goes back whenever an earlier token turns out less likely than it seemed",
  joint: "picks the likeliest valid filling of all the slots at once",
  reject: "keeps each token that still fits and never takes one back",
  splice: "keeps each token that still fits and lets the grammar write the rest",
};
const DROPS = "drops optional values that the model lacks or only guessed";
const CONTAINERS = { "{": "{…}", "[": "[…]" };
const LONGEST_LEAD = 15;

export const INVITATION = "Run two methods on one request. Both answers will be valid, but they may not mean the same.";

function sharedLength(one, other) {
  let at = 0;
  while (at < one.length && one[at] === other[at]) at++;
  return at;
}

// Where the word starts in which two texts part.
export function parting(one, other) {
  let at = sharedLength(one, other);
  while (at > 0 && /[\p{L}\p{N}_\ud800-\udbff]/u.test(one[at - 1])) at--;
  return at;
}

// A few words of `text`, with the first character in which it is not `other`.
function excerpt(text, other) {
  const start = parting(text, other);
  const shared = [...text.slice(start, sharedLength(text, other))];
  const skipped = shared.slice(0, -LONGEST_LEAD).join("");
  const lead = Math.min(shared.length, LONGEST_LEAD);
  const [words] = text.slice(start + skipped.length).match(RegExp(`[^]{0,${lead}}\\s*[^]?[^",;}\\n]{0,30}`, "u"));
  return words ? `“${skipped && "…"}${words.replaceAll("\n", "↵")}”` : "nothing more";
}

// The values of a JSON text by pointer, as they are written.
function valuesIn(text) {
  const values = [...withPointers(text)].filter(({ token, isKey }) => !isKey && !/^[\]}:,]/.test(token[0]));
  return new Map(values.map(({ token: [value], at }) => [at, CONTAINERS[value] ?? value]));
}

// What each of two JSON texts did at the first value in which they differ, if there is one.
function deedsInJson(texts) {
  const [one, other] = texts.map(valuesIn);
  const pointer = [...one.keys(), ...other.keys()].find((at) => one.get(at) !== other.get(at));
  if (pointer === undefined) return null;
  const values = [one.get(pointer), other.get(pointer)];
  const areStrings = values.every((value) => value?.startsWith('"'));
  const shown = values.map((value = "") => (areStrings ? value.slice(1, -1) : value));
  return values.map((value, side) => {
    if (value === undefined) return { deed: `left out ${pointer.slice(1)}`, declines: !/\/\d+$/.test(pointer) };
    const words = areStrings ? excerpt(shown[side], shown[1 - side]) : value.replace(/^(.{30}).+/u, "$1…");
    return { deed: `wrote ${words}${pointer && ` for ${pointer.slice(1)}`}`, declines: value === "null" };
  });
}

const deedsInText = (texts) => texts.map((text, side) => ({ deed: `wrote ${excerpt(text, texts[1 - side])}` }));

// Each answer is a "Done" event with its `method`.
export function verdict(answers, temperature) {
  const [left, right] = answers;
  if (left.text === right.text) return "Both methods give the same answer, so it made no difference here how they search.";
  // Only JSON has a confidence for parts of the answer.
  const isJson = answers.some(({ confidence }) => Object.keys(confidence).some(Boolean));
  const deeds = (isJson ? deedsInJson : deedsInText)([left.text, right.text]);
  if (!deeds) return "Both methods give the same values, and differ only in blanks or in the order of keys.";
  const [one, other] = answers.map(({ method }, side) => ({ method, ...deeds[side] }));
  const difference = `${one.method} ${one.deed} where ${other.method} ${other.deed}`;
  const cut = answers.filter(({ shortened }) => shortened).map(({ method }) => method);
  if (cut.length) return `The grammar had to end the text of ${cut.join(" and ")}, which may be why ${difference}.`;
  if (temperature > 0) return `Above temperature 0 each answer is drawn at random, so chance alone may be why ${difference}.`;
  if (left.method === right.method) return `The method is the same, so only rounding in the model can be why ${difference}.`;
  return `The answers differ: ${explained(one)}, while ${explained(other)}.`;
}

function explained({ method, deed, declines }) {
  const way = WAYS[method] ?? "searches in its own way";
  return `${method} ${deed} because it ${way}${declines && method === "adaptive" ? `, and ${DROPS}` : ""}`;
}
