"""The forking cache and its sharing among calls, on tiny random networks."""

import gc
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import llama_cpp
import psutil
import pytest

import banister
from banister import Grammar
from banister.backends.llama_cpp import causal
from banister.backends.llama_cpp.session import Session
from banister.backends.llama_cpp.weights import OutOfMemory, Weights
from banister.decoding.causal.backend import EMPTY, Contexts, Query
from tests.backends.llama_cpp.tiny_files import TOKENS, chances, distance, fresh_chances, write

# Plain attention, a sliding window, and a hybrid with a recurrent state.
KINDS = "llama", "gemma2", "lfm2"
WORDS = Grammar.from_regex("[a-d]{12}")
# A random network has next to no valid mass, so the default method would search for long.
MASKING = {"method": "mask"}
PLAINLY = {**MASKING, "lookahead": False}


def random_tokens(rng, count):
    return rng.choices(range(7, len(TOKENS)), k=count)


def assert_in_step(backend):
    """Our record of the cache is llama.cpp's."""
    backend._worker.run(list)
    cache = backend.cache
    lengths = dict.fromkeys(cache._free, 0) | {each: tip.length for tip, each in cache.tips.items()}
    for session in getattr(backend.session, "_sessions", [backend.session]):
        for sequence, length in lengths.items():
            for each in session._ids([sequence]):
                assert llama_cpp.llama_memory_seq_pos_max(session._memory, each) == length - 1
    assert cache.used == len(list(cache.cells())) - 1 <= backend.session.cells


def assert_nothing_is_held(model):
    model.generate([7], WORDS, **MASKING)
    backend = model.decoder.backend
    assert_in_step(backend)
    cache = backend.cache
    assert not backend._calls
    assert cache.make_room(cache.root, backend.session.cells, (), backend.session.cells)
    assert not cache.tips
    assert_in_step(backend)


def wander(backend, reference, steps):
    """Calls start, fork, go back and end at random, and each row is checked."""
    rng, calls = random.Random(0), []
    openings = [random_tokens(rng, length) for length in (5, 40, 90)]
    served = 0
    for _ in range(steps):
        while len(calls) < 6:
            contexts = Contexts()
            prompt = rng.choice(openings) + random_tokens(rng, rng.randrange(3))
            calls.append((contexts, [contexts.extend(EMPTY, prompt)]))
        queries = []
        for contexts, known in rng.sample(calls, rng.randint(1, 6)):
            count = rng.randint(1, min(5, backend.width))
            for _ in range(count * (rng.random() < 0.9)):
                start = rng.choice(known[-3:] if rng.random() < 0.8 else known)
                known.append(contexts.extend(start, rng.choices([7, 8, 9], k=rng.randint(1, 2))))
            wanted = list(dict.fromkeys(known[-count:]))
            sure = [1.0] * (len(wanted) - 1)
            queries.append(Query(contexts, wanted, settled=rng.choice(known), chances=sure))
        for query, rows in zip(queries, backend.rows(queries), strict=True):
            for context, row in zip(query.wanted, rows, strict=False):
                expected = fresh_chances(reference, query.contexts.tokens(context))
                assert distance(chances(row), expected) < 2e-4
                served += 1
        assert_in_step(backend)
        if rng.random() < 0.3 or len(calls[0][1]) > 25:
            backend.release(calls.pop(0)[0])
    assert served > steps


@pytest.mark.parametrize("length", [None, 160])
@pytest.mark.parametrize("kind", KINDS)
def test_every_row_matches_a_fresh_read(tmp_path, monkeypatch, kind, length):
    monkeypatch.setattr(causal, "_FIRST_CELLS", 64)
    monkeypatch.setattr(causal, "_PAUSE", 0.0)
    monkeypatch.setattr(causal, "_SEQUENCES", 16)
    path = write(tmp_path / "x.gguf", kind)
    backend = banister.load(path, context_length=length).decoder.backend
    wander(backend, banister.load(path).decoder.backend, 120)
    assert backend.session.cells > 64


