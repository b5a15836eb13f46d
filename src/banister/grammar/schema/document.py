"""Subschemas where they stand in a document: drafts, well-formedness and references."""

from collections.abc import Hashable, Mapping
from decimal import Decimal
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from banister.errors import GrammarError
from banister.grammar import limits
from banister.grammar.lazy import lazy
from banister.grammar.schema.drafts import (
    DIALECT_KEYWORD,
    IGNORED_KEYWORD,
    KEYWORDS,
    LATEST,
    TYPED_KEYWORDS,
    TYPES,
    draft_of,
    is_list,
    is_names,
)
from banister.grammar.schema.mistakes import Slip, Stops, format_slip, slips_in, suggestion
from banister.grammar.schema.scalars.formats import FORMATS, PYDANTIC_FORMATS, Format
from banister.grammar.schema.scalars.numerals import Number

if TYPE_CHECKING:
    from referencing import Specification

# `referencing` does not export the class.
Resolver = Any

_TYPED = ("pydantic", "python")


class Place:
    """A subschema. `keywords` holds those that constrain under its draft, each well-formed."""

    __slots__ = ("_resolver", "depth", "document", "draft", "keywords", "parent", "schema", "steps")

    def __init__(
        self, document: "Document", schema: Any, parent: "Place | None", steps: tuple[Any, ...]
    ) -> None:
        self.document, self.schema, self.parent, self.steps = document, schema, parent, steps
        self.depth: int = parent.depth + 1 if parent else 0
        self.draft: int = parent.draft if parent else document.draft
        self._resolver: Resolver | None = None
        self.keywords: dict[str, Any] = {}
        document.places += 1
        if self.depth > limits.MAX_SCHEMA_DEPTH or document.places > limits.MAX_SUBSCHEMAS:
            limits.enforce("MAX_SCHEMA_DEPTH", self.depth, "the schema is nested too deeply")
            limits.enforce("MAX_SUBSCHEMAS", document.places, "the schema has too many subschemas")
        if isinstance(schema, dict):
            self._read_keywords(schema)
        elif not isinstance(schema, bool):
            raise self.error(f"expected a schema, found {schema!r:.60}")

    def _read_keywords(self, schema: Mapping[str, Any]) -> None:
        if "$schema" in schema:
            self.draft = draft_of(schema)
        known = TYPED_KEYWORDS if self.document.is_typed else KEYWORDS[self.draft]
        if self.document.is_typed:
            ignored, declared = schema.get(IGNORED_KEYWORD), schema.get("properties")
            if is_names(ignored) and isinstance(declared, dict):
                properties = declared | dict.fromkeys(schema[IGNORED_KEYWORD], True)
                self.schema = schema = {**schema, "properties": properties}
        elif not schema.keys() <= known.keys():
            schema = self._mended(schema)
        if self.draft <= 7 and "$ref" in schema:
            for keyword in schema.keys() & known.keys() - {"$ref"}:
                problem = f"draft {self.draft} ignores what stands beside a $ref; use allOf"
                self.report(Slip(keyword, problem, Stops.NOTHING))
            schema = {"$ref": schema["$ref"]}
        for keyword, value in schema.items():
            if keyword in known:
                expected, is_right = known[keyword]
                if not is_right(value):
                    hint = suggestion(value, TYPES) if keyword == "type" else ""
                    raise self.error(f"expected {expected}, found {value!r:.60}{hint}", keyword)
                self.keywords[keyword] = value
        name = self.keywords.get("format")
        if name and name not in FORMATS and not self.document.is_typed:
            self.report(format_slip(name))

    def _mended(self, schema: Mapping[str, Any]) -> Mapping[str, Any]:
        """`schema` with what its other keys plainly mean, unless a draft says to ignore them."""
        names_draft = self.document.names_draft
        for slip in slips_in(schema, is_root=self.steps == ("#",)):
            self.report(slip)
            if slip.remedy and not names_draft:
                self.schema = schema = {**schema, **slip.remedy}
        for keyword in schema.keys() & KEYWORDS[LATEST].keys() - KEYWORDS[self.draft].keys():
            problem = (
                f"draft {self.draft} has no such keyword, so it is ignored; name a later draft"
            )
            self.report(Slip(keyword, problem, Stops.NOTHING))
        if schema.get("nullable") is True and names_draft:
            problem = 'no draft has this keyword, so it is ignored; add "null" to the type'
            self.report(Slip("nullable", problem))
        elif schema.get("nullable") is True:
            self.keywords["nullable"] = True
        return schema

    def report(self, slip: Slip | None) -> None:
        if slip:
            error = self.error(slip.problem, *filter(None, [slip.key]))
            stops = Stops.NOTHING if self.document.names_draft else slip.stops
            if stops is Stops.EVERYTHING:
                raise error
            self.document.warnings[str(error)] = None
            if stops is Stops.WRITING:
                self.document.bar_to_writing = self.document.bar_to_writing or error

    @property
    def format(self) -> Format | None:
        known = PYDANTIC_FORMATS if self.document.is_typed else FORMATS
        return known.get(self.keywords.get("format", ""))

    @property
    def dialect(self) -> str:
        """How its pattern is read."""
        if not self.document.is_typed:
            return "ecma"
        return "python" if self.schema.get(DIALECT_KEYWORD) == "python" else "rust"

    def path(self, *steps: Any) -> str:
        own = self.parent.path(*self.steps) if self.parent else str(self.steps[0])
        return own + "".join(f"/{str(s).replace('~', '~0').replace('/', '~1')}" for s in steps)

    def error(self, problem: str, *steps: Any) -> GrammarError:
        path = self.path(*steps)
        return GrammarError(f"schema at {path}: {problem}", path=path)

    def child(self, *steps: Any) -> "Place":
        schema = self.schema
        for step in steps:
            schema = schema[step]
        return Place(self.document, schema, self, steps)

    def number(self, value: int | float | Decimal, keyword: str) -> Number:
        """`value` as the decimal that it was written as."""
        if isinstance(value, int) and abs(value) < 10**18:
            return int(value)
        exact = Decimal(repr(float(value))) if isinstance(value, float) else Decimal(value)
        if not exact.is_finite():
            raise self.error(f"expected a finite number, found {value}", keyword)
        size = max(abs(exact.adjusted()), len(exact.as_tuple().digits))
        limits.enforce("MAX_NUMBER_DIGITS", size, f"{self.path(keyword)} has too many digits")
        return exact

    def bound(self, keyword: str, exclusive: str) -> list[tuple[Number, bool]]:
        """The bounds on one side, with whether each is inclusive. Draft 4 says that with a flag."""
        flag = self.keywords.get(exclusive, False)
        found = [] if isinstance(flag, bool) else [(self.number(flag, exclusive), False)]
        if keyword in self.keywords:
            found.append((self.number(self.keywords[keyword], keyword), flag is not True))
        return found

    def item_keywords(self) -> tuple[str, str]:
        """The keywords for an array's first items and for the rest."""
        if not is_list(self.keywords.get("items")):
            return "prefixItems", "items"
        if "prefixItems" in self.keywords:
            raise self.error("expected one schema, since prefixItems is given", "items")
        return "items", "additionalItems"

    def dependencies(self) -> "list[tuple[str, Place]]":
        """For each dependency, the name that sets it off and the schema that must then hold."""
        found = []
        for keyword in ("dependencies", "dependentRequired", "dependentSchemas"):
            for name, value in self.keywords.get(keyword, {}).items():
                names = keyword != "dependentSchemas" and is_names(value)
                schema = {"required": value} if names else value
                found.append((name, Place(self.document, schema, self, (keyword, name))))
        return found

    def resolver(self) -> Resolver:
        if self._resolver is None:
            if self.parent is None:
                return self.document.resolver
            resource = _specification(self.draft).create_resource(self.schema)
            self._resolver = self.parent.resolver().in_subresource(resource)
        return self._resolver

    def follow(self, keyword: str) -> "Place":
        """The target of a reference: one Place for all references that mean the same."""
        from referencing.exceptions import Unresolvable

        reference, document = self.keywords[keyword], self.document
        try:
            target, resolver = self._look_up(keyword, reference)
        except Unresolvable:
            problem = f"{reference!r} is not in this schema, and nothing is fetched from outside"
            raise self.error(problem, keyword) from None
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            # The resolver takes identifiers and the steps of a pointer on trust.
            raise self.error(f"{reference!r} cannot be followed: {error}", keyword) from None
        key: Hashable = id(target)
        if document.is_dynamic:
            outermost_first = reversed([uri for uri, _ in resolver.dynamic_scope()])
            key = (key, *dict.fromkeys(outermost_first))
        if key not in document.targets:
            document.targets[key] = place = Place(document, target, None, (reference,))
            place._resolver = resolver
        return document.targets[key]

    def _look_up(self, keyword: str, reference: str) -> tuple[Any, Resolver]:
        from referencing.exceptions import Unresolvable
        from referencing.jsonschema import lookup_recursive_ref

        resolver = self.resolver()
        if keyword == "$recursiveRef":
            found = lookup_recursive_ref(resolver)
            return found.contents, found.resolver
        try:
            found = resolver.lookup(reference)
        except Unresolvable:
            if reference.startswith("#/"):
                # Generators put an id on every subschema, and still point from the root.
                found = self.document.resolver.lookup(reference)
            else:
                metaschemas = import_module("jsonschema_specifications").REGISTRY
                found = metaschemas.resolver().lookup(reference)
        return found.contents, found.resolver


