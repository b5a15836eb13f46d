"""Events, cancelling, and passes shared between calls."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from banister import Backend, Grammar, LimitExceeded, Matcher, Model
from banister.deadlines import Deadline
from banister.decoding.result import Added, Done, Settled, Withdrawn
from banister.decoding.scheduler import Scheduler
from benchmarks.common import toy_models as toys


def replay(events):
    """Checks that the events are consistent, and returns the result."""
    shown = settled = ""
    for event in events:
        if isinstance(event, Added):
            shown += event.text
        elif isinstance(event, Withdrawn):
            assert shown.endswith(event.text)
            shown = shown.removesuffix(event.text)
        elif isinstance(event, Settled):
            settled += event.text
        assert shown.startswith(settled)
    assert shown == settled == event.result.text
    return event.result


@pytest.mark.parametrize("method", ["adaptive", "exact", "adaptrack", "mask"])
def test_events_add_up_to_the_result_of_generate(method):
    vocabulary = toys.vocabulary_of(["a", "b", "c", "ab"])
    grammar = Grammar.from_regex("c(a[ab]c|b[ab]a)+")
    backtracks = 0
    for seed in range(15):
        model = Model.from_causal(toys.random_rows(5, seed), vocabulary)
        options = {"method": method, "temperature": seed % 2, "seed": seed, "max_tokens": 7}
        result = replay(model.stream([], grammar, prefix="c", **options))
        assert result == model.generate([], grammar, prefix="c", **options)
        backtracks += result.backtracks
    assert bool(backtracks) == (method != "mask")


def test_no_event_holds_half_a_character():
    events = list(toys.reciting("🐍🐢").stream([], Grammar.from_regex("[🐀-🐿]{2}")))
    assert [event.text for event in events if isinstance(event, Added)] == ["🐍", "🐢"]
    assert replay(events).text == "🐍🐢"


def test_text_settles_early_in_a_long_answer():
    model = toys.reciting('{"story": "' + "once " * 18 + '"}')
    stream = model.stream([], {"type": "object"})
    next(event for event in stream if isinstance(event, Settled))
    assert model.scheduler.passes < 25


def test_nothing_settles_while_a_check_may_still_refuse_it():
    *_, last, done = events = list(toys.reciting("x" * 80).stream([], check=bool))
    assert [event for event in events if isinstance(event, Settled)] == [last]
    assert isinstance(done, Done)


def test_a_cancelled_stream_runs_no_further_pass():
    model = toys.reciting("x" * 100)
    stream = model.stream([])
    next(stream)
    passes = model.scheduler.passes
    stream.cancel()
    assert list(stream) == []
    assert model.scheduler.passes == passes


def test_many_prompts_share_passes_and_keep_their_answers():
    model = Model.from_causal(toys.random_rows(4, 0), toys.vocabulary_of("abc"))
    grammar, prompts = Grammar.from_regex("[ab]{3}c"), [[0], [1], [2], [0, 1], [2, 2]]
    results = model.generate_many(prompts, grammar, batch_size=4, temperature=1, seed=3)
    assert model.scheduler.passes < sum(result.passes for result in results) / 2
    assert results == [model.generate(each, grammar, temperature=1, seed=3) for each in prompts]


def test_threads_share_a_pass_and_one_fault_hurts_no_other():
    batches, everyone = [], threading.Event()

    def forward(queries):
        batches.append(list(queries))
        everyone.wait()
        if "bad" in queries:
            raise KeyError("bad")
        return [query.upper() for query in queries]

    def job(query):
        yield Added((yield query))

    scheduler = Scheduler(forward)
    with ThreadPoolExecutor(5) as pool:
        first = pool.submit(list, scheduler.run([(job("a"), Deadline())]))
        while not batches:
            everyone.wait(0.001)
        jobs = [(job(query), Deadline()) for query in ("b", "bad", "c")]
        others = [pool.submit(list, scheduler.run([each])) for each in jobs]
        while len(scheduler._waiting) < 3:
            everyone.wait(0.001)
        everyone.set()
    a, b, bad, c = (future.result()[0][1] for future in (first, *others))
    assert (a, b, c) == (Added("A"), Added("B"), Added("C"))
    assert isinstance(bad, KeyError)
    assert sorted(batches[1]) == ["b", "bad", "c"]


def test_a_paused_stream_holds_up_no_one():
    model = toys.reciting("abcdef")
    paused = model.stream([])
    next(paused)
    with ThreadPoolExecutor(4) as pool:
        assert {result.text for result in pool.map(model.generate, [[]] * 8)} == {"abcdef"}
    assert paused.results()[0].text == "abcdef"


class NeverReady(Backend):
    """Reads a prompt for ever, a second of the test's clock a pass."""

    now = 0

    def rows(self, queries):
        self.now += 1
        return [[] for _ in queries]


def test_a_timeout_reaches_a_call_that_gets_no_row(monkeypatch):
    backend = NeverReady()
    monkeypatch.setattr("time.monotonic", lambda: backend.now)
    model = Model.from_backend(backend, toys.BYTES)
    assert model.generate([], Grammar.from_regex("a+"), timeout=5).shortened
    assert backend.now == 5
    with pytest.raises(LimitExceeded, match="timeout=5"):
        model.rank([], ["a", "b"], timeout=5)


def test_an_interrupted_call_is_not_served_later():
    seen = []

    def next_logprobs(context):
        seen.append(context[0])
        if len(seen) == 1:
            raise KeyboardInterrupt
        return toys.logs([0] * 256 + [1])

    model = Model.from_causal(next_logprobs, toys.BYTES)
    with pytest.raises(KeyboardInterrupt):
        model.generate([1])
    model.generate([2])
    assert seen == [1, 2]


def test_masks_are_prepared_while_a_slow_model_runs(monkeypatch):
    prepared, prepare = [], Matcher.prepare
    monkeypatch.setattr(Matcher, "prepare", lambda self: prepared.append(prepare(self)))
    monkeypatch.setattr("banister.decoding.causal.reader._LONG_WAIT", -1)
    model, grammar = toys.reciting("abc"), Grammar.from_regex("ab+c")
    assert model.generate([], grammar).text == "abc" and len(prepared) == 4
    assert model.infill(["a", "c"], grammar).text == "abc" and len(prepared) > 4
