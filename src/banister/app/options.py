"""The groups of options that several commands share."""

import inspect
import json
import os
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Option

import banister
from banister.app.classes import ClassSource, names_class
from banister.app.files import STANDARD_STREAM, display_name, read_text
from banister.app.progress import warn
from banister.compiling.sources import Source, only_source
from banister.decoding.constraint import AllOf, all_of
from banister.decoding.options import BadArgument
from banister.errors import GrammarError, LimitExceeded

_CONSTRAINT, _CODE, _DECODING, _MODEL = "Constraint", "Code", "Decoding", "Model"
_JSON, _CHAT = "JSON under a schema", "Chat"

# An option that must not be repeated: of several, Typer would keep the last and drop a constraint.
Once = Annotated[str | None, "once"]


def _option(panel: str, metavar: str | None, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer each dataclass parameter of `command` as that class's fields."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    parameters = {
        member.name: member.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, each in own.items()
        for member in members.get(name, {name: each}).values()
    }
    once = [name for name, each in parameters.items() if "once" in get_args(each.annotation)]
    for name in once:
        option = get_args(parameters[name].annotation)[-1]
        parameters[name] = parameters[name].replace(annotation=Annotated[list[str] | None, option])

    @wraps(command)
    def flat(**values: Any) -> None:
        for name in once:
            values[name], *others = values[name] or [None]
            if others:
                raise BadArgument(f"give --{name.replace('_', '-')} only once")
        for name, group in groups.items():
            values[name] = group(**{member: values.pop(member) for member in members[name]})
        command(**values)

    flat.__signature__ = inspect.Signature([*parameters.values()])  # type: ignore[attr-defined]
    flat.__annotations__ = {name: each.annotation for name, each in parameters.items()}
    return flat


@dataclass(frozen=True)
class GrammarOptions:
    schema: Annotated[
        Once, _option(_CONSTRAINT, "FILE", "A JSON Schema, or a Pydantic class as MODULE:CLASS.")
    ] = None
    grammar: Annotated[Once, _option(_CONSTRAINT, "FILE", "A .lark or .gbnf grammar.")] = None
    regex: Annotated[Once, _option(_CONSTRAINT, "PATTERN", "A Python regex.")] = None
    language: Annotated[
        Once,
        _option(_CONSTRAINT, "NAME", "json, cpp, python, sql, typescript, rust or smiles."),
    ] = None
    choice: Annotated[
        list[str] | None, _option(_CONSTRAINT, "TEXT", "An allowed answer. Repeat it.")
    ] = None
    passage: Annotated[
        Once, _option(_CONSTRAINT, "FILE", "The answer is a passage of this document.")
    ] = None

    def source(self, other_input: str) -> Source | None:
        """The constraint that is given, if any. `other_input` is the command's own argument."""
        given = {"regex": self.regex, "language": self.language, "choices": self.choice or None}
        suffix = Path(self.grammar or "").suffix.lower()
        is_class = self.schema is not None and names_class(self.schema)
        files = {
            "schema": None if is_class else self.schema,
            suffix[1:] if suffix in (".lark", ".gbnf") else "grammar": self.grammar,
            "passage": self.passage,
        }
        if other_input == STANDARD_STREAM and STANDARD_STREAM in files.values():
            raise BadArgument("only one input can come from standard input")
        texts = {
            name: read_text(path).removesuffix("\n")
            for name, path in files.items()
            if path is not None
        }
        if not is_class:
            return only_source(texts, given)
        source = ClassSource.named(str(self.schema))
        only_source({"schema": source.text}, texts, given)
        return source

    def compile(self, source: Source | None) -> banister.Grammar | None:
        """The grammar of `source`. An error or a warning names the file at fault."""
        if source is None:
            return None
        path = self.schema or self.grammar or self.passage
        place = f"{display_name(path)}: " if path else ""
        try:
            grammar, warnings = source.compile()
        except (GrammarError, LimitExceeded) as error:
            raise BadArgument(f"{place}{error}") from None
        for warning in warnings:
            warn(f"{place}{warning}")
        return grammar


