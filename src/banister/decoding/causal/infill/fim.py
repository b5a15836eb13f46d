"""How each family of fill-in-the-middle models wants its prompt."""

from typing import NamedTuple

from banister.decoding.prompts import Prompter


class FimFormat(NamedTuple):
    """The prompt is `markers[0]` prefix `markers[1]` suffix `markers[2]`."""

    family: str
    markers: tuple[str, str, str]
    enders: tuple[str, ...]
    """What ends a fill besides the end tokens and markers; a checkpoint may lack some."""
    lead: str = ""
    """What the family's tokenizer puts before the prefix."""


FORMATS = (
    FimFormat(
        "StarCoder2",
        ("<fim_prefix>", "<fim_suffix>", "<fim_middle>"),
        ("<|endoftext|>", "<file_sep>", "<fim_pad>", "<repo_name>"),
    ),
    FimFormat(
        "Qwen2.5-Coder, CodeGemma",
        ("<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"),
        ("<|endoftext|>", "<|fim_pad|>", "<|file_sep|>", "<|repo_name|>", "<|file_separator|>"),
    ),
    FimFormat(
        "DeepSeek-Coder",
        ("<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"),
        ("<｜end▁of▁sentence｜>", "<|EOT|>"),
    ),
    FimFormat("CodeLlama", ("▁<PRE>", "▁<SUF>", "▁<MID>"), ("▁<EOT>",), lead=" "),
)

_REPOSITORY_MARKERS = "<|repo_name|>", "<repo_name>", "<|fim_repo|>", "<reponame>"
_FILE_MARKERS = "<|file_sep|>", "<file_sep>", "<|file_separator|>"


class FimTokens(NamedTuple):
    format: FimFormat
    markers: list[int]
    enders: list[int]


def find_format(prompter: Prompter) -> FimTokens | None:
    """The format whose markers the model has, or else the markers that its tokenizer states."""
    token_of = prompter.marker
    for candidate in FORMATS:
        markers = [token for token in map(token_of, candidate.markers) if token is not None]
        if len(markers) == len(candidate.markers):
            enders = [token for token in map(token_of, candidate.enders) if token is not None]
            return FimTokens(candidate, markers, enders)
    if stated := list(prompter.tokenizer.fim_tokens() if prompter.tokenizer else ()):
        return FimTokens(FimFormat("stated", ("", "", ""), ()), stated[:3], stated[3:])
    return None


def split_prompt(text: str) -> tuple[str, str, str] | None:
    """Of a prompt written out in any of the formats: what leads it, the prefix and the suffix."""
    for each in FORMATS:
        # SentencePiece writes the blank before a marker as a low line.
        first, second, third = (marker.replace("▁<", " <") for marker in each.markers)
        lead, _, rest = text.partition(first.lstrip() + each.lead)
        prefix, _, suffix = rest.partition(second)
        if suffix.endswith(third):
            return lead, prefix, suffix.removesuffix(third)
    return None


def repository_header(prompter: Prompter) -> list[int]:
    """What opens a text of several files, for a model that was trained on such texts."""
    marker = _first_marker(prompter, _REPOSITORY_MARKERS)
    if marker and _first_marker(prompter, _FILE_MARKERS):
        return marker + prompter.encode_text("project\n")
    return []


def file_header(prompter: Prompter, name: str) -> list[int]:
    """What opens each file there. A model with no marker for it gets the name in a comment."""
    name = " ".join(name.split()) or "untitled"
    if marker := _first_marker(prompter, _FILE_MARKERS):
        return marker + prompter.encode_text(f"{name}\n")
    return prompter.encode_text(f"\n# {name}\n")


def _first_marker(prompter: Prompter, names: tuple[str, ...]) -> list[int]:
    return [token for token in map(prompter.marker, names) if token is not None][:1]
