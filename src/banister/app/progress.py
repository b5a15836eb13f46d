"""Progress on standard error: a live view on a terminal, and otherwise a line now and then."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from types import TracebackType
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from banister.app.canvas_view import CanvasView
from banister.app.files import printable
from banister.decoding.diffusion.events import Snapshot
from banister.decoding.result import Added, Done, Event, Result, Withdrawn

_LOG_SECONDS = 10.0
_SHOWN_CHARACTERS = 600
_SHOWN_REASONS = 5

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def warn(text: str) -> None:
    console.print(printable(f"warning: {text}"))


def show_refusals(refusals: Mapping[str, int]) -> None:
    """How many candidates the check command refused, and its commonest reasons."""
    total = sum(refusals.values())
    console.print(f"--check refused {total} candidate{'s' * (total != 1)}")
    for reason, count in Counter(refusals).most_common(_SHOWN_REASONS):
        console.print(printable(f"{count:>5}  {reason}"))


class Progress:
    """Shows `status`, and on a terminal `view` above it, until the block ends."""

    def __init__(self, status: str, *, quiet: bool = False, live: bool = True) -> None:
        self.status = status
        self.view: RenderableType | None = None
        self._quiet = quiet
        self._spinner = Spinner("dots")
        self._over = threading.Event()
        self._started = time.monotonic()
        self._live = None
        if live and console.is_terminal and not quiet:
            self._live = Live(self, console=console, transient=True, redirect_stdout=False)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        elif not self._quiet:
            threading.Thread(target=self._log, daemon=True).start()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._over.set()
        if self._live:
            self._live.stop()

    def __rich__(self) -> RenderableType:
        self._spinner.update(text=Text(self._line()))
        return self._spinner if self.view is None else Group(self.view, self._spinner)

    def _line(self) -> str:
        return f"{self.status} ({self.seconds:.0f} s)"

    def _log(self) -> None:
        while not self._over.wait(_LOG_SECONDS):
            console.print(self._line())


def watch(events: Iterable[Event], *, quiet: bool = False) -> Result:
    """Shows one draw as it is written, and then what it cost."""
    written: dict[tuple[int, bool], str] = defaultdict(str)
    canvas = CanvasView(console)
    with Progress("writing", quiet=quiet) as progress:
        for event in events:
            if isinstance(event, Done):
                result = event.result
            elif isinstance(event, Snapshot):
                canvas.show(event)
                progress.status = f"denoising: {event.pieces.count(None)} masks left"
                progress.view = canvas
            elif isinstance(event, Added | Withdrawn) and progress.view is not canvas:
                place = event.hole, event.reasoning
                if isinstance(event, Added):
                    written[place] += event.text
                else:
                    written[place] = written[place].removesuffix(event.text)
                progress.status = f"writing: {sum(map(len, written.values()))} characters"
                progress.view = _draft(written[place], event)
    if not quiet:
        console.print(summary(result, progress.seconds), style="dim")
    return result


def summary(result: Result, seconds: float) -> str:
    return (
        f"tokens: {len(result.tokens)}, passes: {result.passes}, "
        f"backtracks: {result.backtracks}, seconds: {seconds:.1f}"
    )


def _draft(text: str, last: Added | Withdrawn) -> Text:
    draft = Text(printable(text[-_SHOWN_CHARACTERS:]))
    if isinstance(last, Withdrawn):
        draft.append(printable(last.text[:_SHOWN_CHARACTERS]), "red strike")
    return draft