class Document:
    """A whole schema. Its registry has no way to retrieve, so no reference leaves it."""

    def __init__(self, schema: Any) -> None:
        self.schema = schema
        self.draft = draft_of(schema) if isinstance(schema, dict) else LATEST
        self.names_draft = isinstance(schema, dict) and "$schema" in schema
        self.is_typed = isinstance(schema, dict) and schema.get(DIALECT_KEYWORD) in _TYPED
        self.warnings: dict[str, None] = {}
        self.bar_to_writing: GrammarError | None = None
        self.places = 0
        self.root = Place(self, schema, None, ("#",))
        self.targets: dict[Hashable, Place] = {id(schema): self.root}

    @lazy
    def resolver(self) -> Resolver:
        from referencing import Registry

        resource = _specification(self.draft).create_resource(self.schema)
        registry: Registry[Any] = Registry()
        return registry.resolver_with_root(resource)

    @lazy
    def is_dynamic(self) -> bool:
        """Whether what a reference means can depend on the way that led to it."""
        if self.draft < 2019:
            return False
        text = repr(self.schema)
        return "'$dynamicAnchor'" in text or "'$recursiveAnchor'" in text


@cache
def _specification(draft: int) -> "Specification[Any]":
    from referencing import jsonschema

    older = {4: jsonschema.DRAFT4, 6: jsonschema.DRAFT6, 7: jsonschema.DRAFT7}
    return {**older, 2019: jsonschema.DRAFT201909}.get(draft, jsonschema.DRAFT202012)
