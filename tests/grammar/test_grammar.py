from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

from banister import Grammar, GrammarError, Vocabulary

LETTERS = Vocabulary([b"a", b"b", None], end_tokens=[2])
WORD = Grammar.from_regex("a+b")


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: Grammar("a+"), TypeError, "from_regex"),
        (lambda: Grammar.from_passage(None), GrammarError, "document's text"),
        (lambda: WORD.accepts(None), TypeError, "expected a text"),
        (lambda: WORD.completable("ab"), TypeError, "list of texts"),
        (lambda: WORD.completable([]), ValueError, "at least one"),
        (lambda: WORD.matcher([b"a"]), TypeError, "expected a Vocabulary"),
        (lambda: WORD.canvas(None, [None]), TypeError, "expected a Vocabulary"),
        (lambda: WORD.canvas(LETTERS, [None], suffix=None), TypeError, "expected a text"),
        (lambda: WORD.infiller(LETTERS, ["", ""], max_tokens=-1), ValueError, "0 or more"),
    ],
)
def test_bad_arguments_name_their_cause(
    call: Callable[[], Any], error: type[Exception], cause: str
) -> None:
    with pytest.raises(error, match=cause):
        call()


def test_arguments_in_other_usual_forms() -> None:
    assert WORD.complete(text for text in ("a", "")) == ["b"]
    assert WORD.complete(["", ""], seed=np.int64(3)) == WORD.complete(["", ""], seed=3)
    assert WORD.canvas(LETTERS, iter([None, 0]), prefix="a", suffix="b").finish() == [0, 0]
    assert WORD.explain(b"b") == WORD.explain("b")
