"""The share of diffusion decoding's wall time that is spent outside the network's forward pass.

python -m benchmarks.speed.diffusion_overhead --records 3
python -m benchmarks.speed.diffusion_overhead --random-7b     # needs a GPU, and downloads nothing

Random weights propose noise, most of which a schema refuses. So the 7B-sized network also runs
"coached": its logits are raised towards a valid answer, with one slot in twenty left to noise.
"""

import argparse
import json
import random
import time
from dataclasses import dataclass, field

import torch

import banister
from banister import Model
from banister.backends.transformers.denoiser_families import LLADA
from banister.backends.transformers.denoiser_networks import MaskDenoiser
from banister.decoding.diffusion.decoder import DiffusionDecoder
from banister.decoding.prompts import Prompter
from benchmarks.answers.diffusion import json_tasks
from benchmarks.common.cases import SCHEMA, records
from benchmarks.speed.decoding_overhead import Stopwatch, random_7b

PROMPT_TOKENS = 256


@dataclass
class Coached:
    denoiser: MaskDenoiser
    answer: list[int] = field(default_factory=list)
    rng: random.Random = field(default_factory=lambda: random.Random(0))

    def predict(self, requests):
        answers = self.denoiser.predict(requests)
        for request, rows in zip(requests, answers, strict=True) if self.answer else ():
            tokens = [self.answer[place - PROMPT_TOKENS] for place in request.wanted]
            lifts = [[0.0 if self.rng.random() < 0.05 else 25.0] for _ in tokens]
            logits = rows._logits
            logits.scatter_add_(
                1, logits.new_tensor(tokens).long()[:, None], logits.new_tensor(lifts)
            )
        return answers


def measure(name, model, stopwatch, tasks, grammar):
    model.generate(**tasks[0], constraint=grammar, steps=4)
    for temperature in 0, 0.7:
        stopwatch.seconds, started = 0.0, time.perf_counter()
        passes = sum(
            model.generate(**task, constraint=grammar, temperature=temperature, seed=seed).passes
            for seed, task in enumerate(tasks)
        )
        share = 1 - stopwatch.seconds / (time.perf_counter() - started)
        print(
            f"{name}, temperature {temperature}: {share:.1%} outside the forward pass; "
            f"{passes} passes of {stopwatch.seconds / passes * 1e3:.1f} ms",
            flush=True,
        )


def measure_7b(count):
    causal = random_7b()
    network, vocabulary = causal.decoder.backend.network, causal.vocabulary
    network.config.update({"is_causal": False, "use_cache": False, "_attn_implementation": "sdpa"})
    coached = Coached(MaskDenoiser(network, len(vocabulary), 0, 0, [], []))
    model, stopwatch = (
        Model(DiffusionDecoder(coached, Prompter(vocabulary), LLADA.conventions)),
        Stopwatch(network),
    )
    people = banister.Grammar.from_json_schema({"type": "array", "items": SCHEMA, "minItems": 1})
    prompts = torch.randint(len(vocabulary) - 1, (count, PROMPT_TOKENS)).tolist()
    tasks = [{"prompt": prompt, "max_tokens": 256} for prompt in prompts]
    measure("noise", model, stopwatch, tasks, people)
    answer = model.prompter.encode_text(json.dumps([record for _, record in records(3)]))
    coached.answer = answer + [*vocabulary.end_tokens] * 256
    measure("coached", model, stopwatch, tasks, people)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="answerdotai/ModernBERT-base")
    parser.add_argument("--random-7b", action="store_true")
    parser.add_argument("--records", type=int, default=2)
    arguments = parser.parse_args()
    if arguments.random_7b:
        measure_7b(arguments.records)
    else:
        model, grammar = banister.load(arguments.model), banister.Grammar.from_json_schema(SCHEMA)
        tasks = list(json_tasks(None, arguments.records))
        measure(arguments.model, model, Stopwatch(model.decoder.denoiser.network), tasks, grammar)


if __name__ == "__main__":
    main()
