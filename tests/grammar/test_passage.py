import json
import random

import pytest

from banister import Grammar, GrammarError, LimitExceeded
from banister.grammar import limits


def test_passages_are_the_non_empty_substrings() -> None:
    rng, alphabet = random.Random(0), 'aab"n\n\\éè😀😁'
    for _ in range(60):
        document = "".join(rng.choices(alphabet, k=rng.randint(1, 25)))
        whole = Grammar.from_passage(document)
        field = Grammar.from_json_schema({"type": "string", "x-passage-of": document})
        for _ in range(40):
            start = rng.randrange(len(document))
            text = document[start : start + rng.randrange(8)] + rng.choice(["", *alphabet[::3]])
            expected = text != "" and text in document
            assert whole.accepts(text) == expected, (document, text)
            assert field.accepts(json.dumps(text, ensure_ascii=rng.random() < 0.5)) == expected


def test_documents_that_cannot_be_quoted(monkeypatch: pytest.MonkeyPatch) -> None:
    for document in ("", "a\ud800"):
        with pytest.raises(GrammarError):
            Grammar.from_passage(document)
    monkeypatch.setattr(limits, "MAX_PASSAGE_LENGTH", 3)
    with pytest.raises(LimitExceeded, match="MAX_PASSAGE_LENGTH"):
        Grammar.from_passage("four")
