"""One read-only query on a given database, with SQLite on the real database as the judge."""

import pickle
import random
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from banister import BadArgument
from banister.code import sqlite
from tests.code.support import first_cut, scripted

SCHEMA = """
CREATE TABLE singer (id INTEGER PRIMARY KEY AUTOINCREMENT, Name TEXT, age INT, key TEXT);
CREATE TABLE song (id INT, title TEXT, singer_id INT REFERENCES singer(id));
CREATE TABLE "order items" ("unit price" REAL, "group" TEXT, "a""b" INT, Größe INT);
CREATE TABLE 歌手 (名前 TEXT);
CREATE VIEW adults (who, years) AS SELECT name, age FROM singer WHERE age > 17;
CREATE INDEX by_age ON singer (age);
CREATE VIRTUAL TABLE notes USING fts5(body);
INSERT INTO singer VALUES (1, 'a secret', 30, 'k');
ANALYZE;
"""

VALID = [
    "SELECT name, AGE FROM Singer WHERE age > 20 ORDER BY 2 DESC LIMIT 1;",
    "select * from singer where name = \"Joe\" or key like 'it''s%' -- why",
    "SELECT T2.title, t1.* FROM singer AS T1 JOIN song T2 ON T1.id = T2.singer_id WHERE T1 . age",
    "SELECT id FROM singer JOIN song USING (id) WHERE id = x'00'",
    "SELECT id FROM singer NATURAL LEFT JOIN song WHERE singer.rowid IS NOT DISTINCT FROM title",
    "SELECT 1 FROM singer a JOIN song b ON c.who = a.name JOIN adults c ON true",
    'SELECT "unit price", [group], `a"b`, o."a""b", Größe FROM "order items" o WHERE [unit price]',
    "SELECT 名前 FROM 歌手 WHERE 歌手.名前 = 'é' AND main.歌手.名前 IN ('a')",
    "SELECT who FROM main.adults WHERE years BETWEEN 1 AND 2 AND 'adults'.who NOT IN 歌手",
    "SELECT n FROM (SELECT count(*) AS n FROM song) WHERE n > 0",
    "SELECT 1 FROM (SELECT count(*) FROM song) t WHERE t.[count(*)] AND [count(*)]",
    "SELECT column2 FROM (VALUES (1, 2)) WHERE column1",
    "SELECT age * 2 twice, count (*) n FROM singer WHERE twice GROUP BY twice HAVING n ORDER BY n",
    "SELECT (SELECT max(title) FROM song WHERE singer_id = s.id AND age > 1) FROM singer s",
    "SELECT 1 FROM singer s WHERE EXISTS (SELECT 1 FROM (SELECT title FROM song WHERE s.age))",
    "SELECT 1 FROM singer t WHERE age IN (SELECT t.age FROM song t WHERE t.name)",
    "WITH a AS (SELECT x FROM b WHERE x), b(x) AS (SELECT age FROM singer) SELECT x FROM a WHERE x",
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5) SELECT i FROM n",
    "WITH singer AS (SELECT 1 AS other) SELECT s.other FROM singer s JOIN song ON s.other WHERE 1",
    "WITH c AS (SELECT 1 WHERE age) SELECT (SELECT * FROM c WHERE 1) FROM singer",
    "SELECT key FROM singer UNION SELECT id FROM song EXCEPT SELECT 2 ORDER BY key",
    "SELECT rank() OVER w, sum(count(*)) FILTER (WHERE age) OVER () FROM singer WINDOW w AS ()",
    "SELECT 1 FROM singer WHERE max(age, 1) ORDER BY rank() OVER (ORDER BY age ROWS CURRENT ROW)",
    "SELECT 1 FROM singer WHERE CASE WHEN CAST(age AS VARCHAR(9)) THEN current_date ELSE .5 END",
    "SELECT 1 FROM (singer s, (song)) WHERE s.age AND song.title COLLATE nocase /* c */ - 1",
    "SELECT 1 FROM (singer, song) x JOIN adults ON (x.age = years AND x.title) WHERE x.key",
    "SELECT j.value FROM singer INDEXED BY by_age, json_each(name) j WHERE j.type AND age",
    "SELECT body FROM notes WHERE notes MATCH 'a' ORDER BY rank, bm25(notes)",
    "SELECT sql FROM sqlite_master, sqlite_sequence, sqlite_stat1 WHERE seq AND stat",
    "SELECT name FROM pragma_table_info('song') WHERE pk",
    'SELECT date("now") FROM singer WHERE key BETWEEN "a" AND "b" AND name IN ("c", "d")',
]

