"""Hostile pairs of constraint and model: does every call end in time, and hurt no neighbour?

python -m benchmarks.conformance.hostile_pairs [--pairs 500] [--tokenizer NAME] [--cpu-time]

Each pair is compiled, and then decoded left to right and by diffusion, each within --timeout and
under a cap on the address space. Meanwhile another thread fills JSON masks. A run that is stopped
goes on where it was. Exits with 1 if any call was late, failed unnamed or hurt the neighbour.
"""

import argparse
import gc
import random
import resource
import signal
import sys
import threading
import time
import traceback
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from banister import BanisterError, Grammar, deadlines
from benchmarks.common import toy_denoisers, toy_models
from benchmarks.common.hard_constraints import FAMILIES
from benchmarks.common.harness import Journal
from benchmarks.conformance.diffusion_hostile import vocabulary_of

ALLOWED_OVERRUN = 1.0
ALLOWED_WAIT = 0.05
GRACE = deadlines.GRACE
_HOPELESS = 10.0  # Processor seconds past its timeout, after which a call is interrupted.
_NAP = 0.002


class Neighbour(threading.Thread):
    """Writes ever new JSON, and notes its longest wait, that for the interpreter included."""

    def __init__(self, vocabulary, clock):
        super().__init__(daemon=True)
        self.vocabulary, self.clock = vocabulary, clock
        self.longest_wait, self.errors = 0.0, 0

    def run(self):
        grammar, rng = Grammar.builtin("json"), random.Random(0)
        mask = np.zeros(self.vocabulary.mask_words, np.int32)
        while True:
            try:
                matcher = grammar.matcher(self.vocabulary)
                for piece in rng.choices([b"[", b'[1, "a", ', b'{"key": '], k=100):
                    start = self.clock()
                    time.sleep(_NAP)
                    matcher.fill_mask(mask)
                    self.errors += not matcher.advance_bytes(piece)
                    self.longest_wait = max(self.longest_wait, self.clock() - start - _NAP)
            except (BanisterError, MemoryError):
                self.errors += 1


def judged(call, neighbour, arguments):
    """What the call returns, or None, and its scores."""
    neighbour.longest_wait, neighbour.errors, value = 0.0, 0, None
    start = neighbour.clock()
    try:
        signal.setitimer(signal.ITIMER_PROF, arguments.timeout + _HOPELESS)
        value, outcome = call(), "result"
    except BanisterError as error:
        outcome = type(error).__name__
    except Exception:
        outcome = "unnamed"
        traceback.print_exc(limit=-8)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    overrun = neighbour.clock() - start - arguments.timeout
    overrun += (GRACE - arguments.grace) * (overrun > arguments.grace)
    time.sleep(2 * _NAP)
    scores = {"outcome": outcome, "overrun": overrun, "wait": neighbour.longest_wait}
    return value, {**scores, "neighbour errors": neighbour.errors}


def run_pair(seed, neighbour, arguments):
    """The scores of each stage."""
    rng, timeout = random.Random(seed), arguments.timeout
    hard = FAMILIES[seed % len(FAMILIES)](rng)
    compiling = lambda: deadlines.Deadline(timeout).run(hard.compile)  # noqa: E731
    grammar, scores = judged(compiling, neighbour, arguments)
    stages = {"compile": scores}
    for stage, toys in {"left to right": toy_models, "diffusion": toy_denoisers}.items():
        if grammar is None:
            break
        model = toys.hostile(rng.choice(toys.HOSTILE_KINDS), neighbour.vocabulary, seed)
        options = {"timeout": timeout, "seed": seed, "temperature": rng.choice([0, 1])}
        options["method"] = rng.choice([None, None, *model.options_type.METHODS])
        options["max_tokens"] = rng.choice([None, 16, 256, 2000])

        def decode(model=model, options=options):
            if hard.fragments is None:
                return model.generate([], grammar, **options)
            return model.infill(hard.fragments, grammar, **options)

        result, stages[stage] = judged(decode, neighbour, arguments)
        if result is not None and not grammar.accepts(result.text):
            stages[stage]["outcome"] = "invalid"
    return stages


def faults_of(scores):
    found = {
        "late": scores["overrun"] > ALLOWED_OVERRUN,
        "unnamed or invalid": scores["outcome"] in ("unnamed", "invalid"),
        "neighbour failed": scores["neighbour errors"] > 0,
        "neighbour waited": scores["wait"] > ALLOWED_WAIT,
    }
    return [name for name, is_found in found.items() if is_found]


def report(pairs):
    for stage in "compile", "left to right", "diffusion":
        calls = [stages[stage] for stages in pairs if stage in stages]
        outcomes = Counter(each["outcome"] for each in calls)
        faults = Counter(fault for each in calls for fault in faults_of(each))
        overrun, wait = (
            max((each[key] for each in calls), default=0) for key in ("overrun", "wait")
        )
        print(f"{stage}: {len(calls)} calls, {dict(outcomes)}; faults {dict(faults)}")
        print(
            f"  longest overrun {overrun:.2f} s; the neighbour's longest wait {1e3 * wait:.0f} ms"
        )


def give_up(*_):
    raise TimeoutError("the call took no notice of its timeout")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0, help="that of the first pair")
    parser.add_argument("--timeout", type=float, default=0.1)
    parser.add_argument(
        "--grace", type=float, default=GRACE, help="less is quicker; overruns include what it saves"
    )
    parser.add_argument("--cap", type=float, default=2.0, help="GB of address space")
    parser.add_argument("--tokenizer", help="use its vocabulary in place of a small one")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks/hostile-pairs.jsonl"))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    clock = time.process_time if arguments.cpu_time else time.monotonic
    deadlines.GRACE = arguments.grace
    deadlines.time = SimpleNamespace(monotonic=clock, thread_time=time.thread_time)
    # A tokenizer brings torch, whose libraries alone would take half of the cap.
    with ProcessPoolExecutor(1) as pool:
        neighbour = Neighbour(pool.submit(vocabulary_of, arguments.tokenizer).result(), clock)
    Grammar.builtin("json").matcher(neighbour.vocabulary)
    gc.freeze()  # As `banister serve` does.
    resource.setrlimit(resource.RLIMIT_AS, (int(arguments.cap * 2**30),) * 2)
    signal.signal(signal.SIGPROF, give_up)
    neighbour.start()
    journal, pairs = Journal(arguments.out), []
    for seed in range(arguments.seed, arguments.seed + arguments.pairs):
        trial = str(seed), f"{arguments.timeout}+{arguments.grace}", str(arguments.tokenizer)
        if trial not in journal.scores:
            journal.add(trial, run_pair(seed, neighbour, arguments))
        pairs.append(journal.scores[trial])
        for stage, scores in pairs[-1].items():
            if faults_of(scores):
                family = FAMILIES[seed % len(FAMILIES)].__name__
                print(f"seed {seed}, {family}, {stage}: {scores}", flush=True)
    report(pairs)
    sys.exit(any(faults_of(scores) for stages in pairs for scores in stages.values()))


if __name__ == "__main__":
    main()
