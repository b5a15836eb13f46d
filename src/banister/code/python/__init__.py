"""Python that uses only the names that a package really has.

A `catalog` knows a package's names, from a list or from the `installed` version, and `api` says
which of them are allowed. `scanner` checks unfinished text word by word; `uses` and `guards` check
the syntax tree of a finished one.
"""

from banister.code.python.rule import python_api

__all__ = ["python_api"]
