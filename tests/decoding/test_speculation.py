"""Guesses save passes where rows are cheap, cost little where they are dear, and change no draw."""

import json
import random

import numpy as np
import pytest

from banister import Grammar, Model, Vocabulary
from banister.decoding.causal.backend import FunctionBackend
from banister.decoding.causal.pricing import PassTimes, worthwhile

NAMES = "Ada", "Bo", "Chidi", "Dana", "Emil", "Farah"
PETS = "cat", "dog", "fish"
PIECES = '{"', '": "', '", "', '"}', "name", "pet", "note", *NAMES, *PETS, *(f" {x}" for x in PETS)
VOCABULARY = Vocabulary([*(bytes([x]) for x in range(128)), *map(str.encode, PIECES), None], [147])
SCHEMA = {
    "properties": {"name": {"type": "string"}, "pet": {"enum": PETS}, "note": {"type": "string"}},
    "required": ["name"],
}
# Milliseconds by the tokens in a pass, as on a CPU whose kernels work on blocks of 16.
BLOCKS = [0, *(55 + 40 * extra for extra in range(15)), *(340 + 40 * extra for extra in range(300))]


class Scripted(FunctionBackend):
    """Answers the prompt's last line by `script`. `spent` adds up the cost of its passes."""

    width = 32

    def __init__(self, script, cost):
        super().__init__(self.scores, len(VOCABULARY))
        self.script, self.cost, self.spent = script, cost, 0
        self.model = Model.from_backend(self, Vocabulary(VOCABULARY.tokens, [147]))

    def scores(self, tokens):
        prompt, _, written = VOCABULARY.spell(tokens).decode().partition("\n")
        answer, scores = self.script(prompt), np.zeros(len(VOCABULARY))
        if answer.startswith(written):
            scores[[*self.model.prompter.cut(answer[len(written) :].encode()), 147][0]] = 30
        return scores

    def rows(self, queries):
        self.spent += self.cost(sum(len(query.wanted) for query in queries))
        return super().rows(queries)


def record(prompt):
    name, _, _, pet = prompt.split()
    return json.dumps({"name": name, "pet": pet, "note": "it seems to be well"})


def nearly_free(rows):
    return 1 + rows / 100


def test_earlier_answers_and_the_prompt_give_a_new_record_in_a_pass_or_two():
    model = Scripted(record, nearly_free).model
    prompts = [f"{name} has a {pet}\n" for name in NAMES for pet in PETS]
    random.Random(0).shuffle(prompts)
    results = [model.generate(prompt, SCHEMA) for prompt in prompts]
    assert [result.text for result in results] == list(map(record, prompts))
    assert results[0].passes > 10
    assert np.mean([result.passes for result in results[-6:]]) <= 2


def test_a_first_answer_gets_its_keys_from_the_schema_and_its_quotes_from_the_prompt():
    quote = "the quick brown fox jumps over it"
    model = Scripted(lambda _: json.dumps({"name": "Bo", "note": quote}), nearly_free).model
    result = model.generate(f"Bo wrote that {quote}\n", SCHEMA)
    assert result.value["note"] == quote
    assert result.passes < len(result.tokens) / 3


@pytest.mark.parametrize(("predictable", "most"), [(True, 0.7), (False, 1.03)])
def test_guesses_pay_for_themselves_where_rows_are_dear(predictable, most):
    def noise(prompt):
        return "".join(random.Random(prompt).choices("abcdefghijklmnopqrstuvwxyz ", k=80))

    spent = []
    for lookahead in True, False:
        backend = Scripted(record if predictable else noise, BLOCKS.__getitem__)
        for prompt in [f"{name} has a {pet}\n" for name in NAMES for pet in PETS]:
            backend.model.generate(prompt, SCHEMA if predictable else None, lookahead=lookahead)
        spent.append(backend.spent)
    assert spent[0] <= most * spent[1]


@pytest.mark.parametrize("method", ["adaptive", "exact", "adaptrack", "mask"])
def test_no_draw_depends_on_guesses(method):
    backend = FunctionBackend(lambda tokens: 2 * np.random.default_rng(tokens).normal(size=5), 5)
    backend.width, backend.cost = 8, nearly_free
    model = Model.from_backend(backend, Vocabulary([b"a", b"b", b"ab", b"c", None], [4]))
    grammar, passes = Grammar.from_regex("(ab|c){2}a?b"), np.zeros(2)
    for seed in range(20):
        options = {"method": method, "temperature": 1, "seed": seed}
        both = [model.generate([0], grammar, lookahead=each, **options) for each in (True, False)]
        assert both[0] == both[1]
        passes += [result.passes for result in both]
    assert passes[0] < 0.8 * passes[1]


def test_a_pass_is_filled_to_a_cheap_size_with_the_likeliest_guesses_of_all_calls():
    cost = BLOCKS.__getitem__
    assert worthwhile([[0.5, 0.25]], 1, cost) == [0]
    assert worthwhile([[0.9] * 12 + [0.1] * 12], 1, cost) == [15]
    assert worthwhile([[0.1] * 9, [0.2] * 6, *[[]] * 6], 8, cost)[:2] == [2, 6]
    assert worthwhile([[0.5, 0.25, 0.1, 0.1]], 13, cost) == [3]


def test_timings_find_a_cheap_size_despite_a_slow_first_try():
    times, sizes = PassTimes(), []
    for _ in range(40):
        size = 1 + sum(worthwhile([[0.95**depth for depth in range(1, 32)]], 1, times.cost))
        times.record(size, BLOCKS[size] * (1 if size in sizes else 3))
        sizes.append(size)
    assert sizes[-5:] == [16] * 5
