"""`--schema MODULE:CLASS`: a Python class as the constraint. Only the command line takes one."""

import json
import os
import pkgutil
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from banister.compiling.sources import Source
from banister.decoding.options import BadArgument
from banister.errors import GrammarError
from banister.grammar.grammar import Grammar
from banister.grammar.schema.loading import load

# With dots alone, only a capital tells a class from a file's suffix.
_IMPORT_NAME = re.compile(r"(.+\.py|[\w.]+):[\w.]+|[\w.]+\.[A-Z]\w*")


@dataclass(frozen=True)
class ClassSource(Source):
    """`text` is the class's schema, so a class with other fields makes another batch job."""

    name: str

    @classmethod
    def named(cls, name: str) -> "ClassSource":
        try:
            schema = load(_imported(name))[0]
        except GrammarError as error:
            raise BadArgument(f"{name}: {error}") from None
        return cls("schema", json.dumps(schema, ensure_ascii=False, default=str), name)

    def grammar(self) -> Grammar:
        return Grammar.from_json_schema(_imported(self.name))


def names_class(argument: str) -> bool:
    return bool(_IMPORT_NAME.fullmatch(argument)) and not os.path.exists(argument)


def _imported(name: str) -> Any:
    """From an installed module, one under the current folder, or the .py file that is named."""
    folder, dotted = Path(), name
    module, _, inner = name.rpartition(":")
    if module.endswith(".py"):
        folder, dotted = Path(module).parent, f"{Path(module).stem}:{inner}"
    if (place := str(folder.resolve())) not in sys.path:
        sys.path.insert(0, place)
    try:
        return pkgutil.resolve_name(dotted)
    except Exception as error:  # The module is the user's, and may raise anything.
        raise BadArgument(
            f"{name} is no file, and cannot be imported: {type(error).__name__}: {error}"
        ) from None
