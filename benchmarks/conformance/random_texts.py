"""Let the masks of each built-in language write random texts, and ask its real parser.

python -m benchmarks.conformance.random_texts --data FOLDER [--language sql] [--show]
"""

import argparse
import re
import statistics
from collections.abc import Callable, Iterator
from importlib.resources import files
from pathlib import Path

import numpy as np

from banister import Grammar, Vocabulary
from benchmarks.conformance.parsers import LANGUAGES

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
BYTES = Vocabulary([*(bytes([byte]) for byte in range(256)), None], [256])

# A walk from the top of a file seldom gets as far as a statement, so some start further in.
HEADS = {
    "cpp": ["int a, b; int f() { ", "struct T { ", "struct T {}; int a; int b = "],
    "json": ["[[[", '{"a": {"b": [', '[{"'],
    "python": ["def f(a):\n    ", "a = f'{", "match a:\n  case "],
    "rust": ["fn f() { ", "fn f() { a = ", "impl T { "],
    "smiles": ["C1CC", "CC([", "c1cc(C"],
    "sql": ["select ", "select a from a ", "create table b (", "insert into a "],
    "typescript": ["a = ", "class T { ", "type T = "],
}
_COMMON_WORDS = "a b T ABC _ 0 12 1.5 'a' \"b\" ( ) [ ] { } , : ; . true null C c N O 1 2 = #"

# Chooses among the allowed tokens, which come in rising order.
Choose = Callable[[np.ndarray, object], int]


def word_vocabulary(language: str) -> Vocabulary:
    """The language's keywords and operators and a few names, with and without a blank after."""
    source = files("banister.grammar.languages").joinpath(f"{language}.lark")
    quoted = re.findall(r'"([^\s"\\]+)"', source.read_text("utf-8")) if source.is_file() else []
    words = sorted({*quoted, *_COMMON_WORDS.split()} - {"/*"})  # It would swallow the rest.
    texts = [*(word + " " for word in words), *words, "\n", "\n  ", "\n    ", "\\", "'", '"', " "]
    return Vocabulary([*(text.encode() for text in texts), None], [len(texts)])


def evenly(rng: np.random.Generator, size: int) -> Choose:
    return lambda allowed, _: rng.choice(allowed)


def by_taste(rng: np.random.Generator, size: int) -> Choose:
    """Each text has its own favourite tokens, so it repeats and nests the same few forms."""
    weights = rng.lognormal(sigma=2, size=size)
    return lambda allowed, _: _draw(rng, allowed, weights[allowed])


def by_rank(rng: np.random.Generator, size: int) -> Choose:
    """Zipf's law. A tokenizer numbers its frequent tokens first, punctuation among them."""
    return lambda allowed, _: _draw(rng, allowed, 1 / (allowed + 50.0))


def by_effect(rng: np.random.Generator, size: int) -> Choose:
    """Tokens that lead to one state share one chance, so names and comments do not crowd out."""

    def choose(allowed, matcher):
        states = matcher.successors()[allowed]
        _, kinds, counts = np.unique(states, return_inverse=True, return_counts=True)
        return _draw(rng, allowed, 1 / counts[kinds])

    return choose


def by_example(tokens: np.ndarray) -> Callable[[np.random.Generator, int], Choose]:
    """Copies real code, and jumps elsewhere in it by chance or when the mask forbids its token."""

    def start(rng: np.random.Generator, size: int) -> Choose:
        at = len(tokens)

        def choose(allowed, _):
            nonlocal at
            places = rng.integers(len(tokens), size=200)
            if at + 1 < len(tokens) and rng.random() < 0.7:
                places[0] = at + 1
            found = np.minimum(np.searchsorted(allowed, tokens[places]), len(allowed) - 1)
            fitting = places[allowed[found] == tokens[places]]
            at = fitting[0] if len(fitting) else len(tokens)
            return tokens[at] if len(fitting) else rng.choice(allowed)

        return choose

    return start


