"""`banister.load(URL)` against a mock that runs the plug-ins' shared code."""

import itertools
import json
import math
import random
import socket
import time

import httpx
import numpy as np
import pytest
import tokenizers
import transformers
from fastapi import Response

import banister
from banister import Grammar, Model, TokenSet, Unavailable, Vocabulary
from banister.app.cli import main
from banister.backends.remote import causal, connection
from banister.backends.remote.protocol import ROWS_ROUTE, Order, Report, Run, pack_mask
from banister.backends.remote.sparse import SparseRow
from banister.decoding.sampling import log_sum
from banister.integrations.hosts.guide import Assignment, Guide
from benchmarks.common.reciter import BYTES
from benchmarks.common.toy_models import (
    conditional,
    distance,
    frequencies,
    noise,
    random_rows,
    vocabulary_of,
)
from tests.app.agent import agent
from tests.backends.remote.mock_server import listening
from tests.decoding.test_guesses import PERSON, TEXT, hesitant
from tests.decoding.test_values import record

# More tokens than a report lists, so that much of each row is left in its rest.
WIDE = vocabulary_of([*"abcdefghijklmnopqrstuvwxyz0123456789", "ab", "a1", "12"])
RECORD = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
    "required": ["name", "age"],
}
SCRIPT = '{"name": "Ada Lovelace", "age": 36}'


@pytest.fixture(scope="module")
def server():
    with listening() as mock:
        yield mock


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(connection, "PAUSES", (0, 0, 0))


def reciting(text, skip=1):
    def next_logprobs(tokens):
        row, at = np.linspace(-30, -20, len(BYTES)), len(tokens) - skip
        row[text.encode()[at] if 0 <= at < len(text) else BYTES.end_tokens[0]] = 0
        return row

    return next_logprobs


def served(server, model):
    """A client of a model that runs a function."""
    next_logprobs, tokenizer = model.decoder.backend._next_logprobs, model.prompter.tokenizer
    return server.model(next_logprobs, model.vocabulary, tokenizer)


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def test_the_back_end_keeps_the_protocol(server):
    model = server.model(random_rows(len(WIDE), 0), WIDE)
    banister.check_backend(model.decoder.backend, WIDE)


@pytest.mark.parametrize("method", ["adaptive", "exact", "adaptrack", "mask"])
def test_greedy_answers_equal_those_in_process(server, method):
    grammar = Grammar.from_regex(r"[a-n][0-2]?|1x")
    for seed in range(2):
        rows = random_rows(len(WIDE), seed, spread=3)
        far, near = server.model(rows, WIDE), Model.from_causal(rows, WIDE)
        first, second = (each.generate([3], grammar, method=method) for each in (far, near))
        assert first.tokens == second.tokens


def test_an_answer_with_no_backtrack_costs_one_request(server):
    model = server.model(reciting(SCRIPT), BYTES)
    assert model.generate([0], RECORD).text == SCRIPT
    assert len(server.keys) == 1
    assert model.generate([0], RECORD, prefix=SCRIPT[:12]).text == SCRIPT
    assert len(server.keys) == 2


def test_a_drawn_answer_follows_the_server_even_into_the_rest(server):
    model = server.model(random_rows(len(WIDE), 1), WIDE)
    options = {"temperature": 1.3, "method": "mask", "max_tokens": 64}
    grammar = Grammar.from_regex("[a-z]{20}")
    texts = [model.generate([3], grammar, seed=seed, **options).text for seed in (0, 1, 2, 0)]
    assert len(server.keys) == 4
    assert len(set(texts)) == 3


@pytest.mark.parametrize("separate", [True, False])
def test_exact_draws_have_the_models_distribution(server, separate):
    """With 26 valid tokens, a row cut to its top would lose half of them."""
    pattern, rows = "[a-z]|1[0-9]", random_rows(len(WIDE), 2)
    grammar = Grammar.from_regex(pattern)

    def ending(tokens):
        row = np.exp(rows(tokens))
        row[-1] += 2 * len(tokens)
        return np.log(row / row.sum())

    model = server.model(lambda tokens: ending(tokens[1:]), WIDE)
    options = {"temperature": 1, "method": "exact", "max_tokens": 2}
    if separate:
        results = [model.generate([3], grammar, seed=seed, **options) for seed in range(120)]
    else:
        results = model.sample([3], grammar, n=3000, seed=0, **options)
    target = conditional(ending, WIDE, pattern, 2)
    assert all(result.exact for result in results)
    assert distance(frequencies(each.text for each in results), target) < noise(
        target, len(results)
    )


