"""Each method on a real model and finite sets, against the probabilities that `rank` enumerates.

python -m benchmarks.answers.labels distance --draws 500
python -m benchmarks.answers.labels passes --draws 3
"""

import argparse
import time

import numpy as np

import banister
from benchmarks.common import toy_models as toys
from benchmarks.papers.samplers import SharedRows

LINALG = "matrix_power matrix_exp linalg.matrix_rank linalg.matrix_norm linalg.det matmul mm"
SETS = {
    "animals": (
        "The black and white animal that eats bamboo is the",
        [" panel", " pancake", " pan", " bear", " giant bear", " giraffe"],
    ),
    "tickets": (
        "Ticket: I was charged twice for my order.\nTopic:",
        [" billing error", " billing address", " order status", " order refund", " other"],
    ),
    "torch": ("import torch\n\n# the rank of the matrix a\nrank = torch.", LINALG.split()),
    "os": (
        "import os\n\n# the size of the file\nsize = os.",
        ["path.getmtime", "path.exists", "stat", "getcwd", "getsid", "fstat", "path.join"],
    ),
}


def line_ends(model):
    """A label ends with its line, or a name with its bracket."""
    return [model.prompter.ids[data] for data in (b"\n", b"(")]


def distance(model, arguments):
    methods = "mask", "adaptrack", "adaptive"
    print("set | noise (95%) | " + " | ".join(f"{method} (rows)" for method in methods))
    backend = model.decoder.backend
    for name, (prompt, labels) in SETS.items():
        model.decoder.backend = SharedRows(backend, len(model.vocabulary))
        options = {"raw": True, "heal": False, "end_tokens": line_ends(model)}
        target, grammar = (
            model.rank(prompt, labels, **options),
            banister.Grammar.from_choices(labels),
        )
        cells = [name, f"{toys.noise(target, arguments.draws, 0.95):.3f}"]
        for method in methods:
            results = [
                model.generate(prompt, grammar, method=method, temperature=1, seed=seed, **options)
                for seed in range(arguments.draws)
            ]
            found = toys.frequencies(result.text for result in results)
            rows = np.mean([result.passes for result in results])
            cells.append(f"{toys.distance(found, target):.3f} ({rows:.1f})")
        print(" | ".join(cells), flush=True)


def passes(model, arguments):
    print("method | passes, one node each | with lookahead | seconds | with lookahead | same texts")
    options = {"raw": True, "heal": False, "end_tokens": line_ends(model), "temperature": 1}
    for method in "adaptrack", "exact":
        texts, counts, seconds = [], [], []
        for lookahead in False, True:
            started = time.perf_counter()
            results = [
                model.generate(
                    prompt,
                    banister.Grammar.from_choices(labels),
                    method=method,
                    seed=seed,
                    lookahead=lookahead,
                    **options,
                )
                for prompt, labels in SETS.values()
                for seed in range(arguments.draws)
            ]
            seconds.append(f"{time.perf_counter() - started:.1f}")
            counts.append(sum(result.passes for result in results))
            texts.append([result.text for result in results])
        print(method, *counts, *seconds, texts[0] == texts[1], sep=" | ", flush=True)


def main():
    commands = {each.__name__: each for each in (distance, passes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--draws", type=int, default=3)
    arguments = parser.parse_args()
    commands[arguments.command](banister.load(arguments.model), arguments)


if __name__ == "__main__":
    main()
