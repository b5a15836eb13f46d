"""Batches over CSV, TSV, Parquet and JSON Lines tables, read back with those formats' libraries."""

import csv
import gzip
import io
import json
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from banister.app.batch.cells import members, object_text
from benchmarks.common.reciter import reciter
from tests.app.scripted import chooser, uniform

FORMATS = ["csv", "tsv", "parquet", "jsonl"]
PEOPLE = [
    {"id": "007", "name": "Zoë; Ōe", "note": 'She said "hi",\r\nand left.'},
    {"id": "12345678901234567890", "name": "李 {id}", "note": " 1.50 "},
    {"id": "-5", "name": "NA", "note": "+41 79 123 45 67"},
]
ANSWER = '{"name": "Ada", "born": 1815, "tags": ["a"]}'
TYPES = {
    "name": {"type": "string"},
    "born": {"type": "integer"},
    "tags": {"type": "array", "items": {"type": "string"}},
}
SCHEMA = json.dumps({"type": "object", "properties": TYPES, "required": [*TYPES]})
DRAW = ("--prompt", "{name}:", "--regex", '[a"\n,\t]{3}', "--temperature", "1", "--method", "mask")


def delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([rows[0], *(row.values() for row in rows)])
    return text.getvalue()


def saved(rows, suffix):
    if suffix == "parquet":
        sink = io.BytesIO()
        pq.write_table(rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows), sink)
        return sink.getvalue()
    if suffix == "jsonl":
        return "".join(json.dumps(row) + "\n" for row in rows)
    return delimited(rows, delimiter="," if suffix == "csv" else "\t")


def read(path):
    if path.endswith("parquet"):
        return pq.read_table(path).to_pylist()
    with open(path, encoding="utf-8-sig", newline="") as file:
        if path.endswith("jsonl"):
            return [json.loads(line, parse_constant=pytest.fail) for line in file]
        return list(csv.DictReader(file, delimiter="," if path.endswith("csv") else "\t"))


@pytest.fixture
def extract(run):
    def extract(source, content, target, *options, answer=ANSWER, schema=SCHEMA, asked=None):
        model = reciter(answer, ([] if asked is None else asked).append)
        job = ("batch", source, target, "--schema", "s", "--prompt", "{name}/{note}:", *options)
        return run(*job, "--method", "mask", model=model, files={source: content, "s": schema})

    return extract


@pytest.mark.parametrize("target", FORMATS)
@pytest.mark.parametrize("source", FORMATS)
def test_the_users_columns_are_kept_and_the_fields_follow(extract, source, target):
    asked = []
    done = extract(f"in.{source}", saved(PEOPLE, source), f"out.{target}", asked=asked)
    assert done.status == 0
    rows = read(f"out.{target}")
    assert [dict([*row.items()][:3]) for row in rows] == PEOPLE
    assert [*rows[0]][3:] == [
        *("answer_name", "answer_name_confidence", "born", "born_confidence"),
        *("tags", "tags_confidence", "answer", "cut", "error", "key"),
    ]
    typed = ["Ada", 1815, ["a"]] if target in ("parquet", "jsonl") else ["Ada", "1815", '["a"]']
    assert [rows[0][name] for name in ("answer_name", "born", "tags")] == typed
    assert float(rows[0]["born_confidence"]) == 1
    for person in PEOPLE:
        assert any(text.startswith("{name}/{note}:".format(**person).encode()) for text in asked)
    assert {path.name for path in Path().iterdir()} == {f"in.{source}", f"out.{target}", "s"}


CLEAN = delimited(PEOPLE)
HEADER, BODY = CLEAN.split("\r\n", 1)
PLAIN = "id,name,note\n1,a b,c\n2,d,e\n"
MARKDOWN = 'name,note\na,"A table:\n\n| name | note |"\n'


