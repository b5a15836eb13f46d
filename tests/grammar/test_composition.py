import itertools
import pickle
import re
from random import Random

import numpy as np
import pytest
from pydantic import BaseModel, field_validator

from banister import Grammar, GrammarError, Model, Vocabulary
from banister.decoding.result import Settled

END, OPEN, CLOSE, STOP, NAMELESS, THINK = range(256, 262)
NAMES = {END: "<|end|>", OPEN: "<|open|>", CLOSE: "<|close|>", STOP: "<|stop|>"}
VOCABULARY = Vocabulary(
    [*(bytes([byte]) for byte in range(256)), *[None] * 5, b"<think>", b"<|open|>", b'a"'],
    [END, STOP],
    NAMES,
)
FAKE = 262
DISTINCT = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}


def ids(*pieces):
    return [t for each in pieces for t in (each.encode() if isinstance(each, str) else [each])]


def allowed(matcher):
    mask = np.zeros(matcher.vocabulary.mask_words, np.int32)
    matcher.fill_mask(mask)
    return set(np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little")).tolist())


def after(grammar, *pieces):
    matcher = grammar.matcher(VOCABULARY)
    return matcher if all(map(matcher.advance, ids(*pieces))) else None


def takes(grammar, *pieces):
    return after(grammar, *pieces, END) is not None


def reciting(*pieces):
    script = ids(*pieces)

    def row(context):
        scores = np.full(len(VOCABULARY), -20.0)
        scores[script[len(context)] if len(context) < len(script) else END] = 0
        return scores

    return Model.from_causal(row, VOCABULARY)


def composed(*elements, kind="sequence"):
    return Grammar.from_structural_tag({"format": group(*elements, kind=kind)})


def group(*elements, kind="sequence"):
    """A str among the elements is a regex."""
    formats = [{"type": "regex", "pattern": e} if isinstance(e, str) else e for e in elements]
    return {"type": kind, "elements": formats}


def star(*elements):
    return {"type": "star", "content": group(*elements)}


def token(name):
    return {"type": "token", "token": name}


def markup(text):
    return {"type": "const_string", "value": text}


def schema(value):
    return {"type": "json_schema", "json_schema": value}


def tagged(content):
    return group(token("<|open|>"), content, token("<|close|>"))


NO_BRACKET = {"type": "any_text", "excludes": ["["]}

DIGIT_IN_TOKENS = [
    Grammar.from_lark("start: <|open|> /[0-9]/ <[258]>"),
    Grammar.from_gbnf("root ::= <[257]> [0-9] <|close|>"),
    composed(tagged("[0-9]")),
    composed(markup("<|open|>"), "[0-9]", markup("<|close|>")),
]


@pytest.mark.parametrize("grammar", DIGIT_IN_TOKENS)
def test_a_token_and_its_name_never_stand_in_for_each_other(grammar):
    grammar = pickle.loads(pickle.dumps(grammar))
    assert allowed(after(grammar)) == {OPEN}
    assert allowed(after(grammar, OPEN, "7")) == {CLOSE}
    assert allowed(after(grammar, OPEN, "7", CLOSE)) == {END, STOP}
    assert after(grammar).closing()[::2] == [OPEN, CLOSE]
    assert grammar.bound_to(VOCABULARY).accepts("<|open|>7<|close|>")
    text = composed(re.escape("<|open|>"), group("x", token("<|open|>")), kind="or")
    assert allowed(after(text)) == {*ids("<x"), FAKE}
    assert allowed(after(text, "x")) == {OPEN}


@pytest.mark.parametrize("grammar", DIGIT_IN_TOKENS)
def test_a_canvas_and_an_infiller_place_tokens(grammar):
    canvas = grammar.canvas(VOCABULARY, [None] * 4)
    assert not canvas.place(0, FAKE) and not canvas.place(1, CLOSE)
    assert canvas.place(1, ord("5"))
    assert canvas.finish() == ids(OPEN, "5", CLOSE, END)
    assert grammar.infiller(VOCABULARY, ["", "5", ""], 1).closing() == [OPEN]


@pytest.mark.parametrize("grammar", DIGIT_IN_TOKENS)
@pytest.mark.parametrize("method", ["adaptive", "mask", "exact", "adaptrack"])
def test_a_result_shows_a_token_by_its_name(grammar, method):
    model = reciting(OPEN, "7", CLOSE)
    *events, done = model.stream([], grammar, method=method, temperature=1, seed=0)
    assert done.result.tokens == ids(OPEN, "7", CLOSE)
    assert done.result.text == "<|open|>7<|close|>"
    assert "".join(e.text for e in events if isinstance(e, Settled)) == done.result.text
    assert reciting(FAKE, "7").generate([], grammar).tokens[::2] == [OPEN, CLOSE]


@pytest.mark.parametrize("method", ["adaptive", "joint", "splice"])
@pytest.mark.parametrize("first", [OPEN, FAKE])
def test_diffusion_writes_tokens(method, first):
    script = ids(first, "7", CLOSE, END, END, END)
    table = np.where(np.eye(len(VOCABULARY))[script], 0.0, -20.0)
    model = Model.from_denoiser(lambda slots: table[-len(slots) :], VOCABULARY)
    *events, done = model.stream([], DIGIT_IN_TOKENS[0], max_tokens=6, method=method)
    assert done.result.tokens[::2] == [OPEN, CLOSE]
    assert re.fullmatch(r"<\|open\|>\d<\|close\|>", done.result.text)
    assert "".join(e.text for e in events if isinstance(e, Settled)) == done.result.text


def test_a_named_marker_that_is_an_ordinary_token_is_kept_out_of_text():
    for grammar in (
        Grammar.from_lark(r'start: /(.|\n)*/ <think> "!"'),
        Grammar.from_gbnf('root ::= !<think>* <think> "!"'),
    ):
        assert allowed(after(grammar, "a", THINK)) == set(ids("!"))
        assert not takes(grammar, "<think>!")
        assert takes(grammar, "<think>", THINK, "!")


def test_a_negation_takes_text_and_the_other_named_tokens():
    for grammar in Grammar.from_gbnf("root ::= !<|close|>+"), Grammar.from_lark("start: <[^258]>+"):
        assert takes(grammar, "é", OPEN) and not takes(grammar)
        assert not {CLOSE, NAMELESS, 0xFF} & allowed(after(grammar, "a"))
    assert takes(Grammar.from_lark("start: <[257-258,260]>{2}"), NAMELESS, OPEN)


def test_an_end_token_ends_the_text_unless_the_grammar_goes_on():
    last = Grammar.from_lark('start: "a" <|stop|>\n%ignore " "')
    assert allowed(after(last, "a")) == {END, STOP, ord(" ")}
    assert reciting("a", STOP).generate([], last).text == "a"
    between = Grammar.from_lark('start: ("a" <|stop|>)+')
    assert allowed(after(between, "a")) == {STOP}
    assert reciting("a", STOP, "a", STOP).generate([], between).text == "a<|stop|>a<|stop|>"
    with pytest.raises(GrammarError, match="cannot go on after it"):
        Grammar.from_lark('start: <|stop|> <|end|> "a"').matcher(VOCABULARY)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("<|gone|>", "does not have"),
        ("<[999]>", "token 999"),
        ("<[97]>", "plain text"),
        ("<[*]>", "only right before"),
        ("<[9-7]>", "lower token id"),
        ("<[0-9999999]>", "at most"),
        ('%regex {"substring_chars": "ab"}', "%regex is not supported"),
        ("perm::0x0", "parametric rule"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(source, message):
    with pytest.raises(GrammarError, match=message):
        Grammar.from_lark(f"start: {source}").matcher(VOCABULARY)


@pytest.mark.parametrize("until", ["ab", "aa", "aba"])
def test_free_text_ends_at_the_first_trigger(until):
    rules = [[until, markup("c")]]
    grammar = composed({"type": "dispatch", "rules": rules, "loop": False, "excludes": ["bb"]})
    for size in range(7):
        for text in map("".join, itertools.product("abc", repeat=size)):
            head, found, tail = text.partition(until)
            valid = (not found or tail == "c") and "bb" not in head + found
            assert grammar.accepts(text) == valid, text


def test_inner_grammars_keep_their_late_rules():
    calls = 'start: (/[^\\[]*/ <|open|> %json {"uniqueItems": true, "type": "array"} <|close|>)*'
    nested = composed({"type": "grammar", "syntax": "lark", "grammar": calls}, markup("."))
    lark = Grammar.from_lark(f'{calls} "."')
    random = Random(0)
    for grammar in pickle.loads(pickle.dumps(nested)), lark:
        for _ in range(20):
            arrays = [random.choices(range(4), k=2) for _ in range(random.randint(1, 3))]
            pieces = [piece for each in arrays for piece in ("é ", OPEN, str(each), CLOSE)]
            distinct = all(first != second for first, second in arrays)
            assert takes(grammar, *pieces, ".") == distinct
            assert grammar.accepts(after(grammar).vocabulary.spell(ids(*pieces, "."))) == distinct
    result = reciting(OPEN, "[1,1]", CLOSE, ".").generate([], nested, max_tokens=12)
    assert nested.accepts(result.text)


def test_a_check_goes_on_from_any_earlier_text():
    grammar = composed(star(NO_BRACKET, schema(DISTINCT), ";"), NO_BRACKET)
    check, text = grammar.rules.check, "a[1,2];b[3,3];c"
    verdicts = [check(text[:end]) is None for end in range(len(text) + 1)]
    assert [end for end, valid in enumerate(verdicts) if valid] == [0, 1, 7, 8]
    assert "unique" in check(text) and check("a[1,2];b[3,4];") is None


def test_a_text_is_valid_if_any_way_to_cut_it_is():
    grammar = composed(group(schema(DISTINCT), "!"), markup("[1,1]!"), kind="or")
    assert grammar.accepts("[1,1]!")
    assert "unique" in grammar.explain("[2,2]!")


def test_a_repeated_key_is_stopped_where_it_ends():
    grammar = composed(star(tagged(schema({"type": "object"}))))
    assert takes(grammar, OPEN, '{"a":1}', CLOSE, OPEN, '{"a":1}', CLOSE)
    matcher = after(grammar, OPEN, '{"a":1,"')
    assert allowed(matcher) == set(filter(matcher.allows, range(len(VOCABULARY))))
    assert not matcher.allows(VOCABULARY.tokens.index(b'a"'))


def test_inner_schemas_are_narrowed_for_writing():
    grammar = composed("=", schema({"type": "object", "properties": {"a": {}, "b": {}}}))
    assert grammar.accepts('={"c":1}') and not grammar.accepts("= {}")
    assert not grammar.for_writing().accepts('={"c":1}')
    assert grammar.for_writing(extra_keys=True).accepts('={"c":1}')
    assert grammar.for_writing() is grammar.for_writing()


class Even(BaseModel):
    n: int

    @field_validator("n")
    @classmethod
    def _even(cls, n):
        assert n % 2 == 0, "odd"
        return n


def test_validators_judge_their_own_part():
    grammar = composed(token(OPEN), schema(Even), token(STOP), markup(""))
    bound = grammar.for_writing().bound_to(VOCABULARY)
    assert bound.validation_error('<|open|>{"n":2}') is None
    assert "odd" in bound.validation_error('<|open|>{"n":3}')
    assert reciting(OPEN, '{"n":2}').generate([], grammar).text == '<|open|>{"n":2}'
    assert re.search(r"[02468]\s*}$", reciting(OPEN, '{"n":3}').generate([], grammar).text)