@dataclass(frozen=True)
class CodeOptions:
    """A batch's keys hash this class's repr, so a new field stays out of it: see `Job`."""

    api: Annotated[
        list[str] | None,
        _option(_CODE, "PACKAGE", "Python that uses only names this package has. Repeat it."),
    ] = None
    api_names: Annotated[
        Once, _option(_CODE, "FILE", "Take the names from a list, not from the package.")
    ] = None
    api_exclude: Annotated[
        list[str] | None, _option(_CODE, "NAME", "A dotted name to leave out. Repeat it.")
    ] = None
    no_deprecated: Annotated[
        bool, _option(_CODE, None, "Leave out deprecated names.", "--no-deprecated")
    ] = False
    types: Annotated[
        bool, _option(_CODE, None, "TypeScript that passes strict checking.", "--types")
    ] = False
    check: Annotated[
        Once,
        _option(_CODE, "COMMAND", "Must succeed on the finished text. {} stands for its file."),
    ] = None
    check_timeout: Annotated[
        float, _option(_CODE, "SECONDS", "Time for one run of --check (30).")
    ] = 30.0
    check_suffix: Annotated[
        str | None, _option(_CODE, "SUFFIX", "How that file's name ends (by the language).")
    ] = None
    check_tolerant: Annotated[
        bool,
        _option(_CODE, None, "A crash or time-out only refuses the text.", "--check-tolerant"),
    ] = field(default=False, repr=False)
    database: Annotated[
        Once, _option(_CODE, "FILE", "One read-only query on this SQLite database.")
    ] = field(default=None, repr=False)

    @property
    def names_language(self) -> bool:
        """Whether these options say what the text is, and do not merely judge it."""
        return bool(self.api or self.types or self.database)

    def unchecked(self, grammar: banister.Grammar | None) -> AllOf:
        """What `grammar` and these options but `check` ask. Each part can `explain` a refusal."""
        if self == CodeOptions():
            return all_of(grammar)
        if not self.api and (self.api_names or self.api_exclude or self.no_deprecated):
            raise BadArgument("--api-names, --api-exclude and --no-deprecated need --api PACKAGE")
        from banister import code

        constraint = all_of(code.typescript() if self.types else None)
        if self.api:
            api = code.python_api(
                *self.api,
                deprecated=not self.no_deprecated,
                exclude=self.api_exclude or (),
                names=self.api_names,
            )
            constraint = all_of(constraint, api)
        if self.database is not None:
            constraint = all_of(constraint, code.sqlite(self.database))
        implied = [each.language for each in constraint.grammars if each.language]
        if grammar and grammar.language not in implied:
            constraint = all_of(grammar, constraint)
        return constraint

    def checked(self, constraint: AllOf, refusals: dict[str, int]) -> AllOf:
        """`constraint` and then any `check` command, which counts in `refusals`."""
        if self.check is None:
            return constraint
        from banister import code

        languages = (each.language for each in constraint.grammars if each.language)
        language = next(languages, None if constraint.schema is None else "json")
        suffix = self.check_suffix or code.suffix_for(language)
        command = code.command(
            self.check, suffix=suffix, timeout=self.check_timeout, tolerant=self.check_tolerant
        )
        command.refusals = refusals
        return all_of(constraint, command)


