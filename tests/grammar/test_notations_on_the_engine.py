"""The notations through `Grammar`, against `re`, Lark and llguidance."""

import pickle
import re
from random import Random

import llguidance
import numpy as np
import pytest
from llguidance.gbnf_to_lark import gbnf_to_lark
from llguidance.numpy import fill_next_token_bitmask

from banister import Grammar, Vocabulary
from tests.grammar.random_grammars import hides_no_match, lark_judge, random_lark
from tests.grammar.random_patterns import random_pattern, texts

BYTES = Vocabulary([*(bytes([byte]) for byte in range(256)), None], [256])


def allowed(matcher):
    mask = np.zeros(matcher.vocabulary.mask_words, np.int32)
    matcher.fill_mask(mask)
    return bits_of(mask)


def bits_of(mask):
    return np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little")).tolist()


def test_regexes_agree_with_re_and_their_masks_have_no_dead_ends():
    for seed in range(100):
        pattern = random_pattern(Random(seed), 3, "anchor ahead behind atomic")
        grammar = Grammar.from_regex(pattern)
        for text in texts("ab é\n", 3):
            assert grammar.accepts(text) == bool(re.fullmatch(pattern, text)), (pattern, text)
        for text in texts("ab ", 2):
            matcher = grammar.matcher(BYTES)
            if matcher.advance_bytes(text.encode()):
                whole = text + BYTES.spell(matcher.closing()).decode()
                assert re.fullmatch(pattern, whole), (pattern, whole)


def test_lark_grammars_agree_with_lark():
    for seed in range(100, 125):
        source = random_lark(seed)
        if (parses := lark_judge(source)) and hides_no_match(source):
            grammar = pickle.loads(pickle.dumps(Grammar.from_lark(source)))
            for text in texts("ab ", 3):
                assert grammar.accepts(text) == parses(text), (source, text)
                fills = grammar.complete([text, ""], seed=seed)
                assert fills is None or parses(text + fills[0]), (source, text, fills)


class PeerTokenizer:
    """What llguidance asks of a tokenizer. Its special tokens start with the byte FF."""

    bos_token_id = None

    def __init__(self, vocabulary):
        self.tokens = [token or b"\xff<end>" for token in vocabulary.tokens]
        self.special_token_ids = [self.eos_token_id] = vocabulary.end_tokens

    def __call__(self, text):
        return list(text.encode() if isinstance(text, str) else text)


SUMS = r"""
root ::= sum "\n"
sum ::= term (" "? [-+] " "? term)*
term ::= [0-9]+ ";" | [a-zé] "." | "(" sum ")" | "\"" [^"\n]{0,5} "\""
"""
LISTS = """
start: "[" [item ("," item)*] "]"
item: WORD | start | "<" ("a" | "b") ~ 1..3 ">"
WORD: /[a-zé]{2}[0-9]?/
"""
REGEXES = ["(a|b)*a(a|b){4}", "[🐀-🐿]{2}é?", r"[^a]{1,3}\.[0-9]+", "(?i)ab|[a-hé]+!"]
SAME_LANGUAGE = [
    (
        Grammar.from_gbnf,
        SUMS,
        lambda text: llguidance.grammar_from("lark", no_forcing(gbnf_to_lark(text))),
    ),
    (Grammar.from_lark, LISTS, lambda text: llguidance.grammar_from("lark", no_forcing(text))),
    *[(Grammar.from_regex, each, lambda text: no_forcing(f"start: /{text}/")) for each in REGEXES],
]


def no_forcing(source):
    """Otherwise llguidance allows only the usual tokenisation of forced text."""
    return '%llguidance {"no_forcing": true}\n' + source.replace("%llguidance {}", "")


