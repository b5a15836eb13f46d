"""Masks for programming languages, beside llguidance on the same texts."""

import random
import sysconfig
from functools import partial
from pathlib import Path

import llguidance
import numpy as np

from banister import Grammar
from benchmarks.speed.inputs import Table, large_vocabulary, summary
from benchmarks.speed.llguidance_grammars import export
from benchmarks.speed.masks import Banister, LLGuidance, follow

# llguidance's default of 50,000 items a mask is too few for some places in C++.
LIMITS = llguidance.LLParserLimits(step_max_items=10**7)
# On code, slices of names serve llguidance better than its default slices, or none.
SLICES = ["[a-zA-Z_][a-zA-Z0-9_]*", " [a-zA-Z_]+"]


class ReusedLLGuidance(LLGuidance):
    """Resets one matcher for each text, so that it keeps its lexer states as Banister does."""

    def __init__(self, vocabulary, encode):
        super().__init__(vocabulary, encode)
        self.tokenizer = self.tokenizer.with_slices(SLICES)

    def load(self, grammar):
        matcher = llguidance.LLMatcher(self.tokenizer, grammar, log_level=0, limits=LIMITS)
        if matcher.is_error():
            raise ValueError(matcher.get_error())
        return matcher

    def accepts(self, grammar, tokens):
        matcher = self.load(grammar)
        return matcher.consume_tokens(tokens) and matcher.is_accepting()

    def start(self, matcher):
        matcher.reset()
        address, size = self.mask.ctypes.data, self.mask.nbytes
        return lambda: matcher.unsafe_compute_mask_ptr(address, size), matcher.consume_token


def code_samples(settings):
    yield "cpp", settings.cpp_programs[: settings.most or 40]
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[settings.half :: 2]
    small = [path for path in library if path.stat().st_size < 8000][: settings.most or 10]
    yield "python", [path.read_text(encoding="utf-8") for path in small]
    rng = random.Random(settings.half)
    yield "sql", [sql_query(rng) for _ in range(100)]


def some_name(rng):
    return "_".join(rng.sample(["count", "total", "index", "limit", "value", "step"], 2))


def sql_query(rng):
    a, b, c, table, other = (some_name(rng) for _ in range(5))
    clauses = [
        f"JOIN {other} AS o ON o.{a} = {table}.{b}",
        f"WHERE {c} > {rng.randrange(999)} AND {a} LIKE '%{b}%'",
        f"GROUP BY {a} HAVING count(*) > 1",
        f"ORDER BY {b} DESC LIMIT 10",
    ]
    chosen = [clause for clause in clauses if rng.random() < 0.6]
    return " ".join([f"SELECT {a}, max({b}) AS {c} FROM {table}", *chosen]) + ";"


def c_program(rng):
    """A random text of llama.cpp's c.gbnf, which is too narrow for any real program."""

    name = partial(some_name, rng)

    def value():
        return rng.choice([name(), str(rng.randrange(999)), f"{name()}*{name()}", f"f({name()})"])

    def statement(depth):
        block = "".join(statement(depth - 1) for _ in range(2)) if depth else f"return {value()};"
        simple = [f"int {name()} = {value()};", f"{name()} = {value()}+1;", f"// the {name()}\n"]
        return rng.choice([*simple, f"while({value()}<{value()}){{{block}}}"])

    return f"int {name()}(float {name()}){{{''.join(statement(2) for _ in range(10))}}}"


def cases(settings):
    """Each language's name, our grammar, llguidance's grammar and texts."""
    for name, texts in code_samples(settings):
        yield name, Grammar.builtin(name), export(name), texts
    source, rng = (settings.data / "gbnf/c.gbnf").read_text("utf-8"), random.Random(settings.half)
    texts = [c_program(rng) for _ in range(20)]
    yield "c.gbnf", Grammar.from_gbnf(source), llguidance.grammar_from("gbnf", source), texts


def code(settings):
    """Two passes over each language's texts. Only those that both engines follow are counted."""
    vocabulary, encode = large_vocabulary()
    ours, theirs = Banister(vocabulary, encode), ReusedLLGuidance(vocabulary, encode)
    rows = []
    for language, grammar, exported, texts in cases(settings):
        # A refusal is final for a matcher of llguidance, so others pick the texts for it.
        inputs = [tokens for tokens in map(encode, texts) if theirs.accepts(exported, tokens)]
        passes = [
            [follow(*engine.start(loaded)[:2], tokens, settings.clock) for tokens in inputs]
            for engine, loaded in ((ours, grammar), (theirs, theirs.load(exported)))
            for _ in ("cold", "warm")
        ]
        followed = [runs for runs in zip(*passes, strict=True) if all(runs)]
        times = [np.concatenate(runs) for runs in zip(*followed, strict=True)]
        for engine, (cold, warm) in ((ours, times[:2]), (theirs, times[2:])):
            label = [language, engine.name, f"{len(followed)} of {len(texts)}", len(cold)]
            rows.append([*label, *summary(cold, 1e-6), *summary(warm, 1e-6)[1:]])
    label = ["Language", "Engine", "Texts", "Tokens"]
    columns = [*label, "Median", "Mean", "p99", "Warm mean", "Warm p99"]
    return [Table("Code mask plus advance, 131,072 tokens (µs)", columns, rows)]
