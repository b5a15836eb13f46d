from dataclasses import dataclass

import pytest

import banister
from banister.app.cli import main


@dataclass
class Run:
    status: int
    out: bytes
    err: str


@pytest.fixture
def run(capfdbinary, monkeypatch, tmp_path):
    """Runs the command line in a scratch folder, after writing `files` there."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, model=None, files=None):
        for name, content in (files or {}).items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        if model is not None:
            monkeypatch.setattr(banister, "load", lambda *_, **__: model)
            arguments += ("--model", "scripted")
        with pytest.raises(SystemExit) as exit_info:
            main(arguments)
        out, err = capfdbinary.readouterr()
        return Run(exit_info.value.code, out, err.decode())

    return run
