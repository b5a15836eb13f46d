"""Calls that share the engine: each is stopped, moved and charged on its own."""

import gc
import multiprocessing
import random
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

from banister import Grammar, LimitExceeded, Model, Vocabulary
from banister.deadlines import Deadline
from banister.engine import regex as rx
from banister.engine.lexer import arenas
from banister.engine.lexer.workspace import Workspace
from banister.engine.masks import reading
from banister.engine.parser import parser_for
from banister.engine.rules import Rules
from banister.engine.runtime import progress
from banister.engine.runtime.heap import STACK, Full, Header
from banister.engine.runtime.tables import LASTING, Table
from banister.errors import Cancelled

BYTES = Vocabulary([bytes([byte]) for byte in range(256)] + [b"ab", b'":', None], [258])
SCHEMA = {"properties": {"a": {"maxLength": 9}, "b": {"items": {"minimum": 3}}}, "required": ["b"]}
EXPLOSIVE = "(a|b)*a(a|b){40}"


def noise(length, seed=0):
    return "".join(random.Random(seed).choices("ab", k=length))


def answers():
    grammar, mask = Grammar.from_json_schema(SCHEMA), np.zeros(BYTES.mask_words, np.int32)
    matcher, masks = grammar.matcher(BYTES), []
    for byte in b'{"a": "ab", "b": [3, 4.5], "c": 1}':
        matcher.fill_mask(mask)
        masks.append(mask.tolist())
        assert matcher.advance(byte)
    canvas = grammar.canvas(BYTES, [ord("{"), *[None] * 7])
    placed = [
        canvas.place(position, ord(char)) for position, char in ((2, "a"), (2, "b"), (6, "x"))
    ]
    return masks, placed, grammar.completable(['{"a":', '"b":[1]}']), matcher.closing()


def endless_mask():
    letter = rx.byte_range(*b"ab")
    start, half = (rx.Repeat(letter), rx.Literal(b"a")), rx.Repeat(letter, 20, 20)
    # The two are one language, which takes a search of 2 ** 40 sets of states to see.
    nothing = rx.without(
        rx.Concat((*start, rx.Repeat(letter, 40, 40))), rx.Concat((*start, half, half))
    )
    after_x = rx.Union((rx.EMPTY, rx.Concat((rx.Literal(b"x"), nothing))))
    matcher = Grammar(Rules(rx.Concat((rx.Literal(b"s"), after_x)), {})).matcher(BYTES)
    assert matcher.advance(ord("s"))
    matcher.fill_mask(np.zeros(BYTES.mask_words, np.int32))


def endless_read():
    Grammar.from_gbnf('root ::= root root | "a"').accepts("a" * 100_000)


def endless_search():
    Grammar.from_gbnf('root ::= root root | "a" | "b" root "c"').completable(
        ["", *["ab"] * 3000, "d"]
    )


@contextmanager
def running(hard_call, monkeypatch):
    """Runs the call on another thread from its first report, and then cancels it."""
    deadline, has_reported, hear = Deadline(), threading.Event(), Workspace.hear

    def heard(self, may_pause):
        has_reported.set()
        hear(self, may_pause)

    monkeypatch.setenv("BANISTER_WORK_LIMIT", str(10**9))
    monkeypatch.setattr(Workspace, "hear", heard)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(deadline.run, hard_call)
        try:
            assert has_reported.wait(60)
            yield
        finally:
            deadline.cancel()
        assert isinstance(call.exception(60), Cancelled)


@pytest.mark.parametrize("hard_call", [endless_mask, endless_read, endless_search])
def test_a_call_without_end_holds_up_no_other_and_can_be_cancelled(hard_call, monkeypatch):
    expected = answers()
    with running(hard_call, monkeypatch):
        assert [answers() for _ in range(3)] == [expected] * 3
    assert answers() == expected


@pytest.mark.parametrize("hard_call", [endless_mask, endless_read, endless_search])
def test_a_timeout_reaches_into_a_kernel(hard_call, monkeypatch):
    monkeypatch.setattr("banister.deadlines.GRACE", 0.02)
    monkeypatch.setenv("BANISTER_WORK_LIMIT", str(10**9))
    with pytest.raises(LimitExceeded, match="timeout=0"):
        Deadline(0).run(hard_call)


