"""Infilling three holes of a long file, and how costs grow with the text."""

import random

import numpy as np

from banister import Grammar
from banister.engine.lexer.arenas import arena_for
from banister.engine.runtime.memory import MB
from benchmarks.speed.canvases import WRONG_SHARE
from benchmarks.speed.inputs import Table, encode_small, small_vocabulary, summary


def cpp_lines(settings, count, skip=0):
    """At least `count` lines of whole HumanEval-X programs, one after another."""
    rows, lines = settings.cpp_programs, []
    while len(lines) < count:
        lines += rows[(skip := skip + 1) % len(rows)].splitlines(keepends=True)
    return lines


def three_holes(lines, rng):
    """Fragments, and the three spans of 40 to 120 characters that were cut from between them."""
    text = "".join(lines)
    cuts = [0]
    for third in range(3):
        start = rng.randrange(third * len(text) // 3, (third + 1) * len(text) // 3 - 120)
        cuts += [start, start + rng.randint(40, 120)]
    pieces = [text[start:end] for start, end in zip(cuts, [*cuts[1:], None], strict=True)]
    return pieces[::2], pieces[1::2]


def infill(fragments, fills, clock):
    """Seconds to load the text, and for each token's mask and advance and each hole's close."""
    vocabulary = small_vocabulary()[0]
    mask = np.zeros(vocabulary.mask_words, np.int32)
    start = clock()
    infiller = Grammar.builtin("cpp").infiller(vocabulary, fragments, max_tokens=128)
    loading, times = clock() - start, []
    for fill in fills:
        for token in [*encode_small(fill), None]:
            start = clock()
            infiller.fill_mask(mask)
            taken = infiller.close() if token is None else infiller.advance(token)
            times.append(clock() - start)
            assert taken, "a token of the true text was refused"
    return loading, times


def heap_megabytes():
    """What the engine has derived so far. A search's own memory is free again when it ends."""
    return arena_for(Grammar.builtin("cpp").rules).used / MB


def infill_files(settings, lines, files):
    loads, times, sizes, rng = [], [], [], random.Random(0)
    for index in range(files):
        fragments, fills = three_holes(cpp_lines(settings, lines, skip=7 * index), rng)
        before = heap_megabytes()
        Grammar.builtin("cpp").completable(fragments)
        sizes.append(heap_megabytes() - before)
        loading, own_times = infill(fragments, fills, settings.clock)
        loads.append(loading)
        times += own_times
    return [files, summary(loads, 1e-3)[0], float(np.median(sizes)), *summary(times, 1e-3)]


def infilling(settings):
    rows = [
        [f"{lines:,}", *infill_files(settings, lines, settings.most or 25)]
        for lines in (500, 1_000, 10_000)
    ]
    columns = ["Lines", "Files", "Load", "Load MB", "Token median", "Token mean", "Token p99"]
    return [Table("Infilling three holes in C++ (ms)", columns, rows)]


def short_text(settings, rng):
    """The tokens of as many programs as fit in 256 slots, and of one at least."""
    tokens = []
    while True:
        more = encode_small(rng.choice(settings.cpp_programs))
        if len(tokens) + len(more) <= 256:
            tokens += more
        elif tokens:
            return tokens


def long_canvas(settings, slots, rng):
    """Load a C++ canvas with a tenth of its text masked, and place up to 25 of the masks."""
    vocabulary, clock = small_vocabulary()[0], settings.clock
    tokens = [token for _ in range(slots // 256) for token in short_text(settings, rng)]
    masked = rng.sample(range(len(tokens)), len(tokens) // 10)
    tokens += [vocabulary.end_tokens[0]] * (slots - len(tokens))
    shown = list(tokens)
    for position in masked:
        shown[position] = None
    before, start = heap_megabytes(), clock()
    canvas = Grammar.builtin("cpp").canvas(vocabulary, shown)
    loading, size, times = clock() - start, heap_megabytes() - before, []
    for position in masked[:25]:
        for token in [rng.choice(tokens)] * (rng.random() < WRONG_SHARE) + [tokens[position]]:
            start = clock()
            canvas.place(position, token)
            times.append(clock() - start)
    return loading, size, times


def long_canvases(settings):
    rows = []
    for slots in (256, 2_560):
        rng = random.Random(0)
        runs = [long_canvas(settings, slots, rng) for _ in range(settings.most or 100)]
        loads, sizes, times = zip(*runs, strict=True)
        loading = summary(loads, 1e-3)[0], float(np.median(sizes))
        rows.append([f"{slots:,}", *loading, *summary(np.concatenate(times), 1e-3)])
    columns = ["Slots", "Load", "Load MB", "Place median", "Place mean", "Place p99"]
    return [Table("Growth of a C++ canvas (ms)", columns, rows)]
