"""One read-only query that SQLite can prepare on a given database.

`database` keeps an empty copy of the schema, on which SQLite judges texts. `outline` finds the
names of an unfinished query and their scopes. With these, `rule` decides which of SQLite's errors
no later text can mend, and `blame` names the place to go back to.
"""

from banister.code.sql.rule import sqlite

__all__ = ["sqlite"]