# ¦ follows the shortest start that is cut off, and ▸ marks the place to go back to.
INVALID = [
    "SELECT name FROM singer▸s¦",
    "SELECT name FROM ▸x¦ WHERE 1",
    "SELECT 1 FROM sing▸s¦",
    "SELECT 1 FROM sing▸ ¦WHERE 1",
    'SELECT 1 FROM "order ▸x¦"',
    "SELECT 1 FROM singer WHERE ag▸o¦",
    "SELECT 1 FROM singer WHERE ▸ж¦ = 1",
    "SELECT 1 FROM singer s ▸WHERE s.t¦itle",
    "SELECT 1 FROM song ▸WHERE na¦me",
    "SELECT 1 FROM singer a, song b WHERE ▸a.t¦itle",
    "SELECT 1 FROM singer JOIN ▸adults ON singer.id = adults.i¦d",
    "SELECT 1 FROM singer JOIN song ON singer.key = song.▸k¦ey",
    "SELECT 1 FROM singer s WHERE sin▸g¦er.age",
    "SELECT 1 FROM adults ▸WHERE ag¦e",
    "SELECT 1 FROM 歌手 WHERE 名▸字¦",
    "SELECT n▸me FROM singer WHERE ¦age",
    "SELECT n▸me FROM singer;¦",
    "SELECT n▸me FROM singer UNION ¦SELECT 1",
    "SELECT T▸2.name FROM singer T1 JOIN song T2 ON T1.id = T2.singer_id GROUP ¦BY 1",
    "SELECT title, name FROM song ▸WHERE ¦1",
    "SELECT ▸id FROM singer JOIN song ON ¦1",
    "SELECT s.id FROM singer s JOIN song ▸s ON ¦1",
    "SELECT 1 FROM singer s JOIN song ON s.▸z¦",
    "SELECT 1 FROM (SELECT ▸z FROM singer)¦",
    "SELECT name FROM singer ▸WHERE 1 IN (SELECT title FROM song) AND tit¦le = 1",
    "SELECT name, ▸year(¦age) FROM singer",
    "SELECT 1 FROM singer WHERE ▸count(*) >¦ 1",
    "SELECT ▸abs(age, 1) FROM singer WHERE ¦1",
    "WITH c AS (SELECT ▸z FROM singer) SELECT * FROM c WHERE ¦1",
    "SELECT age FROM singer UNION SELECT ▸1, 2;¦",
    "SELECT age FROM singer ▸HAVING age;¦",
]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("a folder?") / "music #1.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(SCHEMA)
    return path


@pytest.fixture(scope="module")
def query(file):
    return sqlite(file)


@pytest.fixture(scope="module")
def prepares(file):
    def judge(text):
        with suppress(sqlite3.Error):
            return bool(connection.execute("EXPLAIN " + text).fetchall())
        return False

    with closing(sqlite3.connect(file)) as connection:
        yield judge


@pytest.mark.parametrize("text", VALID)
def test_a_valid_query_is_accepted_with_every_prefix(query, prepares, text):
    assert prepares(text)
    assert query.explain(text) is None
    assert first_cut(query, text) is None


@pytest.mark.parametrize("marked", INVALID)
def test_a_wrong_name_is_cut_off_early_and_blamed(query, prepares, marked):
    text = re.sub("[¦▸]", "", marked)
    assert not prepares(text) and not query.accepts(text)
    cut = first_cut(query, text)
    assert cut == marked.replace("▸", "").partition("¦")[0]
    assert query.doomed_at(cut) == marked.replace("¦", "").index("▸")
    assert query.rejected_at(text) is not None


@pytest.mark.parametrize(
    "template",
    [
        "SELECT {} FROM singer",
        "SELECT DISTINCT id, {} FROM singer",
        "SELECT sum({}) FROM singer",
        "SELECT 1 FROM singer WHERE id BETWEEN 1 AND 2 AND {} > 3",
        "SELECT 1 FROM singer WHERE id IN (SELECT {} FROM song)",
        "SELECT 1 FROM singer ORDER BY id, {}",
    ],
)
def test_a_wrong_name_in_double_quotes_is_not_taken_for_a_string(query, prepares, template):
    right, wrong = template.format('"Age"'), template.format('"Ages"')
    assert prepares(wrong) and query.why_rejected(wrong) == "no such column: Ages"
    assert query.accepts(right) and first_cut(query, right) is None


def spliced_queries(seed, count):
    """The start of one query, perhaps a word of another, and the end of a third."""
    rng = random.Random(seed)
    texts = [*VALID, *(re.sub("[¦▸]", "", each) for each in INVALID)]
    pieces = [re.findall(r"\w+ ?|. ?", text) for text in texts]
    for _ in range(count):
        first, other = rng.choice(pieces), rng.choice(pieces)
        last = rng.choice([first, first, other])
        cut = rng.randrange(len(first) + 1)
        resume = cut + rng.randrange(4) if last is first else rng.randrange(len(last))
        start = rng.randrange(len(other))
        yield "".join(first[:cut] + other[start : start + rng.randrange(4)] + last[resume:])


