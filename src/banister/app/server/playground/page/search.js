// What a decoder's events look like: the text so far and the tries it gave up, or a canvas.

import { make } from "./dom.js";
import { parting } from "./verdict.js";

const SHOWN_TRIES = 5;
const KEPT_TRIES = 60;

// Given texts with something in each hole between them.
export function interleave(fragments, filling) {
  return fragments.flatMap((given, at) => [make("span", "given", given), filling[at] ?? ""]);
}

export class Search {
  backtracks = 0;
  #canvas = null;
  #tries = new Map();
  #isGoingBack = false;

  constructor(fragments = ["", ""]) {
    this.fragments = fragments;
    this.holes = fragments.slice(1).map(() => ({ text: "", settled: 0 }));
  }

  take({ event, text, hole: at, ...canvas }) {
    const hole = this.holes[at];
    if (event === "Snapshot") this.#canvas = canvas;
    else if (event === "Added") hole.text += text;
    else if (event === "Settled") hole.settled += text.length;
    else if (event === "Withdrawn") {
      if (!this.#isGoingBack) this.#giveUp(at, hole.text);
      hole.text = hole.text.slice(0, -text.length);
    }
    this.#isGoingBack = event === "Withdrawn";
  }

  #giveUp(at, text) {
    this.backtracks++;
    this.#tries.set(`${at} ${text}`, { at, text });
    if (this.#tries.size > KEPT_TRIES) this.#tries.delete(this.#tries.keys().next().value);
  }

  drawText() {
    if (this.#canvas) return this.#canvas.slots.map((text, at) => this.#drawSlot(text, at));
    const draw = ({ text, settled }) => make("span", "", text.slice(0, settled), make("span", "open", text.slice(settled)));
    return interleave(this.fragments, this.holes.map(draw));
  }

  // What there is to see of the search beside the answer, once that is known.
  drawSearch(isDone) {
    if (this.#canvas) return isDone ? [make("h2", "", "The canvas"), make("pre", "", ...this.drawText())] : [];
    const tries = [...this.#tries.values()];
    const isPartOfAnother = ({ at, text }) =>
      this.holes[at].text.startsWith(text) ||
      tries.some((other) => other.at === at && other.text !== text && other.text.startsWith(text));
    const items = tries.filter((each) => !isPartOfAnother(each)).map((each) => this.#drawTry(each));
    if (!items.length) return [];
    const others = items.splice(SHOWN_TRIES);
    const more = make("details", "", make("summary", "", `${others.length} more`), make("ul", "", ...others));
    return [make("h2", "", "In red, what it tried and gave up"), make("ul", "", ...items), others.length ? more : ""];
  }

  #drawTry({ at, text }) {
    const start = parting(text, this.holes[at].text);
    const lead = (this.fragments[at] + text.slice(0, start)).split("\n").at(-1).trimStart();
    const dead = text.slice(start).replace(/\n\s*/g, " ↵ ");
    return make("li", "", make("span", "given", lead.replace(/^.+(.{15})$/u, "…$1")), make("del", "dead", dead));
  }

  #drawSlot(text, at) {
    if (text === null) return make("span", "slot mask");
    if (this.#canvas.given.includes(at)) return make("span", "given", text);
    return make("span", this.#canvas.fresh.includes(at) ? "slot fresh" : "slot", text.replaceAll("\n", "↵"));
  }
}
