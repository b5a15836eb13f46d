"""A rule may object long after the mistake, and knows no way to end the text by itself."""

import pytest

from banister import BanisterError, Grammar
from banister.code import command, python_api, typescript
from tests.code.support import needs_typescript, scripted

HEAD = "function f(s: string): number {\n"
LONG = "¦// one¦ more¦\n" * 20


@needs_typescript
@pytest.mark.parametrize("method", ["adaptive", "mask", "adaptrack"])
def test_a_function_that_runs_out_of_tokens_throws(method):
    model = scripted({HEAD + "¦let n = 0;¦\n" + LONG * 3: 1})
    result = model.generate([], typescript(), prefix=HEAD, max_tokens=100, method=method)
    assert result.shortened
    assert result.text.startswith(HEAD + "let n = 0;\n")
    assert result.text.endswith('throw Error("unfinished");\n}')
    assert result.passes < 200


@needs_typescript
def test_a_statement_that_is_cut_off_sends_the_search_to_its_mistake():
    late = "¦ +¦ 1" * 10 + "¦;¦\n}"
    start = HEAD + LONG + "¦return¦"
    model = scripted({start + " s" + late: 0.9, start + " s.length" + late: 0.1})
    result = model.generate([], typescript(), prefix=HEAD)
    assert result.text == (start + " s.length" + late).replace("¦", "")


def test_a_name_that_the_budget_cuts_short_is_given_up():
    line = "¦x¦ =¦ t¦.¦ab¦cd¦ef¦\n"
    api = python_api("t", names=["t.abcdef"])
    result = scripted({line[1:] + line * 20: 1}).generate([], api, max_tokens=8 * 9 + 5)
    assert result.text.startswith("x = t.abcdef\n" * 9)
    assert result.shortened
    assert api.accepts(result.text)


def test_an_empty_text_is_not_passed_off_as_the_answer():
    only_blank = command(["sh", "-c", '! grep -q "[^[:space:]]" "$0"'])
    model = scripted({"x¦ =¦ 1" + "¦ +¦ 1" * 40: 1})
    with pytest.raises(BanisterError):
        model.generate([], Grammar.builtin("python"), check=only_blank, max_passes=60)
