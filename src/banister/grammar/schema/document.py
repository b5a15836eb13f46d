"""Subschemas where they stand in a document: drafts, well-formedness and references."""

from collections.abc import Callable, Hashable, Mapping
from decimal import Decimal
from functools import cache, cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

from banister.errors import GrammarError
from banister.grammar import limits
from banister.grammar.schema.scalars.numerals import Number
from banister.grammar.schema.scalars.traits import PASSAGE_KEYWORD

if TYPE_CHECKING:
    from referencing import Specification

# `referencing` does not export the class.
Resolver = Any

TYPES = ("null", "boolean", "integer", "number", "string", "array", "object")
_DRAFTS = {
    "json-schema.org/draft-03/schema": 3,
    "json-schema.org/draft-04/schema": 4,
    "json-schema.org/draft-06/schema": 6,
    "json-schema.org/draft-07/schema": 7,
    "json-schema.org/draft/2019-09/schema": 2019,
}
_LATEST = 2020


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _is_schema(value: Any) -> bool:
    return isinstance(value, dict | bool)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _is_names(value: Any) -> bool:
    return _is_list(value) and all(isinstance(name, str) for name in value)


def _is_table(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(name, str) for name in value)


def _is_type(value: Any) -> bool:
    return value in TYPES or (_is_list(value) and all(name in TYPES for name in value))


_Expected = tuple[str, Callable[[Any], bool]]
_SCHEMA: _Expected = ("a schema", _is_schema)
_SCHEMAS: _Expected = ("a non-empty list of schemas", lambda value: _is_list(value) and bool(value))
_TABLE: _Expected = ("an object", _is_table)
_TEXT: _Expected = ("a string", lambda value: isinstance(value, str))
_NUMBER: _Expected = ("a number", _is_number)
_EXCLUSIVE: _Expected = ("a number", lambda value: isinstance(value, int | float | Decimal))
_COUNT: _Expected = (
    "a whole number, 0 or more",
    lambda value: _is_number(value) and 0 <= value < float("inf") and value == int(value),
)

# What each keyword takes, by the draft that brought it in.
_KEYWORDS_SINCE: dict[int, dict[str, _Expected]] = {
    4: {
        "type": (f"one of {', '.join(TYPES)}, or a list of them", _is_type),
        "enum": ("a list", _is_list),
        "multipleOf": ("a number above 0", lambda value: _is_number(value) and value > 0),
        "required": ("a list of property names", _is_names),
        "uniqueItems": ("true or false", lambda value: isinstance(value, bool)),
        "items": ("a schema", lambda value: _is_schema(value) or _is_list(value)),
        **dict.fromkeys(("$ref", "pattern", "format", PASSAGE_KEYWORD), _TEXT),
        **dict.fromkeys(("minimum", "maximum"), _NUMBER),
        **dict.fromkeys(("exclusiveMinimum", "exclusiveMaximum"), _EXCLUSIVE),
        **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), _COUNT),
        **dict.fromkeys(("minProperties", "maxProperties"), _COUNT),
        **dict.fromkeys(("allOf", "anyOf", "oneOf"), _SCHEMAS),
        **dict.fromkeys(("not", "additionalItems", "additionalProperties"), _SCHEMA),
        **dict.fromkeys(("properties", "patternProperties", "dependencies"), _TABLE),
    },
    6: {"const": ("a value", lambda _: True), "contains": _SCHEMA, "propertyNames": _SCHEMA},
    7: dict.fromkeys(("if", "then", "else"), _SCHEMA),
    2019: {
        "$recursiveRef": _TEXT,
        "dependentSchemas": _TABLE,
        "dependentRequired": (
            "an object of lists of property names",
            lambda value: _is_table(value) and all(map(_is_names, value.values())),
        ),
        **dict.fromkeys(("minContains", "maxContains"), _COUNT),
        **dict.fromkeys(("unevaluatedItems", "unevaluatedProperties"), _SCHEMA),
    },
    2020: {"$dynamicRef": _TEXT, "prefixItems": ("a list of schemas", _is_list)},
}
_KEYWORDS = {
    draft: {
        k: v for since, new in _KEYWORDS_SINCE.items() if since <= draft for k, v in new.items()
    }
    for draft in _KEYWORDS_SINCE
}
REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")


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
            self.draft = _draft_of(schema)
        known = _KEYWORDS[self.draft]
        if self.draft <= 7 and "$ref" in schema:
            schema = {"$ref": schema["$ref"]}
        for keyword, value in schema.items():
            if keyword in known:
                expected, is_right = known[keyword]
                if not is_right(value):
                    raise self.error(f"expected {expected}, found {value!r:.60}", keyword)
                self.keywords[keyword] = value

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
        if not _is_list(self.keywords.get("items")):
            return "prefixItems", "items"
        if "prefixItems" in self.keywords:
            raise self.error("expected one schema, since prefixItems is given", "items")
        return "items", "additionalItems"

    def dependencies(self) -> "list[tuple[str, Place]]":
        """For each dependency, the name that sets it off and the schema that must then hold."""
        found = []
        for keyword in ("dependencies", "dependentRequired", "dependentSchemas"):
            for name, value in self.keywords.get(keyword, {}).items():
                names = keyword != "dependentSchemas" and _is_names(value)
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
        self.draft = _draft_of(schema) if isinstance(schema, dict) else _LATEST
        self.places = 0
        self.root = Place(self, schema, None, ("#",))
        self.targets: dict[Hashable, Place] = {id(schema): self.root}

    @cached_property
    def resolver(self) -> Resolver:
        from referencing import Registry

        resource = _specification(self.draft).create_resource(self.schema)
        registry: Registry[Any] = Registry()
        return registry.resolver_with_root(resource)

    @cached_property
    def is_dynamic(self) -> bool:
        """Whether what a reference means can depend on the way that led to it."""
        if self.draft < 2019:
            return False
        text = repr(self.schema)
        return "'$dynamicAnchor'" in text or "'$recursiveAnchor'" in text


def _draft_of(schema: Mapping[str, Any]) -> int:
    name = str(schema.get("$schema")).partition("://")[2].rstrip("#")
    if (draft := _DRAFTS.get(name, _LATEST)) < 4:
        raise GrammarError("schema at #/$schema: expected draft 4 or later", path="#/$schema")
    return draft


@cache
def _specification(draft: int) -> "Specification[Any]":
    from referencing import jsonschema

    older = {4: jsonschema.DRAFT4, 6: jsonschema.DRAFT6, 7: jsonschema.DRAFT7}
    return {**older, 2019: jsonschema.DRAFT201909}.get(draft, jsonschema.DRAFT202012)
