"""A database's schema, read once, and an empty copy of it in memory.

Only the copy ever sees a query. So the user's connection needs no lock and keeps its settings.
"""

import os
import re
import sqlite3
import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from banister.code.sql.outline import Outline, fold, quoted, spelled
from banister.decoding.options import BadArgument

_CREATE = re.compile(r"CREATE (UNIQUE |VIRTUAL )?(TABLE|VIEW|INDEX) ")
# What a SELECT can name that changes something.
_NOT_READ_ONLY = ("load_extension", "fts3_tokenizer", "pragma_optimize")
# The tables of the full-text and R-tree modules.
_SHADOW_SUFFIXES = "config content data docsize idx node parent rowid segdir segments stat"


class Definition(NamedTuple):
    """A table, a view or an index."""

    schema: str
    name: str
    sql: str
    columns: list[str]


class Schema(NamedTuple):
    schemas: list[str]
    definitions: list[Definition]
    functions: list[tuple[str, str, int, bool]]
    """Name, kind ("s" scalar, "a" aggregate, "w" window), argument count and whether built in."""
    collations: list[str]


def read_schema(database: str | os.PathLike[str] | sqlite3.Connection) -> Schema:
    if not isinstance(database, str | os.PathLike | sqlite3.Connection):
        raise BadArgument(f"expected a file or a sqlite3.Connection, not {type(database).__name__}")
    try:
        if isinstance(database, sqlite3.Connection):
            return _read(database)
        uri = Path(database).absolute().as_uri() + "?mode=ro"
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            return _read(connection)
    except sqlite3.Error as error:
        name = "" if isinstance(database, sqlite3.Connection) else f" {os.fspath(database)}"
        raise BadArgument(f"cannot read the database{name}: {error}") from None


def _read(connection: sqlite3.Connection) -> Schema:
    schemas = [row[1] for row in _rows(connection, "PRAGMA database_list")]
    # A virtual table comes first, since it makes the tables that hold its data.
    listing = (
        "SELECT name, sql FROM {}.sqlite_master WHERE sql NOT NULL AND type != 'trigger' "
        "ORDER BY sql NOT LIKE 'CREATE VIRTUAL %', type = 'index', rowid"
    )
    definitions = [
        Definition(schema, name, sql, _columns(connection, schema, name))
        for schema in schemas
        for name, sql in _rows(connection, listing.format(quoted(schema)))
    ]
    functions = _rows(connection, "SELECT name, type, narg, builtin FROM pragma_function_list")
    collations = [row[1] for row in _rows(connection, "PRAGMA collation_list")]
    return Schema(schemas, definitions, functions, collations)


def _rows(connection: sqlite3.Connection, query: str, *values: str) -> list[Any]:
    """Plain tuples, whatever factories the connection has."""
    with closing(sqlite3.Cursor(connection)) as cursor:
        rows = cursor.execute(query, values).fetchall()
    return [tuple(x.decode() if isinstance(x, bytes) else x for x in row) for row in rows]


def _columns(connection: sqlite3.Connection, schema: str, table: str) -> list[str]:
    """None for an index, a broken view, or a virtual table whose module is missing."""
    with suppress(sqlite3.OperationalError):
        query = "SELECT name FROM pragma_table_xinfo(?, ?)"
        return [name for (name,) in _rows(connection, query, table, schema)]
    return []


class Database:
    """Safe to share between threads, and picklable. Names are kept as `fold` gives them."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._lock = threading.Lock()
        self._copy = copy = _empty_copy(schema)
        self.schemas = {"temp", *map(fold, schema.schemas)}
        self.functions = {fold(name) for name, *_ in schema.functions} - {*_NOT_READ_ONLY}
        built_in = [
            *(f"sqlite_{temp}{name}" for temp in ("", "temp_") for name in ("master", "schema")),
            *(name for (name,) in _rows(copy, "PRAGMA module_list")),
            # Recent versions list these only after their first use.
            *(f"{form}_{walk}" for form in ("json", "jsonb") for walk in ("each", "tree")),
            *(f"pragma_{name}" for (name,) in _rows(copy, "PRAGMA pragma_list")),
        ]
        self.sources: dict[str, set[str]] = {}
        """The columns of all that may follow FROM."""
        for name, columns in [
            *((x, _columns(copy, "temp" if "temp_" in x else "main", x)) for x in built_in),
            *((each.name, each.columns) for each in schema.definitions),
        ]:
            if columns:
                self.sources.setdefault(fold(name), set()).update(map(fold, columns))
        users = [each for each in schema.definitions if _is_users(each, schema)]
        self.tables = {fold(each.name): self.sources[fold(each.name)] for each in users}
        """The same for the user's own tables and views."""
        self.description = "\n".join(_described(copy, each) for each in users)
        copy.set_authorizer(_authorize)

    def __reduce__(self) -> tuple[Any, ...]:
        return Database, (self._schema,)

    def error(self, query: str) -> str | None:
        """Why SQLite cannot prepare `query`. EXPLAIN compiles a statement without running it."""
        query = _with_backticks(query) if '"' in query else query
        try:
            with self._lock:
                self._copy.execute("EXPLAIN " + query).close()
        except sqlite3.Error as error:
            return str(error)
        return None