def _draw(rng: np.random.Generator, tokens: np.ndarray, weights: np.ndarray) -> int:
    totals = weights.cumsum()
    return tokens[totals.searchsorted(rng.random() * totals[-1])]


def written(grammar: Grammar, vocabulary: Vocabulary, way: Callable, seed: int) -> Iterator[str]:
    """Texts without end. Each takes 5 to 60 steps, and then the grammar's shortest ending.

    One step in six takes two bytes of that ending, or a walk would only ever nest deeper.
    """
    rng = np.random.default_rng(seed)
    heads = [
        head for head in ["", *HEADS.get(grammar.language, ())] if grammar.completable([head, ""])
    ]
    mask = np.zeros(vocabulary.mask_words, np.int32)
    has_text = np.array([bool(token) for token in vocabulary.tokens])
    while True:
        choose = way(rng, len(vocabulary))
        # Endings are spelled in bytes, which a vocabulary of words may lack.
        matcher, speller = grammar.matcher(vocabulary), grammar.matcher(BYTES)
        piece, text = heads[rng.integers(len(heads))].encode(), b""
        for _ in range(rng.integers(5, 61)):
            assert matcher.advance_bytes(piece) and speller.advance_bytes(piece)
            text += piece
            matcher.fill_mask(mask)
            flags = np.unpackbits(mask.view(np.uint8), bitorder="little").view(bool)
            allowed = np.flatnonzero(flags[: len(has_text)] & has_text)
            piece = _ending(speller)[:2] if rng.random() < 1 / 6 else b""
            if not piece and len(allowed):
                piece = vocabulary.tokens[choose(allowed, matcher)]
        ending = _ending(speller)
        # A late rule, such as that rings close, may still keep the end token out of the mask.
        if matcher.advance_bytes(ending) and matcher.advance(vocabulary.end_tokens[0]):
            yield (text + ending).decode()


def _ending(speller) -> bytes:
    """A shortest ending, without the long search for one that late rules accept."""
    return bytes(speller.moved_to(speller.state).closing())


def small_walks(language: str) -> dict[str, tuple[Vocabulary, Callable]]:
    words = word_vocabulary(language)
    return {
        "bytes-evenly": (BYTES, evenly),
        "bytes-by-taste": (BYTES, by_taste),
        "words-by-taste": (words, by_taste),
        "words-by-effect": (words, by_effect),
    }


def real_walks(language: str, data: Path) -> dict[str, tuple[Vocabulary, Callable]]:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(TOKENIZER)
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    samples = LANGUAGES[language].samples(data)
    code = "\n".join(text[-2000:] for text in samples[:: len(samples) // 200 + 1])
    tokens = np.array(tokenizer.backend_tokenizer.encode(code).ids)
    return {
        "tokens-evenly": (vocabulary, evenly),
        "tokens-by-rank": (vocabulary, by_rank),
        "tokens-by-example": (vocabulary, by_example(tokens)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data")
    parser.add_argument("--language", choices=sorted(LANGUAGES), action="append")
    parser.add_argument("--count", type=int, default=300, help="texts for each way of walking")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print each syntax error")
    options = parser.parse_args()
    for language in options.language or LANGUAGES:
        walks = small_walks(language) | real_walks(language, options.data)
        for name, (vocabulary, way) in walks.items():
            stream = written(Grammar.builtin(language), vocabulary, way, options.seed)
            texts = [next(stream) for _ in range(options.count)]
            errors = LANGUAGES[language].errors(texts)
            broken = [
                pair for pair in zip(texts, errors, strict=True) if pair[1] and pair[1].syntax
            ]
            print(
                f"{language}, {name}: {len(broken)} syntax errors and "
                f"{sum(map(bool, errors)) - len(broken)} other errors in {len(texts)} texts "
                f"({len(set(texts))} distinct, median length "
                f"{statistics.median(map(len, texts)):.0f})",
                flush=True,
            )
            for text, error in broken if options.show else ():
                print(f"    {text!r}: {error.message}")


if __name__ == "__main__":
    main()
