"""The place in a query at which to write something else. SQLite's errors give only names."""

import operator
import re
from collections.abc import Iterable
from itertools import takewhile

from banister.code.sql.database import Database
from banister.code.sql.outline import UNFINISHED, Mention, Outline, Token, fold

_NAMED = re.compile(
    r"(?:no such [a-z ]+|ambiguous column name|misuse of aggregate): (.*?)(?:\(\))?"
    r"|(?:wrong number of arguments to|misuse of \w+) (?:window )?"
    r"(?:function|aggregate) (.*?)(?:\(\))?",
    re.DOTALL,
)
# Errors about a clause, by how they start or end, and the keyword of that clause.
_CLAUSES = {
    "ORDER BY term": "order",
    "GROUP BY": "group",
    "HAVING": "having",
    "number of result columns": "select",
    "sub-select returns": "select",
    "row value misused": "select",
}


def culprits(outline: Outline, error: str) -> list[Mention]:
    """The mentions of the name that `error` is about."""
    named = _NAMED.fullmatch(error)
    name = named and fold(named[1] or named[2] or "")
    found = [each for each in outline.mentions if name in (each.name, each.name.removesuffix(".*"))]
    roles = {"no such table": "table", "no such column": "column", "ambiguous": "column"}
    role = next((role for start, role in roles.items() if error.startswith(start)), "function")
    return sorted(found, key=lambda each: each.role != role)


def blame(database: Database, text: str, outline: Outline, error: str) -> int | None:
    mentions = culprits(outline, error)
    if not mentions:
        keyword = next((key for words, key in _CLAUSES.items() if words in error), None)
        found = [at for at, token in enumerate(outline.tokens[:-1]) if token.key == keyword]
        return outline.tokens[found[-1] + (keyword == "select")].start if found else None
    mention = mentions[0]
    if mention.role == "table":
        return _first_wrong(mention.tokens[-1], {*database.tables, *outline.common_tables})
    if error.startswith("no such function"):
        return _first_wrong(mention.tokens[0], database.functions)
    if mention.role != "column":
        # An aggregate is seldom out of place among the results or after HAVING.
        misplaced = (each for each in mentions if each.clause not in ("select", "having"))
        return next(misplaced, mentions[-1]).tokens[0].start
    columns = [each for each in mentions if each.role == "column"]
    alone = (each for each in columns if database.error(_only(text, each, columns)) == error)
    mention = next(alone, mention)
    if error.startswith("no such column"):
        return _for_missing(database, outline, mention)
    # A column is ambiguous in spite of its table's name only if a later table took that name too.
    tables = (each for each in outline.mentions if each.select is mention.select)
    named = [each for each in tables if each.clause == "from" and each.parts == mention.parts[:-1]]
    return (named[-1] if named else mention).tokens[0].start


def _only(text: str, kept: Mention, mentions: list[Mention]) -> str:
    """`text` with NULL for each of the other mentions."""
    for each in reversed(mentions):
        if each is not kept:
            text = f"{text[: each.tokens[0].start]} NULL {text[each.tokens[-1].end :]}"
    return text


def _for_missing(database: Database, outline: Outline, mention: Mention) -> int:
    """The mistake may lie in the column, in the name before its dot, or in the choice of tables."""
    *qualifiers, column = mention.parts
    stem = column.removesuffix(UNFINISHED)

    def has_it(columns: Iterable[str]) -> bool:
        return any(each == column or (stem != column and each.startswith(stem)) for each in columns)

    select = mention.select
    sources = [source for each in select.visible() for source in each.sources]
    columns = {name: database.sources.get(table or "", set()) for name, table in sources}
    owners = [name for name in columns if has_it(columns[name])]
    near = columns.get(qualifiers[-1], set()) if qualifiers else set().union(*columns.values())
    unused = database.tables.keys() - {table for _, table in sources}
    is_elsewhere = any(has_it(database.tables[table]) for table in unused)
    meant = near | {table or "" for _, table in sources if stem != column}
    before = outline.mentions[: outline.mentions.index(mention)]
    if mention.clause == "on" and before[-1].role == "column" and has_it(before[-1].parts[-1:]):
        # In `a.id = b.id`, another name before the dot would only compare a column with itself.
        if is_elsewhere:
            joined = (each for each in before if each.role == "table" and each.select is select)
            return max((each.tokens[0].start for each in joined), default=mention.tokens[0].start)
    elif (qualifiers and owners) or mention.tokens[-1].key == ".":
        return _first_wrong(mention.tokens[0], owners or columns)
    elif is_elsewhere and select.from_end is not None and not any(stem in each for each in meant):
        return select.from_end  # A join is missing.
    return _first_wrong(mention.tokens[-1], near)


def _first_wrong(token: Token, names: Iterable[str]) -> int:
    """The first character at which `token` leaves all of `names`. It may be the next one."""
    pairs = (map(operator.eq, token.name, name) for name in names)
    shared = max((sum(takewhile(bool, equal)) for equal in pairs), default=0)
    return token.start + (token.kind != "word") + shared
