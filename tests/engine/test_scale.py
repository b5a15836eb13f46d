"""Long texts and work limits. Costs are counted in words and chart entries, not seconds."""

import json
import random
from itertools import accumulate

import pytest

from banister import Grammar, LimitExceeded, Unsatisfiable, Vocabulary
from banister.engine import regex as rx
from banister.engine.parser import parser_for
from banister.engine.rules import Call, Chain, Rules
from banister.engine.runtime.memory import MB
from banister.engine.search.effort import Effort, Verdict
from banister.engine.search.templates import SlotRun, refutes, search

BYTES = Vocabulary([bytes([byte]) for byte in range(256)] + [b"ab", b'":', None], [258])
SCHEMA = {"properties": {"a": {"maxLength": 9}, "b": {"items": {"minimum": 3}}}, "required": ["b"]}


def functions(count):
    return "".join(f"int f{i}(int x) {{\n  if (x) {{\n    x++;\n  }}\n}}\n" for i in range(count))


def test_at_the_work_limit_nothing_is_guessed(monkeypatch):
    cpp = Grammar.builtin("cpp")
    monkeypatch.setenv("BANISTER_WORK_LIMIT", "20")
    with pytest.raises(LimitExceeded, match="BANISTER_WORK_LIMIT"):
        cpp.completable(["int f() {", ") } } */ else", "]"])
    hard = cpp.canvas(BYTES, [*[None] * 9, ord(")"), None, None])
    assert hard.undecided and not hard.fork().place(3, ord("("))
    with pytest.raises(LimitExceeded):
        hard.finish()
    monkeypatch.delenv("BANISTER_WORK_LIMIT")
    assert cpp.accepts(BYTES.spell(hard.finish())) and not hard.undecided


def test_an_undecided_placement_is_refused_and_changes_nothing(monkeypatch):
    canvas = Grammar.builtin("cpp").canvas(BYTES, [None] * 12)
    before = canvas.finish()
    monkeypatch.setenv("BANISTER_WORK_LIMIT", "20")
    assert not canvas.place(9, ord(")")) and canvas.undecided
    assert not canvas.place_all({2: ord("("), 9: ord(")")}) and canvas.undecided
    assert canvas.slots == [None] * 12 and canvas.finish() == before
    monkeypatch.delenv("BANISTER_WORK_LIMIT")
    assert canvas.place(9, ord(")")) and not canvas.undecided


@pytest.mark.parametrize("rule", ['"(" root ")" | "a" root | ""', 'root "a" | "(" root ")" | ""'])
def test_recursion_takes_linear_work(rule, fresh_arena, monkeypatch):
    grammar, count = Grammar.from_gbnf(f"root ::= {rule}"), 20_000
    before = fresh_arena.used / MB
    assert grammar.accepts("a" * count) and fresh_arena.used / MB - before < 0.1
    assert grammar.accepts("(" * count + ")" * count)
    monkeypatch.setenv("BANISTER_WORK_LIMIT", str(40 * count))
    assert grammar.completable(["", "a" * count])


@pytest.mark.parametrize(
    "bounds",
    [{"maxLength": 10**6}, {"minLength": 10**6}, {"maxLength": 10**6, "pattern": "^[^x]*$"}],
)
def test_a_long_counted_string_takes_little_memory(bounds, fresh_arena):
    grammar, text = Grammar.from_json_schema({"type": "string", **bounds}), 'é "quoted"' * 10**5
    before = fresh_arena.used / MB
    assert grammar.accepts(json.dumps(text, ensure_ascii=False))
    assert not grammar.accepts(json.dumps(text[1:] if "minLength" in bounds else text + "a"))
    assert fresh_arena.used / MB - before < 5


def test_skipping_rounds_reads_as_single_bytes_do():
    rng, verdicts = random.Random(0), []
    for _ in range(300):
        words = rng.sample([b"a", b"b", b"ab", b"ba", b"abc", b"cc", b""], rng.randint(1, 3))
        body, least = rx.Union(list(map(rx.Literal, words))), rng.choice([0, 0, 20, 45])
        counted = rx.Repeat(body, least, rng.choice([None, least, least + 40]))
        counted = rng.choice([counted, rx.without(counted, rx.Repeat(rx.Literal(b"ab")))])
        tail = rng.choice(
            [rx.EMPTY, rx.Literal(b"d"), rx.Literal(b"a"), rx.Repeat(rx.Literal(b"b"))]
        )
        parser = parser_for(Rules(rng.choice([Chain, rx.Concat])([counted, tail]), {}))
        rounds = rng.choices(words, k=rng.choice([20, 40, 45, 60, 85]))
        text = b"".join(rounds) + rng.choice([b"", b"a", b"d", b"b" * 40])
        states = list(accumulate(map(bytes, zip(text)), parser.read, initial=parser.start))
        assert parser.readable(parser.start, text) == len(list(filter(None, states[1:])))
        verdicts.append(parser.is_accepting(states[-1]))
        assert parser.is_accepting(parser.read(parser.start, text)) == verdicts[-1], (counted, text)
    assert 30 < sum(verdicts) < 270


