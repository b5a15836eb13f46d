"""The `banister` command. Only the text goes to standard output."""

import atexit
import gc
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer import Argument, Option

from banister.app.files import (
    STANDARD_STREAM,
    Template,
    display_name,
    printable,
    read_text,
    write_text,
)
from banister.app.options import (
    CodeOptions,
    DecodingOptions,
    GrammarOptions,
    ModelOptions,
    with_groups,
)
from banister.app.progress import Progress, console, show_refusals, warn, watch
from banister.app.ranking import ranked
from banister.app.results import whole_result
from banister.app.server.settings import LOOPBACK, Settings
from banister.compiling.sources import LAYOUT
from banister.decoding.constraint import AllOf
from banister.decoding.model import Model
from banister.decoding.options import BadArgument
from banister.decoding.result import Result
from banister.errors import BanisterError, LimitExceeded, Unsatisfiable
from banister.extras import require_extra

_INVALID, _BAD_INPUT, _CUT = 1, 2, 3
_HOLE = "<|hole|>"

File = Annotated[str, Argument(metavar="FILE", help="A text file, or - for standard input.")]
Prompt = Annotated[str, Argument(metavar="PROMPT", help="The prompt, or - for standard input.")]
Hole = Annotated[str, Option(metavar="TEXT", help="What marks a hole.")]
Exact = Annotated[
    bool, Option("--exact", help="Count a byte-order mark, CRs and the last line break as text.")
]
Quiet = Annotated[bool, Option("--quiet", "-q", help="No progress and no statistics.")]
AsJson = Annotated[bool, Option("--json", help="Print the whole result as a JSON object.")]

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def main(arguments: Sequence[str] | None = None) -> None:
    atexit.register(_skip_last_collections)
    try:
        app(arguments, prog_name="banister")
    except (BanisterError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename is not None:
            message = f"{error.filename}: {error.strerror}"
        console.print(printable(f"error: {message}"))
        sys.exit(_INVALID if isinstance(error, Unsatisfiable | LimitExceeded) else _BAD_INPUT)


def _skip_last_collections() -> None:
    """They would only rescan the libraries. But without them Triton prints a page about leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def _show_version(wanted: bool) -> None:
    if wanted:
        print("banister", version("banister"))
        raise typer.Exit


@app.callback()
def _banister(
    _: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Always-valid output from language models, without bending what the model meant."""


def _command(function: Callable[..., None]) -> Callable[..., None]:
    return app.command()(with_groups(function))


@_command
def generate(
    prompt: Prompt,
    model: ModelOptions,
    grammar: GrammarOptions,
    code: CodeOptions,
    decoding: DecodingOptions,
    prefix: Annotated[str, Option(metavar="TEXT", help="How the answer starts.")] = "",
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Answer a prompt with valid text."""
    refusals: dict[str, int] = {}
    constraint = _constraint(grammar, code, prompt, refusals)
    keywords, prompt = _keywords(decoding, constraint), _prompt(prompt)
    stream = _load(model, quiet).stream(prompt, constraint, prefix=prefix, **keywords)
    with _showing(refusals, code, quiet):
        result = watch(stream, quiet=quiet)
    write_text(_json(result, constraint, refusals) if as_json else result.text)
    _require_whole(result)


@_command
def rank(
    prompt: Prompt,
    choice: Annotated[list[str], Option(metavar="TEXT", help="A possible answer. Repeat it.")],
    model: ModelOptions,
    raw: Annotated[bool, Option("--raw", help="Skip the chat template.")] = False,
    quiet: Quiet = False,
) -> None:
    """Print each choice's probability as a JSON object, the likeliest first."""
    prompt, loaded = _prompt(prompt), _load(model, quiet)
    with Progress("ranking", quiet=quiet):
        probabilities = ranked(loaded, prompt, choice, raw=raw)
    write_text(json.dumps(probabilities, ensure_ascii=False))


@_command
def infill(
    file: File,
    model: ModelOptions,
    grammar: GrammarOptions,
    code: CodeOptions,
    decoding: DecodingOptions,
    prompt: Annotated[str, Option(metavar="TEXT", help="An instruction for the model.")] = "",
    hole: Hole = _HOLE,
    exact: Exact = False,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Fill the holes in a file, so that the whole text is valid."""
    refusals: dict[str, int] = {}
    constraint = _constraint(grammar, code, file, refusals)
    template = _template(file, constraint, hole, exact)
    if len(template.fragments) == 1:
        raise BadArgument(f"{display_name(file)} has no hole; mark each with {hole}")
    _require_valid(file, constraint.grammars, template.fragments)
    keywords = _keywords(decoding, constraint)
    stream = _load(model, quiet).stream(
        prompt, constraint, fragments=template.fragments, **keywords
    )
    with _showing(refusals, code, quiet):
        result = watch(stream, quiet=quiet)
    write_text(_json(result, constraint, refusals) if as_json else template.filled(result.fills))
    _require_whole(result)


@_command
def check(
    file: File,
    grammar: GrammarOptions,
    code: CodeOptions,
    hole: Hole = _HOLE,
    exact: Exact = False,
    seed: Annotated[int | None, Option(metavar="S", help="Fill the holes at random.")] = None,
    quiet: Quiet = False,
) -> None:
    """Say whether a file is valid, with no model. With holes, print one completion."""
    constraint = _constraint(grammar, code, file, {})
    with Progress("checking", quiet=quiet):
        template = _template(file, constraint, hole, exact)
        fragments = template.fragments
        if len(fragments) == 1:
            _require_valid(file, (*constraint.grammars, *constraint.rules), fragments[0])
        elif constraint.rules or len(constraint.grammars) > 1:
            raise BadArgument(
                "--api, --types, --database and --check judge only a text with no holes"
            )
        elif (fills := constraint.grammars[0].complete(fragments, seed=seed)) is None:
            _require_valid(file, constraint.grammars, fragments)
    if len(fragments) > 1:
        assert fills is not None
        write_text(template.filled(fills))
    elif not quiet:
        console.print(f"{display_name(file)} is valid")


@_command
def batch(
    input_path: Annotated[
        str, Argument(metavar="INPUT", help="CSV, TSV, Parquet or JSON Lines, or -.")
    ],
    output_path: Annotated[
        str,
        Argument(
            metavar="OUTPUT", help="A .csv, .tsv, .parquet or .jsonl file to make or resume, or -."
        ),
    ],
    model: ModelOptions,
    grammar: GrammarOptions,
    code: CodeOptions,
    decoding: DecodingOptions,
    prompt: Annotated[
        str | None, Option(metavar="TEMPLATE", help="Each row's prompt. {name} is a column.")
    ] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="The input's (UTF-8).")] = None,
    exact: Annotated[
        bool, Option("--exact", help="CSV for programs: no byte-order mark, no ' before formulas.")
    ] = False,
    row_constraints: Annotated[
        bool,
        Option("--row-constraints", help="A column such as choices replaces the job's constraint."),
    ] = False,
    rank: Annotated[bool, Option("--rank", help="Give the probability of each choice.")] = False,
    batch_size: Annotated[int, Option(min=1, help="Rows that share forward passes.")] = 8,
    ray: Annotated[bool, Option("--ray", help="Run on Ray Data.")] = False,
    ray_address: Annotated[
        str | None, Option(envvar="RAY_ADDRESS", help="With --ray: an existing cluster, or auto.")
    ] = None,
    workers: Annotated[int, Option(min=1, help="With --ray: copies of the model.")] = 2,
    gpus_per_worker: Annotated[
        float | None, Option(min=0, help="With --ray: 1 if there are enough, else 0.")
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Answer each row of a table. Run it again to resume."""
    from banister.app.batch.cluster import Cluster
    from banister.app.batch.job import Job
    from banister.app.batch.run import run_batch
    from banister.app.batch.template import PromptTemplate

    if ray:
        require_extra("ray")
    source = grammar.source(input_path)
    code.checked(code.unchecked(grammar.compile(source)), {})  # A bad one is not each row's fault.
    template = None if prompt is None else PromptTemplate(prompt)
    keywords = decoding.keywords()
    job = Job(model.weights, model.load, source, code, keywords, row_constraints, rank, template)
    with Progress("reading", quiet=quiet) as progress:
        tally = run_batch(
            job,
            input_path,
            output_path,
            encoding=encoding,
            exact=exact,
            batch_size=batch_size,
            cluster=Cluster(ray_address, workers, gpus_per_worker) if ray else None,
            report=lambda tally: setattr(progress, "status", str(tally)),
            warn=warn,
        )
    if tally.refused and not quiet:
        show_refusals(tally.refused)
    for number, error in tally.first_errors.items():
        console.print(printable(f"row {number}: {error}"))
    if tally.failed or tally.cut or not quiet:
        console.print(str(tally))
    if tally.failed or tally.cut:
        raise typer.Exit(_INVALID if tally.failed else _CUT)


@_command
def serve(model: ModelOptions, settings: Settings) -> None:
    """Serve a model with OpenAI's API, and a playground."""
    require_extra("serve")
    from banister.app.server.application import address_of, listen, serve_on

    if settings.api_key == "":
        raise BadArgument("--api-key is empty; give a key, or leave the option out")
    with listen(settings) as listener:
        if "://" not in model.model:  # A server's model keeps the name that it has there.
            settings = replace(settings, served_name=settings.served_name or model.model)
        loaded = _load(model, quiet=False)
        if settings.host not in LOOPBACK and not settings.api_key:
            warn("anyone who can reach this address can use it; set --api-key")
        address = address_of(listener)
        console.print(f"API at {address}/v1 and playground at {address}/")
        serve_on(listener, loaded, settings)


def _constraint(
    grammar: GrammarOptions, code: CodeOptions, other_input: str, refusals: dict[str, int]
) -> AllOf:
    constraint = code.unchecked(grammar.compile(grammar.source(other_input)))
    constraint = code.checked(constraint, refusals)
    if constraint == AllOf():
        raise BadArgument("give a constraint: --schema, --grammar, --regex, --language or --choice")
    return constraint


def _prompt(argument: str) -> str:
    return read_text(argument).removesuffix("\n") if argument == STANDARD_STREAM else argument


def _keywords(decoding: DecodingOptions, constraint: AllOf) -> dict[str, Any]:
    keywords = decoding.keywords()
    if constraint.schema is None and keywords.keys() & LAYOUT:
        raise BadArgument("key order, extra keys and blanks can be set only under --schema")
    return keywords


@contextmanager
def _showing(refusals: dict[str, int], code: CodeOptions, quiet: bool) -> Iterator[None]:
    """Also when the search fails, since the checker's reasons are then the cause."""
    try:
        yield
    finally:
        if code.check is not None and not quiet:
            show_refusals(refusals)


def _json(result: Result, constraint: AllOf, refusals: dict[str, int]) -> str:
    return json.dumps(whole_result(result, constraint) | {"refused": refusals}, ensure_ascii=False)


def _require_whole(result: Result) -> None:
    """The text is valid and has been printed, but a script must not take it for the model's."""
    if result.shortened:
        fields = ", ".join(pointer or "the whole value" for pointer in result.cut)
        warn(
            f"the answer was cut short, so it may be wrong at {fields or 'its end'}. "
            "It met --max-tokens, --max-passes, --timeout or the context's end, or went in circles"
        )
        raise typer.Exit(_CUT)


def _template(file: str, constraint: AllOf, hole: str, exact: bool) -> Template:
    def fits(fragments: Sequence[str]) -> bool:
        return all(grammar.completable(fragments) for grammar in constraint.grammars)

    return Template.read(read_text(file, verbatim=True), hole, fits, exact=exact)


def _require_valid(file: str, judges: Sequence[Any], text: str | Sequence[str]) -> None:
    for judge in judges:
        if reason := judge.explain(text):
            raise Unsatisfiable(f"{display_name(file)}: {reason}")


def _load(model: ModelOptions, quiet: bool) -> Model:
    # Not a live view: on a terminal, a download draws its own bars.
    with Progress(f"loading {model.model}", quiet=quiet, live=False):
        return model.load()
