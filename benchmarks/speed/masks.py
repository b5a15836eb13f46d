"""Masks and schema compiles, beside llguidance and XGrammar in the same run."""

import json

import llguidance
import llguidance.numpy
import numpy as np

from banister import BanisterError, Grammar
from banister.engine.matcher import fill_masks
from benchmarks.speed.inputs import (
    Table,
    encode_small,
    large_vocabulary,
    small_vocabulary,
    summary,
)

BATCH = 256


class Banister:
    name = "Banister"

    def __init__(self, vocabulary, _):
        self.vocabulary = vocabulary
        self.mask = np.zeros(vocabulary.mask_words, np.int32)
        Grammar.from_regex("").matcher(vocabulary)

    def compile(self, schema):
        try:
            return Grammar.from_json_schema(schema)
        except BanisterError:
            return None

    def start(self, grammar):
        matcher, mask = grammar.matcher(self.vocabulary), self.mask
        return lambda: matcher.fill_mask(mask), matcher.advance, matcher


class LLGuidance:
    """Called through its rawest interface, so that its Python helpers do not count against it."""

    name = "llguidance"

    def __init__(self, vocabulary, encode):
        self.eos_token_id, self.bos_token_id = vocabulary.end_tokens[0], None
        self.special_token_ids = [i for i, token in enumerate(vocabulary.tokens) if not token]
        self.tokens = [token or b"<%d>" % i for i, token in enumerate(vocabulary.tokens)]
        self.encode = encode
        wrapper = llguidance.TokenizerWrapper(self)
        self.tokenizer = llguidance.LLTokenizer(
            wrapper, slices=llguidance.LLTokenizer.json_slices()
        )
        self.mask = np.zeros(vocabulary.mask_words, np.int32)

    def __call__(self, text):
        return self.encode("" + text)

    def compile(self, schema):
        return llguidance.LLMatcher.grammar_from_json_schema(json.dumps(schema))

    def start(self, grammar):
        matcher = llguidance.LLMatcher(self.tokenizer, grammar, log_level=0)
        address, size = self.mask.ctypes.data, self.mask.nbytes
        fill = lambda: matcher.unsafe_compute_mask_ptr(address, size)  # noqa: E731
        return fill, matcher.consume_token, matcher


class XGrammar:
    name = "XGrammar"

    def __init__(self, vocabulary, _):
        import xgrammar

        self.library = xgrammar
        tokens = [token or b"" for token in vocabulary.tokens]
        info = xgrammar.TokenizerInfo(tokens, stop_token_ids=list(vocabulary.end_tokens))
        self.compiler = xgrammar.GrammarCompiler(info, max_threads=1)
        self.mask = xgrammar.allocate_token_bitmask(1, len(tokens))

    def compile(self, schema):
        try:
            return self.compiler.compile_json_schema(json.dumps(schema), strict_mode=False)
        except RuntimeError:
            return None

    def start(self, grammar):
        matcher, mask = self.library.GrammarMatcher(grammar), self.mask
        return lambda: matcher.fill_next_token_bitmask(mask), matcher.accept_token, matcher


def follow(fill, advance, tokens, clock):
    """The time of each mask plus advance, or None if a token is refused."""
    times = []
    for token in tokens:
        start = clock()
        fill()
        taken = advance(token)
        times.append(clock() - start)
        if not taken:
            return None
    return times


def run_schema(engine, schema, tokens, clock):
    """Seconds to the first mask, and for each token when cold and when seen before."""
    start = clock()
    grammar = engine.compile(schema)
    if grammar is None:
        return None
    fill, advance, _ = engine.start(grammar)
    fill()
    first = clock() - start
    cold = follow(fill, advance, tokens, clock)
    return cold and (first, cold, follow(*engine.start(grammar)[:2], tokens, clock))


def instances(settings, encode):
    for row in settings.rows("schemas.jsonl")[: settings.most]:
        valid = [test["data"] for test in row["tests"] if test["valid"]]
        if valid:
            yield row["schema"], encode(json.dumps(valid[0], ensure_ascii=False))


def schemas(settings, xgrammar_schemas=20):
    """Each schema is new to each engine. Only those that both main engines follow are counted."""
    masks, firsts = [], []
    for vocabulary, encode in (large_vocabulary(), (small_vocabulary()[0], encode_small)):
        kinds = [Banister, LLGuidance, *[XGrammar] * bool(xgrammar_schemas)]
        engines = [kind(vocabulary, encode) for kind in kinds]
        runs = {engine: [] for engine in engines}
        for schema, tokens in instances(settings, encode):
            results = [run_schema(e, schema, tokens, settings.clock) for e in engines[:2]]
            if all(results):
                # XGrammar takes seconds over some schemas, so it gets only the first few.
                if len(runs[engines[0]]) < xgrammar_schemas:
                    results.append(run_schema(engines[2], schema, tokens, settings.clock))
                for engine, result in zip(engines, results, strict=False):
                    runs[engine] += [result] if result else []
        for engine, results in runs.items():
            first, cold, warm = zip(*results, strict=True)
            label = [f"{len(vocabulary):,}", engine.name, len(results)]
            cold, warm = (summary(np.concatenate(times), 1e-6) for times in (cold, warm))
            masks.append([*label, *cold, *warm[1:]])
            firsts.append([*label, *summary(first, 1e-3)])
    label = ["Vocabulary", "Engine", "Schemas"]
    times = ["Median", "Mean", "p99"]
    return [
        Table("JSON mask plus advance (µs)", [*label, *times, "Warm mean", "Warm p99"], masks),
        Table("Schema to first mask (ms)", [*label, *times], firsts),
    ]


def batch(settings):
    """Masks for 256 texts at once, each at a place that neither engine has been asked about."""
    vocabulary, encode = large_vocabulary()
    ours, theirs = Banister(vocabulary, encode), LLGuidance(vocabulary, encode)
    rows, rounds = [], 10
    for schema, tokens in instances(settings, encode):
        grammars = ours.compile(schema), theirs.compile(schema)
        if grammars[0] and len(tokens) > 2 * rounds:
            pair = [e.start(g)[1:] for e, g in zip((ours, theirs), grammars, strict=True)]
            if all(all(map(advance, tokens)) for advance, _ in pair):
                rows.append((grammars, tokens))
    rows = [rows[index % len(rows)] for index in range(BATCH)]
    out, executor = np.zeros((BATCH, vocabulary.mask_words), np.int32), llguidance.LLExecutor()
    fills = {
        ours: lambda matchers: fill_masks(matchers, out),
        theirs: lambda matchers: llguidance.numpy.fill_next_token_bitmask_par(
            executor, [(matcher, row) for row, matcher in enumerate(matchers)], out
        ),
    }
    table = []
    for side, (engine, fill) in enumerate(fills.items()):
        started = [engine.start(grammars[side]) for grammars, _ in rows]
        matchers, times = [matcher for _, _, matcher in started], []
        for step in range(2 * rounds):
            for (_, advance, _), (_, tokens) in zip(started, rows, strict=True):
                advance(tokens[step])
            start = settings.clock()
            fill(matchers)
            times.append(settings.clock() - start)
        table.append([engine.name, *summary(times, 1e-3)[:2]])
    return [Table(f"{BATCH} masks in one call (ms)", ["Engine", "Median", "Mean"], table)]
