"""What the model reads of an editor's files, chosen so that its cached prompt survives typing.

A window of fixed length would start one token later after each keystroke, and be read again in
full. So its start is chosen by the content there, as in content-defined chunking, and stays put
until the window has outgrown it.
"""

import re
from collections.abc import Iterable, Sequence
from zlib import crc32

from banister.decoding.causal.infill.editing import Editing
from banister.decoding.causal.infill.fim import file_header, repository_header
from banister.decoding.prompts import Prompter

# Every token is read again when the excerpts change, so more would make the editor wait.
_MOST_BEFORE = 2048
_MOST_AFTER = 512
# Editors send the last 256 lines, whose start moves with the cursor. The window must be shorter.
_MOST_LINES = 200
_PIECE = re.compile(r"[^\n]{0,200}\n|[^\n]{1,200}")


def text_before(prompter: Prompter, text: str, length: int) -> str:
    """The end of `text`, for a quarter of a context of `length` tokens."""
    room = min(_MOST_BEFORE, length // 4)
    # The line being typed is not counted, so typing in it never moves the start.
    lines = _PIECE.findall(text)
    typed = "" if text.endswith("\n") else "".join(lines[-1:])
    lines = lines[:-1] if typed else lines
    sizes = (max(len(prompter.encode_text(line)), room / _MOST_LINES) for line in reversed(lines))
    return "".join(lines[_stable_start(lines, sizes, room) :]) + typed


def text_after(prompter: Prompter, text: str, length: int) -> str:
    """The start of `text`, for an eighth of the context."""
    room = min(_MOST_AFTER, length // 8)
    tokens = prompter.encode_text(text[: room * prompter.longest])
    return text[: len(prompter.vocabulary.spell(tokens[:room]).decode(errors="ignore"))]


def repository(prompter: Prompter, editing: Editing, length: int) -> list[int]:
    """The excerpts and then the edited file's header, for three eighths of the context.

    They do not depend on the edited text, so a request without it can read them in advance.
    """
    if not editing.excerpts:
        return []
    room = 3 * length // 8
    texts = [text.removesuffix("\n") + "\n" for _, text in editing.excerpts]
    files = [
        [*file_header(prompter, name), *prompter.encode_text(text)][: room // 2]
        for (name, _), text in zip(editing.excerpts, texts, strict=True)
    ]
    kept = files[_stable_start(texts, map(len, reversed(files)), room) :]
    tokens = [token for file in kept for token in file]
    return [*repository_header(prompter), *tokens, *file_header(prompter, editing.filename)]


def _stable_start(pieces: Sequence[str], sizes_from_last: Iterable[float], room: int) -> int:
    """The first piece to keep: of the starts that fill half the room, that with the least hash."""
    starts, total, first = [], 0.0, len(pieces)
    for size in sizes_from_last:
        if (total := total + size) > room:
            break
        first -= 1
        starts += [first] * (total >= room / 2)
    if not first:
        return 0

    def rank(start: int) -> tuple[bool, int]:
        # A model reads best from the top of a definition. Lines repeat, so several are hashed.
        return pieces[start][:1].isspace(), crc32("".join(pieces[start : start + 4]).encode())

    return min(starts, key=rank, default=first)