def test_a_report_answers_only_what_it_is_sure_of():
    rng, size, answered = random.Random(0), len(WIDE), 0
    for seed in range(60):
        logits = np.float32(random_rows(size, seed, spread=rng.choice([1, 4, 12]))([]))
        flags = np.array([rng.random() < 0.6 for _ in range(size)])
        run = Run(mask=pack_mask(TokenSet.from_flags(flags)))
        guide = Guide(Assignment.of("", 0, [0], run), WIDE)
        guide.pick(0, logits)
        row = SparseRow(Report.model_validate_json(guide.lines[0]), size)
        nearly = flags ^ (np.arange(size) == rng.randrange(size))
        for index, allowed in enumerate([flags, ~flags, flags | True, nearly, ~nearly]):
            listing = row.top(TokenSet.from_flags(allowed), 3)
            assert listing is not None or index > 2
            if listing is not None:
                answered += index > 2
                best = sorted(np.flatnonzero(allowed), key=lambda token: -logits[token])
                assert listing.tokens == best[: len(listing.tokens)]
                total = log_sum([*listing.logprobs, listing.rest])
                assert math.isclose(total, log_sum(logits[allowed].tolist()), abs_tol=1e-4)
    assert 20 < answered < 120


def test_rank_equals_that_in_process_without_whole_rows(server):
    rows, labels = random_rows(len(WIDE), 3), ["ab1", "a12", "zq", "z"]
    ranked = server.model(rows, WIDE).rank([3], labels)
    assert ranked == pytest.approx(Model.from_causal(rows, WIDE).rank([3], labels), rel=1e-4)
    assert len(server.keys) <= 4  # One for each round: the usual tokens, then each other step.
    assert server.dense_runs == 0


def test_rules_checks_and_holes_work_as_in_process(server):
    class NoRepeats:
        def can_continue(self, prefix):
            return len(set(prefix)) == len(prefix)

        accepts = can_continue

    rows, grammar = random_rows(len(WIDE), 4, spread=3), Grammar.from_regex("[abe]{3}")
    answers = [
        [
            model.generate([3], banister.all_of(grammar, NoRepeats())).text,
            model.generate([3], grammar, check=lambda text: text.endswith("e")).text,
            model.infill(["a", "b"], grammar, prompt=[3]).text,
        ]
        for model in (server.model(rows, WIDE), Model.from_causal(rows, WIDE))
    ]
    assert answers[0] == answers[1]


def test_biases_and_logprobs_come_with_whole_rows(server):
    rows, grammar = random_rows(len(WIDE), 5, spread=3), Grammar.from_regex("[a-z]{6}")
    options = {"logit_bias": {30: -9.0}, "logprobs": 20, "method": "mask"}
    far, near = server.model(rows, WIDE), Model.from_causal(rows, WIDE)
    first, second = (each.generate([3], grammar, **options).logprobs for each in (far, near))
    assert [[each.token for each in one.top] for one in first] == [
        [each.token for each in one.top] for one in second
    ]
    assert len(server.keys) == 1
    far.generate([3], grammar, temperature=0.8, seed=0, logprobs=0, method="mask")
    assert len(server.keys) == 2


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"temperature": 0.2, "seed": 0, "top_k": 5, "min_p": 0.1},
        {"logprobs": 2, "frequency_penalty": 0.1, "stop": "look"},
        {"tool_choice": "none", "constraint": RECORD, "max_tokens": 60},
    ],
)
def test_a_turn_with_reasoning_and_tools_equals_that_in_process(server, options):
    def get_weather(city: str):
        """The weather in a city."""

    near = agent()
    far = served(server, near)
    messages = [{"role": "user", "content": "Oslo or Lima?"}]
    turns = [each.generate(messages, tools=[get_weather], **options) for each in (far, near)]
    first, second = ((t.reasoning, t.text, [c.text for c in t.tool_calls]) for t in turns)
    assert first == second
    assert turns[0].reasoning


def test_a_guessed_field_is_left_out(server):
    far = served(server, hesitant('{"name":"Ana","born":"?Lima","city":"Porto"}', TEXT))
    assert far.generate(TEXT, PERSON).value == {"name": "Ana", "city": "Porto"}


def test_the_value_and_the_choice_that_were_meant_are_found(server):
    far = server.model(reciting('{"n":"twenty-one"}'), BYTES)
    assert far.generate([0], record(n={"type": "integer"})).value == {"n": 21}
    choices = Grammar.from_choices(["bill_due", *(f"other_{n}" for n in range(12))])
    far = server.model(reciting("a due bill"), BYTES)
    assert far.generate([0], choices).text == "bill_due"


