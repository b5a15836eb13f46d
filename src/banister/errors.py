"""The errors that Banister raises."""


class BanisterError(Exception):
    """The base of every error that Banister raises on purpose."""


class GrammarError(BanisterError):
    """A grammar, schema or pattern is malformed, or asks for what no automaton can do."""

    def __init__(
        self,
        message: str,
        *,
        line: int | None = None,
        column: int | None = None,
        path: str | None = None,
    ) -> None:
        super().__init__(message)
        self.line = line
        self.column = column
        self.path = path

    @classmethod
    def at(cls, source: str, offset: int, problem: str) -> "GrammarError":
        """The error for `problem` at character `offset` of `source`."""
        line, column = line_and_column(source, offset)
        return cls(point_at(source, offset, problem), line=line, column=column)


class Unsatisfiable(BanisterError):
    """No valid text fits."""


class LimitExceeded(BanisterError):
    """A stated limit was reached. The message names it and says how to raise it."""


class CutShort(LimitExceeded):
    """An answer ran out of room, so some of its values are cut or are not the model's."""


class Cancelled(BanisterError):
    """The caller cancelled the call."""


class Unavailable(BanisterError, ConnectionError):
    """The server that runs the model cannot be reached, or has failed. The call is not at fault."""


def line_and_column(source: str, offset: int) -> tuple[int, int]:
    """Where character `offset` lies, counting both from 1."""
    return source.count("\n", 0, offset) + 1, offset - source.rfind("\n", 0, offset)


def point_at(source: str, offset: int, problem: str) -> str:
    """`problem` with its place, and the line around it with a caret underneath."""
    line, column = line_and_column(source, offset)
    before = source[offset - min(column - 1, 60) : offset]
    after = source[offset : offset + 30].partition("\n")[0]
    shown = "".join(char if char.isprintable() else " " for char in before + after).rstrip()
    return f"line {line}, column {column}: {problem}\n  {shown}\n  {' ' * len(before)}^"
