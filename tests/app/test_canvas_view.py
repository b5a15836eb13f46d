import io

from rich.console import Console

from banister.app.canvas_view import CanvasView
from banister.decoding.diffusion.events import Snapshot
from banister.decoding.result import Added


def shown(pieces, keep=True, **settings):
    console = Console(file=io.StringIO(), width=40, height=12, **settings)
    with CanvasView(console, keep=keep) as view:
        view.show(Snapshot(tuple(pieces), frozenset({0}), frozenset({1}), 3))
        view.show(Added("not a canvas"))
    return console.file.getvalue()


def test_masks_text_and_progress_are_shown():
    text = shown([b"x = ", b"\xc3", b"\xa9", None, None, b";", b""])
    assert "x = é░░;" in text
    assert "pass 3, 2 masks left" in text


def test_a_models_text_is_neither_markup_nor_a_terminal_command():
    text = shown([b"", b"[bold]", b"\x1b[2J", "\x9b".encode()], force_terminal=True)
    assert "[bold]" in text
    assert "\x1b[2J" not in text
    assert "\x9b" not in text


def test_a_tall_canvas_is_shown_around_its_first_mask():
    text = shown([b"early\n" + b"\n" * 50 + b"near ", None, b"\n" * 50 + b"late"])
    assert "near ░" in text
    assert "early" not in text
    assert "late" not in text


def test_a_pipe_gets_nothing_unless_asked():
    assert not shown([b"x", None], keep=False).strip()