@pytest.mark.parametrize("middle", [4, 3])
def test_a_grammar_may_name_special_and_end_tokens(server, middle):
    vocabulary = Vocabulary([b"a", b"b", b"c", None, None, None], [3, 5])
    rows = random_rows(len(vocabulary), 7)
    grammar = Grammar.from_lark(f"start: /[ab]/ <[{middle}]> /[bc]{{2}}/")
    far, near = server.model(rows, vocabulary), Model.from_causal(rows, vocabulary)
    tokens = far.generate([0], grammar).tokens
    assert tokens == near.generate([0], grammar).tokens
    assert tokens[1] == middle


def test_more_grammars_than_a_run_takes_all_hold(server):
    grammars = [Grammar.from_regex(f"[^{letter}]{{2}}") for letter in "abcdefghi"]
    model = server.model(reciting("yz"), BYTES)
    assert model.generate([0], banister.all_of(*grammars), max_tokens=4).text == "yz"


def test_tokens_that_only_the_client_allows_are_learned_once(server):
    rows, grammar = random_rows(len(WIDE), 6), Grammar.from_regex("[a-m]{2,12}")

    def endless(tokens):
        return rows(tokens) - 8 * (np.arange(len(WIDE)) >= 26)

    options = {"stop": list("0123456789"), "method": "mask"}
    far, near = server.model(endless, WIDE), Model.from_causal(endless, WIDE)
    assert far.generate([3], grammar, **options).text == near.generate([3], grammar, **options).text
    assert (len(server.keys), server.dense_runs) == (2, 0)


def test_rules_too_large_to_send_cost_a_request_a_token(server, monkeypatch):
    monkeypatch.setattr(causal, "MAX_PACKED_LENGTH", 10)
    model = server.model(reciting("abcd"), BYTES)
    assert model.generate([0], Grammar.from_regex("[a-z]+")).text == "abcd"
    assert len(server.keys) == 5


def test_text_streams_and_the_server_stops_when_the_reader_does(server):
    model = server.model(lambda tokens: reciting("a")([0]), BYTES)
    server.pause = 0.01
    stream = model.stream([0], Grammar.from_regex("[a-z]+"), max_tokens=4000)
    assert next(event for event in stream if isinstance(event, banister.Settled)).text[0] == "a"
    stream.close()
    assert eventually(lambda: not server.writing)
    assert len(server.steps) < 4000


def test_a_timeout_does_not_wait_for_the_server(server):
    model = server.model(reciting(SCRIPT), BYTES)
    server.pause = 1
    assert model.generate([0], RECORD, timeout=0.2).shortened


def test_a_busy_server_is_asked_again_and_a_refusal_is_not(server):
    model = server.model(reciting(SCRIPT), BYTES)
    server.refuse(503, 429)
    assert model.generate([0], RECORD).text == SCRIPT
    server.refuse(400, 503, 503, 503, 503)
    with pytest.raises(banister.BanisterError, match="answered 400"):
        model.generate([0], RECORD)
    with pytest.raises(Unavailable, match="answered 503"):
        model.generate([0], RECORD)
    assert len(server.keys) == 3 + 1 + 4


def test_an_answer_goes_on_after_a_run_breaks_off(server):
    steps = itertools.count()

    def faltering(tokens):
        if next(steps) == 9:
            raise RuntimeError("out of memory")
        return reciting(SCRIPT)(tokens)

    assert server.model(faltering, BYTES).generate([0], RECORD).text == SCRIPT
    assert len(server.keys) == 2


def test_another_model_at_the_address_is_noticed(server):
    model = server.model(reciting(SCRIPT), BYTES)
    server.serve(random_rows(len(WIDE), 0), WIDE)
    with pytest.raises(Unavailable, match="load it again"):
        model.generate([0], RECORD)


@pytest.mark.parametrize(
    "run",
    [
        Run(tail=[257]),
        Run(expected=[9999]),
        Run(mask=b"x"),
        Run(grammars=["[]"]),
        Run(tail=[0] * 5000),
    ],
)
def test_a_bad_order_does_not_reach_the_engine(server, run):
    server.serve(reciting(SCRIPT), BYTES)
    order = Order(name="toy", digest=server.served.digest, prompt=[0], runs=[run])
    response = httpx.post(
        server.address + ROWS_ROUTE, content=order.model_dump_json(), trust_env=False
    )
    assert (response.status_code, server.steps) == (400, [])


