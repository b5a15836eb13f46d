"""Filling holes, for the routes that take a suffix or fragments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeGuard

from banister.app.server.service.calls import Call
from banister.decoding.options import BadArgument
from banister.decoding.prompts import Prompt
from banister.decoding.result import Event, Settled
from banister.engine.regex import Literal
from banister.engine.rules import Chain, Rules
from banister.errors import Unsatisfiable
from banister.grammar.grammar import Grammar


def is_answer(event: Event) -> TypeGuard[Settled]:
    """A token's log-probability may come before its text, which a stop string holds back."""
    return isinstance(event, Settled) and bool(event.text or event.logprobs) and not event.reasoning


def fill(
    call: Call[Any],
    fragments: Sequence[str],
    grammar: Grammar | None,
    instruction: Prompt = "",
    **own: Any,
) -> Iterator[Event]:
    if grammar is not None and call.body.scope == "fill":
        if len(fragments) != 2:
            raise BadArgument('the scope "fill" goes with one hole only')
        grammar = _Framed(grammar.for_writing(**call.body.layout()), *fragments).whole()
    try:
        yield from call.decode(instruction, grammar, fragments=fragments, **own)
    except Unsatisfiable as error:
        if call.body.scope == "fill":
            raise
        raise Unsatisfiable(
            f'{error}\nThe constraint covers the given text too, unless you send "scope": "fill".'
        ) from None


@dataclass(frozen=True)
class _Framed:
    """The texts of `inner`, between two given texts."""

    inner: Grammar
    before: str
    after: str

    def whole(self) -> Grammar:
        rules = self.inner.rules
        start = Chain([Literal(self.before.encode()), rules.start, Literal(self.after.encode())])
        return Grammar(Rules(start, rules.bodies, self._objection))

    def _objection(self, text: str) -> str | None:
        # In the frame, a lookahead would read on into the given text, so the fill is judged alone.
        return self.inner.explain(text[len(self.before) : len(text) - len(self.after)])
