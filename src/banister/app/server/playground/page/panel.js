// One method's run: its answer, how sure the model was, and its search.

import { field, make } from "./dom.js";
import { markFault } from "./form.js";
import { interleave, Search } from "./search.js";
import { decode } from "./server.js";

const LONG_SECONDS = 15;
const DOUBTFUL = 0.5;
const WHY_CUT = "It ran out of tokens (raise Max tokens), passes or time, or went in circles.";
const WEIGHED = "In an extracted record, this method also weighs whether the prompt mentions each value.";

const count = (number, one, many = `${one}s`) => `${number} ${number === 1 ? one : many}`;
const nameOf = (pointer) => pointer.slice(1) || "the whole answer";

export class Panel {
  snippets = null;

  constructor() {
    const element = field("panel").content.firstElementChild.cloneNode(true);
    for (const name of ["method", "answer", "status", "confidence", "search"]) {
      this[name] = element.querySelector(`.${name}`);
    }
    field("panels").append(element);
  }

  clear() {
    for (const part of [this.answer, this.status, this.confidence, this.search]) part.replaceChildren();
    this.answer.classList.remove("cut");
    this.snippets = null;
  }

  say(text, failed = false) {
    this.status.textContent = text;
    this.status.classList.toggle("error", failed);
  }

  // The "Done" event with its method, or null if the run was stopped or failed.
  async run(request, signal) {
    const method = this.method.value;
    const search = new Search(request.fragments);
    const started = performance.now();
    let heard = started;
    const draw = () => {
      this.answer.replaceChildren(...search.drawText());
      this.search.replaceChildren(...search.drawSearch(false));
      this.#sayProgress(secondsSince(started), secondsSince(heard), search.backtracks);
    };
    const timer = setInterval(draw, 100);
    draw();
    try {
      for await (const event of decode({ ...request, method }, signal)) {
        heard = performance.now();
        search.take(event);
        if (event.event === "Started") {
          this.snippets = event.snippets;
          if (event.warnings.length) markFault(event.warnings[0]);
        } else if (event.event === "Done") {
          this.#finish(event, request.fragments, secondsSince(started));
          this.#showConfidence(event.confidence, method);
          this.search.replaceChildren(...search.drawSearch(true));
          return { ...event, method };
        }
      }
    } catch (error) {
      this.answer.replaceChildren();
      const isMarked = error.code && markFault(error.message, error.code);
      if (signal.aborted) this.say("Stopped.");
      else this.say(isMarked ? "Not run: see the note under the marked text." : error.message, true);
      return null;
    } finally {
      clearInterval(timer);
    }
  }

  #sayProgress(seconds, silence, backtracks) {
    const lines = [`Running for ${seconds.toFixed(0)} s · ${count(backtracks, "backtrack")}`];
    if (silence > LONG_SECONDS) lines.push(`Nothing new from the server for ${silence.toFixed(0)} s.`);
    else if (seconds > LONG_SECONDS && backtracks) lines.push("This search can take minutes. You can stop it.");
    this.say(lines.join("\n"));
  }

  #finish({ text, fills, tokens, passes, backtracks, exact, shortened, cut, warnings }, fragments, seconds) {
    const marked = fills.map((fill) => make("mark", "fill", fill));
    this.answer.replaceChildren(...(fragments ? interleave(fragments, marked) : [text]));
    this.answer.classList.toggle("cut", shortened);
    const notes = [count(tokens, "token"), count(passes, "pass", "passes"), count(backtracks, "backtrack")];
    notes.push(`${seconds.toFixed(1)} s`, exact && "exact");
    const faults = warnings.map((warning) => warning.split("\n")[0]);
    const doubtful = cut.map(nameOf).join(", ") || "its end";
    if (shortened) faults.unshift(`Cut short, so it may be wrong at ${doubtful}. ${WHY_CUT}`);
    this.say([...faults, notes.filter(Boolean).join(" · ")].join("\n"), faults.length > 0);
  }

  #showConfidence(confidence, method) {
    const rows = Object.entries(confidence).map(([pointer, chance]) => drawConfidence(pointer, chance));
    if (rows.length) this.confidence.append(make("h2", "", "Confidence"), make("table", "", ...rows));
    if (rows.length > 1 && method === "adaptive") this.confidence.append(make("p", "", WEIGHED));
  }
}

const secondsSince = (time) => (performance.now() - time) / 1000;

function drawConfidence(pointer, chance) {
  const meter = Object.assign(make("meter"), { value: chance, low: DOUBTFUL, optimum: 1 });
  const percent = chance < 0.01 ? "<1%" : `${Math.round(100 * chance)}%`;
  return make("tr", "", make("th", "", nameOf(pointer)), make("td", "", meter), make("td", "", percent));
}
