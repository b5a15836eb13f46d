import json
import socket
import sqlite3
import subprocess
import sys

import pytest

import banister
from banister import Grammar
from benchmarks.common.reciter import reciter
from tests.app.scripted import chooser, noisy_denoiser

SCHEMA = """{
  "type": "object",
  "properties": {"città": {"enum": ["Roma", "東京"]}},
  "required": ["città"],
  "additionalProperties": false
}
"""
SAVED = {
    "clean": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "no final newline": lambda text: text.removesuffix("\n"),
    "all three": lambda text: "\ufeff" + text.removesuffix("\n").replace("\n", "\r\n"),
}
saved_every_way = pytest.mark.parametrize("save", SAVED.values(), ids=SAVED.keys())


def test_generate_prints_the_text_and_nothing_else(run):
    model = reciter('{"città": "東京"}')
    done = run("generate", "Where?", "--schema", "s.json", model=model, files={"s.json": SCHEMA})
    assert (done.status, done.out.decode()) == (0, '{"città": "東京"}')
    assert "passes" in done.err


def test_control_characters_reach_a_pipe_but_not_a_terminal(run, monkeypatch):
    arguments, model = ("generate", "", "--regex", ".*"), reciter("a\x1b[2J")
    assert run(*arguments, model=model).out == b"a\x1b[2J"
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert run(*arguments, model=model).out.decode() == "a\ufffd[2J\n"


def test_the_method_reaches_the_decoder(run):
    model = chooser({"panda": 0.89, "panel": 0.01, "bear": 0.1})
    choices = ("generate", "Which?", "--choice", "panel", "--choice", "bear", "-q")
    assert run(*choices, model=model).out == b"bear"
    masked = run(*choices, "--method", "mask", model=model)
    assert (masked.out, masked.err) == (b"panel", "")


def test_generate_with_a_diffusion_model(run):
    arguments = ("generate", "", "--schema", "s.json", "--max-tokens", "24", "--steps", "4")
    done = run(*arguments, model=noisy_denoiser(), files={"s.json": SCHEMA})
    assert json.loads(done.out)["città"] in ("Roma", "東京")


def test_a_check_command_sends_the_search_back(run):
    model = chooser({"1": 0.7, "2": 0.3})
    done = run("generate", "?", "--regex", "[12]", "--check", "grep -q 2", model=model)
    assert (done.status, done.out) == (0, b"2")
    assert "refused 1 candidate\n    1  the checker 'grep' exited with status 1" in done.err


def test_refusals_are_shown_when_nothing_passes(run):
    check = f"{sys.executable} -S"
    done = run("generate", "?", "--regex", "[ab]", "--check", check, model=chooser({"a": 1}))
    assert done.status == 1
    assert "refused 2 candidates" in done.err
    assert "    1  NameError: name 'b' is not defined" in done.err


CLASSES = """
from pydantic import BaseModel, field_validator

class Even(BaseModel):
    n: int

    @field_validator("n")
    def is_even(cls, n):
        assert n % 2 == 0, "odd"
        return n
"""


@pytest.mark.parametrize("name", ["{}:Even", "{}.Even", "./{}.py:Even"])
def test_a_class_is_a_schema_and_its_validators_run(run, monkeypatch, tmp_path, name):
    monkeypatch.setattr(sys, "path", [*sys.path])
    module = f"classes_{tmp_path.name[-1]}"
    schema = ("--schema", name.format(module))
    files = {f"{module}.py": CLASSES, "odd": '{"n": 1}', "in.csv": "q\n?\n"}
    model = chooser({'{"n":1}': 0.7, '{"n":2}': 0.3})
    assert run("generate", "?", *schema, model=model, files=files).out == b'{"n":2}'
    assert "odd" in run("check", "odd", *schema).err.removeprefix("error: odd")
    row = json.loads(run("batch", "in.csv", "-", "--prompt", "{q}", *schema, model=model).out)
    assert (row["n"], row["answer"]) == (2, {"n": 2})