@pytest.mark.parametrize(
    ("clean", "other"),
    [
        (CLEAN, "\ufeff" + delimited(PEOPLE, delimiter=";")),
        (CLEAN, delimited(PEOPLE, delimiter="\t", quoting=csv.QUOTE_ALL, lineterminator="\r")),
        (CLEAN, "sep=;\n" + delimited(PEOPLE, delimiter=";")),
        (CLEAN, f"Name,,\n,,\n{CLEAN}"),
        (CLEAN, f"# Exported: Monday, 4 May, 2026\n{CLEAN}"),
        (CLEAN, f"From,a,b\nTo,c,d\n\n{CLEAN}"),
        (CLEAN, f"{HEADER}\n\n  \n{BODY},,\n,,"),
        (MARKDOWN, MARKDOWN.replace(",", ";")),
        (PLAIN, PLAIN.replace(",", ", ")),
        (PLAIN, PLAIN.replace("\n", ",\n")),
        ('name,note\n"""a"" b","""c"\nd,e\n', 'name\tnote\n"a" b\t"c\nd\te\n'),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_output(extract, clean, other):
    extract("in.csv", clean, "clean.csv")
    assert extract("in.csv", other, "other.csv").status == 0
    assert Path("other.csv").read_bytes() == Path("clean.csv").read_bytes()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_not_guessed(extract, encoding):
    content = "name\tnote\nZoë\t€\n".encode(encoding)
    assert "--encoding" in extract("in.txt", content, "out.csv").err
    extract("in.txt", content, "out.csv", "--encoding", encoding)
    assert [*read("out.csv")[0].values()][:2] == ["Zoë", "€"]


def test_one_column_under_another_spelling_of_its_name(run):
    files = {"in.csv": "Survey\n\nFree Text\nYes, mostly\nNo\n"}
    job = ("batch", "in.csv", "out.csv", "--prompt", "{free_text}", "--regex", "a")
    assert "header is line 3" in run(*job, model=uniform(), files=files).err
    assert [row["Free Text"] for row in read("out.csv")] == ["Yes, mostly", "No"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.csv", "id;nam\n1;a,b,c\n", 'no column "name", only "id", "nam"; did you mean {nam}?'),
        ("in.csv", "1,a\n2,name\n", 'no column "name"'),
        ("in.csv", "name,x,x\na,b,c\n", '2 columns are named "x"'),
        ("in.csv", "Name,NAME\na,b\n", 'any of the columns "Name", "NAME"'),
        ("in.csv", "name,a;name\n1,2;3\n", "by commas or by semicolons"),
        ("in.csv", 'id,name\n1,"a\nb"\n2,Smith, John\n', "line 4 has 3 cells"),
        ("in.csv", 'id,name\n1,a\n2,"b\n3,c\n', "line 3 has a stray quote"),
        ("in.csv", "", "empty"),
        ("in.csv", b"PK\x03\x04", "save the sheet as CSV"),
        ("in.csv.gz", gzip.compress(b"name", mtime=0), "compressed"),
        ("in.csv", saved(PEOPLE, "parquet"), "it holds Parquet"),
        ("in.csv", saved(PEOPLE, "jsonl"), "it holds JSON Lines"),
        ("in.parquet", CLEAN, "not a Parquet file"),
        ("in.parquet", saved(PEOPLE, "parquet")[:-9], "cannot be read as Parquet"),
        ("in.parquet", saved([{"id": 1}], "parquet"), 'no column "name"'),
        ("in.jsonl", CLEAN, "not JSON Lines: line 1"),
        ("in.jsonl", json.dumps(PEOPLE, indent=1), "one JSON array"),
        ("in.jsonl", '{"name": "a"}\n\n{"name": "b",}', "line 3"),
        ("in.jsonl", '{"id": 1}', 'no column "name"'),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_bad_input_is_named_before_the_model_loads(run, name, content, message):
    job = ("batch", name, "out.csv", "--prompt", "{name}", "--regex", "a", "--model", "unused")
    done = run(*job, files={name: content})
    assert (done.status, done.err.count("\n"), Path("out.csv").exists()) == (2, 1, False)
    assert done.err.startswith(f"error: {name}: ")
    assert message in done.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("out.csv --regex a", "--prompt"),
        ("out.csv --regex a --prompt name", "names no column"),
        ('out.csv --regex a --prompt {name}{"a":1}', "write {{"),
        ("out.csv --prompt {name}", "no column is a constraint"),
        ("out.xlsx --regex a --prompt {name}", "cannot write out.xlsx"),
        ("out.csv --regex a --prompt {name} --encoding klingon", "no text encoding"),
    ],
)
def test_a_bad_job_is_named_before_the_model_loads(run, arguments, message):
    done = run("batch", "in.csv", *arguments.split(), "--model", "unused", files={"in.csv": CLEAN})
    assert done.status == 2
    assert message in done.err


def test_a_column_is_never_an_option_and_a_constraint_only_if_asked(run):
    row = {"prompt": "?", "max_tokens": "0", "temperature": "hot", "choices": '["b"]'}
    job = ("batch", "in.csv", "-", "--regex", "a")
    done = run(*job, model=uniform(), files={"in.csv": delimited([row])})
    assert (json.loads(done.out)["answer"], "--row-constraints" in done.err) == ("a", True)
    assert json.loads(run(*job, "--row-constraints", model=uniform()).out)["answer"] == "b"


@pytest.mark.parametrize("target", FORMATS)
def test_failed_and_cut_rows_are_marked_and_counted(extract, target):
    rows = [{"name": "a", "note": "", "error": "mine"}, {"name": "", "note": " ", "error": "x"}]
    for _ in "first run", "resumed":
        done = extract("in.csv", delimited(rows), f"out.{target}", "--max-tokens", "35")
        assert done.status == 1
        assert 'row 2: the row has nothing under "name", "note"' in done.err
        assert "2 of 2 rows done, 1 failed, 1 cut short" in done.err
    cut, failed = read(f"out.{target}")
    assert (cut["answer_name"], cut["born"] or None, cut["cut"]) == ("Ada", None, "born, tags")
    assert (cut["error"], cut["answer_error"] or None) == ("mine", None)
    assert "nothing under" in failed["answer_error"]


def test_a_ranking_gives_the_choice_and_its_confidence(run):
    job = ("batch", "in.csv", "out.csv", "--rank", "--choice", "a", "--choice", "b")
    run(*job, model=chooser({"a": 0.25, "b": 0.75}), files={"in.csv": "prompt\n?\n"})
    [row] = read("out.csv")
    assert (row["answer"], row["answer_confidence"]) == ("b", "0.75")
    assert json.loads(row["probabilities"]) == pytest.approx({"a": 0.25, "b": 0.75})


def test_a_choice_has_a_confidence(run):
    job = ("batch", "in.csv", "out.parquet", "--choice", "a", "--choice", "b")
    run(*job, model=chooser({"a": 0.25, "b": 0.75}), files={"in.csv": "prompt\n?\n"})
    [row] = read("out.parquet")
    assert (row["answer"], row["answer_confidence"]) == ("b", 0.75)


def test_fields_are_found_through_references_and_alternatives(extract):
    branches = [{"properties": {name: TYPES[name]}, "required": [name]} for name in TYPES]
    schema = json.dumps(
        {"$ref": "#/$defs/a", "$defs": {"a": {"type": "object", "anyOf": branches}}}
    )
    extract("in.csv", PLAIN, "out.parquet", schema=schema, answer='{"born": 1}')
    table = pq.read_table("out.parquet")
    assert (table["born"].to_pylist(), table["tags"].to_pylist()) == ([1, 1], [None, None])
    assert table["tags"].type == pa.list_(pa.string())


def test_no_cell_opens_as_a_formula_unless_exact(extract):
    answer = '{"name": "-1-2", "born": -5, "tags": []}'
    rows = [{"=A1": "@SUM(1)", "name": "\t=1+1", "note": "-A1", "n": "-1.5e3", "tel": "+1 555-01"}]
    extract("in.csv", delimited(rows), "out.csv", answer=answer)
    extract("in.csv", delimited(rows), "exact.csv", "--exact", answer=answer)
    [safe], [exact] = read("out.csv"), read("exact.csv")
    assert [*safe.values()][:6] == ["'@SUM(1)", "'\t=1+1", "'-A1", "-1.5e3", "+1 555-01", "'-1-2"]
    assert (safe["born"], "'=A1" in safe) == ("-5", True)
    assert (dict([*exact.items()][:5]), exact["answer_name"]) == (rows[0], "-1-2")
    assert [Path(name).read_bytes()[:3] for name in ("out.csv", "exact.csv")] == [
        b"\xef\xbb\xbf",
        b"=A1",
    ]


def test_parquets_own_types_are_kept(extract):
    table = pa.table(
        {
            "name": pa.array(["a"]).dictionary_encode(),
            "note": pa.array([0.1], pa.float32()),
            "at": pa.array([1], pa.timestamp("ns")),
            "price": [Decimal("1.10")],
            "id": pa.array([2**64 - 1], pa.uint64()),
            "more": [{"data": b"\xff", "x": float("nan")}],
        }
    )
    for target in "out.parquet", "out.csv":
        assert extract("in.parquet", saved(table, "parquet"), target).status == 0
    kept = pq.read_table("out.parquet").select(table.column_names)
    assert kept.schema == table.schema
    assert kept.drop(["more"]) == table.drop(["more"])
    assert [*read("out.csv")[0].values()][:6] == [
        *("a", "0.1", "1970-01-01 00:00:00.000000001", "1.10", str(2**64 - 1)),
        '{"data": "/w==", "x": null}',
    ]


def test_a_number_that_no_parquet_type_holds_becomes_text(extract):
    lines = '{"name": 9007199254740993, "note": 1, "a": 1}\n{"name": 1, "note": 0.5, "a": "x"}'
    answer = ANSWER.replace("1815", "9" * 19)
    extract("in.jsonl", lines, "out.parquet", answer=answer)
    first = read("out.parquet")[0]
    assert [first[name] for name in ("name", "note", "a", "born")] == [2**53 + 1, 1, "1", "9" * 19]


@pytest.mark.parametrize("target", ["out.csv", "out.tsv", "out.jsonl"])
def test_it_resumes_from_an_output_cut_at_any_byte(run, target):
    run("batch", "in.csv", target, *DRAW, model=(model := uniform()), files={"in.csv": CLEAN})
    whole = Path(target).read_bytes()
    for cut in [*range(0, len(whole), 17), len(whole) - 1, len(whole)]:
        done = run("batch", "in.csv", target, *DRAW, model=model, files={target: whole[:cut]})
        assert (done.status, Path(target).read_bytes()) == (0, whole)


@pytest.mark.parametrize("kind", FORMATS)
def test_only_rows_that_are_new_or_were_interrupted_are_answered(run, kind):
    def job(count, target, on_pass=lambda text: None):
        files = {f"in.{kind}": saved(PEOPLE[:count], kind)}
        arguments = ("batch", *files, f"{target}.{kind}", *DRAW, "--batch-size", "1")
        return run(*arguments, model=uniform(on_pass), files=files)

    def fail_at_the_last(text):
        assert not text.startswith(b"NA:")

    job(3, "unbroken")
    job(1, "out")
    with pytest.raises(AssertionError):
        job(3, "out", fail_at_the_last)
    asked = []
    assert job(3, "out", asked.append).status == 0
    assert {text[:3] for text in asked} == {b"NA:"}
    assert read(f"out.{kind}") == read(f"unbroken.{kind}")


@pytest.mark.parametrize("kind", FORMATS)
def test_another_jobs_table_is_left_alone(extract, kind):
    target = Path(f"out.{kind}")
    extract("in.csv", CLEAN, target.name)
    ours = target.read_bytes()
    theirs = saved(PEOPLE, kind)
    for before, content, options in [
        (ours, CLEAN, ["--prompt", "{name}"]),
        (ours, CLEAN.replace("007", "008"), []),
        (ours, delimited(PEOPLE[:2]), []),
        (theirs if kind == "parquet" else theirs.encode(), CLEAN, []),
        (b"my notes", CLEAN, []),
    ]:
        target.write_bytes(before)
        done = extract("in.csv", content, target.name, *options)
        assert (done.status, "holds something else" in done.err) == (2, True)
        assert (target.read_bytes(), len([*Path().iterdir()])) == (before, 3)


def test_refusals_are_counted_over_the_rows(run):
    job = ("batch", "in.csv", "-", "--regex", "[12]", "--check", "grep -q 2")
    done = run(*job, model=chooser({"1": 0.7, "2": 0.3}), files={"in.csv": "prompt\n?\n?\n"})
    assert "--check refused 2 candidates" in done.err


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('a"\\,:{}\n NaI\u2028é') | st.just("NaN"),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('a",{'), inner),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.dictionaries(st.text('a"\\:,'), VALUES), st.sampled_from([None, 0, 2]))
def test_cells_read_and_write_what_json_does(fields, indent):
    text = object_text(members(json.dumps(fields, indent=indent)))
    assert (json.loads(text), "\n" in text) == (fields, False)
