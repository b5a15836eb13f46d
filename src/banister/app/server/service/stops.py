"""Stop strings, for answers that have no constraint."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from banister.decoding.model import Model
from banister.decoding.result import Done, Event, Result, Settled


def cut_at_stops(
    events: Iterator[Event], stops: Sequence[str], draws: int, model: Model, prompt_tokens: int
) -> Iterator[Event]:
    """The settled text of each draw up to its first stop string, and its `Done`."""
    sent = held = reasoning = ""
    stopped = False
    for event in events:
        if isinstance(event, Done):
            if not stopped:
                yield from (Settled(held), event)
            sent, held, reasoning, stopped, draws = "", "", "", False, draws - 1
        elif isinstance(event, Settled) and event.reasoning:
            reasoning += event.text
            yield event
        elif isinstance(event, Settled) and not stopped:
            held += event.text
            found = [held.find(stop) for stop in stops if stop in held]
            safe = min(found) if found else _first_possible_stop(held, stops)
            yield replace(event, text=held[:safe])
            sent, held = sent + held[:safe], held[safe:]
            if stopped := bool(found):
                result = Result(
                    text=sent,
                    fills=[sent],
                    tokens=model.prompter.encode_text(sent),
                    reasoning=reasoning,
                    prompt_tokens=prompt_tokens,
                )
                yield Done(result)
                if draws == 1:
                    return


def _first_possible_stop(text: str, stops: Sequence[str]) -> int:
    starts = range(max(0, len(text) - max(map(len, stops))), len(text))
    return next((at for at in starts if any(s.startswith(text[at:]) for s in stops)), len(text))
