"""How often each task is answered right: by the peer, by Banister's masking and by its default.

make answers DATA=FOLDER [MODEL=NAME]

The peer is llguidance's masks on the same model, with the schema in the prompt. All answers are
greedy. They are kept under --out, so a stopped run resumes; delete that folder to measure afresh.
"""

import argparse
import math
import re
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import banister
from benchmarks.answers.tasks.intents import intents
from benchmarks.answers.tasks.queries import QUERIES
from benchmarks.answers.tasks.remembering import Remembering
from benchmarks.answers.tasks.tools import TOOL_LOOPS, TOOLS
from benchmarks.answers.tasks.venues import VENUES
from benchmarks.common.harness import Journal, positive
from benchmarks.common.llama_builds import gguf_file
from benchmarks.common.tables import table

TASKS = {
    "intents-45": intents("intents_home.jsonl"),
    "intents-77": intents("intents_bank.jsonl"),
    "venues": VENUES,
    "sql": QUERIES,
    "tools": TOOLS,
    "tool-loops": TOOL_LOOPS,
}


def run(model, name, journal, options):
    task = TASKS[name]
    chosen = list(enumerate(task.cases(options.data)))[not options.tuning :: 2][: options.count]
    arms = [arm for arm in task.arms if arm.partition(",")[0] in options.arms]
    if not arms:
        return {}
    chosen.sort(key=lambda each: task.group(each[1]))

    def answer(some_arms, row, case):
        for arm in some_arms:
            if (name, row, arm) not in journal.scores:
                started = time.perf_counter()
                found = task.arms[arm](model, case)
                seconds = time.perf_counter() - started if options.clients == 1 else None
                journal.add((name, row, arm), found | {"seconds": seconds})

    with ThreadPoolExecutor(options.clients) as pool:
        # A timed arm must not find its prompt in the cache from the arm before.
        for some_arms in [[arm] for arm in arms] if options.clients == 1 else [arms]:
            list(pool.map(partial(answer, some_arms), *zip(*chosen, strict=True)))
    cases = [case for _, case in chosen]
    answers = {arm: [journal.scores[name, row, arm] for row, _ in chosen] for arm in arms}
    report(name, cases, answers)
    return {arm: sum(each["seconds"] or math.nan for each in own) for arm, own in answers.items()}


def report(name, cases, answers):
    task = TASKS[name]
    scores = {
        arm: [
            task.scores(case, answer) | {"seconds": answer["seconds"]}
            for case, answer in zip(cases, own, strict=True)
        ]
        for arm, own in answers.items()
    }
    # Differences are from the peer that has the better first score.
    peers = [arm for arm in scores if arm.startswith("peer")] or ["mask"]
    best = max(peers, key=lambda arm: sum(next(iter(s.values())) for s in scores.get(arm, ())))
    print(f"\n{name}: {len(cases)} cases\n\n{table(scores, best)}\n")
    print(*task.remarks(cases, answers), sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add, arms = parser.add_argument, ["peer", "mask", "default"]
    add("--model", help="all that `load` takes (default: SmolLM2-1.7B-Instruct as Q4_K_M)")
    add("--data", type=Path, required=True, help="the folder of public data")
    add("--out", type=Path, default=Path("build/answers"))
    add("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    add("--arms", nargs="+", choices=arms, default=arms)
    add("--count", type=positive, default=150, help="cases a task")
    add("--clients", type=positive, default=1, help="cases asked at once: quicker, but untimed")
    add("--tuning", action="store_true", help="use the half that is not reported")
    options = parser.parse_args()
    options.data /= "tasks"
    source = options.model or str(gguf_file("HuggingFaceTB/SmolLM2-1.7B-Instruct", "Q4_K_M"))
    journal = Journal(options.out / (re.sub(r"[^\w.-]", "_", Path(source).name) + ".jsonl"))
    model = banister.load(source)
    if options.clients > 1:
        backend = Remembering(model.decoder.backend, len(model.vocabulary))
        model = banister.Model.from_backend(backend, model.vocabulary, model.prompter.tokenizer)
    seconds = [run(model, name, journal, options) for name in options.tasks]
    totals = (f"{arm} {sum(each.get(arm, 0) for each in seconds):.0f}" for arm in options.arms)
    if options.clients == 1:
        print(f"\nSeconds over all tasks: {', '.join(totals)}.")


if __name__ == "__main__":
    main()