def _with_backticks(query: str) -> str:
    """SQLite reads a word in double quotes as a string if no column has that name.

    People rely on that in `country = "France"`. But where a term starts, it would turn a wrong
    name into a constant without an error. A name in backticks is never a string.
    """
    pieces, done = [], 0
    for mention in Outline(query).mentions:
        token = mention.tokens[0]
        if mention.starts_term and token.text.startswith('"'):
            name = token.text[1:-1].replace('""', '"')
            pieces += [query[done : token.start], f" {quoted(name, '`')} "]
            done = token.end
    return "".join(pieces) + query[done:]


def _authorize(action: int, table: str | None, function: str | None, *_: str | None) -> int:
    name = {sqlite3.SQLITE_READ: table, sqlite3.SQLITE_FUNCTION: function}.get(action)
    return sqlite3.SQLITE_DENY if fold(name or "") in _NOT_READ_ONLY else sqlite3.SQLITE_OK


def _empty_copy(schema: Schema) -> sqlite3.Connection:
    """The user's functions and collations get stand-ins, which nothing calls."""
    copy = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
    present = _read(copy)
    stand_in: Any = object
    for name, kind, count, _ in set(schema.functions) - set(present.functions):
        if kind == "s":
            copy.create_function(name, count, stand_in, deterministic=True)
        elif kind == "a":
            copy.create_aggregate(name, count, stand_in)
        else:
            copy.create_window_function(name, count, stand_in)
    for name in set(schema.collations) - set(present.collations):
        copy.create_collation(name, stand_in)
    for name in schema.schemas:
        if name not in ("main", "temp"):
            copy.execute("ATTACH ':memory:' AS ?", (name,))
    copy.execute("PRAGMA writable_schema = ON")  # Lets it have tables such as sqlite_stat1.
    for each in schema.definitions:
        where, start = quoted(each.schema) + ".", _CREATE.match(each.sql)
        try:
            copy.execute(f"{start[0]}{where}{each.sql[start.end() :]}" if start else each.sql)
        except sqlite3.Error:  # It is there already, or it needs an extension.
            if columns := ", ".join(map(quoted, each.columns)):
                copy.execute(f"CREATE TABLE IF NOT EXISTS {where}{quoted(each.name)} ({columns})")
    copy.execute("PRAGMA writable_schema = OFF")
    return copy


def _is_users(table: Definition, schema: Schema) -> bool:
    """Not SQLite's own table, nor one in which a virtual table keeps its data."""
    virtual = (each for each in schema.definitions if each.sql.startswith("CREATE VIRTUAL"))
    shadows = {f"{each.name}_{suffix}" for each in virtual for suffix in _SHADOW_SUFFIXES.split()}
    return (
        bool(table.columns) and not table.name.startswith("sqlite_") and table.name not in shadows
    )


def _described(copy: sqlite3.Connection, table: Definition) -> str:
    """One line, with the types and keys that a query needs. No row is ever shown."""
    keys = 'SELECT "from", "table", "to" FROM pragma_foreign_key_list(?, ?)'
    references = {
        fold(column): f"REFERENCES {spelled(parent)}" + (f"({spelled(key)})" if key else "")
        for column, parent, key in _rows(copy, keys, table.name, table.schema)
    }
    listing = "SELECT name, type FROM pragma_table_xinfo(?, ?) WHERE hidden != 1"
    columns = ", ".join(
        " ".join(filter(None, (spelled(name), kind, references.get(fold(name)))))
        for name, kind in _rows(copy, listing, table.name, table.schema)
    )
    where = "" if table.schema in ("main", "temp") else spelled(table.schema) + "."
    return f"CREATE TABLE {where}{spelled(table.name)} ({columns});"
