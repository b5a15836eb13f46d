"""`Grammar`: a language, from any notation, and every question that can be asked of it."""

import operator
import warnings
from collections.abc import Callable, Iterable, Sequence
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
from banister.grammar.diagnosis import diagnose, state_after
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
    _variants: dict[Layout, "Grammar"] = field(default_factory=dict, repr=False)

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
        from banister.grammar.choices import choice_rules

        return cls(choice_rules(options))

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

        return cls(gbnf_rules(text, undefined=undefined))

    @classmethod
    def from_lark(cls, text: str) -> "Grammar":
        """A grammar in Lark's notation, or in llguidance's dialect of it."""
        from banister.grammar.lark_grammar import lark_rules

        return cls(lark_rules(text))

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
        return self._variant(
            Layout(ordered, extra_keys, max_blanks).over(self._layout).over(FOR_WRITING)
        )

    def without_validators(self) -> "Grammar":
        """This grammar, less what only the user's own code can refuse."""
        return self._variant(self._layout.over(FOR_READING)) if self.has_validators else self

    def _variant(self, layout: Layout) -> "Grammar":
        if self._compiler is None:
            return self
        if layout not in self._variants:
            rules = self._compiler.rules(layout, for_decoders=True)
            self._variants.setdefault(layout, replace(self, rules=rules, _layout=layout))
        return self._variants[layout]

    @property
    def has_validators(self) -> bool:
        """Whether making a text's value may run code of the user's, as a class's validators do."""
        return bool(self._compiler and self._compiler.parser and self._compiler.parser.has_code)

    def validation_error(self, text: str) -> str | None:
        """Runs the validators on a finished text, and says what they have against it.

        One refuses with ValueError or AssertionError. Any other exception comes out of this call.
        """
        parser = self._compiler and self._compiler.parser
        return parser.objection(text) if parser and parser.has_code else None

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
        return diagnose(parser_for(self.rules), pieces)

    def matcher(self, vocabulary: Vocabulary) -> Matcher:
        return Matcher(parser_for(self.rules), _checked(vocabulary))

    def infiller(
        self, vocabulary: Vocabulary, fragments: Sequence[str], max_tokens: int | None = None
    ) -> Infiller:
        """Fills the holes between `fragments` in order, each with at most `max_tokens`."""
        if max_tokens is not None and operator.index(max_tokens) < 0:
            raise ValueError(f"max_tokens must be 0 or more, not {max_tokens}")
        return Infiller(
            parser_for(self.rules), _checked(vocabulary), _encoded(fragments), max_tokens
        )

    def canvas(
        self,
        vocabulary: Vocabulary,
        slots: Iterable[Slot],
        prefix: str | bytes = b"",
        suffix: str | bytes = b"",
        optional: bool = False,
    ) -> Canvas:
        head, tail = _encoded([prefix, suffix])
        parser = parser_for(self.rules)
        return Canvas(parser, _checked(vocabulary), list(slots), head, tail, optional)


def _checked(vocabulary: Vocabulary) -> Vocabulary:
    if not isinstance(vocabulary, Vocabulary):
        raise TypeError(
            f"expected a Vocabulary, not {type(vocabulary).__name__}; "
            "Vocabulary.from_tokenizer makes one from a tokenizer"
        )
    return vocabulary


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
