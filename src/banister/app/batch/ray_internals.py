"""The one private part of Ray in use. pyproject.toml bounds Ray to the versions it is tested on.

With the dashboard and usage statistics both off, Ray still starts the dashboard's process, which
asks the clouds' metadata addresses where it runs. No setting stops that.
"""

from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch


def without_dashboard() -> AbstractContextManager[Any]:
    """A context in which `ray.init` does not start that process."""
    return patch("ray._private.node.Node.start_api_server", _start_nothing)


def _start_nothing(node: Any, **_: Any) -> None:
    node._webui_url = ""
