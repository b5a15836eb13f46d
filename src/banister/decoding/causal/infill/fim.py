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
