"""The rule behind `sqlite`.

An unfinished query is closed by the grammar and shown to SQLite. An error dooms it only if no
later text can mend that error. Most can be mended until the FROM clause ends: any column may come
from a subquery that is joined later.
"""

import os
import re
import sqlite3
from collections.abc import Iterator
from functools import cache

from banister.code.rule import CodeConstraint, CodeRule, Fault
from banister.code.sql.blame import blame, culprits
from banister.code.sql.database import Database, read_schema
from banister.code.sql.outline import UNFINISHED, Mention, Outline, is_word, quoted, tokens_of
from banister.grammar.grammar import Grammar
from banister.grammar.languages import load_sql_query, sql_keywords

_BAD_CALL = re.compile("wrong number of arguments|misuse of|aggregate functions are not allowed")
_ROW_IDS = ("rowid", "oid", "_rowid_")


def sqlite(database: str | os.PathLike[str] | sqlite3.Connection) -> CodeConstraint:
    """One read-only query that SQLite can prepare on `database`, a file or a connection.

    The schema is read now, and the database is not used again. No query is ever run.
    """
    return CodeConstraint((_grammar(),), (QueryRule(Database(read_schema(database))),))


@cache
def _grammar() -> Grammar:
    return Grammar(load_sql_query(), language="sql")


