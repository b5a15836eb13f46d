// Says in a sentence why two answers differ.

const WAYS = {
  mask: "takes the likeliest valid token at each step and never looks back",
  adaptive: "looks for the valid form of what the model meant",
  exact: "weighs whole valid answers, however long that takes",
  adaptrack: "goes back whenever an earlier token turns out less likely than it seemed",
  joint: "picks the likeliest valid filling of all the slots at once",
  reject: "keeps each token that still fits and never takes one back",
  splice: "keeps each token that still fits and lets the grammar write the rest",
};

export const INVITATION = "Run two methods on one request. Both answers will be valid, but they may not mean the same.";

// Where the word starts in which two texts part.
export function parting(one, other) {
  let at = 0;
  while (at < one.length && one[at] === other[at]) at++;
  while (at > 0 && /[\p{L}\p{N}_\ud800-\udbff]/u.test(one[at - 1])) at--;
  return at;
}

function quoted(text, start) {
  const [words] = text.slice(start).match(/[^\s"][^",;}\n]{0,30}/u) ?? [];
  return words ? `“${words.trim()}”` : "nothing more";
}

// Only JSON has a confidence for parts of the answer. Its blanks between tokens mean nothing.
function withoutLayout({ text, confidence }) {
  return Object.keys(confidence).some(Boolean) ? text.replace(/("(?:[^"\\]|\\.)*")|\s+/g, "$1") : text;
}

// Each answer is a "Done" event with its `method`.
export function verdict(answers, temperature) {
  const [left, right] = answers;
  if (left.text === right.text) return "Both methods give the same answer, so it made no difference here how they search.";
  const texts = answers.map(withoutLayout);
  if (texts[0] === texts[1]) return "Both methods give the same values, and differ only in blanks.";
  const [one, other] = answers.map(({ method }, side) => ({ method, words: quoted(texts[side], parting(...texts)) }));
  const wrote = `${one.method} wrote ${one.words} where ${other.method} wrote ${other.words}`;
  const cut = answers.find(({ shortened }) => shortened);
  if (cut) return `The answers differ because ${cut.method} ran out of room and the grammar had to end its text: ${wrote}.`;
  if (temperature > 0) return `Above temperature 0 each answer is drawn at random, so chance alone may be why ${wrote}.`;
  if (left.method === right.method) return `The method is the same, so only rounding in the model can be why ${wrote}.`;
  const did = ({ method, words }) => `${method} wrote ${words} because it ${WAYS[method] ?? "searches in its own way"}`;
  return `The answers differ: ${did(one)}, while ${did(other)}.`;
}
