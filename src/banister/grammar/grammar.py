"""`Grammar`: a language, from any notation, and every question that can be asked of it."""

import operator
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from banister.engine.canvas.board import Slot
from banister.engine.canvas.canvas import Canvas
from banister.engine.infill.holes import checked_fillings, fill_holes
from banister.engine.infiller import Infiller
from banister.engine.matcher import Matcher
from banister.engine.parser import parser_for
from banister.engine.rules import Rules
from banister.engine.vocabulary import Vocabulary
from banister.grammar.composition.assembly import assemble, undefined_rules
from banister.grammar.composition.binding import bind, references, substituted
from banister.grammar.diagnosis import diagnose, state_after
from banister.grammar.lazy import lazy
from banister.grammar.schema.options import FOR_READING, FOR_WRITING, Blanks, Layout

if TYPE_CHECKING:
    from banister.grammar.schema.compiler import SchemaCompiler

# Each front end is imported when it is used, which keeps `import banister` quick.


@dataclass(frozen=True, eq=False)
class Grammar:
    """A set of valid texts. Immutable, picklable and safe to share between threads."""

    rules: Rules = field(repr=False)
    schema: dict[str, Any] | bool | None = None
    language: str | None = None
    _read_value: Callable[[str], Any] | None = field(default=None, repr=False)
    # For a schema: its compiler, the options that were given, and the grammars made from it so far.
    _compiler: "SchemaCompiler | None" = field(default=None, repr=False)
    _layout: Layout = field(default=Layout(), repr=False)
    _variants: dict[Hashable, "Grammar"] = field(default_factory=dict, repr=False)
    # For one that holds other grammars: its outline, and the grammar for each that this calls.
    _outline: Rules | None = field(default=None, repr=False)
    _inner: dict[Hashable, "Grammar"] = field(default_factory=dict, repr=False)
    # For one that is bound to a vocabulary: the grammar that it was made from.
    _unbound: "Grammar | None" = field(default=None, repr=False)
    choices: tuple[str, ...] = field(default=(), repr=False)
    """The options, if it was made by `from_choices`."""

    def __post_init__(self) -> None:
        if not isinstance(self.rules, Rules):
            raise TypeError(
                "make a Grammar with from_json_schema, from_regex or another from_ method"
            )

    @classmethod
    def from_json_schema(
        cls,
        schema: Any,
        *,
        formats: bool = True,
        ordered: bool | None = None,
        extra_keys: bool | None = None,
        max_blanks: Blanks | None = "natural",
    ) -> "Grammar":
        """JSON that meets a schema: a dict or bool, JSON text, a type, or a function's signature.

        `ordered` holds keys to their declared order, and `extra_keys=False` to the declared ones.
        Left out, both follow the specification here, and are narrower in `for_writing`.
        `max_blanks` bounds each run of blanks between tokens; None or "any" lifts the bound.
        """
        from banister.grammar.schema.compiler import SchemaCompiler
        from banister.grammar.schema.loading import load, parse_json

        layout = Layout(ordered, extra_keys, "any" if max_blanks is None else max_blanks)
        compiler = SchemaCompiler(schema, formats)
        rules = compiler.rules(layout.over(FOR_READING), for_decoders=False)
        for warning in compiler.document.warnings:
            warnings.warn(warning, stacklevel=2)
        # From text the compiler has read exact decimals, which are not what a user expects to see.
        plain = load(schema)[0] if isinstance(schema, str | bytes) else compiler.schema
        return cls(rules, plain, None, compiler.parser or parse_json, compiler, layout)

    @classmethod
    def from_regex(cls, pattern: str) -> "Grammar":
        """The texts that a Python regular expression matches in full."""
        from banister.grammar.pattern import regex_rules

        return cls(regex_rules(pattern))

    @classmethod
    def from_choices(cls, options: Iterable[str]) -> "Grammar":
        from banister.grammar.choices import choice_rules, texts_of

        choices = tuple(dict.fromkeys(texts_of(options, "option")))
        return cls(choice_rules(choices), choices=choices)

    @classmethod
    def from_names(cls, names: Iterable[str]) -> "Grammar":
        """Exactly one of these dotted names."""
        from banister.grammar.choices import name_rules

        return cls(name_rules(names))

    @classmethod
    def from_passage(cls, document: str) -> "Grammar":
        """Any verbatim passage of the document."""
        from banister.grammar.passage import passage_rules

        return cls(passage_rules(document))

    @classmethod
    def from_gbnf(cls, text: str, undefined: Literal["error", "empty"] = "error") -> "Grammar":
        """A grammar as llama.cpp reads it. A rule never defined is an error, or derives nothing."""
        from banister.grammar.gbnf import gbnf_rules

        return cls._from_outline(gbnf_rules(text, undefined=undefined))

    @classmethod
    def from_lark(cls, text: str) -> "Grammar":
        """A grammar in Lark's notation, or in llguidance's dialect of it."""
        from banister.grammar.lark_grammar import lark_rules

        return cls._from_outline(lark_rules(text, cls.from_json_schema))

    @classmethod
    def from_structural_tag(cls, tag: Any) -> "Grammar":
        """Free text with constrained parts inside it, as vLLM takes it: a dict or JSON text."""
        from banister.grammar.structural_tags import structural_tag_rules

        return cls._from_outline(structural_tag_rules(tag, cls))

    @classmethod
    def _from_outline(cls, outline: Rules) -> "Grammar":
        if not (called := undefined_rules(outline)):
            return cls(outline)
        inner: dict[Hashable, Grammar] = {g: g for g in called if isinstance(g, Grammar)}
        return cls._assembled(outline, inner)

    @classmethod
    def _assembled(cls, outline: Rules, inner: dict[Hashable, "Grammar"]) -> "Grammar":
        rules = assemble(outline, {name: each.inner_rules for name, each in inner.items()})
        return cls(rules, _outline=outline, _inner=inner)

    @classmethod
    def builtin(cls, name: str) -> "Grammar":
        """One of "json", "cpp", "python", "rust", "smiles", "sql" and "typescript"."""
        if name == "json":
            from banister.grammar.schema.compiler import json_rules
            from banister.grammar.schema.loading import parse_json

            return cls(json_rules(), language=name, _read_value=parse_json)
        from banister.grammar.languages import load_language

        return cls(load_language(name), language=name)

    def for_writing(
        self,
        *,
        ordered: bool | None = None,
        extra_keys: bool | None = None,
        max_blanks: Blanks | None = None,
    ) -> "Grammar":
        """The grammar that a decoder follows: for a schema, declared keys only and no validators.

        An option that is None here is taken from `from_json_schema`, or else is the default.
        """
        if self._inner:
            asked: dict[str, Any] = vars(Layout(ordered, extra_keys, max_blanks))
            return self._with_inner(lambda inner: inner.for_writing(**asked))
        return self._variant(
            Layout(ordered, extra_keys, max_blanks).over(self._layout).over(FOR_WRITING)
        )

    def without_validators(self) -> "Grammar":
        """This grammar, less what only the user's own code can refuse."""
        if self._inner:
            return self._with_inner(Grammar.without_validators)
        return self._variant(self._layout.over(FOR_READING)) if self.has_validators else self

    def _variant(self, layout: Layout) -> "Grammar":
        if self._compiler is None:
            return self
        if layout not in self._variants:
            rules = self._compiler.rules(layout, for_decoders=True)
            self._variants.setdefault(layout, replace(self, rules=rules, _layout=layout))
        return self._variants[layout]

    def _with_inner(self, change: Callable[["Grammar"], "Grammar"]) -> "Grammar":
        assert self._outline is not None
        inner = {name: change(each) for name, each in self._inner.items()}
        if inner == self._inner:
            return self
        if (key := tuple(inner.values())) not in self._variants:
            self._variants.setdefault(key, self._assembled(self._outline, inner))
        return self._variants[key]

    @lazy
    def inner_rules(self) -> Rules:
        """The rules for use within another grammar, where JSON has no blanks around it."""
        if self._compiler is None and self.language != "json":
            return self.rules
        from banister.grammar.schema.compiler import bare_value

        return bare_value(self.rules)

    def bound_to(self, vocabulary: Vocabulary) -> "Grammar":
        """This grammar, for texts in which a token shows the name that it has in `vocabulary`."""
        if not self._names_tokens:
            return self
        source = self._unbound or self
        return replace(source, rules=bind(source.rules, vocabulary).shown, _unbound=source)

    def vocabulary_for(self, vocabulary: Vocabulary) -> Vocabulary:
        """The variant of `vocabulary` in which the tokens that this grammar names are reserved."""
        return self.for_tokens(vocabulary)[1]

    @lazy
    def _names_tokens(self) -> bool:
        return self._outline is not None and bool(references(self.rules))

    def for_tokens(self, vocabulary: Vocabulary) -> tuple[Rules, Vocabulary]:
        """The rules that read this vocabulary's tokens, and the variant of it that they read."""
        if not isinstance(vocabulary, Vocabulary):
            raise TypeError(
                f"expected a Vocabulary, not {type(vocabulary).__name__}; "
                "Vocabulary.from_tokenizer makes one from a tokenizer"
            )
        if not self._names_tokens:
            return self.rules, vocabulary
        binding = bind((self._unbound or self).rules, vocabulary)
        return binding.rules, binding.vocabulary

    @property
    def has_validators(self) -> bool:
        """Whether making a text's value may run code of the user's, as a class's validators do."""
        if self._inner:
            return any(each.has_validators for each in self._inner.values())
        return bool(self._compiler and self._compiler.parser and self._compiler.parser.has_code)

    def validation_error(self, text: str) -> str | None:
        """Runs the validators on a finished text, and says what they have against it.

        One refuses with ValueError or AssertionError. Any other exception comes out of this call.
        """
        if self._inner:
            return self._inner_validators(text) if self._inner_validators else None
        parser = self._compiler and self._compiler.parser
        return parser.objection(text) if parser and parser.has_code else None

    @lazy
    def _inner_validators(self) -> Callable[[str], str | None] | None:
        assert self._outline is not None
        meanings = {each: self.rules.bodies[each] for each in references(self.rules)}
        parts = {
            name: replace(
                each.inner_rules, check=each.validation_error if each.has_validators else None
            )
            for name, each in self._inner.items()
        }
        return substituted(assemble(self._outline, parts), meanings).check

    def value_of(self, text: str) -> Any:
        """A valid text as parsed JSON or a Pydantic object; None if the grammar is not JSON."""
        return self._read_value(text) if self._read_value else None

    def accepts(self, text: str | bytes) -> bool:
        [data] = _encoded([text])
        parser = parser_for(self.rules)
        return parser.is_accepting(parser.read(parser.start, data)) and not parser.objection(data)

    def completable(self, fragments: Sequence[str | bytes]) -> bool:
        """Whether some text in a hole between each two neighbouring fragments makes all valid."""
        head, *rest = _encoded(fragments)
        if not rest:
            return self.accepts(head)
        parser = parser_for(self.rules)
        return fill_holes(parser, state_after(parser, head), rest) is not None

    def complete(self, fragments: Sequence[str], seed: int | None = None) -> list[str] | None:
        """One short filling per hole, or a random one with `seed`; None if there is none."""
        head, *rest = _encoded(fragments)
        parser = parser_for(self.rules)
        seed = None if seed is None else operator.index(seed)
        fillings = checked_fillings(parser, head, state_after(parser, head), rest, seed)
        return next(([fill.decode() for fill in fills] for fills in fillings), None)

    def explain(self, fragments: str | bytes | Sequence[str]) -> str | None:
        """Why a text is invalid, or its holes cannot be filled; None if nothing is wrong."""
        pieces = _encoded([fragments] if isinstance(fragments, str | bytes) else fragments)
        return diagnose(parser_for(self.rules), pieces, is_code=self.language is not None)

    def matcher(self, vocabulary: Vocabulary) -> Matcher:
        rules, vocabulary = self.for_tokens(vocabulary)
        return Matcher(parser_for(rules), vocabulary)

    def infiller(
        self, vocabulary: Vocabulary, fragments: Sequence[str], max_tokens: int | None = None
    ) -> Infiller:
        """Fills the holes between `fragments` in order, each with at most `max_tokens`."""
        if max_tokens is not None and operator.index(max_tokens) < 0:
            raise ValueError(f"max_tokens must be 0 or more, not {max_tokens}")
        rules, vocabulary = self.for_tokens(vocabulary)
        return Infiller(parser_for(rules), vocabulary, _encoded(fragments), max_tokens)

    def canvas(
        self,
        vocabulary: Vocabulary,
        slots: Iterable[Slot],
        prefix: str | bytes = b"",
        suffix: str | bytes = b"",
        optional: bool = False,
    ) -> Canvas:
        head, tail = _encoded([prefix, suffix])
        rules, vocabulary = self.for_tokens(vocabulary)
        return Canvas(parser_for(rules), vocabulary, list(slots), head, tail, optional)


def _encoded(given: Iterable[str | bytes]) -> list[bytes]:
    fragments = list(given)
    if isinstance(given, str) or not all(isinstance(text, str | bytes) for text in fragments):
        raise TypeError("expected a text, or for holes a list of texts")
    if not fragments:
        raise ValueError("there must be at least one fragment")
    # A lone surrogate becomes bytes that no grammar accepts.
    return [
        text.encode(errors="surrogatepass") if isinstance(text, str) else text for text in fragments
    ]