class QueryRule(CodeRule):
    def __init__(self, database: Database) -> None:
        self._database = database
        self.shown = f"{database.description}\n\nAnswer with one SQLite query on these tables."

    def fault(self, text: str) -> Fault | None:
        if not _grammar().accepts(text):
            return Fault(None, "this is not one read-only query")
        # SQLite passes over the names in a common table that nothing uses.
        outline = Outline(text, finished=True)
        error = self._database.error(text) or self._first_unknown(outline)
        return None if error is None else Fault(blame(self._database, text, outline, error), error)

    def can_continue(self, prefix: str) -> bool:
        return self._doom(prefix) is None

    def doomed_at(self, prefix: str) -> int | None:
        fault = self._doom(prefix)
        return fault and fault.offset

    def _doom(self, prefix: str) -> Fault | None:
        """What a last word means is open: it may grow, or a dot or a parenthesis may follow."""
        tokens = tokens_of(prefix)
        if not tokens:
            return None
        last = tokens[-1]
        # SQLite names only its first error, so the last name could hide an earlier one.
        start = len(tokens) - 1
        while start and "." in (tokens[start].key, tokens[start - 1].key):
            start -= 1
        if tokens[start].is_name and (fault := self._lasting_fault(prefix[: tokens[start].start])):
            return fault
        if last.kind not in ("word", "quoted"):
            return self._lasting_fault(prefix[: last.start if last.kind == "string" else last.end])
        head, may_grow = prefix[: last.start], last.end == len(prefix)
        quote = last.text[0] if last.kind == "quoted" else ""
        word = last.text
        if may_grow:  # A name that nothing has. Where that will do, any name will.
            is_closed = not quote or (len(word) > 1 and quoted(last.name, quote) == last.key)
            stem = (last.name if is_closed else last.key[1:]) + UNFINISHED
            word = quoted(stem, quote) if quote else stem
        fault = self._lasting_fault(f"{head}{word} ")
        if fault is None:
            return None
        for name, after in self._continuations(Outline(head), bool(quote)):
            spelling = quoted(name, quote) if quote else name
            fits = spelling.startswith(last.key) if may_grow else spelling == last.key
            if (quote and may_grow and not name) or (
                fits and (quote or is_word(name)) and self._is_viable(head + spelling + after)
            ):
                return None
        if (fault.offset or 0) < last.start or last.key in sql_keywords(reserved=True):
            return fault
        return Fault(min(last.end, len(prefix) - 1), fault.problem)

    def _continuations(self, outline: Outline, is_quoted: bool) -> Iterator[tuple[str, str]]:
        """Every name that could come next and mean something, with what must follow it."""
        database, written = self._database, {each.name for each in outline.tokens if each.is_name}
        columns = {column for name in written for column in database.sources.get(name, ())}
        values = {f"column{count + 1}" for count in range(len(outline.tokens))}
        names = {*columns, *written, *database.sources, *_ROW_IDS, "true", "false"}
        if "values" in written:
            names |= values
        if is_quoted and (outline.common_tables or len(outline.selects) > 1):
            yield "", ""  # A subquery's column may be named by its text, as in [count(*)].
        yield from ((name, " ") for name in sorted(names | sql_keywords()))
        yield from ((name, ".") for name in sorted(written | database.schemas))
        yield from ((name, "(") for name in sorted(database.functions))
        yield "x", "''"

    def _is_viable(self, text: str) -> bool:
        return _grammar().completable([text, ""]) and self._lasting_fault(text) is None

    def _lasting_fault(self, text: str) -> Fault | None:
        """For a text whose last word is taken to be whole, and to have no dot or call after it."""
        outline = Outline(text)
        error = self._first_unknown(outline)
        if error is None and not outline.in_with and (fills := _grammar().complete([text, ""])):
            # A star with no table would hide every other error.
            ending = fills[0].replace("*", " 1 ")
            error = self._database.error(text + ending)
            if error is None or not _is_lasting(error, outline, ending):
                return None
            return Fault(blame(self._database, text + ending, outline, error), error)
        return None if error is None else Fault(blame(self._database, text, outline, error), error)

    def _first_unknown(self, outline: Outline) -> str | None:
        return next(filter(None, (self._unknown(outline, each) for each in outline.mentions)), None)

    def _unknown(self, outline: Outline, mention: Mention) -> str | None:
        """What can be known while SQLite would still complain of the columns before FROM."""
        database, (first, *rest) = self._database, mention.parts
        # After a keyword, a dot may start a number.
        is_unfinished = mention.tokens[-1].key == "." and first not in sql_keywords()
        if mention.role == "function" and not rest:
            known = first in database.functions or first in sql_keywords()
            return None if known else f"no such function: {first}"
        if mention.role == "table" and is_unfinished and first not in database.schemas:
            return f"no such table: {first}"
        if mention.role != "column" or first in database.schemas or mention.select.is_common_table:
            return None
        own, *outer = scope = mention.select.visible()
        if is_unfinished:
            is_bound = any(name == first for select in scope for name, _ in select.sources)
            is_missing = bool(rest) or (not is_bound and outline.is_settled(own))
        else:
            # SQLite would let a table that is joined later take the same name; this does not.
            bound = own.sources[: mention.sources_before] + [x for y in outer for x in y.sources]
            tables = {table for name, table in bound if name == first}
            is_missing = (
                mention.clause == "on"
                and len(rest) == 1
                and bool(tables)
                and all(map(outline.is_settled, outer))
                and tables <= database.tables.keys() - outline.common_tables
                and not any(rest[0] in (*database.tables[x or ""], *_ROW_IDS) for x in tables)
            )
        return f"no such column: {mention.name}" if is_missing else None


def _is_lasting(error: str, outline: Outline, ending: str) -> bool:
    """Whether every query that starts as `outline` has an error, given that one closing has."""
    if outline.clause == ";":
        return True
    if _BAD_CALL.match(error):
        is_whole = not outline.in_call and "(" not in ending
        return is_whole and all(map(outline.is_settled, outline.selects))
    mentions = culprits(outline, error)
    made_up = {each.name for each in tokens_of(ending) if each.is_name}
    if not mentions or mentions[0].parts[-1] in made_up:
        return False
    if error.startswith("no such table"):
        return all(each.role == "table" or outline.is_settled(each.select) for each in mentions)
    if error.startswith("ambiguous column") and outline.clause == "on":
        # USING can no longer merge the two columns.
        unsettled = [each for each in outline.selects if each.from_end is None]
        if len(unsettled) == 1 and unsettled[0].outer is None:
            return True
    is_about_a_column = error.startswith(("no such column", "ambiguous column"))
    return is_about_a_column and all(outline.is_settled(each.select) for each in mentions)
