"""Constraints that ask a real tool what code means, where a grammar knows only its syntax.

Each is a `CodeRule`: `python` asks an installed package, `typescript_rule` the compiler, `sql`
SQLite, and `checker` any command. The programs of child processes are in `children`.
"""

from banister.code.checker import Command, command, suffix_for
from banister.code.python import python_api
from banister.code.rule import CodeConstraint
from banister.code.sql import sqlite
from banister.code.typescript_rule import typescript
from banister.code.worker import ToolError

__all__ = [
    "CodeConstraint",
    "Command",
    "ToolError",
    "command",
    "python_api",
    "sqlite",
    "suffix_for",
    "typescript",
]
