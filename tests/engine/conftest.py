import pytest

from banister.engine.lexer import arenas


@pytest.fixture
def fresh_arena(monkeypatch):
    monkeypatch.setattr(arenas, "_common", None)
    monkeypatch.setattr(arenas, "_open", [])
    return arenas.arena_for(fresh_arena)