@pytest.mark.skipif(sys.platform == "win32", reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("hard_call", [endless_mask, endless_search])
def test_a_child_forked_during_a_hard_call_can_use_the_engine(hard_call, monkeypatch):
    expected, inherited = answers(), Grammar.from_regex("ab+").matcher(BYTES)

    def ask():
        with ThreadPoolExecutor(1) as threads:
            is_right = answers() == threads.submit(answers).result() == expected
            sys.exit(not (is_right and inherited.advance(256) and inherited.is_valid()))

    child = multiprocessing.get_context("fork").Process(target=ask, daemon=True)
    with running(hard_call, monkeypatch):
        assert answers() == expected
        child.start()
    child.join(60)
    assert child.exitcode == 0 and answers() == expected


def test_a_fork_leaves_alone_what_the_next_one_holds():
    held, released = arenas._held_for_fork, []
    held.callback(held.callback, released.append, "next")  # As the last lock is released.
    arenas._after_fork()
    assert not released
    arenas._after_fork()
    assert released == ["next"]


def test_running_out_of_room_anywhere_changes_no_answer(fresh_arena, monkeypatch):
    m, call, stops = fresh_arena.words, Workspace.call, []
    real_end = m[Header.STACK_BASE]

    def cramped(m, function, *arguments):
        for room in (7 * round_**3 for round_ in range(1000)):
            m[STACK], m[Header.STACK_BASE] = real_end, m[Header.TOP] + room
            try:
                return function(m, *arguments)
            except Full:
                stops.append(function)
            finally:
                m[Header.STACK_BASE] = m[Header.TOP]  # For those that first try without `call`.
        raise AssertionError("the call never had enough room")

    with monkeypatch.context() as patch:
        patch.setattr(Workspace, "call", lambda self, *given: call(self, cramped, *given))
        found = answers()
    fresh_arena.retire()
    assert len(stops) > 200 and found == answers()


@pytest.mark.parametrize("at_pauses", [True, False])
def test_being_stopped_anywhere_changes_no_answer(at_pauses, fresh_arena, monkeypatch):
    call, stops, units = Workspace.call, [], 0

    def hear(self, may_pause):
        if may_pause == at_pauses:
            stops.append(units)
            raise InterruptedError
        self.words[Header.CREDIT] = credit()

    def credit():
        return units if at_pauses else units - progress.CREDIT

    def hurried(self, *given):
        nonlocal units
        for round_ in range(1000):
            units = round_**3
            self.words[Header.CREDIT] = credit()
            try:
                return call(self, *given)
            except InterruptedError:
                continue
            finally:
                self.words[Header.CREDIT] = -1  # For those that first try without `call`.
        raise AssertionError(f"the call needed more than {units} units")

    with monkeypatch.context() as patch:
        patch.setattr(Workspace, "call", hurried)
        patch.setattr(Workspace, "hear", hear)
        found = answers()
    fresh_arena.retire()
    assert len(stops) > 50 and found == answers()


def test_a_mask_is_made_ready_on_another_thread(fresh_arena):
    matcher, mask = Grammar.from_regex("ab?").matcher(BYTES), np.zeros(BYTES.mask_words, np.int32)
    is_ready = partial(matcher._workspace.call, reading.knows_mask, matcher._trie, matcher.state)
    assert not is_ready()
    matcher.prepare()
    assert any(is_ready() or time.sleep(0.01) for _ in range(6000))
    matcher.fill_mask(mask)
    assert np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little")).tolist() == [
        97,
        256,
    ]


def test_threads_share_one_arena(fresh_arena):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: answers(), range(8)))
    assert results == [answers()] * 8


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setenv("BANISTER_MEMORY_MB", "64")


def test_a_call_past_the_memory_limit_fails_alone(small_limit, fresh_arena):
    grammar = Grammar.from_regex(EXPLOSIVE)
    neighbour = grammar.matcher(BYTES)
    assert neighbour.advance_bytes(noise(50, 1).encode())
    with pytest.raises(LimitExceeded, match="BANISTER_MEMORY_MB"):
        grammar.accepts(noise(400_000))
    assert neighbour.advance_bytes(f"{noise(500, 2)}a{noise(40)}".encode()) and neighbour.is_valid()
    assert arenas.arena_for(grammar.rules) is not fresh_arena


def test_states_keep_their_numbers_when_a_call_moves_and_grows(
    small_limit, fresh_arena, monkeypatch
):
    matcher, text = Grammar.from_regex(EXPLOSIVE).matcher(BYTES), noise(600_000).encode()
    assert matcher.advance_bytes(b"a" + b"b" * 39)
    fork, again = matcher.fork(), matcher.fork()
    assert matcher.advance_bytes(text[:1000])
    early = matcher.state
    assert matcher.advance_bytes(text[1000:100_000])
    monkeypatch.setenv("BANISTER_MEMORY_MB", "512")
    assert matcher.advance_bytes(text[100_000:])
    m, common = matcher._parser.workspace.words, fresh_arena.words
    assert len(m) > len(common) and m[LASTING + Table.CAPACITY] > common[LASTING + Table.CAPACITY]
    assert again.advance_bytes(text[:1000]) and again.state == early
    matcher.rollback(3)
    assert matcher.state == fork.state and not fork.is_valid()
    assert fork.advance(ord("b")) and fork.is_valid()


@pytest.mark.parametrize("length", [60_000, 400_000], ids=["finished", "failed"])
def test_what_a_call_built_is_freed_when_it_ends(length, small_limit, fresh_arena):
    model = Model.from_causal(lambda _: np.zeros(len(BYTES)), BYTES)
    grammar, errors = Grammar.from_regex(EXPLOSIVE + "c{600}"), []
    gc.collect()
    before = set(progress.listeners)
    gc.disable()
    try:
        model.generate([], grammar, prefix=noise(length), max_tokens=700)
    except LimitExceeded as error:
        errors.append(error)
    finally:
        left = [arena for number, arena in progress.listeners.items() if number not in before]
        gc.enable()
    assert not fresh_arena.is_open and len(errors) == (length > 60_000)
    assert all(arena.is_shared for arena in left)


def test_a_grammar_too_large_for_the_common_arena_has_its_own_while_it_lives(
    small_limit, fresh_arena
):
    names = [noise(40, seed) for seed in range(20_000)]
    grammar = Grammar.from_choices(names)
    first, second = (parser_for(grammar.rules).workspace.arena for _ in range(2))
    assert first is second is not fresh_arena
    assert grammar.accepts(names[7]) and not grammar.accepts(names[7][1:])
    assert parser_for(Grammar.from_regex("a").rules).workspace.arena is not first
    assert grammar.matcher(BYTES).advance_bytes(names[7].encode())
    arena = weakref.ref(first)
    del grammar, first, second
    gc.collect()
    assert Grammar.from_regex("b").accepts("b") and arena() is None
