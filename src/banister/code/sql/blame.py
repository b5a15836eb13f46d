"""The place in a query at which to write something else. SQLite's errors give only names."""

import operator
import re
from collections.abc import Iterable
from itertools import takewhile

from banister.code.sql.database import Database
from banister.code.sql.outline import Mention, Outline, Token, fold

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
        return _for_missing(database, mention)
    return mention.tokens[0].start


def _only(text: str, kept: Mention, mentions: list[Mention]) -> str:
    """`text` with NULL for each of the other mentions."""
    for each in reversed(mentions):
        if each is not kept:
            text = f"{text[: each.tokens[0].start]} NULL {text[each.tokens[-1].end :]}"
    return text


def _for_missing(database: Database, mention: Mention) -> int:
    """The mistake may lie in the table before the dot, in the column, or in a missing join."""
    *qualifiers, column = mention.parts
    sources = [
        (name, database.sources.get(table or "", set()))
        for select in mention.select.visible()
        for name, table in select.sources
    ]
    owners = [name for name, columns in sources if column in columns]
    if (qualifiers and owners) or mention.tokens[-1].key == ".":
        return _first_wrong(mention.tokens[0], owners or [name for name, _ in sources])
    named = [columns for name, columns in sources if [name] == qualifiers[-1:] or not qualifiers]
    near = {each for columns in named for each in columns}
    is_elsewhere = any(column in columns for columns in database.tables.values())
    from_end = mention.select.from_end
    if (
        is_elsewhere
        and not any(column in each for each in near)
        and mention.clause in ("select", "")
    ):
        return mention.tokens[-1].start if from_end is None else from_end
    return _first_wrong(mention.tokens[-1], near)


def _first_wrong(token: Token, names: Iterable[str]) -> int:
    """The first character at which `token` leaves all of `names`. It may be the next one."""
    pairs = (map(operator.eq, token.name, name) for name in names)
    shared = max((sum(takewhile(bool, equal)) for equal in pairs), default=0)
    return token.start + (token.kind != "word") + shared