def test_two_layouts_keep_their_caches_in_step(tmp_path, monkeypatch):
    monkeypatch.setattr(causal, "_FIRST_CELLS", 64)
    path = write(tmp_path / "x.gguf")
    backend = causal.LlamaBackend([Weights(path, 0), Weights(path, 0)], [1], 1, None)
    wander(backend, banister.load(path).decoder.backend, 80)


@pytest.mark.parametrize("kind", KINDS)
def test_a_prompt_is_read_once_for_all_branches_and_calls(tmp_path, kind):
    model = banister.load(write(tmp_path / "x.gguf", kind))
    banister.check_backend(model.decoder.backend, model.vocabulary, model.prompter.tokenizer)
    prompt, backend = random_tokens(random.Random(0), 700), model.decoder.backend
    before = backend.tokens_read
    model.sample(
        prompt, Grammar.from_choices(["ab", "cd", "ef"]), n=5, method="exact", lookahead=False
    )
    assert 700 < backend.tokens_read - before < 760
    model.generate_many([[*prompt, token] for token in range(7, 15)], WORDS, **PLAINLY)
    assert backend.tokens_read - before < 900


def test_a_keystroke_reads_only_what_was_typed_and_says_so(tmp_path):
    model = banister.load(write(tmp_path / "x.gguf", length=1024))
    backend, text = model.decoder.backend, "".join(f"x{line} = 0\n" for line in range(500))
    editing = banister.Editing(excerpts=[("a.py", "y = 1\n" * 20)])
    reads = []
    for typed in "y", "y ", "y +", "y ":
        before = backend.tokens_read
        result = model.infill([text + typed, ""], editing=editing, max_tokens=0, lookahead=False)
        reads.append(backend.tokens_read - before)
        # A last token that could grow is written again, and so is no part of the prompt.
        assert 0 <= reads[-1] - (result.prompt_tokens - result.cached_tokens) <= 1
    assert reads[0] > 250 and max(reads[1:]) <= 3


def test_calls_in_one_pass_share_their_opening(tmp_path):
    model = banister.load(write(tmp_path / "x.gguf"))
    prompt = random_tokens(random.Random(0), 300)
    model.generate_many([[*prompt, token] for token in range(7, 15)], WORDS, **PLAINLY)
    assert model.decoder.backend.tokens_read <= 300 + 8 * 13


@pytest.mark.parametrize("kind", KINDS)
def test_a_full_cache_makes_calls_wait(tmp_path, kind):
    path, rng = write(tmp_path / "x.gguf", kind), random.Random(0)
    prompts = [random_tokens(rng, rng.randint(60, 230)) for _ in range(24)]
    roomy, tight = banister.load(path), banister.load(path, context_length=256)
    expected = [roomy.generate(prompt, WORDS, **MASKING).text for prompt in prompts]
    with ThreadPoolExecutor(16) as pool:
        results = pool.map(lambda prompt: tight.generate(prompt, WORDS, **MASKING), prompts)
    assert [result.text for result in results] == expected
    assert [each.text for each in tight.generate_many(prompts, WORDS, **MASKING)] == expected
    assert tight.decoder.backend.tokens_read < 4 * sum(map(len, prompts))
    assert_nothing_is_held(tight)


