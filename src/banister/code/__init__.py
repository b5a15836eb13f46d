"""Constraints that know about code: installed APIs, the TypeScript compiler, outside checkers."""

from banister.code.checker import Command, command, suffix_for
from banister.code.compiler import typescript
from banister.code.python import python_api
from banister.code.rule import CodeConstraint
from banister.code.worker import ToolError

__all__ = [
    "CodeConstraint",
    "Command",
    "ToolError",
    "command",
    "python_api",
    "suffix_for",
    "typescript",
]