@pytest.mark.parametrize(("make", "source", "for_peer"), SAME_LANGUAGE, ids=range(6))
def test_masks_agree_with_llguidance(make, source, for_peer):
    random = Random(0)
    sample = "".join(random.choices('aabb01é🐍 +;.,()[]<>"!\n', k=3000)).encode()
    pieces = {sample[at : at + random.randint(2, 4)] for at in range(len(sample) - 4)}
    tokens = [*BYTES.tokens[:255], *sorted(pieces), None]
    vocabulary = Vocabulary(tokens, [len(tokens) - 1])
    tokenizer = llguidance.LLTokenizer(llguidance.TokenizerWrapper(PeerTokenizer(vocabulary)))
    grammar, theirs = make(source), np.zeros((1, vocabulary.mask_words), np.int32)
    for _ in range(15):
        matcher, peer = (
            grammar.matcher(vocabulary),
            llguidance.LLMatcher(tokenizer, for_peer(source)),
        )
        path = []
        while len(path) < 20 and len(tokens) - 1 not in path:
            fill_next_token_bitmask(peer, theirs)
            assert not peer.is_error(), peer.get_error()
            assert allowed(matcher) == bits_of(theirs[0]), vocabulary.spell(path)
            path.append(random.choice(allowed(matcher)))
            assert matcher.advance(path[-1]) and peer.consume_token(path[-1])


@pytest.mark.parametrize(
    ("gbnf", "lark", "good", "bad"),
    [
        pytest.param(
            'root ::= root "." [0-9] | [0-9]',
            'start: version\nversion: version "." DIGIT | DIGIT\nDIGIT: /[0-9]/',
            ["1", "1.2.3"],
            ["1.", ".1"],
            id="left recursion",
        ),
        pytest.param(
            'root ::= pad* "go"\npad ::= "-"*',
            'start: pad* "go"\npad: "-"*',
            ["go", "---go"],
            ["-"],
            id="repeating what can be empty",
        ),
        pytest.param(
            'root ::= ("sun" | "sunset") "shine"',
            'start: FIRST SECOND\nFIRST: "sun" | "sunset"\nSECOND: "shine"',
            ["sunshine", "sunsetshine"],
            ["sunset"],
            id="the lexer must not commit early",
        ),
        pytest.param(
            'root ::= call (";" call)*\ncall ::= "run(" [a-z]+ ")"',
            'start: call (";" call)*\ncall: "run(" NAME ")"\nNAME: /[a-z]+/',
            ["run(a);run(bc)"],
            ["run(a)\nrun(b)", "run(a)run(b)"],
            id="a separator cannot be skipped",
        ),
    ],
)
def test_grammars_that_trip_other_engines(gbnf, lark, good, bad):
    for grammar in (Grammar.from_gbnf(gbnf), Grammar.from_lark(lark)):
        for text in good + bad:
            matcher = grammar.matcher(BYTES)
            passes = all(
                t in allowed(matcher) and matcher.advance(t) for t in [*text.encode(), 256]
            )
            assert passes == grammar.accepts(text) == (text in good), text


def test_half_a_character_is_allowed_only_if_it_can_finish_in_the_class():
    matcher = Grammar.from_regex("[🐀-🐿]{2}").matcher(BYTES)
    for byte in "🐍".encode()[:3]:
        assert allowed(matcher) == [byte]
        assert matcher.advance(byte)
    assert allowed(matcher) == list(range(0x80, 0xC0))


def test_an_exponential_automaton_costs_only_what_is_visited():
    grammar = Grammar.from_regex("(a|b)*a(a|b){40}")
    assert allowed(grammar.matcher(BYTES)) == list(b"ab")
    assert grammar.accepts("ba" + "b" * 40)
    assert not grammar.accepts("ab" + "b" * 40)


@pytest.mark.parametrize(
    ("make", "source"),
    [
        (Grammar.from_regex, "a{2,4000000000}"),
        (Grammar.from_gbnf, 'root ::= "a" root{0,9999999999} "a"'),
        (Grammar.from_lark, 'start: "a" start ~ 0..9999999999 "a"'),
    ],
)
def test_counts_beyond_32_bits(make, source):
    assert [make(source).accepts("a" * count) for count in (1, 2, 6)] == [False, True, True]


def test_deep_nesting_survives_the_engine():
    for grammar in (
        Grammar.from_regex("(b|a" * 100 + ")?" * 100),
        Grammar.from_regex("(?=a)a" * 2 + "(?!c)[ab]?" * 98),
        Grammar.from_gbnf("root ::= " + '("b" | "a" ' * 100 + ")?" * 100),
    ):
        assert grammar.accepts("aab")


