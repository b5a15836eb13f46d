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
from banister.errors import GrammarError
from banister.grammar import limits
from banister.grammar.composition.assembly import Inner
from banister.grammar.composition.parts import Markup, OneOf, Part, Repeated, Series, Text, Token
from banister.grammar.composition.tokens import AnyTokens, listed

_LONGEST_TRIGGER = 1000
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


def structural_tag_part(source: Any, notations: Notations) -> Part:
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
        return tag.part(notations, ((), ()))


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


class _Node(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    def part(self, notations: Notations, ends: _Ends) -> Part:
        raise NotImplementedError


class _Constant(_Node):
    type: Literal["const_string"]
    value: str

    def part(self, notations: Notations, ends: _Ends) -> Part:
        return Markup(self.value)


class _Schema(_Node):
    type: Literal["json_schema"]
    json_schema: Any
    style: Literal["json"] = "json"
    any_order: bool = False
    max_whitespace_cnt: NonNegativeInt | None = None
    excludes: list[str] = Field(default=[], max_length=0)

    def part(self, notations: Notations, ends: _Ends) -> Part:
        blanks = "natural" if self.max_whitespace_cnt is None else self.max_whitespace_cnt
        with _within("schema"):
            ordered = False if self.any_order else None
            return notations.from_json_schema(self.json_schema, ordered=ordered, max_blanks=blanks)


class _Pattern(_Node):
    type: Literal["regex"]
    pattern: str

    def part(self, notations: Notations, ends: _Ends) -> Part:
        with _within("regex"):
            return notations.from_regex(self.pattern)


class _Grammar(_Node):
    type: Literal["grammar"]
    grammar: str
    syntax: Literal["ebnf", "lark"] = "ebnf"

    def part(self, notations: Notations, ends: _Ends) -> Part:
        with _within("grammar"):
            read = notations.from_lark if self.syntax == "lark" else notations.from_gbnf
            return read(self.grammar)


class _AnyText(_Node):
    type: Literal["any_text"]
    excludes: list[_Filled] = []
    max_chars: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    max_tokens: None = None

    def part(self, notations: Notations, ends: _Ends) -> Part:
        return Text([*self.excludes, *ends[0]], most=self.max_chars)


class _OneToken(_Node):
    type: Literal["token"]
    token: _Token

    def part(self, notations: Notations, ends: _Ends) -> Part:
        return Token(self.token)


class _AnyTokens(_Node):
    type: Literal["any_tokens"]
    exclude_tokens: list[_Token] = []
    max_tokens: None = None

    def part(self, notations: Notations, ends: _Ends) -> Part:
        return AnyTokens(listed([*self.exclude_tokens, *ends[1]]))


class _Group(_Node):
    type: Literal["sequence", "or"]
    elements: list["_Format"] = Field(min_length=1)

    def part(self, notations: Notations, ends: _Ends) -> Part:
        parts = [each.part(notations, ends) for each in self.elements]
        return Series(*parts) if self.type == "sequence" else OneOf(*parts)


class _Signed(_Node):
    type: Literal["optional", "star", "plus"]
    content: "_Format"

    def part(self, notations: Notations, ends: _Ends) -> Part:
        most = 1 if self.type == "optional" else None
        return Repeated(self.content.part(notations, ends), int(self.type == "plus"), most)


class _Counted(_Node):
    type: Literal["repeat"]
    content: "_Format"
    min: int = Field(ge=0, lt=2**31)
    max: int = Field(ge=-1, lt=2**31)

    def part(self, notations: Notations, ends: _Ends) -> Part:
        if 0 <= self.max < self.min:
            raise GrammarError("in a structural tag's repeat, max is less than min")
        most = None if self.max < 0 else self.max
        return Repeated(self.content.part(notations, ends), self.min, most)


class _Tag(_Node):
    type: Literal["tag"] = "tag"
    begin: str | _OneToken
    content: "_Format"
    end: _End | Annotated[list[_End], Field(min_length=1)] | _OneToken

    def part(self, notations: Notations, ends: _Ends) -> Part:
        begin = Markup(self.begin) if isinstance(self.begin, str) else Token(self.begin.token)
        if isinstance(self.end, _OneToken):
            content = self.content.part(notations, ((), [self.end.token]))
            return Series(begin, content, Token(self.end.token))
        texts = [self.end] if isinstance(self.end, str) else self.end
        return Series(begin, self.content.part(notations, (texts, ())), OneOf(*map(Markup, texts)))


class _Tags(_Node):
    tags: list[_Tag] = Field(min_length=1)
    at_least_one: bool = False
    stop_after_first: bool = False

    def _in_text(self, free: Part, led: Sequence[tuple[Part, Part]]) -> Part:
        """`led` has each tag after the free text that may lead up to it."""
        if not self.at_least_one:
            return _dispatch(free, led, loops=not self.stop_after_first)
        first = OneOf(*(tag for _, tag in led))
        return first if self.stop_after_first else Series(first, _dispatch(free, led, loops=True))


class _Separated(_Tags):
    type: Literal["tags_with_separator"]
    separator: str

    def part(self, notations: Notations, ends: _Ends) -> Part:
        tag = OneOf(*(each.part(notations, ends) for each in self.tags))
        more = "" if self.stop_after_first else Repeated(Series(Markup(self.separator), tag))
        return Repeated(Series(tag, more), int(self.at_least_one), 1)


class _Triggered(_Tags):
    type: Literal["triggered_tags"]
    triggers: list[_Filled]
    excludes: list[_Filled] = []

    def part(self, notations: Notations, ends: _Ends) -> Part:
        barred, led = (*self.triggers, *self.excludes, *ends[0]), []
        for tag in self.tags:
            check_deadline()
            begin = tag.begin if isinstance(tag.begin, str) else ""
            if len(triggers := [each for each in self.triggers if begin.startswith(each)]) != 1:
                raise GrammarError(
                    f"in the structural tag, {len(triggers)} triggers fit the tag that begins with "
                    f"{tag.begin!r}; exactly one must"
                )
            led.append((Text(barred, before=triggers[0]), tag.part(notations, ends)))
        return self._in_text(Text(barred), led)


class _TokenTriggered(_Tags):
    type: Literal["token_triggered_tags"]
    trigger_tokens: list[_Token]
    exclude_tokens: list[_Token] = []

    def part(self, notations: Notations, ends: _Ends) -> Part:
        if any(isinstance(tag.begin, str) for tag in self.tags):
            raise GrammarError("each tag of token_triggered_tags must begin with a token")
        free = AnyTokens(listed([*self.trigger_tokens, *self.exclude_tokens, *ends[1]]))
        return self._in_text(free, [(free, tag.part(notations, ends)) for tag in self.tags])


class _Dispatch(_Node):
    type: Literal["dispatch"]
    rules: list[tuple[_Filled, "_Format"]]
    loop: bool = True
    excludes: list[_Filled] = []

    def part(self, notations: Notations, ends: _Ends) -> Part:
        barred = (*(trigger for trigger, _ in self.rules), *self.excludes)
        led = [
            (Text(barred, before=trigger), Series(Markup(trigger), content.part(notations, ends)))
            for trigger, content in self.rules
        ]
        return _dispatch(Text(barred), led, self.loop)


class _TokenDispatch(_Node):
    type: Literal["token_dispatch"]
    rules: list[tuple[_Token, "_Format"]]
    loop: bool = True
    exclude_tokens: list[_Token] = []

    def part(self, notations: Notations, ends: _Ends) -> Part:
        free = AnyTokens(listed([*(token for token, _ in self.rules), *self.exclude_tokens]))
        tags = [
            Series(Token(token), content.part(notations, ends)) for token, content in self.rules
        ]
        return _dispatch(free, [(free, tag) for tag in tags], self.loop)


def _dispatch(free: Part, led: Sequence[tuple[Part, Part]], loops: bool) -> Part:
    groups: dict[Part, list[Part]] = {}
    for lead, tag in led:
        groups.setdefault(lead, []).append(tag)
    tagged = OneOf(*(Series(lead, OneOf(*tags)) for lead, tags in groups.items()))
    return Series(Repeated(tagged), free) if loops else OneOf(tagged, free)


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

    def part(self, notations: Notations, ends: _Ends) -> Part:
        return self.format.part(notations, ends)


class _Structure(_Node):
    begin: str
    content: Any = Field(True, alias="schema")
    end: _End


class _Legacy(_Node):
    type: Literal["structural_tag"] = "structural_tag"
    structures: list[_Structure] = Field(min_length=1)
    triggers: list[_Filled]
    at_least_one: bool = False

    def part(self, notations: Notations, ends: _Ends) -> Part:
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
        ).part(notations, ends)
