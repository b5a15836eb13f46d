"""Python that uses only the names that a package really has."""

from banister.code.python.rule import python_api

__all__ = ["python_api"]
