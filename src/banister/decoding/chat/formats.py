"""How each family of models marks its reasoning and its tool calls.

In these strings the name of a special token stands for that token, and NAME for a tool's name.
"""

from collections.abc import Callable
from dataclasses import dataclass

from banister.decoding.chat.arguments import GEMMA_QUOTE, read_gemma, read_xml
from banister.grammar.grammar import Grammar


@dataclass(frozen=True)
class Thinking:
    start: str
    end: str
    resume: str = ""
    """What follows `end`."""
    answers: tuple[str, ...] = ()
    """The headers of an answer, where every part of a turn has a header."""
    preamble: str = ""
    """The header of text that comes before a call, and ends as reasoning does."""
    key: str = "reasoning_content"
    """Where the template looks for the reasoning of an earlier turn."""


@dataclass(frozen=True)
class Notation:
    """Arguments that are not JSON."""

    read: Callable[[str, Grammar], str | None]
    end: str
    tokens: tuple[str, ...] = ()
    """The special tokens that occur in it."""


@dataclass(frozen=True)
class Calls:
    heads: tuple[str, ...]
    """What stands before the arguments of a turn's first call. The template writes one of these."""
    markers: tuple[str, ...] = ()
    """The starts of heads, blanks aside, that tell a call from text."""
    tail: str = ""
    """What follows the arguments."""
    parallel: bool = True
    """Whether another head may follow the tail."""
    next_item: str = ""
    """Where the calls are one JSON list, the head of each but the first."""
    notation: Notation | None = None
    short_ids: bool = False
    """The template takes only ids of nine letters and digits."""
    text_defaults: bool = False
    """The template fails on a choice whose default is no text."""


THINK = Thinking("<think>", "</think>")
THINKING = (
    # gpt-oss
    Thinking(
        "<|channel|>analysis<|message|>",
        "<|end|>",
        resume="<|start|>assistant",
        answers=("<|channel|>final<|message|>", "<|channel|>final <|constrain|>json<|message|>"),
        preamble="<|channel|>commentary<|message|>",
        key="thinking",
    ),
    # Gemma 4 and DiffusionGemma
    Thinking("<|channel>thought\n", "<channel|>"),
    # Mistral
    Thinking("[THINK]", "[/THINK]"),
    # Qwen, DeepSeek, GLM and others
    THINK,
)

_NAMED = '{"name": "NAME", "arguments":'
# For a model whose template has none of the formats below.
# A model that was not trained on it gets the tag right, and then goes on in its own way.
FALLBACK = Calls((f"<tool_call>[{_NAMED}",), ("<tool_call>",), next_item=_NAMED)
NO_CALLS = "<tool_call>[]"
CALLS = (
    # Hermes, Qwen 2.5 and Qwen 3
    Calls((f"<tool_call>\n{_NAMED}",), ("<tool_call>",), tail="}\n</tool_call>"),
    # Qwen 3.5, Qwen3-Coder and Nemotron 3
    Calls(
        ("<tool_call>\n<function=NAME>\n",),
        ("<tool_call>",),
        tail="\n</tool_call>",
        notation=Notation(read_xml, "</function>"),
    ),
    # Llama 3
    Calls(
        tuple(
            f'{tag}{{{kind}"name": "NAME", "parameters":'
            for tag in ("", "<|python_tag|>")
            for kind in ("", '"type": "function", ')
        ),
        (
            "<|python_tag|>",
            '{"name": "NAME"',
            '{"name":"NAME"',
            '{"type": "function", "name": "NAME"',
        ),
        parallel=False,
    ),
    # Mistral 7B, Mistral Nemo, and Mistral's later models
    *(
        Calls(
            (f"[TOOL_CALLS]{blank}[{_NAMED}",),
            ("[TOOL_CALLS]",),
            next_item=_NAMED,
            short_ids=True,
        )
        for blank in (" ", "")
    ),
    Calls(("[TOOL_CALLS]NAME[ARGS]",), ("[TOOL_CALLS]",), short_ids=True),
    # gpt-oss
    Calls(
        tuple(
            f"{recipient}{kind}<|message|>"
            for recipient in (
                "<|channel|>commentary to=functions.NAME",
                " to=functions.NAME<|channel|>commentary",
            )
            for kind in (" <|constrain|>json", "<|constrain|>json", " json", "")
        ),
        parallel=False,
        text_defaults=True,
    ),
    # Gemma 4 and DiffusionGemma
    Calls(
        ("<|tool_call>call:NAME{",),
        ("<|tool_call>",),
        notation=Notation(read_gemma, "<tool_call|>", (GEMMA_QUOTE,)),
    ),
)