def test_holes_in_a_long_file_take_work_that_does_not_grow(monkeypatch):
    cpp, body = Grammar.builtin("cpp"), functions(3000)
    fragments = [body + "namespace n { int g(", "x; }\n" + body + "}\n" + body + "int", "\n" + body]
    monkeypatch.setenv("BANISTER_WORK_LIMIT", "100000")
    first, second = cpp.complete(fragments)
    assert cpp.accepts(fragments[0] + first + fragments[1] + second + fragments[2])


def test_a_fault_deep_in_a_long_fragment_is_found():
    rows = json.dumps([{"id": index} for index in range(3000)], indent=1)
    grammar = Grammar.builtin("json")
    assert grammar.completable(["[", rows[10:], ""])
    assert not grammar.completable(["[", rows[10:].replace('"id": 1500', '"id" 1500'), ""])


def test_holes_supply_the_required_keys_that_the_text_lacks():
    names = [f"key{index}" for index in range(60)]
    properties = {name: {"type": "boolean"} for name in names}
    grammar = Grammar.from_json_schema(
        {"properties": properties, "required": names[:40], "additionalProperties": False}
    )
    fragments = ["{", '"key7": true, "key50": false', '"key3": true}']
    first, second = grammar.complete(fragments)
    value = json.loads(fragments[0] + first + fragments[1] + second + fragments[2])
    assert set(value) == {*names[:40], "key50"}
    assert not grammar.completable(['{"key7": true,', ', "key7": true}'])


def test_a_hard_question_about_an_ending_does_not_spoil_an_easy_one(monkeypatch):
    # No token spells the "c" that must come, which takes a long search to see without a budget.
    monkeypatch.setenv("BANISTER_WORK_LIMIT", "800")
    matcher = Grammar.from_regex("[ab]{0,50}c").matcher(Vocabulary([b"a", b"b", None], [2]))
    with pytest.raises(LimitExceeded):
        matcher.closing()
    assert matcher.closing(2) is None


def test_one_mask_where_five_tokens_are_needed_is_refused():
    grammar = Grammar.from_regex(r"\[12345\]")
    assert grammar.completable(["[", "]"])
    with pytest.raises(Unsatisfiable):
        grammar.canvas(BYTES, [ord("["), None, ord("]")])


@pytest.mark.parametrize("suspects", [-1, 0], ids=["forgetful", "coarse"])
def test_a_relaxed_search_refutes_only_what_the_exact_one_does(suspects):
    letters = Vocabulary([*(char.encode() for char in '{}[]":,1ab'), b'":', b'"a', None], [12])
    schema = {"properties": {"a": {"type": "array"}, "b": {"const": 1}}, "required": ["a"]}
    parser, rng = (
        parser_for(Grammar.from_json_schema({"type": "object", **schema}).rules),
        random.Random(0),
    )
    trie, refuted = parser.trie(letters), 0
    for _ in range(150):
        given = [bytes(rng.choices(b'{}[]":,1ab', k=rng.randint(1, 2))) for _ in range(2)]
        gaps = [SlotRun(rng.randint(1, 6)) for _ in range(3)]
        template = [gaps[0], given[0], gaps[1], given[1], gaps[2]]
        if refutes(parser, parser.start, template, 10**6, trie, suspects):
            refuted += 1
            assert search(parser, parser.start, template, Effort(10**7), trie) is Verdict.IMPOSSIBLE
    assert 0 < refuted < 150


@pytest.mark.parametrize(
    "fragments", [["{", ",", "}"], ["{", ",", ",", '"b":[]}'], ["", ",\t", ""]]
)
def test_each_of_several_holes_can_take_whole_members(fragments):
    grammar = Grammar.from_json_schema({"type": "object", **SCHEMA})
    fills = grammar.complete(fragments)
    assert grammar.accepts("".join(map(str.__add__, fragments, [*fills, ""])))


def test_a_text_that_doubles_with_each_level_is_refused_by_its_length():
    schema = {"type": "string"}
    for _ in range(40):
        schema = {"type": "array", "items": schema, "minItems": 2}
    with pytest.raises(LimitExceeded, match="2,000,000 bytes"):
        Grammar.from_json_schema(schema).matcher(BYTES).closing()


def test_an_empty_text_with_a_vast_derivation_is_not_walked():
    rules = {level: Chain([Call(level + 1)] * 2) for level in range(60)} | {60: Chain(())}
    start = Chain([rx.Literal(b"a"), Call(0), rx.Literal(b"b")])
    assert Grammar(Rules(start, rules)).complete(["", ""]) == ["ab"]


def test_a_rationed_canvas_spends_less_and_less_on_refusals(monkeypatch):
    monkeypatch.setenv("BANISTER_WORK_LIMIT", "40000")
    slots = [*b"x=" + b"([{" * 5, *[None] * 15]
    canvas, costs = Grammar.builtin("python").canvas(BYTES, slots).rationed(), []
    parser = canvas._board.parser
    for _ in range(100):
        before = parser.work_done
        assert not canvas.fork().place(20, ord("("))
        costs.append(parser.work_done - before)
    assert costs[-1] < costs[0] / 8
    assert Grammar.builtin("python").accepts(BYTES.spell(canvas.finish()))