def test_more_calls_than_sequences_wait_too(tmp_path):
    model = banister.load(write(tmp_path / "x.gguf"))
    prompts = [[7 + index % 200, 7 + index // 200] for index in range(300)]
    results = model.generate_many(prompts, Grammar.from_regex("[ab]{2}"), batch_size=300, **MASKING)
    assert [len(result.text) for result in results] == [2] * 300


def test_a_stream_that_nobody_reads_gives_up_its_room_and_can_go_on(tmp_path, monkeypatch):
    monkeypatch.setattr(causal, "_PAUSE", 0.05)
    model, rng = banister.load(write(tmp_path / "x.gguf"), context_length=256), random.Random(0)
    first, second = random_tokens(rng, 200), random_tokens(rng, 200)
    expected = model.generate(first, WORDS, **MASKING).text
    stream = model.stream(first, WORDS, **PLAINLY)
    next(stream)
    assert WORDS.accepts(model.generate(second, WORDS, **MASKING).text)
    assert stream.results()[0].text == expected


def test_a_cache_that_cannot_grow_keeps_its_cells(tmp_path, monkeypatch):
    model, opening = banister.load(write(tmp_path / "x.gguf")), Session._open

    def open_small(session, cells):
        if cells > 1024:
            raise OutOfMemory
        opening(session, cells)

    monkeypatch.setattr(Session, "_open", open_small)
    prompts = [random_tokens(random.Random(seed), 400) for seed in range(4)]
    assert all(
        WORDS.accepts(result.text) for result in model.generate_many(prompts, WORDS, **MASKING)
    )
    with pytest.raises(banister.LimitExceeded, match="memory for only 1024 tokens"):
        model.generate([7] * 1100, WORDS)


def test_a_failed_pass_leaves_the_model_usable(tmp_path, monkeypatch):
    model = banister.load(write(tmp_path / "x.gguf"))
    expected = model.generate([7, 8], WORDS, **MASKING).text
    with monkeypatch.context() as patch:
        patch.setattr(llama_cpp, "llama_process", lambda *_: -3)
        with pytest.raises(banister.BanisterError, match=r"llama\.cpp"):
            model.generate([7, 8], WORDS)
    assert model.generate([7, 8], WORDS, **MASKING).text == expected


def test_thousands_of_calls_with_some_cancelled_leak_nothing(tmp_path):
    model = banister.load(write(tmp_path / "x.gguf"), context_length=512)
    grammar = Grammar.from_regex("[ab]{2}")

    def call(seed):
        rng = random.Random(seed)
        stream = model.stream(random_tokens(rng, rng.randint(1, 40)), grammar, method="mask")
        if seed % 4:
            assert grammar.accepts(stream.results()[0].text)
        else:
            list(islice(stream, 1))
            stream.cancel()

    sizes = []
    with ThreadPoolExecutor(16) as pool:
        for seeds in range(500), range(500, 2000):
            list(pool.map(call, seeds))
            gc.collect()
            sizes.append((len(gc.get_objects()), psutil.Process().memory_info().rss))
    assert sizes[1][0] - sizes[0][0] < 1500
    assert sizes[1][1] - sizes[0][1] < 8 << 20
    assert_nothing_is_held(model)


def test_a_model_that_is_dropped_ends_its_thread(tmp_path):
    gc.collect()
    before = set(threading.enumerate())
    model = banister.load(write(tmp_path / "x.gguf"))
    model.generate([7], WORDS, **MASKING)
    [thread] = set(threading.enumerate()) - before
    model.decoder.backend._worker.run(list)
    del model
    gc.collect()
    thread.join(10)
    assert not thread.is_alive()


@pytest.mark.parametrize("kind", KINDS)
def test_a_seeded_call_gets_the_very_same_rows_whatever_went_before(tmp_path, monkeypatch, kind):
    # A file of any type but F32 gets a half-precision cache and flash attention.
    model = banister.load(write(tmp_path / "x.gguf", kind, fields={"general.file_type": 1}))
    backend, rng, runs = model.decoder.backend, random.Random(0), []
    prompt, read = random_tokens(rng, 300), backend.session.read

    def recording(entries):
        logits = read(entries)
        runs[-1] += [row.tobytes() for row in logits]
        return logits

    monkeypatch.setattr(backend.session, "read", recording)
    costs = []
    for other in [7], prompt[:290], random_tokens(rng, 1000):
        runs.append([])
        model.generate(other, WORDS, **MASKING)
        runs[-1], before = [], backend.tokens_read
        model.generate(prompt, WORDS, temperature=1, seed=0, **MASKING)
        costs.append(backend.tokens_read - before)
    assert runs[0] == runs[1] == runs[2]
    assert costs[0] - costs[1] == (0 if kind == "lfm2" else 256)
