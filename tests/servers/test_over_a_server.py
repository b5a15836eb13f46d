"""`banister.load(URL)`, beside the same weights in this process."""

import json
from functools import partial

import httpx
import openai
import pytest

import banister
from banister import Grammar
from banister.backends.remote.protocol import MODEL_ROUTE
from benchmarks.answers.tasks import venues
from benchmarks.common.toy_models import distance, frequencies, noise
from tests.app.scripted import serving
from tests.servers.asking import is_valid, together
from tests.servers.launching import KEY

LABELS = ["positive", "negative", "neutral"]
REVIEW = "Is this review positive, negative or neutral? The soup was fine, the room was cold."
PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
    "required": ["name", "age"],
}
QUESTIONS = [
    ("Extract the person: {} is {} years old.", PERSON),
    ("Is {} older than 40, at {}? Answer yes or no.", Grammar.from_choices(["Yes", "No"])),
    ("{} is {}. Give that age in digits.", Grammar.from_regex("[0-9]{1,3}")),
    ("Greet {}, who is {}.", Grammar.from_regex(r"[A-Z][a-z]+,? [A-Z][a-z]+[.!]")),
]
PEOPLE = [("Ada", 36), ("Grace", 85), ("Alan", 41), ("Edsger", 72), ("Barbara", 19)]
CASES = [(text.format(*person), each) for person in PEOPLE for text, each in QUESTIONS]


@pytest.fixture(scope="session")
def near(checkpoint):
    return banister.load(checkpoint)


@pytest.fixture(scope="session")
def far(server):
    return banister.load(server.address, api_key=KEY)


def counted(model, call):
    """What `call` gives, and how many requests it made."""
    connection = model.decoder.backend.connection
    before, result = connection.requests, call()
    return result, connection.requests - before


def test_greedy_answers_equal_those_in_process(server, far, near):
    cases = CASES if server.host == "sglang" else CASES[:5]
    answers = [
        together(lambda case, model=model: model.generate(*case, max_tokens=32).text, cases)
        for model in (far, near)
    ]
    assert answers[0] == answers[1]


def test_an_answer_with_no_backtrack_costs_one_request(far):
    for options in {}, {"temperature": 1, "seed": 0, "method": "mask"}:
        result, requests = counted(far, partial(far.generate, *CASES[0], max_tokens=40, **options))
        assert (result.backtracks, requests) == (0, 1)


def test_draws_of_a_label_agree_with_rank(server, far, near):
    if server.host == "vllm":
        pytest.skip("too slow in Triton's interpreter")
    ranked = far.rank(REVIEW, LABELS)
    assert ranked == pytest.approx(near.rank(REVIEW, LABELS), abs=0.005)
    draws = far.sample(REVIEW, Grammar.from_choices(LABELS), n=300, seed=0)
    apart, bound = distance(frequencies(each.text for each in draws), ranked), noise(ranked, 300)
    print(f"\n300 draws are {apart:.3f} from rank, {ranked}; noise reaches {bound:.3f}")
    assert apart < bound


def test_a_venue_costs_few_requests(server, far, data):
    if server.host == "vllm":
        pytest.skip("too slow in Triton's interpreter")
    cases = venues.cases(data / "tasks")[:20]
    results, requests = counted(far, partial(together, partial(venues.ask, far), cases))
    print(f"\n{requests / len(cases):.2f} requests a venue, over {len(cases)}")
    assert all(is_valid(each.text, json.loads(cases[0].schema)) for each in results)
    assert requests <= 3 * len(cases)


def test_a_check_goes_back_over_the_server(far):
    result = far.generate(*CASES[1], check=lambda text: text == "No", method="exact")
    assert result.text == "No"


def test_banister_serves_in_front(far):
    with serving(far) as address, openai.OpenAI(base_url=f"{address}/v1", api_key="-") as client:
        answer = client.chat.completions.create(
            model="test",
            messages=[{"role": "user", "content": CASES[0][0]}],
            response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": PERSON}},
            temperature=0,
        )
    assert is_valid(answer.choices[0].message.content, PERSON)


def test_the_routes_need_the_servers_key(server):
    assert httpx.get(server.address + MODEL_ROUTE, trust_env=False).status_code == 401
    with pytest.raises(banister.BanisterError, match="wants its key"):
        banister.load(server.address)