def test_spliced_queries_are_judged_as_sqlite_judges_them(query, prepares):
    texts = [text for text in spliced_queries(0, 400) if query.grammars[0].accepts(text)]
    valid = list(filter(prepares, texts))
    assert 20 < len(valid) < len(texts) - 20
    assert list(filter(query.accepts, texts)) == valid
    assert [cut for text in valid if (cut := first_cut(query.rules[0], text))] == []


@pytest.mark.parametrize(
    "text",
    [
        "",
        "DELETE FROM singer",
        "WITH c AS (SELECT 1) UPDATE singer SET age = 1",
        "SELECT 1; SELECT 2",
        "PRAGMA user_version = 1",
        "EXPLAIN SELECT 1",
        "SELECT age FROM singer WHERE id = ?",
        "SELECT load_extension('x')",
        "SELECT * FROM pragma_optimize",
    ],
)
def test_only_one_query_that_changes_nothing(query, text):
    assert not query.accepts(text) and not query.rules[0].accepts(text)


def test_the_error_is_sqlites_own(query):
    assert query.why_rejected("SELECT nme FROM singer") == "no such column: nme"
    assert query.explain("SELECT 1\nFROM sogn").startswith("line 2, column 8: no such table: sogn")


def test_the_model_is_shown_the_tables_and_no_rows(query):
    assert query.rules[0].shown.splitlines()[:-2] == [
        "CREATE TABLE notes (body);",
        'CREATE TABLE singer (id INTEGER, Name TEXT, age INT, "key" TEXT);',
        "CREATE TABLE song (id INT, title TEXT, singer_id INT REFERENCES singer(id));",
        'CREATE TABLE "order items" ("unit price" REAL, "group" TEXT, "a""b" INT, Größe INT);',
        "CREATE TABLE 歌手 (名前 TEXT);",
        "CREATE TABLE adults (who TEXT, years INT);",
    ]


def test_a_connection_is_left_as_it_was_and_no_query_runs():
    calls = []
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.create_function("noted", 1, calls.append)
        connection.create_aggregate("joined", 1, list)
        connection.create_collation("odd", lambda a, b: calls.append(a))
        connection.executescript(
            "CREATE TABLE t (a COLLATE odd); CREATE TEMP VIEW v AS SELECT noted(a) b FROM t;"
            "ATTACH ':memory:' AS other; CREATE TABLE other.u (c)"
        )
        connection.execute("INSERT INTO t VALUES (1)")
        connection.row_factory, connection.text_factory = lambda *_: "row", bytes
        connection.set_authorizer(lambda action, *_: action == sqlite3.SQLITE_DELETE)
        query = sqlite(connection)
        texts = ["SELECT joined(b) FROM v, other.u ORDER BY c COLLATE odd", "SELECT noted(1, 2)"]
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(query.accepts, texts * 8)) == [True, False] * 8
        assert first_cut(query, texts[0]) is None
        assert not calls and connection.in_transaction
        assert connection.execute("SELECT * FROM t").fetchall() == ["row"]
        with pytest.raises(sqlite3.DatabaseError, match="not authorized"):
            connection.execute("DELETE FROM t")
    assert pickle.loads(pickle.dumps(query)).accepts(texts[0])


def test_the_file_is_not_written(file):
    before = file.read_bytes()
    endless = "WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT count(*) FROM n"
    assert sqlite(str(file)).accepts(endless)
    assert file.read_bytes() == before and list(file.parent.iterdir()) == [file]


def test_what_is_no_database(tmp_path):
    with pytest.raises(BadArgument, match=r"missing\.db: unable to open"):
        sqlite(tmp_path / "missing.db")
    assert not list(tmp_path.iterdir())
    (tmp_path / "dump.sql").write_text("CREATE TABLE t (a);" * 20)
    with pytest.raises(BadArgument, match="not a database"):
        sqlite(tmp_path / "dump.sql")
    with pytest.raises(BadArgument, match="not NoneType"):
        sqlite(None)


def test_the_search_goes_back_to_a_column_before_from(query):
    end = "¦ FROM¦ singer¦ WHERE¦ age¦ >¦ 1¦;"
    model = scripted({f"SELECT¦ artist{end}": 0.9, f"SELECT¦ name{end}": 0.1})
    assert model.generate([], query).text == "SELECT name FROM singer WHERE age > 1;"
