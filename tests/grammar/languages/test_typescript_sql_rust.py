"""TypeScript, SQL and Rust, each held against its real parser."""

import random
from pathlib import Path

import pytest

from banister import Grammar
from benchmarks.conformance.languages import corrupt, cut_holes, saved_forms

# Each tour shows most of its language's syntax.
TOURS = {
    name: (Path(__file__).parent / "samples" / f"tour.{suffix}").read_text(encoding="utf-8")
    for name, suffix in [("typescript", "ts"), ("sql", "sql"), ("rust", "rs")]
}

# A valid text, and one next to it that is a syntax error.
PAIRS = {
    "typescript": [
        ("let a = 1\nlet b = 2", "let a = 1 let b = 2"),
        ("a /*\n*/ b", "a /* */ b"),
        ("if (a) b\nelse c // why", "if (a) b else c"),
        ("a + +b", "a ++b"),
        ("a = b / c / d", "a = b // c\n/ ;"),
        ("a = /[/]/g", "a = /[/g"),
        ("`${a}$`", "`${}`"),
        ("`a\nb`", "'a\nb'"),
        ("1..toFixed()", "1.toFixed()"),
        ("(function () {})", "function () {}"),
        ("({ a: 1, b: 2 })", "{ a: 1, b: 2 }"),
        ("a.b = c", "a + b = c"),
        ("a.class; classy", "var class"),
        ("let a: A<B<C>>= 1", "let a: A<B<C> = 1"),
        ("type A = B | (() => C)", "type A = B | () => C"),
        ("class A { a = 1\n b = 2 }", "class A { a = 1 b = 2 }"),
        ("let नाम = '“'", "let a = “1”"),
        ("try {} finally {}", "try {}"),
        ("(a as T\n)", "(a\nas T)"),
        ("f(a++\n)", "f(a\r++)"),
        ("let a: (T[\n])", "let a: (T\n[])"),
        ("a;\n[1, , 2]", "a\n[1, , 2]"),
        ("return {a: 1, b: 2}", "return\n{a: 1, b: 2}"),
        ("(-a) ** b", "-a ** b"),
        ("new A()?.b", "new A?.b"),
        ("a = b<T>", "a = b<T>.c"),
        ("let a: A<T>", "let a: any<T>"),
        ("a`\\u`", "`\\u`"),
    ],
    "sql": [
        ("SeLeCt 1; select 2", "select 1 select 2"),
        ("select 1 - -1", "select 1 + --1"),
        ("select key, replace(a, b, c)", "select order"),
        ('select "order", 名前', "select 1a"),
        ("select 'it''s'", "select 'it's'"),
        ("select x'0f'", "select x'0g'"),
        ("select a between 1 and 2", "select a between 1 or 2"),
        ("select a as left", "select a left"),
        ("select 1 union select 2 limit 1", "select 1 limit 1 union select 2"),
        ("select * from a join b on 1", "select * from a left b"),
        ("select 1 <> 2", "select 1 < > 2"),
        ("create table t (a, b)", "create table t (a, b,)"),
        ("select current_timestamp", "select current_timestamp()"),
        ('select "max"(1)', "select 'max'(1)"),
        ("select a collate nocase", "select a collate left"),
        ("insert into a select 1, 2 limit 1", "insert into a values (1, 2) limit 1"),
        ("release savepoint a", "release savepoint"),
        ("create table if not exists if (a)", "create table if (a)"),
        ("select 1 like 2 + 3 escape 4", "select 1 like 2 = 3 escape 4"),
        ("select f() over (rows current row)", "select f() over (rows unbounded following)"),
        ("create table b (window int)", "create table b (window int as (1))"),
        (
            "insert into a select * from a where 1 on conflict do nothing",
            "insert into a select * from a on conflict do nothing",
        ),
    ],
    "rust": [
        ("fn f() { a(); b() } // why", "fn f() { a() b() }"),
        ("fn f() { if a {} b }", "fn f() { let a = if b {} else {} c }"),
        ("fn f() { g::<u8>(a) }", "fn f() { g<u8>(a) }"),
        ("fn f() { if (S { a: 1 }).b {} }", "fn f() { if S { a: 1 }.b {} }"),
        ("fn f() { match a { 1 => {} _ => b } }", "fn f() { match a { 1 => a _ => b } }"),
        ("/* a /* b */ c */", "/* a /* b */"),
        ('const A: &str = r#"a"b"#;', 'const A: &str = r#"a"#b"#;'),
        ("const A: char = 'a';", "const A: char = 'ab';"),
        ('const A: &str = "\\n";', 'const A: &str = "\\d";'),
        ("m! { + [ ; ] }", "m! { [ ) }"),
        ("/// a\nstruct A;", "struct A;\n/// a\n"),
        ("fn r#type(नाम: u8) {}", "fn type(a: u8) {}"),
        ("static A: u8 = 1;", "let a: u8 = 1;"),
        ("fn f() { match a {}.b() + 1; }", "fn f() { match a {} + 1; }"),
        ("fn f() { a = b..c; }", "fn f() { a..b = c; }"),
        ("fn f() { (a as u8) < b; }", "fn f() { a as u8 < b; }"),
        ("fn f() { a < -b; }", "fn f() { a <-b; }"),
        ("fn f() { let a = b else {}; }", "fn f() { let a = {b} else {}; }"),
        ("fn /* a */ f() {}", "fn /** a */ f() {}"),
        ("union U { a: u8 }", "union U;"),
        ("m!(1u);", "m!(1e);"),
    ],
}


@pytest.fixture(params=TOURS)
def name(request):
    return request.param


def test_the_real_parser_tells_each_pair_apart(name, parser):
    valid, broken = map(list, zip(*PAIRS[name], strict=True))
    assert False not in parser.verdicts([TOURS[name], *valid])
    assert parser.verdicts(broken) == [False] * len(broken)


def test_the_grammar_tells_each_pair_apart(name):
    grammar = Grammar.builtin(name)
    assert [valid for valid, _ in PAIRS[name] if not grammar.accepts(valid)] == []
    assert [broken for _, broken in PAIRS[name] if grammar.accepts(broken)] == []


def test_a_join_keyword_is_no_function():
    """SQLite 3.40 calls this a syntax error, and later versions an unknown function."""
    assert Grammar.builtin("sql").accepts("select left from a")
    assert not Grammar.builtin("sql").accepts("select left(name, 3) from a")


def test_a_tour_is_accepted_however_it_is_saved(name):
    for text in saved_forms(TOURS[name]):
        assert Grammar.builtin(name).explain(text) is None


def test_small_syntax_errors_are_rejected(name, parser):
    rng = random.Random(0)
    edits = [corrupt(TOURS[name], rng)[0] for _ in range(150)]
    broken = [
        text for text, valid in zip(edits, parser.verdicts(edits), strict=True) if valid is False
    ]
    assert len(broken) > 75
    assert sum(map(Grammar.builtin(name).accepts, broken)) <= 0.05 * len(broken)


def test_a_tour_with_holes_stays_completable(name):
    rng = random.Random(0)
    for holes in (1, 2, 5, 12, 30):
        assert Grammar.builtin(name).completable(cut_holes(TOURS[name], holes, rng))