@pytest.mark.parametrize("bulk", [{"dense": True}, {"expected": [0] * 2000}])
def test_a_bulky_run_is_short_even_if_it_did_not_come_by_the_route(bulk):
    fields = {"key": "", "index": 0, "prompt_length": 1, "prompt_digest": ""}
    text = json.dumps({**fields, "run": {"length": 10**6, **bulk}})
    guide = Guide(Assignment.model_validate_json(text), WIDE)
    for step in range(40):
        guide.pick(step, -np.arange(len(WIDE), dtype=np.float32))
    assert len(guide.lines) == 16


@pytest.fixture
def chat_server(server):
    """Serves a tokenizer too. The model answers "yes" to a prompt with a "!", and else "no"."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    inner = tokenizers.Tokenizer(tokenizers.models.BPE({c: n for n, c in enumerate(alphabet)}, []))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = tokenizers.decoders.ByteLevel()
    template = "{% for m in messages %}{{ m.content }}\u2028{{ eos_token }}{% endfor %}>"
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, eos_token="<end>", chat_template=template
    )
    vocabulary = Vocabulary.from_tokenizer(tokenizer)

    def next_logprobs(tokens):
        asked, _, written = vocabulary.spell(tokens).partition("\u2028>".encode())
        if b"crash" in asked and server.fragile:
            raise RuntimeError("the engine is dead")
        row, rest = np.full(len(vocabulary), -20.0), (b"no", b"yes")[b"!" in asked][len(written) :]
        row[vocabulary.tokens.index(rest[:1] or None)] = 0
        return row

    server.serve(next_logprobs, vocabulary, tokenizer)
    return server


def test_load_takes_the_tokenizer_and_sends_the_key_only_there(chat_server, monkeypatch):
    with listening() as other:
        monkeypatch.setenv("http_proxy", other.address)
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("BANISTER_SERVER_KEY", "sesame")
        model = banister.load(chat_server.address + "/v1/")
        assert model.generate("Now!", Grammar.from_choices(["yes", "no"])).text == "yes"
        chat_server.refuse(307, location=other.address)
        with pytest.raises(banister.BanisterError, match="redirects"):
            banister.load(chat_server.address, api_key="other")
    assert chat_server.keys == ["Bearer sesame", "Bearer sesame", "Bearer other"]
    assert other.keys == []


def test_an_empty_key_withholds_the_variable(chat_server, monkeypatch):
    monkeypatch.setenv("BANISTER_SERVER_KEY", "sesame")
    banister.load(chat_server.address, api_key="")
    assert chat_server.keys == [None]


@pytest.mark.parametrize(
    "refusal",
    [
        Response("bad header: Bearer sesame", 400),
        Response('{"error": "no such key: sesame"}', 400),
        Response(status_code=302, headers={"location": "/login?token=sesame"}),
    ],
)
def test_an_error_does_not_repeat_the_key(server, refusal):
    server.refusals = [refusal]
    with pytest.raises(banister.BanisterError, match=r"\[key\]") as failure:
        banister.load(server.address, api_key="sesame\n")
    assert "sesame" not in str(failure.value)


@pytest.mark.parametrize(
    ("status", "message"),
    [(404, "does not have Banister's plug-in"), (401, "api_key="), (200, "same version")],
)
def test_load_says_what_is_missing(server, status, message):
    server.refuse(status)
    with pytest.raises(banister.BanisterError, match=message):
        banister.load(server.address)


def test_load_refuses_a_dead_or_malformed_address():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(Unavailable, match="cannot reach"):
            banister.load(f"http://{address}")
        with pytest.raises(banister.BadArgument, match="no password") as refusal:
            banister.load(f"http://me:secret@{address}")
    assert "secret" not in str(refusal.value)


def test_a_batch_stops_when_the_server_fails_and_then_resumes(chat_server, tmp_path):
    prompts, source, out = ["a!", "b", "crash!", "d"], tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    source.write_text("".join(json.dumps({"prompt": each}) + "\n" for each in prompts))
    command = ["batch", str(source), str(out), "--model", chat_server.address, "--regex", "yes|no"]
    for chat_server.fragile in True, False:
        with pytest.raises(SystemExit) as ending:
            main(command)
        assert bool(ending.value.code) == chat_server.fragile
    answers = [json.loads(line) for line in out.read_text().splitlines()]
    assert [answer.get("text") for answer in answers] == ["yes", "no", "yes", "no"]
