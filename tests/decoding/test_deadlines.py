"""Timeouts, cancellation and Ctrl-C stop a call anywhere, and leave the model as it was."""

import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from banister import Cancelled, Deadline, Grammar, LimitExceeded, Model
from banister.deadlines import check_deadline
from banister.decoding.diffusion.logits import SlotLogits
from benchmarks.common import toy_models as toys
from benchmarks.common.toy_denoisers import PIECES

LETTERS = Grammar.from_regex("[a-z]+")
# The modules that take locks or hand work over.
SHARING = {"scheduler.py", "decoder.py", "workspace.py", "arenas.py", "deadlines.py", "ahead.py"}


def is_interrupted(call, place):
    """Raises KeyboardInterrupt at one of the places where Python runs signal handlers."""
    places = count()

    def profile(frame, event, _):
        is_place = event in ("call", "c_return") and Path(frame.f_code.co_filename).name in SHARING
        if is_place and next(places) == place:
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        call()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return next(places) > place


def test_ctrl_c_anywhere_leaves_the_model_working():
    model, answers = toys.reciting("ab"), []

    def ask():
        answers.append(model.generate([], LETTERS).text)

    ask()
    for place in count():
        if not is_interrupted(ask, place):
            break
        again = threading.Thread(target=ask, daemon=True)
        again.start()
        again.join(60)
        assert not again.is_alive(), place
    assert set(answers) == {"ab"} and len(answers) > place > 50


class Endless:
    """A rule that never answers, and that takes any error for a refusal."""

    def __init__(self):
        self.is_running = threading.Event()

    def can_continue(self, prefix):
        self.is_running.set()
        try:
            while True:
                check_deadline()
        except Exception:
            return False

    accepts = can_continue


def test_a_timeout_ends_a_step_that_would_never_end(monkeypatch):
    monkeypatch.setattr("banister.deadlines.GRACE", 0.02)
    model = toys.reciting("ab")
    with pytest.raises(LimitExceeded, match=r"timeout=0\.01"):
        model.generate([], Endless(), timeout=0.01)
    assert model.generate([], LETTERS).text == "ab"


def test_a_stream_is_cancelled_in_the_middle_of_a_step():
    rule = Endless()
    stream = toys.reciting("ab").stream([], rule)
    with ThreadPoolExecutor(1) as pool:
        results = pool.submit(stream.results)
        assert rule.is_running.wait(60)
        stream.cancel()
        assert results.result(60) == []


def test_cancelling_a_deadline_stops_the_calls_inside_it():
    rule, deadline = Endless(), Deadline()
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(deadline.run, toys.reciting("ab").generate, [], rule)
        assert rule.is_running.wait(60)
        deadline.cancel()
        assert isinstance(call.exception(60), Cancelled)


@pytest.mark.parametrize(
    ("compile_", "source"),
    [
        (Grammar.from_gbnf, "root ::= " + '"a" ' * 100_000),
        (Grammar.from_lark, "start: " + '"a" ' * 100_000),
        (Grammar.from_passage, "abcdefg" * 40_000),
        (Grammar.from_choices, list(map(str, range(200_000)))),
    ],
    ids=["gbnf", "lark", "passage", "choices"],
)
def test_compiling_takes_notice_of_a_deadline(compile_, source):
    with pytest.raises(LimitExceeded, match="timeout=0"):
        Deadline(0, grace=0.005).run(compile_, source)


def test_a_call_that_runs_out_of_memory_says_so_and_keeps_no_rows():
    alive = weakref.WeakSet()

    class Greedy(SlotLogits):
        def prepare(self, *_):
            alive.add(self)
            np.empty(1 << 60, np.uint8)

    class Denoiser:
        def predict(self, inputs):
            return [Greedy(np.zeros((len(each.wanted), len(PIECES)))) for each in inputs]

    model = Model.from_denoiser(Denoiser(), PIECES)
    gc.disable()
    try:
        with pytest.raises(LimitExceeded, match="more memory than the system gives"):
            model.generate([], Grammar.from_regex("[a-z]+"), max_tokens=8)
        assert not alive
    finally:
        gc.enable()
