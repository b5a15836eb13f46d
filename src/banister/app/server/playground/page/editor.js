// A text area with line numbers and a marked place. It lies over a copy of its text, which wraps
// alike, carries the numbers and the mark, and gives it its height.

import { make } from "./dom.js";

export class Editor {
  #copy = make("div", "copy");
  #note = make("p", "note");

  constructor(area) {
    this.area = area;
    const layers = make("div", "layers", this.#copy);
    area.before(make("div", "editor", layers), this.#note);
    layers.append(area);
    area.spellcheck = false;
    area.autocapitalize = "off";
    area.addEventListener("input", () => this.clear());
    this.#copy.ariaHidden = true;
    this.#note.role = "alert";
  }

  clear() {
    this.#draw(-1, -1);
    this.#note.textContent = "";
  }

  // `place` is a start and an end in the text, or null.
  mark(message, place, kind = "error") {
    this.area.closest("details")?.setAttribute("open", "");
    this.#draw(...(place ?? [-1, -1]));
    this.#note.textContent = message;
    this.#note.className = `note ${kind}`;
    if (kind !== "error") return;
    this.#copy.querySelector("mark")?.scrollIntoView({ block: "nearest" });
    this.#note.scrollIntoView({ block: "nearest" });
  }

  #draw(start, end) {
    let offset = 0;
    const lines = this.area.value.split("\n").map((line) => {
      const [from, to] = [start - offset, end - offset];
      offset += line.length + 1;
      if (from < 0 || from > line.length) return make("div", "", line);
      const mark = make("mark", "", line.slice(from, to));
      return make("div", "faulty", line.slice(0, from), mark, line.slice(to));
    });
    this.#copy.replaceChildren(...lines);
  }
}
