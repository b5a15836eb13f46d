"""The share of diffusion decoding's wall time that is spent outside the network's forward pass.

python -m benchmarks.speed.diffusion_overhead --records 3
python -m benchmarks.speed.diffusion_overhead --random 7b --data data --records 16     # needs a GPU
python -m benchmarks.speed.diffusion_overhead --random tiny --data data --records 1

`--random` downloads nothing. Its logits are led along the recorded answers of the venues, with one
slot in twenty left to noise, which the schema mostly refuses.
"""

import random
from dataclasses import dataclass, field
from functools import partial

import banister
from banister.backends.transformers.denoiser_families import LLADA
from banister.backends.transformers.denoiser_networks import MaskDenoiser
from benchmarks.answers.diffusion import json_tasks
from benchmarks.common.cases import SCHEMA
from benchmarks.speed.decoding_overhead import LIFT, Stopwatch, parser_for, random_network, venues
from benchmarks.speed.inputs import large_vocabulary

SLOTS = 96


@dataclass
class Led:
    denoiser: MaskDenoiser
    texts: dict[tuple[int, ...], list[int]]
    """By its prompt, each whole sequence."""
    rng: random.Random = field(default_factory=lambda: random.Random(0))

    def predict(self, requests):
        answers = self.denoiser.predict(requests)
        for request, rows in zip(requests, answers, strict=True):
            known = tuple(request.tokens)
            text = next(own for prompt, own in self.texts.items() if known[: len(prompt)] == prompt)
            tokens = [0 if self.rng.random() < 0.05 else text[place] for place in request.wanted]
            rows._logits.scatter_(1, rows._logits.new_tensor(tokens).long()[:, None], LIFT)
        return answers


def measure(model, network, tasks, grammar):
    def answer(temperature):
        return [
            model.generate(**task, constraint=grammar, temperature=temperature, seed=seed)
            for seed, task in enumerate(tasks)
        ]

    stopwatch = Stopwatch(network)
    model.generate(**tasks[0], constraint=grammar, steps=4)
    for temperature in 0, 0.7:
        stopwatch.measure(f"temperature {temperature}", partial(answer, temperature))


def measure_random(size, data, count):
    network = random_network(size, is_causal=False, use_cache=False)
    (vocabulary, encode), (grammar, answers) = large_vocabulary(), venues(data)
    padding = [*vocabulary.end_tokens] * SLOTS
    texts = {each: [*each, *encode(answers[each]), *padding] for each in list(answers)[:count]}
    led = Led(MaskDenoiser(network, len(vocabulary), 0, 0, [], []), texts)
    model = banister.Model.from_denoiser(led, vocabulary, conventions=LLADA.conventions)
    measure(model, network, [{"prompt": each, "max_tokens": SLOTS} for each in texts], grammar)


def main():
    arguments = parser_for(__doc__, "answerdotai/ModernBERT-base").parse_args()
    if arguments.random:
        measure_random(arguments.random, arguments.data, arguments.records)
    else:
        model, grammar = banister.load(arguments.model), banister.Grammar.from_json_schema(SCHEMA)
        tasks = list(json_tasks(None, arguments.records))
        measure(model, model.decoder.denoiser.network, tasks, grammar)


if __name__ == "__main__":
    main()
