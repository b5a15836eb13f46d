"""Masks and schema compiles, beside llguidance, GLRMask and XGrammar in the same run."""

import json
from typing import NamedTuple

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
# Some of the work on a vocabulary is left to its first schema, and is not that schema's cost.
_WARM_UP = {"type": "object"}


class Banister:
    name = "Banister"

    def __init__(self, vocabulary, _):
        self.vocabulary = vocabulary
        self.mask = np.zeros(vocabulary.mask_words, np.int32)
        self.start(self.compile(_WARM_UP))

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


class GLRMask:
    """With its defaults: it compiles every mask ahead."""

    name = "GLRMask"

    def __init__(self, vocabulary, _):
        import glrmask

        self.library = glrmask
        tokens = {index: token for index, token in enumerate(vocabulary.tokens) if token}
        self.vocabulary = glrmask.Vocab.from_id_to_bytes(tokens)
        self.mask = np.zeros(vocabulary.mask_words, np.int32)
        self.compile(_WARM_UP)

    def compile(self, schema):
        try:
            return self.library.Grammar.from_json_schema(json.dumps(schema)).compile(
                self.vocabulary
            )
        except ValueError:
            return None

    def start(self, grammar):
        state, mask = grammar.start(), self.mask
        return lambda: state.fill_mask(mask), state.commit_token, state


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


class Run(NamedTuple):
    """Seconds from a new schema to its first mask, and for each token of three answers."""

    first_mask: float
    new: list[float]
    second: list[float]  # Another instance, if there is one.
    repeated: list[float]

    @property
    def first_answer(self):
        return self.first_mask + sum(self.new)


def run_schema(engine, schema, texts, clock):
    start = clock()
    grammar = engine.compile(schema)
    if grammar is None:
        return None
    fill, advance, _ = engine.start(grammar)
    fill()
    first_mask = clock() - start
    times = [follow(fill, advance, texts[0], clock)]
    for tokens in texts[1] if len(texts) > 1 else [], texts[0]:
        times.append(follow(*engine.start(grammar)[:2], tokens, clock))
    return None if None in times else Run(first_mask, *times)


def instances(settings, encode):
    """Each schema, with the tokens of its distinct valid instances."""
    for row in settings.rows("schemas.jsonl")[: settings.most]:
        valid = [test["data"] for test in row["tests"] if test["valid"]]
        if texts := dict.fromkeys(json.dumps(data, ensure_ascii=False) for data in valid):
            yield row["schema"], list(map(encode, texts))


def runs_side_by_side(settings, vocabulary, encode, xgrammar_schemas):
    """Each schema is new to each engine. Only those that the first three follow are counted."""
    main = [kind(vocabulary, encode) for kind in (Banister, LLGuidance, GLRMask)]
    xgrammar = XGrammar(vocabulary, encode) if xgrammar_schemas else None
    runs = {engine.name: [] for engine in [*main, xgrammar] if engine}
    for schema, texts in instances(settings, encode):
        results = {each.name: run_schema(each, schema, texts, settings.clock) for each in main}
        if all(results.values()):
            # XGrammar takes seconds over some schemas, so it gets only the first few.
            if len(runs[Banister.name]) < xgrammar_schemas:
                results[XGrammar.name] = run_schema(xgrammar, schema, texts, settings.clock)
            for name, run in results.items():
                runs[name] += [run] if run else []
    return runs


def schema_tables(settings, vocabularies, xgrammar_schemas):
    masks, firsts = [], []
    for vocabulary, encode in vocabularies:
        for name, runs in runs_side_by_side(settings, vocabulary, encode, xgrammar_schemas).items():
            first_masks, *answers = zip(*runs, strict=True)
            new, second, repeated = (summary(np.concatenate(each), 1e-6) for each in answers)
            label = [f"{len(vocabulary):,}", name, len(runs)]
            masks.append([*label, *new, *second[1:], *repeated[1:]])
            whole = summary([run.first_answer for run in runs], 1e-3)
            firsts.append([*label, *summary(first_masks, 1e-3), *whole[:2]])
    columns = ["Vocabulary", "Engine", "Schemas", "Median", "Mean", "p99"]
    later = ["Second mean", "Second p99", "Warm mean", "Warm p99"]
    whole = ["Whole answer median", "Whole answer mean"]
    return [
        Table("JSON mask plus advance (µs)", [*columns, *later], masks),
        Table("Schema to first mask (ms)", [*columns, *whole], firsts),
    ]


def schemas(settings):
    vocabularies = large_vocabulary(), (small_vocabulary()[0], encode_small)
    return schema_tables(settings, vocabularies, xgrammar_schemas=20)


def batch(settings):
    """Masks for 256 texts at once, each at a place that neither engine has been asked about."""
    vocabulary, encode = large_vocabulary()
    ours, theirs = Banister(vocabulary, encode), LLGuidance(vocabulary, encode)
    rows, rounds = [], 10
    for schema, [tokens, *_] in instances(settings, encode):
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
