"""The transformers back end's speed, and the share of wall time outside the forward pass.

python -m benchmarks.speed.decoding_overhead --records 5
python -m benchmarks.speed.decoding_overhead --random 7b --data data --records 64     # needs a GPU
python -m benchmarks.speed.decoding_overhead --random tiny --data data --clients 4

`--random` downloads nothing. Its network has Mistral's layout and vocabulary, and its logits are
led along the recorded answers of the venues. So it is sure of each token, and never goes back.
Every way of running it answers one set of venues to warm up, and is timed on another.
"""

import argparse
import json
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from weakref import WeakKeyDictionary

import torch
import transformers

import banister
from banister.backends.transformers.paged.backend import PagedBackend
from banister.backends.transformers.tree_backend import TreeBackend
from benchmarks.common.cases import SCHEMA, records
from benchmarks.common.harness import read_lines
from benchmarks.speed.inputs import SMALL_TOKENIZER, large_vocabulary

MAX_TOKENS = 256
LIFT = 25.0
TINY = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
SIZES = {"7b": {}, "tiny": {**TINY, "num_key_value_heads": 1, "num_hidden_layers": 2}}
ON_GPU = torch.cuda.is_available()


def now():
    """The time, once the device has finished its work."""
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


class Stopwatch:
    """Adds up the time in one method of `owner`, which makes the forward passes."""

    def __init__(self, owner, method="forward"):
        self.seconds, self.passes = 0.0, 0
        forward = getattr(owner, method)

        def timed(*arguments, **keywords):
            started = now()
            result = forward(*arguments, **keywords)
            self.seconds += now() - started
            self.passes += 1
            return result

        setattr(owner, method, timed)

    def measure(self, name, answer):
        """Prints a line about `answer()`, and returns its results."""
        self.seconds, self.passes, started = 0.0, 0, now()
        results = answer()
        wall, tokens = now() - started, sum(len(result.tokens) for result in results)
        print(
            f"{name}: {rate(tokens, wall)}; {self.passes} passes of "
            f"{self.seconds / self.passes * 1e3:.1f} ms; {1 - self.seconds / wall:.1%} outside",
            flush=True,
        )
        return results


def rate(tokens, seconds):
    return f"{tokens / seconds:.0f} tokens a second, {seconds / tokens * 1e3:.2f} ms a token"


def random_network(size, **settings):
    vocabulary, _ = large_vocabulary()
    config = transformers.MistralConfig(
        vocab_size=len(vocabulary), sliding_window=None, **SIZES[size], **settings
    )
    torch.manual_seed(0)
    with torch.device("cuda" if ON_GPU else "cpu"):
        dtype = torch.bfloat16 if ON_GPU else torch.float32
        return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def venues(data):
    """The grammar, and the recorded answers by the tokens of their prompts."""
    schema = json.loads((data / "tasks/venue_schema.json").read_text(encoding="utf-8"))
    lead = f"Answer in JSON with this schema:\n{json.dumps(schema, ensure_ascii=False)}\n\n"
    _, encode = large_vocabulary()
    answers = {}
    for row in read_lines(data / "tasks/venues.jsonl"):
        fields = {key: row["gold"][key] for key in schema["properties"] if key in row["gold"]}
        answers[tuple(encode(f"{lead}{row['text']}\n\n"))] = json.dumps(fields, ensure_ascii=False)
    return banister.Grammar.from_json_schema(schema), answers


def lead_along(model, answers):
    """Where a text has kept to its prompt's answer, raises the logit of the answer's next token."""
    backend, vocabulary = model.decoder.backend, model.vocabulary
    make_rows, calls = backend._rows, WeakKeyDictionary()
    lengths = {len(prompt) for prompt in answers}

    @cache
    def next_tokens(answer):
        data, cut = answer.encode(), model.prompter.cut
        steps = {data[:end]: cut(data[end:])[0] for end in range(len(data))}
        return steps | {data: vocabulary.end_tokens[0]}

    def next_token(call, context):
        if call not in calls:
            tokens = tuple(call.tokens(context))
            length = min(each for each in lengths if tokens[:each] in answers)
            calls[call] = length, next_tokens(answers[tokens[:length]])
        length, steps = calls[call]
        return steps.get(vocabulary.spell(call.tokens(context, call.lengths[context] - length)), 0)

    def led_rows(logits, queries):
        tokens = [next_token(each.contexts, context) for each in queries for context in each.wanted]
        logits.scatter_(1, torch.tensor(tokens, device=logits.device)[:, None], LIFT)
        return make_rows(logits, queries)

    for answer in answers.values():
        next_tokens(answer)
    backend._rows = led_rows


