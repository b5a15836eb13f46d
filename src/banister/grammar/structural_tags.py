"""Structural tags: XGrammar's JSON notation for free text with constrained parts inside it.

vLLM and SGLang take them in two forms: a tree of formats, and the older list of structures with
their triggers. XGrammar reads a special token as its name, so each string here is `Markup`.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, Literal, Protocol

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, StrictInt, ValidationError

from banister.deadlines import check_deadline
from banister.engine.rules import Body, Call, Chain, Choice, Loop, Rules
from banister.errors import GrammarError
from banister.grammar import limits
from banister.grammar.composition.assembly import Inner
from banister.grammar.composition.free_text import free_text
from banister.grammar.composition.tokens import AnyTokens, Markup, listed

_LONGEST_TRIGGER = 1000
# A parser tries every way to share a text out among free texts in a row.
_MOST_FREE_ROUNDS = 8
_Filled = Annotated[str, Field(min_length=1, max_length=_LONGEST_TRIGGER)]
_End = Annotated[str, Field(max_length=_LONGEST_TRIGGER)]
_Token = _Filled | Annotated[StrictInt, Field(ge=0)]
# What ends the innermost tag: its end strings, or its end token. Free text in it cannot hold them.
_Ends = tuple[Sequence[str], Sequence[int | str]]


class Notations(Protocol):
    """Compiles the grammars that a structural tag holds."""

    def from_json_schema(self, schema: Any, *, ordered: bool | None, max_blanks: Any) -> Inner: ...
    def from_regex(self, pattern: str) -> Inner: ...
    def from_gbnf(self, text: str) -> Inner: ...
    def from_lark(self, text: str) -> Inner: ...


def structural_tag_rules(source: Any, notations: Notations) -> Rules:
    """An outline, which calls the inner grammars and the references to tokens."""
    with limits.bounded_depth("the structural tag"):
        if isinstance(source, str | bytes):
            limits.enforce("MAX_GRAMMAR_LENGTH", len(source), "the structural tag is too long")
            try:
                source = json.loads(source)
            except ValueError as error:
                raise GrammarError(f"a structural tag must be JSON: {error}") from None
        if not isinstance(source, Mapping):
            raise GrammarError("a structural tag is an object with `format`, or with `structures`")
        try:
            tag = (_Legacy if "structures" in source else _Current).model_validate(source)
        except ValidationError as error:
            raise _complaint(error) from None
        # Not separable: an inner terminal that looks ahead now sees the outer text.
        return Rules(tag.body(notations, ((), ())), {}, separable=False)


def _complaint(error: ValidationError) -> GrammarError:
    fault = max(error.errors(), key=lambda each: len(each["loc"]))
    place = ".".join(map(str, fault["loc"]))
    if len(fault["loc"]) > 2 * limits.MAX_NESTING:
        return GrammarError("the structural tag is nested too deeply")
    if fault["type"] == "union_tag_invalid":
        problem = f"the format {fault['ctx']['tag']!r} is not supported"
    elif fault["type"] in ("extra_forbidden", "literal_error", "none_required", "too_long"):
        problem = f"{fault['loc'][-1]}={fault['input']!r:.60} is not supported"
    else:
        problem = fault["msg"]
    return GrammarError(f"in the structural tag, at {place}: {problem}")


@contextmanager
def _within(kind: str) -> Iterator[None]:
    try:
        yield
    except GrammarError as error:
        raise GrammarError(f"in a structural tag's {kind}: {error}", path=error.path) from None


_EMPTY = Chain(())


def _markup(text: str) -> Body:
    return Call(Markup(text)) if text else _EMPTY


def _token(token: int | str) -> Body:
    return Call(listed([token]))


def _any_tokens(*excluded: int | str) -> Body:
    return Call(AnyTokens(listed(excluded)))


def _chain(*parts: Body) -> Body:
    """Without empty strings, so that an end token before one is seen to be in last place."""
    return Chain([part for part in parts if part is not _EMPTY])


class _Node(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    def body(self, notations: Notations, ends: _Ends) -> Body:
        raise NotImplementedError


class _Constant(_Node):
    type: Literal["const_string"]
    value: str

    def body(self, notations: Notations, ends: _Ends) -> Body:
        return _markup(self.value)


class _Schema(_Node):
    type: Literal["json_schema"]
    json_schema: Any
    style: Literal["json"] = "json"
    any_order: bool = False
    max_whitespace_cnt: NonNegativeInt | None = None
    excludes: list[str] = Field(default=[], max_length=0)

    def body(self, notations: Notations, ends: _Ends) -> Body:
        blanks = "natural" if self.max_whitespace_cnt is None else self.max_whitespace_cnt
        with _within("schema"):
            ordered = False if self.any_order else None
            return Call(
                notations.from_json_schema(self.json_schema, ordered=ordered, max_blanks=blanks)
            )


class _Pattern(_Node):
    type: Literal["regex"]
    pattern: str

    def body(self, notations: Notations, ends: _Ends) -> Body:
        with _within("regex"):
            return Call(notations.from_regex(self.pattern))


class _Grammar(_Node):
    type: Literal["grammar"]
    grammar: str
    syntax: Literal["ebnf", "lark"] = "ebnf"

    def body(self, notations: Notations, ends: _Ends) -> Body:
        with _within("grammar"):
            read = notations.from_lark if self.syntax == "lark" else notations.from_gbnf
            return Call(read(self.grammar))


class _AnyText(_Node):
    type: Literal["any_text"]
    excludes: list[_Filled] = []
    max_chars: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    max_tokens: None = None

    def body(self, notations: Notations, ends: _Ends) -> Body:
        return free_text([*self.excludes, *ends[0]], most=self.max_chars)


class _OneToken(_Node):
    type: Literal["token"]
    token: _Token

    def body(self, notations: Notations, ends: _Ends) -> Body:
        return _token(self.token)


class _AnyTokens(_Node):
    type: Literal["any_tokens"]
    exclude_tokens: list[_Token] = []
    max_tokens: None = None

    def body(self, notations: Notations, ends: _Ends) -> Body:
        return _any_tokens(*self.exclude_tokens, *ends[1])


class _Group(_Node):
    type: Literal["sequence", "or"]
    elements: list["_Format"] = Field(min_length=1)

    def body(self, notations: Notations, ends: _Ends) -> Body:
        parts = [each.body(notations, ends) for each in self.elements]
        return _chain(*parts) if self.type == "sequence" else Choice(parts)


class _Signed(_Node):
    type: Literal["optional", "star", "plus"]
    content: "_Format"

    def body(self, notations: Notations, ends: _Ends) -> Body:
        most = 1 if self.type == "optional" else None
        return Loop(self.content.body(notations, ends), int(self.type == "plus"), most)


class _Counted(_Node):
    type: Literal["repeat"]
    content: "_Format"
    min: int = Field(ge=0, lt=2**31)
    max: int = Field(ge=-1, lt=2**31)

    def body(self, notations: Notations, ends: _Ends) -> Body:
        if 0 <= self.max < self.min:
            raise GrammarError("in a structural tag's repeat, max is less than min")
        least, most = self.min, None if self.max < 0 else self.max
        if isinstance(self.content, _AnyText | _AnyTokens):
            least = 0  # Any round may be empty.
            if self.max > _MOST_FREE_ROUNDS:
                raise GrammarError(
                    f"in a structural tag's repeat of {self.content.type}, max is at most "
                    f"{_MOST_FREE_ROUNDS}; leave out the repeat, or give -1 for no bound"
                )
        return Loop(self.content.body(notations, ends), least, most)


class _Tag(_Node):
    type: Literal["tag"] = "tag"
    begin: str | _OneToken
    content: "_Format"
    end: _End | Annotated[list[_End], Field(min_length=1)] | _OneToken

    def body(self, notations: Notations, ends: _Ends) -> Body:
        begin = _markup(self.begin) if isinstance(self.begin, str) else _token(self.begin.token)
        if isinstance(self.end, _OneToken):
            content = self.content.body(notations, ((), [self.end.token]))
            return _chain(begin, content, _token(self.end.token))
        texts = [self.end] if isinstance(self.end, str) else self.end
        end = Choice([*map(_markup, texts)])
        return _chain(begin, self.content.body(notations, (texts, ())), end)


class _Tags(_Node):
    tags: list[_Tag] = Field(min_length=1)
    at_least_one: bool = False
    stop_after_first: bool = False

    def _in_text(self, free: Body, led: Sequence[tuple[Body, Body]]) -> Body:
        """`led` has each tag after the free text that may lead up to it."""
        if not self.at_least_one:
            return _dispatch(free, led, loops=not self.stop_after_first)
        first = Choice([tag for _, tag in led])
        return first if self.stop_after_first else _chain(first, _dispatch(free, led, loops=True))


class _Separated(_Tags):
    type: Literal["tags_with_separator"]
    separator: str

    def body(self, notations: Notations, ends: _Ends) -> Body:
        tag = Choice([each.body(notations, ends) for each in self.tags])
        more = _EMPTY if self.stop_after_first else Loop(_chain(_markup(self.separator), tag))
        return Loop(_chain(tag, more), int(self.at_least_one), 1)


class _Triggered(_Tags):
    type: Literal["triggered_tags"]
    triggers: list[_Filled]
    excludes: list[_Filled] = []

    def body(self, notations: Notations, ends: _Ends) -> Body:
        barred, led = (*self.triggers, *self.excludes, *ends[0]), []
        for tag in self.tags:
            check_deadline()
            begin = tag.begin if isinstance(tag.begin, str) else ""
            if len(triggers := [each for each in self.triggers if begin.startswith(each)]) != 1:
                raise GrammarError(
                    f"in the structural tag, {len(triggers)} triggers fit the tag that begins with "
                    f"{tag.begin!r}; exactly one must"
                )
            led.append((free_text(barred, before=triggers[0]), tag.body(notations, ends)))
        return self._in_text(free_text(barred), led)


class _TokenTriggered(_Tags):
    type: Literal["token_triggered_tags"]
    trigger_tokens: list[_Token]
    exclude_tokens: list[_Token] = []

    def body(self, notations: Notations, ends: _Ends) -> Body:
        if any(isinstance(tag.begin, str) for tag in self.tags):
            raise GrammarError("each tag of token_triggered_tags must begin with a token")
        free = _any_tokens(*self.trigger_tokens, *self.exclude_tokens, *ends[1])
        return self._in_text(free, [(free, tag.body(notations, ends)) for tag in self.tags])


class _Dispatch(_Node):
    type: Literal["dispatch"]
    rules: list[tuple[_Filled, "_Format"]]
    loop: bool = True
    excludes: list[_Filled] = []

    def body(self, notations: Notations, ends: _Ends) -> Body:
        barred = (*(trigger for trigger, _ in self.rules), *self.excludes)
        led = [
            (free_text(barred, trigger), _chain(_markup(trigger), content.body(notations, ends)))
            for trigger, content in self.rules
        ]
        return _dispatch(free_text(barred), led, self.loop)


class _TokenDispatch(_Node):
    type: Literal["token_dispatch"]
    rules: list[tuple[_Token, "_Format"]]
    loop: bool = True
    exclude_tokens: list[_Token] = []

    def body(self, notations: Notations, ends: _Ends) -> Body:
        free = _any_tokens(*(token for token, _ in self.rules), *self.exclude_tokens)
        tags = [
            _chain(_token(token), content.body(notations, ends)) for token, content in self.rules
        ]
        return _dispatch(free, [(free, tag) for tag in tags], self.loop)


def _dispatch(free: Body, led: Sequence[tuple[Body, Body]], loops: bool) -> Body:
    groups: dict[Body, list[Body]] = {}
    for lead, tag in led:
        groups.setdefault(lead, []).append(tag)
    tagged = Choice([_chain(lead, Choice(tags)) for lead, tags in groups.items()])
    return _chain(Loop(tagged), free) if loops else Choice([tagged, free])


_Format = Annotated[
    _Constant
    | _Schema
    | _Pattern
    | _Grammar
    | _AnyText
    | _OneToken
    | _AnyTokens
    | _Group
    | _Signed
    | _Counted
    | _Tag
    | _Separated
    | _Triggered
    | _TokenTriggered
    | _Dispatch
    | _TokenDispatch,
    Field(discriminator="type"),
]


class _Current(_Node):
    type: Literal["structural_tag"] = "structural_tag"
    format: _Format

    def body(self, notations: Notations, ends: _Ends) -> Body:
        return self.format.body(notations, ends)


class _Structure(_Node):
    begin: str
    content: Any = Field(True, alias="schema")
    end: _End


class _Legacy(_Node):
    type: Literal["structural_tag"] = "structural_tag"
    structures: list[_Structure] = Field(min_length=1)
    triggers: list[_Filled]
    at_least_one: bool = False

    def body(self, notations: Notations, ends: _Ends) -> Body:
        tags = [
            _Tag(
                begin=each.begin,
                content=_Schema(type="json_schema", json_schema=each.content),
                end=each.end,
            )
            for each in self.structures
        ]
        return _Triggered(
            type="triggered_tags", tags=tags, triggers=self.triggers, at_least_one=self.at_least_one
        ).body(notations, ends)