@dataclass(frozen=True)
class DecodingOptions:
    max_tokens: Annotated[
        int | None, _option(_DECODING, "N", "Tokens in the answer, or in each hole.")
    ] = None
    temperature: Annotated[
        float | None, _option(_DECODING, "T", "0, the default, is deterministic.")
    ] = None
    seed: Annotated[int | None, _option(_DECODING, "S", "Makes a draw repeatable.")] = None
    method: Annotated[
        str | None, _option(_DECODING, "M", "Left to right: adaptive, exact, adaptrack or mask.")
    ] = None
    top_p: Annotated[float | None, _option(_DECODING, "P", "Nucleus sampling.")] = None
    top_k: Annotated[int | None, _option(_DECODING, "K", "Draw from the K likeliest.")] = None
    min_p: Annotated[
        float | None, _option(_DECODING, "P", "Drop tokens below this share of the likeliest.")
    ] = None
    repetition_penalty: Annotated[
        float | None, _option(_DECODING, "R", "Above 1, tokens that were used grow less likely.")
    ] = None
    stop: Annotated[
        list[str] | None, _option(_DECODING, "TEXT", "End the answer before this text. Repeat it.")
    ] = None
    steps: Annotated[int | None, _option(_DECODING, "N", "Steps of a diffusion model.")] = None
    max_passes: Annotated[int | None, _option(_DECODING, "N", "Bounds forward passes.")] = None
    timeout: Annotated[
        float | None, _option(_DECODING, "SECONDS", "Close the text after this long.")
    ] = None
    raw: Annotated[bool, _option(_DECODING, None, "Skip the chat template.", "--raw")] = False
    hide_schema: Annotated[
        bool, _option(_DECODING, None, "Do not show a chat model the schema.", "--hide-schema")
    ] = False
    reasoning: Annotated[
        bool | None,
        _option(
            _CHAT, None, "Let the model think before it answers.", "--reasoning/--no-reasoning"
        ),
    ] = None
    reasoning_effort: Annotated[
        str | None, _option(_CHAT, "LEVEL", "For templates that take one: low, high ...")
    ] = None
    max_reasoning_tokens: Annotated[int | None, _option(_CHAT, "N", "Bounds the thinking.")] = None
    template_keyword: Annotated[
        list[str] | None,
        _option(_CHAT, "NAME=VALUE", "For the chat template, as JSON or text. Repeat it."),
    ] = None
    keep_guesses: Annotated[
        bool | None,
        _option(_JSON, None, "Keep optional values that the model only guessed.", "--keep-guesses"),
    ] = None
    ordered: Annotated[
        bool | None,
        _option(_JSON, None, "Write keys in the schema's order.", "--ordered/--any-order"),
    ] = None
    extra_keys: Annotated[
        bool | None, _option(_JSON, None, "Allow keys that are not declared.", "--extra-keys")
    ] = None
    max_blanks: Annotated[
        str | None, _option(_JSON, "N", "Blanks in a row: 0 for compact JSON, natural or any.")
    ] = None

    def keywords(self) -> dict[str, Any]:
        """Those of a model's calls. A batch's keys hash them, so a new one defaults to None."""
        keywords = asdict(self)
        if self.max_blanks and self.max_blanks.isdecimal():
            keywords["max_blanks"] = int(self.max_blanks)
        if pairs := keywords.pop("template_keyword"):
            keywords["template_keywords"] = dict(map(_template_keyword, pairs))
        keywords["show_schema"] = not keywords.pop("hide_schema")
        return {name: value for name, value in keywords.items() if value is not None}


def _template_keyword(pair: str) -> tuple[str, Any]:
    name, equals, value = pair.partition("=")
    if not (name and equals):
        raise BadArgument(f"--template-keyword takes NAME=VALUE, not {pair!r}")
    try:
        # As text, Python's False would be true to a template.
        return name, json.loads(value.lower() if value in ("True", "False") else value)
    except ValueError:
        return name, value


@dataclass(frozen=True)
class ModelOptions:
    model: Annotated[
        str,
        _option(_MODEL, "NAME", "A Hugging Face model, folder, GGUF file, ollama:NAME or URL."),
    ]
    revision: Annotated[str | None, _option(_MODEL, "NAME", "A branch, tag or commit.")] = None
    device: Annotated[str | None, _option(_MODEL, "NAME", "cpu, cuda, cuda:1, mps ...")] = None
    device_map: Annotated[
        str | None, _option(_MODEL, "NAME", "Spreads a checkpoint over devices: auto ...")
    ] = None
    dtype: Annotated[str | None, _option(_MODEL, "NAME", "float32, bfloat16 ...")] = None
    trust_remote_code: Annotated[
        bool | None, _option(_MODEL, None, "Run the checkpoint's own code.", "--trust-remote-code")
    ] = None
    paged: Annotated[
        str | None, _option(_MODEL, "NAME", "A checkpoint's untried GPU path: eager or graphs.")
    ] = None
    gpu_layers: Annotated[int | None, _option(_MODEL, "N", "GGUF: layers on the GPU.")] = None
    threads: Annotated[int | None, _option(_MODEL, "N", "GGUF: threads on the CPU.")] = None
    context_length: Annotated[int | None, _option(_MODEL, "N", "GGUF: tokens in the context.")] = (
        None
    )

    @property
    def weights(self) -> str:
        """Names the weights, apart from how they are run."""
        return " ".join(filter(None, [self.model, self.revision]))

    def load(self) -> banister.Model:
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")
        if not sys.stderr.isatty():
            os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        # Each back end has keywords of its own, so it gets only those that were given.
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return banister.load(given.pop("model"), **given)
