// What a decoder's events look like. Text reaches the page only as text nodes, never as markup.

const SHOWN_BRANCHES = 6;
const SHOWN_CHARACTERS = 36;

function span(className, ...children) {
  const element = document.createElement("span");
  element.className = className;
  element.append(...children);
  return element;
}

// Every text that was tried for one hole, one character a node. `path` is the present one.
class Tree {
  path = [{ character: "", children: new Map() }];
  settled = 0;

  add(text) {
    for (const character of text) {
      const { children } = this.path.at(-1);
      if (!children.has(character)) children.set(character, { character, children: new Map() });
      this.path.push(children.get(character));
    }
  }

  withdraw(text) {
    this.path.length -= [...text].length;
  }

  // The present text, with the branches that were given up hanging where they left it.
  draw() {
    const drawn = document.createDocumentFragment();
    let run = null;
    this.path.forEach((node, depth) => {
      const next = this.path[depth + 1];
      const dead = [...node.children.values()].filter((child) => child !== next).flatMap(leaves);
      if (dead.length || !run || depth === this.settled) {
        run = span(depth < this.settled ? "settled" : "open");
        const texts = dead.slice(-SHOWN_BRANCHES).map((text) => span("dead", text));
        drawn.append(dead.length ? span("branches", run, ...texts) : run);
        run.room = dead.length ? SHOWN_CHARACTERS / 2 : Infinity;
        if (dead.length && !next) run.append(" ");
      }
      if (!next) return;
      if (next.character === "\n" && run.room !== Infinity) run.room = 0;
      if (run.room-- <= 0) {
        run = drawn.appendChild(span(run.className));
        run.room = Infinity;
      }
      run.append(next.character);
    });
    drawn.normalize();
    return drawn;
  }
}

function leaves(start) {
  const found = [];
  const visit = (node, before, depth) => {
    const text = before + node.character.replace("\n", "↵");
    if (!node.children.size) found.push(text);
    else if (depth === SHOWN_CHARACTERS) found.push(`${text}…`);
    else node.children.forEach((child) => visit(child, text, depth + 1));
  };
  visit(start, "", 1);
  return found;
}

// The tree of each hole between the given fragments, or the canvas of a diffusion model.
export class Search {
  #canvas = null;

  constructor(fragments = ["", ""]) {
    this.fragments = fragments;
    this.trees = fragments.slice(1).map(() => new Tree());
  }

  take({ event, text, hole, reasoning, ...canvas }) {
    if (event === "Snapshot") this.#canvas = canvas;
    else if (reasoning) return;
    else if (event === "Added") this.trees[hole].add(text);
    else if (event === "Withdrawn") this.trees[hole].withdraw(text);
    else if (event === "Settled") this.trees[hole].settled += [...text].length;
  }

  draw() {
    if (this.#canvas) return this.#canvas.slots.map((text, at) => this.#drawSlot(text, at));
    return this.fragments.flatMap((given, at) => [span("given", given), this.trees[at]?.draw() ?? ""]);
  }

  #drawSlot(text, at) {
    if (text === null) return span("slot mask");
    if (this.#canvas.given.includes(at)) return span("given", text);
    return span(this.#canvas.fresh.includes(at) ? "slot fresh" : "slot", text.replaceAll("\n", "↵"));
  }
}
