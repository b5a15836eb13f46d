"""JSON extraction with a real model: passes, wall time and fields right, beside masking.

python -m benchmarks.answers.extraction --records 10

The records are generated, with the text that states them. Every row reads the same prompt.
"""

import argparse
import json
import time

import numpy as np
import torch
import transformers

import banister
from benchmarks.common.cases import SCHEMA, records

MAX_TOKENS = 96


def with_llguidance(name: str, tokenizer):
    """transformers' generate under llguidance's masks, as a function like `Model.generate`."""
    import llguidance
    import llguidance.hf
    import llguidance.numpy

    network = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokens = llguidance.hf.from_tokenizer(tokenizer)
    grammar = llguidance.LLMatcher.grammar_from_json_schema(SCHEMA)
    words = llguidance.numpy.allocate_token_bitmask(1, tokens.vocab_size)

    def generate(prompt, temperature, seed):
        matcher = llguidance.LLMatcher(tokens, grammar)

        def mask(ids, scores):
            if ids.shape[1] > len(prompt):
                matcher.consume_token(int(ids[0, -1]))
            llguidance.numpy.fill_next_token_bitmask(matcher, words)
            bits = np.unpackbits(words.view(np.uint8), count=scores.shape[1], bitorder="little")
            return scores.masked_fill(torch.from_numpy(bits == 0), -torch.inf)

        torch.manual_seed(seed)
        sampling = {"temperature": temperature, "top_k": 0} if temperature else {}
        written = network.generate(
            torch.tensor([prompt]),
            attention_mask=torch.ones(1, len(prompt)),
            logits_processor=[mask],
            max_new_tokens=MAX_TOKENS,
            do_sample=bool(temperature),
            **sampling,
        )[0, len(prompt) :]
        return tokenizer.decode(written, skip_special_tokens=True), len(written)

    return generate


def fields_right(text: str, record: dict) -> int:
    try:
        value = json.loads(text)
    except ValueError:
        return 0
    return sum(value[key] == record[key] for key in record)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--records", type=int, default=10)
    parser.add_argument("--temperatures", type=float, nargs="+", default=[0, 0.7])
    parser.add_argument("--only", nargs="+", default=["llguidance", "mask", "default"])
    parser.add_argument("--show", action="store_true", help="print each answer")
    arguments = parser.parse_args()
    model, grammar = banister.load(arguments.model), banister.Grammar.from_json_schema(SCHEMA)

    def ours(**options):
        def generate(prompt, temperature, seed):
            result = model.generate(
                prompt,
                grammar,
                temperature=temperature,
                seed=seed,
                max_tokens=MAX_TOKENS,
                **options,
            )
            return result.text, result.passes

        return generate

    contenders = {"mask": ours(method="mask", lookahead=False), "default": ours()}
    if "llguidance" in arguments.only:
        contenders["llguidance"] = with_llguidance(
            arguments.model, model.prompter.tokenizer.wrapped
        )
    model.generate("Hello", grammar, max_passes=2)
    print("temperature | method | passes | seconds | CPU seconds | fields right")
    for temperature in arguments.temperatures:
        totals = {name: np.zeros(4) for name in arguments.only}
        for seed, (text, record) in enumerate(records(arguments.records)):
            prompt = model.prompter.encode(text, schema=SCHEMA)
            for name, total in totals.items():
                wall, cpu = time.perf_counter(), time.process_time()
                answer, passes = contenders[name](prompt, temperature, seed)
                spent = time.perf_counter() - wall, time.process_time() - cpu
                total += passes, *spent, fields_right(answer, record)
                if arguments.show:
                    print(name, passes, repr(answer), flush=True)
        for name, total in totals.items():
            means = (f"{value:.2f}" for value in total[:3] / arguments.records)
            right = f"{total[3]:.0f} of {4 * arguments.records}"
            print(temperature, name, *means, right, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