ORDER = json.dumps(
    {
        "type": "object",
        "properties": {"item": {"type": "string"}, "amount": {"type": "integer"}},
        "required": ["item", "amount"],
    }
)


def test_a_cut_answer_is_printed_but_exits_with_3_and_names_its_fields(run):
    text = '{"item":"tea","amount":1250000}'
    order = ("generate", "", "--schema", "s", "-q")
    whole = run(*order, model=reciter(text), files={"s": ORDER})
    assert (whole.status, whole.out.decode(), whole.err) == (0, text, "")
    cut = run(*order, "--max-tokens", "26", model=reciter(text))
    assert (cut.status, json.loads(cut.out)) == (3, {"item": "tea", "amount": 12})
    assert "/amount" in cut.err
    assert "/item" not in cut.err


def test_json_prints_the_whole_result(run):
    text = '{"item":"tea","amount":1250000}'
    order = ("generate", "", "--schema", "s", "--json")
    whole = json.loads(run(*order, model=reciter(text), files={"s": ORDER}).out)
    assert (whole["text"], whole["value"], whole["cut"]) == (text, json.loads(text), [])
    assert (bytes(whole["tokens"]).decode(), [*whole["confidence"]]) == (text, ["/item", "/amount"])
    done = run(*order, "--max-tokens", "26", model=reciter(text))
    cut = json.loads(done.out)
    assert (done.status, cut["value"], cut["shortened"], cut["cut"][0]) == (
        3,
        None,
        True,
        "/amount",
    )
    fill = run(
        "infill", "f", "--regex", "<a>", "--json", model=reciter("a"), files={"f": "<<|hole|>>"}
    )
    assert json.loads(fill.out)["fills"] == ["a"]


def test_a_cut_fill_exits_with_3(run):
    arguments = ("infill", "f", "--regex", "<[a-z]*>", "--max-tokens", "3")
    done = run(*arguments, model=reciter("<abcdefgh>"), files={"f": "<<|hole|>>"})
    assert (done.status, done.out) == (3, b"<abc>")


@pytest.mark.parametrize(
    ("text", "allowing", "forbidding"),
    [
        ('{"amount":1,"item":"a"}', ["--any-order"], ["--ordered"]),
        ('{"item":"a","amount":1,"note":2}', ["--extra-keys"], []),
        ('{"item": "a", "amount": 1}', [], ["--max-blanks", "0"]),
        ("{" + " " * 30 + '"item":"a","amount":1}', ["--max-blanks", "any"], []),
    ],
)
def test_key_order_extra_keys_and_blanks(run, text, allowing, forbidding):
    order = ("generate", "", "--schema", "s", "--method", "mask", "--max-tokens", "60")
    assert run(*order, *allowing, model=reciter(text), files={"s": ORDER}).out.decode() == text
    other = run(*order, *forbidding, model=reciter(text)).out.decode()
    assert other != text
    assert json.loads(other).keys() == {"item", "amount"}


def test_rank(run):
    model = chooser({"panda": 0.6, "panel": 0.1, "bear": 0.3})
    done = run("rank", "Which?", "--choice", "panel", "--choice", "bear", model=model)
    assert list(json.loads(done.out)) == ["bear", "panel"]
    assert json.loads(done.out) == pytest.approx({"bear": 0.75, "panel": 0.25}, abs=1e-3)


def test_a_database_decides_which_names_a_query_may_use(run):
    with sqlite3.connect("shop.db") as database:
        database.execute("CREATE TABLE tea (price)")
    files = {"good": "SELECT price FROM tea\n", "bad": "SELECT cost FROM tea\n"}
    assert run("check", "good", "--database", "shop.db", files=files).status == 0
    refused = run("check", "bad", "--database", "shop.db", "--language", "sql")
    assert refused.status == 1
    assert "cost" in refused.err
    assert run("check", "good", "--database", "shop.db", "--regex", "x").status == 1
    model = chooser({"SELECT cost FROM tea": 0.7, "SELECT price FROM tea": 0.3})
    done = run("generate", "Cost?", "--database", "shop.db", model=model)
    assert (done.status, done.out) == (0, b"SELECT price FROM tea")