CALL = '{"type": "object", "properties": {"n": {"maximum": 5}}, "required": ["n"]}'
LLGUIDANCE_GRAMMARS = {
    "counts": (
        'start: "a"{,2} b-c{2,} D-E{1}\nb-c: "b"\nD-E: "c"{1,2} "a" ~ 0..1',
        texts("abc", 5),
    ),
    "empty terminals": ('start: ("+" /(.*)/ "\\n")+ A ""\nA: "a"?', texts("+a\n", 5)),
    "anchors": ("start: /^a*$/", texts("ab", 2)),
    "and, not": ('start: A "."\nA: /[ab]*/ & ~/.*aa.*/ & ~"b" | "c"', texts("abc.", 4)),
    "lazy beside free text": (
        'start: (h "a")* TEXT\nh[lazy]: TEXT "bc"\nTEXT: /.*/',
        texts("abc", 6),
    ),
    "two lazy": ('start: h "a" | k "b"\nh[lazy]: /.*c/\nk[lazy]: /.*ab/', texts("abc", 5)),
    "lazy elsewhere": ('start: "a" h | "b" TEXT\nh[lazy]: TEXT "c"\nTEXT: /.+/', texts("abc", 4)),
    "ignored at the ends": ('%llguidance {}\nstart: "a" "b"\n%ignore " "', texts("ab ", 4)),
    "lazy": ('start: (h "a")+\nh[lazy, capture="x"]: TEXT "bc"\nTEXT: /.*/', texts("abc", 6)),
    "suffix": ('start: h "c"\nh[suffix="b", temperature=0.5]: /[ab]*/', texts("abc", 4)),
    "json": (
        f'start: TEXT | "<" %json {CALL} ">" // %json\nTEXT: /[^<%]+/\nunused: "%json {{"',
        ["hi", '<{"n": 5}>', '<{"n": 6}>', "<{}>", '< {"n":1}>', '<{"n":1,"m":[{}]}>', '<{"n":1}'],
    ),
    "json and blanks": (
        'start: (NAME %json {"type": "array"})+\nNAME: /a+/\n%ignore "_"',
        ["a[]", "aa[1, 2]a[[]]", "a[_]", "[]"],
    ),
    "one blank": (
        '%llguidance {"ignore_once": true}\nstart: "a" "b"\n%ignore / {1,2}/',
        ["ab", "a  b", "a   b"],
    ),
    "Rust's regexes": (
        r'start: /\p{Han}/ | /\x{41}[[:alpha:]]/ | /[a-c&&[^b]]\PL/ | "\ud83d\udc0d"',
        texts("字Aab1é🐍", 2),
    ),
}


def peer_accepts(source, samples):
    tokenizer = llguidance.LLTokenizer(llguidance.TokenizerWrapper(PeerTokenizer(BYTES)))
    peer = llguidance.LLMatcher(tokenizer, no_forcing(source), log_level=0)
    assert not peer.is_error(), peer.get_error()
    return [
        text
        for text in samples
        if (copy := peer.deep_copy()).consume_tokens(list(text.encode())) and copy.is_accepting()
    ]


@pytest.mark.parametrize("name", LLGUIDANCE_GRAMMARS)
def test_llguidances_dialect_agrees_with_llguidance(name):
    source, samples = LLGUIDANCE_GRAMMARS[name]
    grammar = pickle.loads(pickle.dumps(Grammar.from_lark(source)))
    expected = peer_accepts(source, samples)
    assert list(filter(grammar.accepts, samples)) == expected
    assert 0 < len(expected) < len(samples)
    for text in samples[:200]:
        matcher = grammar.matcher(BYTES)
        if matcher.advance_bytes(text.encode()):
            assert grammar.accepts(text.encode() + BYTES.spell(matcher.closing())), text


@pytest.mark.parametrize(
    "pattern", [r"[^\p{Han}]+", r"\pL\P{Lu}", r"[[:^lower:]\x{e9}]+", "[a-é--[b-z]]"]
)
def test_a_regex_may_be_written_for_llguidance(pattern):
    samples = texts("abA字é", 2)
    expected = peer_accepts(f"start: /{pattern}/", samples)
    assert list(filter(Grammar.from_regex(pattern).accepts, samples)) == expected != []
