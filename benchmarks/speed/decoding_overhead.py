"""The share of wall time spent outside the network's forward pass, and what batching gains.

python -m benchmarks.speed.decoding_overhead --records 5
python -m benchmarks.speed.decoding_overhead --random-7b     # needs a GPU, and downloads nothing
"""

import argparse
import random
import string
import time
from concurrent.futures import ThreadPoolExecutor

import torch
import transformers

import banister
from banister.backends.transformers.tree_backend import TreeBackend
from benchmarks.answers.extraction import MAX_TOKENS, SCHEMA, records


def random_7b() -> banister.Model:
    """Mistral's layout with random weights, over 131,072 random words."""
    rng = random.Random(0)
    words = {bytes([byte]): None for byte in range(256)}
    while len(words) < 131_071:
        word = "".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 8)))
        words[(rng.choice(["", " "]) + word).encode()] = None
    config = transformers.MistralConfig(vocab_size=131_072, sliding_window=None)
    with torch.device("cuda"):
        network = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    return banister.Model.from_backend(
        TreeBackend(network, [0], 131_072), banister.Vocabulary([*words, None], [131_071])
    )


class Stopwatch:
    """Adds up the time between a network's input and its finished output."""

    def __init__(self, network):
        self.seconds = 0.0
        self._wait = torch.cuda.synchronize if network.device.type == "cuda" else int
        network.register_forward_pre_hook(lambda *_: self._add(-1))
        network.register_forward_hook(lambda *_: self._add(1))

    def _add(self, sign: int) -> None:
        self._wait()
        self.seconds += sign * time.perf_counter()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--random-7b", action="store_true")
    parser.add_argument("--records", type=int, default=5)
    parser.add_argument("--clients", type=int, default=16, help="0 skips the throughput line")
    arguments = parser.parse_args()
    model = random_7b() if arguments.random_7b else banister.load(arguments.model)
    grammar = banister.Grammar.from_json_schema(SCHEMA)
    stopwatch = Stopwatch(model.decoder.backend.network)

    def answer(prompt, temperature=0.7):
        return model.generate(
            prompt, grammar, max_tokens=MAX_TOKENS, temperature=temperature, seed=len(prompt)
        )

    answer("Hello")
    for temperature in 0, 0.7:
        stopwatch.seconds, started = 0.0, time.perf_counter()
        results = [answer(prompt, temperature) for prompt, _ in records(arguments.records)]
        wall, passes = time.perf_counter() - started, sum(result.passes for result in results)
        print(
            f"temperature {temperature}: {1 - stopwatch.seconds / wall:.1%} outside the forward "
            f"pass; {passes} passes of {stopwatch.seconds / passes * 1e3:.1f} ms",
            flush=True,
        )
    if arguments.clients:
        prompts = [prompt for prompt, _ in records(arguments.clients, seed=1)]
        started = time.perf_counter()
        with ThreadPoolExecutor(arguments.clients) as pool:
            together = list(pool.map(answer, prompts))
        rate = sum(len(result.tokens) for result in together) / (time.perf_counter() - started)
        alone = sum(len(result.tokens) for result in results) / wall
        print(f"tokens a second: {alone:.1f} for one thread, {rate:.1f} for {arguments.clients}")


if __name__ == "__main__":
    main()