def test_load_gets_only_the_options_that_were_given(run, monkeypatch):
    calls = []
    monkeypatch.setattr(banister, "load", lambda *a, **k: calls.append((a, k)) or reciter("a"))
    run("generate", "", "--regex", "a", "--model", "x.gguf", "--gpu-layers", "0")
    run("generate", "", "--regex", "a", "--model", "a/b", "--revision", "v2")
    assert calls == [(("x.gguf",), {"gpu_layers": 0}), (("a/b",), {"revision": "v2"})]


def test_flags_become_the_librarys_options(run, monkeypatch):
    model, given = reciter("ab.c"), {}
    stream = model.stream
    monkeypatch.setattr(model, "stream", lambda *a, **k: given.update(k) or stream(*a, **k))
    flags = "--stop . --stop ! --min-p 0.1 --repetition-penalty 1.1 --keep-guesses --no-reasoning"
    keywords = "--template-keyword think=False --template-keyword day=1=May --template-keyword n=2"
    done = run("generate", "", "--regex", ".*", *flags.split(), *keywords.split(), model=model)
    assert (done.status, done.out) == (0, b"ab")
    assert (given["min_p"], given["reasoning"]) == (0.1, False)
    assert given["template_keywords"] == {"think": False, "day": "1=May", "n": 2}


def test_nothing_valid_fits(run):
    done = run("generate", "", "--regex", "a{9}", "--max-tokens", "3", model=reciter("a"))
    assert (done.status, done.out) == (1, b"")


@saved_every_way
def test_infill_saves_the_file_the_way_it_came(run, save):
    files = {"f": save("é\n<|hole|>\nend\n"), "g.gbnf": 'root ::= "é\\n" [a-z] "\\nb\\nend" "\\n"?'}
    done = run("infill", "f", "--grammar", "g.gbnf", model=reciter("a\nb"), files=files)
    assert (done.status, done.out.decode()) == (0, save("é\na\nb\nend\n"))


@saved_every_way
@pytest.mark.parametrize(
    ("option", "name", "grammar", "good", "bad"),
    [
        ("--schema", "s.json", SCHEMA, '{\n  "città": "Roma"\n}\n', '{\n  "città": "Rom"\n}\n'),
        ("--grammar", "g.gbnf", '# é\nroot ::= ([0-9] "\\n")+\n', "1\n2\n", "1\nx\n"),
        ("--grammar", "g.lark", '// é\nstart: N "\\n" N\nN: /[0-9]/\n', "1\n2\n", "1\nx\n"),
    ],
    ids=["schema", "gbnf", "lark"],
)
def test_check_reads_files_as_people_save_them(run, save, option, name, grammar, good, bad):
    files = {name: save(grammar), "good": save(good), "bad": save(bad)}
    assert run("check", "good", option, name, files=files).status == 0
    refused = run("check", "bad", option, name)
    assert (refused.status, refused.out) == (1, b"")
    assert "bad: line 2" in refused.err
    assert "^" in refused.err


def test_a_grammar_may_want_crlf(run):
    assert run("check", "f", "--regex", r"a\r\nb", files={"f": "a\r\nb\r\n"}).status == 0
    assert run("check", "f", "--regex", r"a\r\nb", files={"f": "a\nb\n"}).status == 1


def test_exact_takes_the_last_line_break_as_text(run):
    assert run("check", "f", "--regex", "a", files={"f": "a\n"}).status == 0
    assert run("check", "f", "--regex", "a", "--exact").status == 1


def test_check_completes_holes_or_names_the_fragment(run):
    files = {"f": "int ??() { return 2??", "g": "[1, ?? ]]x"}
    done = run("check", "f", "--language", "cpp", "--hole", "??", files=files)
    assert done.status == 0
    assert b"() { return 2" in done.out
    assert Grammar.builtin("cpp").accepts(done.out.decode())
    refused = run("check", "g", "--language", "json", "--hole", "??")
    assert (refused.status, refused.out) == (1, b"")
    assert "]]x" in refused.err


