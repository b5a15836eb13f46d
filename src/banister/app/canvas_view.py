"""Shows a diffusion model's canvas filling in, live in the terminal."""

from collections.abc import Iterator
from typing import Self

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.panel import Panel
from rich.segment import Segment, Segments
from rich.text import Text

from banister.app.files import printable
from banister.decoding.diffusion.events import Snapshot
from banister.decoding.result import Event

_MASK = "░"
_FRAME_LINES = 4


class CanvasView:
    """A context in which to `show` a stream's events. Where nothing is a terminal, it is silent."""

    def __init__(self, console: Console | None = None, *, keep: bool = False) -> None:
        """With `keep` the last canvas stays on the screen, and also goes to a file or pipe."""
        self._snapshot: Snapshot | None = None
        self._live = Live(
            self,
            console=console or Console(stderr=True),
            transient=not keep,
            refresh_per_second=10,
            redirect_stdout=False,
        )

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def show(self, event: Event) -> None:
        if isinstance(event, Snapshot):
            self._snapshot = event

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if (snapshot := self._snapshot) is None:
            return
        masks = snapshot.slots.count(None)
        body = Text.assemble(*_styled(snapshot), overflow="fold")
        lines = console.render_lines(body, options.update(width=options.max_width - 4, height=None))
        # A canvas that is taller than the screen is shown around its first mask.
        height = max(1, options.size.height - _FRAME_LINES)
        busy = (row for row, line in enumerate(lines) if any(_MASK in each.text for each in line))
        top = max(0, min(next(busy, len(lines)) - height // 2, len(lines) - height))
        visible = [each for line in lines[top : top + height] for each in (*line, Segment.line())]
        title = f"pass {snapshot.passes}, {masks} {'mask' if masks == 1 else 'masks'} left"
        yield Panel(Segments(visible), title=title, title_align="left", border_style="dim")


def _styled(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    for index, text in enumerate(snapshot.slots):
        if text is None:
            yield _MASK, "dim"
            continue
        style = "bold black on yellow" if index in snapshot.fresh else "green"
        yield printable(text), "" if index in snapshot.given else style
