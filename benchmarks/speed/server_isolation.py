"""Ordinary clients of a server, alone and beside one that keeps sending the worst constraints.

    python -m benchmarks.speed.server_isolation

The model is a toy over SmolLM2's vocabulary, so that nearly all the work is Banister's. A mask's
wait is its time on the clock, less the processor time of its own thread.
"""

import argparse
import itertools
import random
import string
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from banister import Matcher, Model
from benchmarks.speed.server_load import ANSWER, CHAT, SPAWN, Load, chat, costly_schema, served

WORST = "Worst"
LONG_WAIT = 0.05


def worst_constraints(number: int) -> dict[str, dict]:
    """They differ with `number`, so that no cache holds them."""
    draw = random.Random(number)
    words = ["".join(draw.choices(string.ascii_lowercase, k=5)) for _ in range(20_000)]
    letters = draw.sample(string.ascii_lowercase, 16)
    item = {"type": "object", "properties": {words[0]: {"type": "integer"}}, "required": words[:1]}
    array = {"type": "array", "minItems": 50 + number, "uniqueItems": True}
    return {
        "twelve words": {"regex": "".join(f"(?=.*{word})" for word in words[:12]) + ".*"},
        "sixteen letters": {"regex": "".join(f"(?=.*{each})" for each in letters) + ".{0,300}"},
        "a late letter": {"regex": f"[a-z ]*{letters[0]}[a-z ]{{{200 + number}}}"},
        "nested counts": {"regex": f"(([a-z]{{1,30}} ?){{1,30}},){{1,{30 + number}}}"},
        "distinct strings": {"json": array | {"items": {"type": "string"}}},
        "distinct objects": {"json": array | {"items": item}},
        "5,000 items": {"json": {"type": "array", "items": item, "minItems": 5000}},
        "8,000 patterns": {"json": costly_schema() | {"title": words[0]}},
        "20,000 choices": {"choice": words},
        "a long passage": {"passage": " ".join(words)},
        "an ambiguous grammar": {"gbnf": f'root ::= s "{words[0]}"\ns ::= s s | s s s | [a-z ]'},
        "C++": {"language": "cpp"},
    }


def toy_model(waits) -> Model:
    """Recites to ordinary prompts, and is noise to the worst. It times the former's masks."""
    from benchmarks.speed.inputs import encode_small, small_vocabulary

    vocabulary, _ = small_vocabulary()
    answer = [*encode_small(ANSWER), *vocabulary.end_tokens[:1]]
    noise = 3 * np.random.default_rng(0).standard_normal((64, len(vocabulary)), np.float32)

    def next_logprobs(tokens: list[int]) -> np.ndarray:
        if vocabulary.spell(tokens[: len(WORST)]).startswith(WORST.encode()):
            return noise[hash(tuple(tokens[-8:])) % len(noise)]
        reached = next((n for n in range(len(answer) - 1, 0, -1) if tokens[-n:] == answer[:n]), 0)
        row = np.full(len(vocabulary), -25, np.float32)
        row[answer[reached]] = 0
        return row

    model = Model.from_causal(next_logprobs, vocabulary)
    stream, fill_mask, thread = model.stream, Matcher.fill_mask, threading.local()

    def marked_stream(messages, *arguments, **options):
        thread.is_ordinary = messages[0]["content"] != WORST
        return stream(messages, *arguments, **options)

    def timed_mask(matcher, out):
        start = time.perf_counter() - time.thread_time()
        fill_mask(matcher, out)
        wait = time.perf_counter() - time.thread_time() - start
        if getattr(thread, "is_ordinary", False):
            with waits.get_lock():
                waits[:] = waits[0] + 1, waits[1] + (wait > LONG_WAIT), max(waits[2], wait)

    model.stream, Matcher.fill_mask = marked_stream, timed_mask
    return model


def harass(load: Load, timeout: float, over: threading.Event) -> Counter:
    outcomes = Counter()
    endless = (pair for number in itertools.count() for pair in worst_constraints(number).items())
    for name, constraint in itertools.takewhile(lambda _: not over.is_set(), endless):
        body = chat(WORST, structured_outputs=constraint, temperature=1, timeout=timeout)
        reply = load.web.post(CHAT, json=body)
        outcomes[name, reply.status_code, reply.json().get("error", {}).get("code")] += 1
    return outcomes


def measure(load: Load, waits, numbers: range, clients: int) -> bool:
    waits[:] = 0, 0, 0
    outcomes, rate, memory = load.run(numbers, clients, mixed=False)
    masks, long, longest = waits[:]
    print(f"  outcomes: {dict(outcomes)}; {rate:.1f} answers a second")
    print(
        f"  of {masks:.0f} masks, {long:.0f} waited over {1000 * LONG_WAIT:.0f} ms; "
        f"the longest wait was {1000 * longest:.0f} ms"
    )
    print("  memory after each quarter, MB:", *(f"{megabytes:.0f}" for megabytes in memory))
    return outcomes.keys() == {"valid"} and not long


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--timeout", type=float, default=5, help="of each of the worst requests")
    arguments = parser.parse_args()
    waits, over = SPAWN.Array("d", 3), threading.Event()
    count, clients = arguments.requests, arguments.clients
    with served(toy_model, waits) as load, ThreadPoolExecutor(1) as pool:
        load.run(range(2 * count, 2 * count + clients), clients, mixed=False)
        print(f"{clients} clients alone")
        measure(load, waits, range(count, count + count // 10), clients)
        print("beside the worst constraints")
        harassing = pool.submit(harass, load, arguments.timeout, over)
        try:
            unharmed = measure(load, waits, range(count), clients)
        finally:
            over.set()
        for (name, status, code), times in (outcomes := harassing.result()).items():
            print(f"  {name}: {times} with status {status} {code or ''}")
    sys.exit(not unharmed or any(status >= 500 for _, status, _ in outcomes))


if __name__ == "__main__":
    main()