def test_check_with_an_api(run):
    files = {
        "good.py": "import json\njson.loads('1')\n",
        "bad.py": "import json\njson.parse('1')\n",
    }
    assert run("check", "good.py", "--api", "json", files=files).status == 0
    refused = run("check", "bad.py", "--api", "json", "--language", "python")
    assert refused.status == 1
    assert "line 2" in refused.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check f", "give a constraint"),
        ("check f --regex a --language json", "one constraint"),
        ("check f --regex b --regex a", "--regex only once"),
        ("check f --check false --check true", "--check only once"),
        ("generate hi --regex a --max-blanks 0 --model unused", "only under --schema"),
        ("batch f out --regex a --rank --model unused", "--rank takes choices"),
        ("generate hi --regex a --template-keyword think --model unused", "NAME=VALUE"),
        ("check missing --regex a", "missing: No such file"),
        ("check . --regex a", ".: Is a directory"),
        ("check latin --regex a", "latin: line 2 is not UTF-8"),
        ("check f --regex (a", "column"),
        ("check f --language cobol", "cobol"),
        ("check f --schema f", "f: "),
        ("check f --schema missing.json", "missing.json: No such file"),
        ("check f --schema missing:Person", "No module named 'missing'"),
        ("check f --schema json:Person", "no attribute 'Person'"),
        ("check f --schema math:pi", "math:pi: expected a schema"),
        ("check f --schema uuid:UUID --regex a", "one constraint"),
        ("check f --grammar bad.gbnf", "bad.gbnf: line 1"),
        ("check f --regex a --check no-such-program", "no-such-program"),
        ("check - --schema -", "only one input"),
        ("infill f --regex a --model unused", "no hole"),
    ],
)
def test_bad_input_gets_one_message(run, arguments, message):
    files = {"f": "a", "latin": b"a\n\xe9", "bad.gbnf": "root ::= ("}
    done = run(*arguments.split(), "-q", files=files)
    assert (done.status, done.out) == (2, b"")
    assert done.err.startswith("error: ")
    assert message in done.err


def test_a_bad_option_value_is_bad_usage(run):
    done = run("generate", "", "--regex", "a", "--method", "best", model=reciter("a"))
    assert done.status == 2
    assert "adaptive" in done.err


@pytest.mark.parametrize("command", ["", "generate", "infill", "rank", "check", "batch", "serve"])
def test_help(run, command):
    done = run(*command.split(), "--help")
    assert done.status == 0
    assert b"Usage" in done.out


def test_a_model_that_is_not_there_is_named(run):
    pytest.importorskip("transformers")
    done = run("generate", "hi", "--regex", "a", "--model", "./nowhere", "-q")
    assert (done.status, done.out) == (2, b"")
    assert done.err.startswith("error: ")
    assert "./nowhere" in done.err


def test_a_busy_port_is_reported(run):
    pytest.importorskip("fastapi")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run("serve", "--model", "unused", "--port", str(taken.getsockname()[1]))
    assert done.status == 2
    assert "cannot listen" in done.err


@pytest.mark.parametrize(
    ("module", "arguments", "extra"),
    [
        ("fastapi", "serve", "serve"),
        ("ray", "batch in out --ray", "ray"),
        ("torch", "generate hi --regex a", "transformers"),
    ],
)
def test_a_missing_extra_gives_the_install_command(run, monkeypatch, module, arguments, extra):
    monkeypatch.setitem(sys.modules, module, None)
    done = run(*arguments.split(), "--model", "unused")
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert f'pip install ".[{extra}]"' in done.err


def test_check_reads_standard_input_and_needs_no_torch():
    program = "import sys; sys.modules['torch'] = None; from banister.app.cli import main; main()"
    command = [sys.executable, "-c", program, "check", "-", "--regex", "abc"]
    done = subprocess.run(command, input=b"a<|hole|>c\r\n", capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"abc\r\n")
