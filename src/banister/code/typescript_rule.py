"""TypeScript that the real compiler accepts."""

import json
import os
import re
import shutil
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from banister.code.rule import CodeConstraint, CodeRule, Fault
from banister.code.worker import CHILDREN, ToolError, Worker

_HOW_TO_GET = (
    "typescript() needs Node.js (nodejs.org) and the typescript package in version 5 or 6: run "
    "`npm install typescript@6` here or with --global, or `npm install @typescript/typescript6` "
    "beside version 7, or name the package's folder in BANISTER_TYPESCRIPT"
)
_MEMBER = re.compile(r"\s*([\w$]+)(.?)", re.DOTALL)


def typescript(
    *,
    options: Mapping[str, Any] | None = None,
    package: str | os.PathLike[str] | None = None,
    timeout: float = 60.0,
) -> CodeConstraint:
    """One TypeScript file that passes strict checking.

    `options` are further compilerOptions, as in tsconfig.json. `package` is the folder of the
    typescript package; by default it is BANISTER_TYPESCRIPT, or found as Node would from the
    current folder, or among the global packages. `timeout` bounds each answer of the compiler.
    """
    return CodeConstraint.of("typescript", TypeScriptRule(options, package, timeout))


class TypeScriptRule(CodeRule):
    def __init__(
        self,
        options: Mapping[str, Any] | None = None,
        package: str | os.PathLike[str] | None = None,
        timeout: float = 60.0,
    ) -> None:
        node = shutil.which("node")
        if node is None:
            raise ToolError(f"node was not found. {_HOW_TO_GET}")
        package = package or os.environ.get("BANISTER_TYPESCRIPT")
        settings = {
            "folder": os.getcwd(),
            "package": package and os.path.abspath(package),
            "options": dict(options or {}),
        }
        self._service = _service(node, json.dumps(settings), timeout)
        self.version: str = self._service.ask(about="version")
        if not self.version.startswith(("5.", "6.")):
            found = f"TypeScript {self.version} will not do" if self.version else "none was found"
            raise ToolError(f"{_HOW_TO_GET} ({found})")

    def can_continue(self, prefix: str) -> bool:
        head, verdict = self._prefix_verdict(prefix)
        if verdict["doomed"]:
            return False
        members, written = verdict.get("members"), _MEMBER.match(prefix, len(head))
        if members is None:
            return True
        if written is None:
            return bool(members) or head.endswith("?.")
        name, after = written.groups()
        if name[0].isdigit():  # c?.5:1 is a conditional.
            return True
        if after and after != "\\" and after.isascii():
            return name in members
        return any(member.startswith(name) for member in members)

    def doomed_at(self, prefix: str) -> int | None:
        """The character at which a finished statement of `prefix` went wrong."""
        blame: int | None = self._prefix_verdict(prefix)[1].get("blame")
        return blame

    def mended(self, text: str) -> str | None:
        """A text that was closed early, with a throw where its last function lacks a return."""
        fault = self.fault(text)
        lacks_return = fault is not None and fault.problem.endswith(("(TS2355)", "(TS2366)"))
        if lacks_return and text.endswith("}"):
            return text[:-1] + '\nthrow Error("unfinished");\n}'
        return None

    def _prefix_verdict(self, prefix: str) -> tuple[str, Any]:
        """The compiler is asked only where its verdict can change: after a dot, or where a
        statement may have ended. The tokens of a member's name are judged by the dot's answer."""
        head = prefix[: max(map(prefix.rfind, ".;}\n")) + 1].rstrip()
        return head, _ask(self._service, "prefix", head) if head else {"doomed": False}

    def fault(self, text: str) -> Fault | None:
        error = _ask(self._service, "text", text)
        return None if error is None else Fault(*error)


@lru_cache(maxsize=4)
def _service(node: str, settings: str, timeout: float) -> Worker:
    """Equal settings share one process, since loading the compiler takes a second or two."""
    return Worker(
        "the TypeScript service", [node, str(CHILDREN / "service.cjs"), settings], timeout
    )


@lru_cache(maxsize=1024)
def _ask(service: Worker, about: str, text: str) -> Any:
    return service.ask(about=about, text=text)
