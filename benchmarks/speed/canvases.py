"""Canvases: one placement beside the recorded peers, and whole decodes in random order."""

import json
import random
import re
import statistics
from collections import defaultdict
from itertools import product

import numpy as np

from banister import Grammar
from benchmarks.papers.published_check import PublishedCheck
from benchmarks.speed.inputs import Table, encode_small, small_vocabulary, summary

WRONG_SHARE = 0.2


def grammar_of(row):
    source = row["grammar"]
    return Grammar.builtin(source) if isinstance(source, str) else Grammar.from_json_schema(source)


def token_ids(row):
    vocabulary, _ = small_vocabulary()
    ids = {token: index for index, token in enumerate(vocabulary.tokens)}
    return [ids.get(piece.encode(), piece.encode()) for piece in row["tokens"]]


def recorded(settings):
    vocabulary, clock = small_vocabulary()[0], settings.clock
    cells = defaultdict(list)
    for row in settings.rows("canvases.jsonl")[: settings.most]:
        tokens, hidden = token_ids(row), {*row["masked"], row["last"]}
        slots = [None if index in hidden else token for index, token in enumerate(tokens)]
        grammar = grammar_of(row)
        start = clock()
        canvas = grammar.canvas(vocabulary, slots)
        built = clock()
        placed = canvas.place(row["last"], tokens[row["last"]])
        end = clock()
        assert placed or canvas.undecided, f"a feasible token was refused in {row['source']}"
        cell = (end - built, built - start, canvas.undecided, row["epic_ms"])
        cells[row["group"], row["holes"]].append(cell)
    rows = []
    for (group, holes), runs in sorted(cells.items()):
        place, build, undecided, epic = zip(*runs, strict=True)
        ours, known = 1e3 * statistics.median(place), [ms for ms in epic if ms is not None]
        theirs = statistics.median(known) if known else None
        peer = [theirs, theirs / ours] if theirs else ["not recorded", ""]
        building = 1e3 * statistics.median(build)
        rows.append([group, holes, len(runs), building, ours, *peer, sum(undecided)])
    columns = ["Text", "Holes", "Canvases", "Build", "Place", "EPIC", "EPIC / place", "Undecided"]
    return [Table("One placement (median ms)", columns, rows)]


def beside_published(settings, per_cell=3):
    """`completable` on the C++ canvases, with each run of masks as one hole of any length."""
    grammar, clock, cells = Grammar.builtin("cpp"), settings.clock, defaultdict(list)
    checks = [grammar.completable, PublishedCheck(grammar.rules, declared_order=True).completable]
    for row in settings.rows("canvases.jsonl"):
        runs = cells[row["holes"]]
        if row["group"] == "cpp100" and row["holes"] <= 10 and len(runs) <= per_cell:
            text = "".join("\0" if i in row["masked"] else t for i, t in enumerate(row["tokens"]))
            runs.append([])
            for check in checks:
                start = clock()
                assert check(re.split("\0+", text))
                runs[-1].append(1e3 * (clock() - start))
    # The first canvas of each size only warms the automata of both.
    rows = [[holes, *np.median(runs[1:], 0).tolist()] for holes, runs in cells.items() if runs]
    columns = ["Holes", "Banister", "Published check, in Python"]
    return [Table("`completable` on 100 tokens of C++ (median ms)", columns, rows)]


def decode(grammar, tokens, wrong_tokens, keeps, rng, clock):
    """Reveal `tokens` in random order, with wrong proposals between; returns times and outcomes.

    A wrong token that fits is replaced by the right one, so the true text always stays a filling.
    With `keeps` it stays instead, as it would in a decoder.
    """
    vocabulary = small_vocabulary()[0]
    start = clock()
    canvas = grammar.canvas(vocabulary, [None] * len(tokens))
    times, undecided = [clock() - start], 0
    for position in rng.sample(range(len(tokens)), len(tokens)):
        token, placed = None, False
        while token != tokens[position] and not (keeps and placed):
            token = rng.choice(wrong_tokens) if rng.random() < WRONG_SHARE else tokens[position]
            start = clock()
            placed = canvas.place(position, token)
            times.append(clock() - start)
            is_feasible = token == tokens[position] and not keeps
            assert placed or canvas.undecided or not is_feasible, "a feasible token was refused"
            undecided += canvas.undecided
            if is_feasible and not placed:
                canvas.clear(position)  # A wrong token may still stand there.
    if not keeps:
        start = clock()
        finished = canvas.finish()
        times.append(clock() - start)
        assert finished == tokens or undecided
    return times, undecided


def texts(settings, language, slots=256):
    """Grammars with a valid text that nearly fills the slots, padded with end tokens."""
    if language == "C++":
        pairs = (("cpp", text) for text in settings.cpp_programs)
    else:
        rows = settings.rows("json_mode_eval.jsonl")
        pairs = ((row["schema"], json.dumps(row["tests"][0]["data"], indent=2)) for row in rows)
    end = small_vocabulary()[0].end_tokens[0]
    for source, text in pairs:
        tokens = encode_small(text)
        if slots // 3 <= len(tokens) <= slots:
            yield grammar_of({"grammar": source}), tokens + [end] * (slots - len(tokens))


def whole_decodes(settings):
    spelled = [token for token, data in enumerate(small_vocabulary()[0].tokens) if data]
    rows = []
    for language, (name, pool, keeps) in product(
        ("C++", "JSON"),
        (("vocabulary", spelled, False), ("text", None, False), ("text, kept", None, True)),
    ):
        times, undecided, rng = [], 0, random.Random(0)
        cases = list(texts(settings, language))[: settings.most or 30]
        for grammar, tokens in cases:
            own = decode(grammar, tokens, pool or tokens, keeps, rng, settings.clock)
            times, undecided = times + own[0], undecided + own[1]
        share = f"{undecided / len(times):.2%}"
        rows.append([language, name, len(cases), len(times), *summary(times, 1e-3), share])
    columns = ["Language", "Wrong tokens", "Decodes", "Calls", "Median", "Mean", "p99", "Undecided"]
    return [Table("Whole decodes of 256 slots (ms a call)", columns, rows)]
