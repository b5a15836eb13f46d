"""From an editor's request to the events of its fills."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from banister.app.server.routes.fills import fill
from banister.app.server.service.calls import Call
from banister.compiling.sources import Source
from banister.decoding.causal.decoder import CausalOptions
from banister.decoding.causal.infill.editing import Editing
from banister.decoding.prompts import Prompt
from banister.decoding.result import Done, Event
from banister.grammar.grammar import Grammar

# llama-server's default.
_TEMPERATURE = 0.8


async def suggest(
    call: Call[Any], fragments: Sequence[str], prompt: Prompt = ""
) -> Iterator[Event]:
    """The fills at a cursor between two fragments, for the request's thread to make."""
    body, editing = call.body, call.body.editing()
    if not issubclass(call.service.model.options_type, CausalOptions):
        return fill(call, fragments, await call.grammar(), with_excerpts(editing, prompt))
    source = body.source()
    if source is None and body.scope == "text":
        language = editing.language("".join(fragments))
        source = Source("language", language) if language else None
    grammar = await call.compile(source) if source else None
    events = _draws(call, fragments, grammar, prompt, editing)
    if grammar and grammar.language and body.scope == "text":
        return _checked(call, grammar, events)
    return events


def with_excerpts(editing: Editing, instruction: Prompt) -> Prompt:
    """Where there is no cursor, or no cache to keep, the excerpts are part of the instruction."""
    if not isinstance(instruction, str):
        return instruction
    excerpts = [f"{name}\n{text}".lstrip("\n") for name, text in editing.excerpts]
    return "\n\n".join(filter(None, [*excerpts, instruction]))


def _draws(
    call: Call[Any],
    fragments: Sequence[str],
    grammar: Grammar | None,
    prompt: Prompt,
    editing: Editing,
) -> Iterator[Event]:
    """Unless a temperature is given, the likeliest fill comes first, and then drawn ones."""
    own: dict[str, Any] = {}
    if call.body.n > 1 and call.body.temperature is None:
        started = time.monotonic()
        for event in fill(call, fragments, grammar, prompt, editing=editing, n=1, temperature=0):
            if isinstance(event, Done) and editing.soft_timeout:
                spent = time.monotonic() - started - event.result.prompt_seconds
                editing = replace(editing, soft_timeout=max(0, editing.soft_timeout - spent))
            yield event
        own = {"n": call.body.n - 1, "temperature": _TEMPERATURE}
    yield from fill(call, fragments, grammar, prompt, editing=editing, **own)


def _checked(call: Call[Any], grammar: Grammar, events: Iterator[Event]) -> Iterator[Event]:
    warning = f"the given text is cut or broken, so the whole is not valid {grammar.language}"
    for event in events:
        if isinstance(event, Done) and not grammar.accepts(event.result.text):
            call.warnings.add(warning)
        yield event
