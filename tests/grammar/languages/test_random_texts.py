"""What the masks let a model write is syntax to the real parser."""

from itertools import islice

import pytest

from banister import Grammar
from benchmarks.conformance.parsers import LANGUAGES
from benchmarks.conformance.random_texts import BYTES, by_taste, word_vocabulary, written


@pytest.mark.parametrize("name", LANGUAGES)
def test_random_texts_have_no_syntax_errors(name, parser):
    if name == "sql" and not parser.verdicts(["delete from a limit 1"])[0]:
        pytest.skip("this build of SQLite takes no LIMIT after DELETE")
    grammar, count = Grammar.builtin(name), 50 if name == "cpp" else 200
    texts = [
        text
        for vocabulary in (BYTES, word_vocabulary(name))
        for text in islice(written(grammar, vocabulary, by_taste, seed=0), count)
    ]
    assert len(set(texts)) > 0.7 * len(texts)
    judged = zip(texts, parser.verdicts(texts), strict=True)
    broken = [text for text, verdict in judged if verdict is False]
    allowed = 0.01 * len(texts) if name in ("cpp", "rust", "typescript") else 0
    assert len(broken) <= allowed, broken
