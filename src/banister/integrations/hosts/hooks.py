"""Refuses a host that lacks what a plug-in builds on."""

import pkgutil
from importlib.metadata import version

from banister.errors import BanisterError


def require_hooks(host: str, tested: str, *names: str) -> None:
    """`names` are dotted paths within the package `host`."""
    package = host.partition(".")[0]
    for name in names:
        try:
            pkgutil.resolve_name(f"{host}.{name}")
        except (ImportError, AttributeError) as error:
            raise BanisterError(
                f"Banister's plug-in needs {host}.{name}, which {package} {version(package)} "
                f"does not have; it was tested with {tested}"
            ) from error