def ask(model, grammar, prompts, clients, temperature=0):
    def answer(prompt):
        options = {"max_tokens": MAX_TOKENS, "temperature": temperature, "seed": len(prompt)}
        return model.generate(prompt, grammar, **options)

    with ThreadPoolExecutor(clients) as pool:
        return list(pool.map(answer, prompts))


def time_to_read(network):
    """For the weights that every pass reads, at the speed of a sum over one large tensor."""
    unread = network.get_input_embeddings().weight.nbytes
    size = sum(each.nbytes for each in network.parameters()) - unread
    block, times = torch.ones(min(size, 1 << 32) // 4, device=network.device), []
    for _ in range(5):
        started = now()
        block.sum()
        times.append(now() - started)
    return min(times) * size / block.nbytes


def unconstrained(network, prompts, clients, length):
    """The seconds that transformers' `generate` takes, in batches of `clients`."""
    started = now()
    for start in range(0, len(prompts), clients):
        batch = [torch.tensor(each) for each in prompts[start : start + clients]]
        tokens = torch.nn.utils.rnn.pad_sequence(batch, True, padding_side="left").to(
            network.device
        )
        lengths = {"min_new_tokens": length, "max_new_tokens": length}
        network.generate(tokens, attention_mask=tokens > 0, pad_token_id=0, **lengths)
    return now() - started


def measure_random(size, data, count, clients):
    network, (vocabulary, encode) = random_network(size), large_vocabulary()
    grammar, answers = venues(data)
    # Each of many clients asks for two venues.
    counts = [(1, count), (clients, 2 * clients)] if clients else [(1, count)]
    prompts = iter(answers)
    rounds = [
        (users, *([next(prompts) for _ in range(number)] for _ in range(2)))
        for users, number in counts
    ]
    answers = {each: answers[each] for _, warm, timed in rounds for each in warm + timed}
    print(f"reading the weights once: {time_to_read(network) * 1e3:.2f} ms")
    for users, warm, timed in rounds:
        length = round(sum(len(encode(answers[each])) for each in timed) / len(timed))
        unconstrained(network, warm[:users], users, 4)
        seconds = unconstrained(network, timed, users, length)
        print(f"generate, {users} at once: {rate(length * len(timed), seconds)}", flush=True)
    for way in ["default", "eager", "graphs"] if ON_GPU else ["default", "eager"]:
        if way == "default":
            backend = TreeBackend(network, [1], len(vocabulary))
            stopwatch = Stopwatch(backend.network)
        else:
            backend = PagedBackend(network, [1], len(vocabulary), False, way == "graphs")
            stopwatch = Stopwatch(backend, "_launch")
        model = banister.Model.from_backend(backend, vocabulary)
        lead_along(model, answers)
        for users, warm, timed in rounds:
            ask(model, grammar, warm, users)
            name = f"{way if way == 'default' else f'paged={way}'}, {users} at once"
            results = stopwatch.measure(name, partial(ask, model, grammar, timed, users))
            assert [each.text for each in results] == [answers[each] for each in timed]


def measure_checkpoint(name, count, clients):
    model, grammar = banister.load(name), banister.Grammar.from_json_schema(SCHEMA)
    stopwatch = Stopwatch(model.decoder.backend.network)
    ask(model, grammar, ["Hello"], 1)
    for seed, (users, temperature) in enumerate([(1, 0), (1, 0.7), (clients, 0.7)]):
        if users:
            prompts = [prompt for prompt, _ in records(max(count, users), seed)]
            answer = partial(ask, model, grammar, prompts, users, temperature)
            stopwatch.measure(f"temperature {temperature}, {users} at once", answer)


def parser_for(description, model):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", default=model)
    parser.add_argument("--random", choices=SIZES, help="random weights in place of --model")
    parser.add_argument("--data", type=Path, default="data", help="the folder of public data")
    parser.add_argument("--records", type=int, default=2, help="how many one client asks for")
    return parser


def main():
    parser = parser_for(__doc__, SMALL_TOKENIZER)
    parser.add_argument("--clients", type=int, default=64, help="0 leaves out the many clients")
    arguments = parser.parse_args()
    if arguments.random:
        measure_random(arguments.random, arguments.data, arguments.records, arguments.clients)
    else:
        measure_checkpoint(arguments.model, arguments.records, arguments.clients)


if __name__ == "__main__":
    main()
