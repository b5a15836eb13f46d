"""A grammar loaded for one call: the questions that can be asked of its states."""

from array import array
from typing import Any, NamedTuple

from banister.deadlines import check_deadline
from banister.engine.earley.linking import ROOT_RULE
from banister.engine.earley.network import Network, load_network
from banister.engine.earley.states import NO_STATE
from banister.engine.lexer.arenas import annex, arena_for
from banister.engine.lexer.workspace import Workspace
from banister.engine.masks import reading
from banister.engine.masks.loading import load_vocabulary
from banister.engine.masks.trie import Trie, tokenise
from banister.engine.rules import Rules
from banister.engine.runtime.heap import FAR
from banister.engine.vocabulary import Vocabulary

_LONGEST_FORCED = 4096
_PIECE = 1 << 14  # A text is read in pieces, so that a stopped kernel has little to repeat.


class _Loaded(NamedTuple):
    """What the calls that use a grammar in one arena have in common."""

    grammar: int
    start: int
    has_bags: bool
    has_dead_ends: bool  # Whether a state with threads left may still have no way to end.
    cache: dict[object, Any]
    abridged: dict[bytes, bytes | None]  # The last few long texts without their loops.


class Parser:
    """States are plain numbers. They are good for this parser only, for as long as it is held."""

    def __init__(self, rules: Rules, workspace: Workspace, loaded: _Loaded) -> None:
        self.workspace = workspace
        self.grammar, self.start, self.has_bags, self.has_dead_ends, _, self.abridged = loaded
        self.check, self.watch, self.twins = rules.check, rules.watch, rules.twins
        self.dooms, self.has_hints = rules.dooms, rules.hints is not None
        self._hints = rules.hints
        self.work_done = 0  # The chart entries that its searches have tried.

    @property
    def cache(self) -> dict[object, Any]:
        """Answers about its states. Any call of a kernel may replace the dict."""
        return self.workspace.cache

    def read(self, state: int, text: bytes) -> int:
        return NO_STATE if state == NO_STATE else max(self._read(state, text), NO_STATE)

    def readable(self, state: int, text: bytes) -> int:
        """How many bytes of `text` can be read."""
        after = self._read(state, text)
        return len(text) if after > 0 else -after

    def _read(self, state: int, text: bytes) -> int:
        for start in range(0, len(text), _PIECE):
            piece = text[start : start + _PIECE]
            state = self.workspace.call(reading.read, state, piece, len(piece), True)
            if state <= NO_STATE:
                return state - start
        return state

    def is_accepting(self, state: int) -> bool:
        """Whether the rules let the text end here. The late check is not asked."""
        return state != NO_STATE and self.workspace.call(reading.accepting, state)

    def in_comment(self, state: int) -> bool:
        """Whether the text stands in a comment, or in a string that no one quote ends."""
        return state != NO_STATE and self.workspace.call(reading.in_comment, state)

    def next_states(self, state: int) -> dict[int, int]:
        """The state after each byte that can come next."""
        found = array("i", bytes(4 * 256))
        self.workspace.call(reading.next_states, state, found)
        return {byte: after for byte, after in enumerate(found) if after != NO_STATE}

    def forced(self, state: int) -> bytes:
        """The bytes that every completion starts with."""
        key = (Parser.forced, state)
        if key not in self.cache and state != NO_STATE:
            text = array("i", bytes(4 * _LONGEST_FORCED))
            count = self.workspace.call(reading.forced, state, text, _LONGEST_FORCED)
            self.cache[key] = bytes(text[:count].tolist())
        return bytes(self.cache.get(key, b""))

    def objection(self, text: bytes) -> str | None:
        """What the late check has against a text that the rules derive."""
        check_deadline()
        return self.check(_as_text(text)) if self.check else None

    def hints(self, text: bytes) -> list[bytes]:
        return [hint.encode() for hint in self._hints(_as_text(text))] if self._hints else []

    def trie(self, vocabulary: Vocabulary) -> int:
        return load_vocabulary(self.workspace, vocabulary)

    def spell(self, trie: int, tokens: list[int]) -> bytes:
        m = self.workspace.words
        spans = [range(m[at], m[at + 1]) for at in (m[trie + Trie.SPELLINGS] + t for t in tokens)]
        return bytes(m[at] for span in spans for at in span)

    def tokenise(self, trie: int, text: bytes) -> list[int] | None:
        """The fewest tokens that spell `text`, or None if none do."""
        tokens = array("i", bytes(4 * len(text) + 4))
        count = self.workspace.call(tokenise, trie, text, len(text), tokens)
        return None if count == FAR else tokens[:count].tolist()


def _as_text(data: bytes) -> str:
    """The marks around a reserved token become lone surrogates."""
    return data.decode(errors="surrogateescape")


def parser_for(rules: Rules) -> Parser:
    """A parser for one call, which is charged for all that it builds."""
    arena = arena_for(rules)
    if (loaded := arena.loaded.get(rules)) is None:
        workspace = Workspace(arena, {})
        loaded, arena = _load(rules, workspace), workspace.arena
        # If two threads race, both go on with what was stored first.
        loaded = arena.loaded.setdefault(rules, loaded)
        if not arena.is_shared:
            annex(arena)
    return Parser(rules, Workspace(arena, loaded.cache), loaded)


def _load(rules: Rules, workspace: Workspace) -> _Loaded:
    network = Network(rules)
    grammar, looks = load_network(workspace, network)
    start = workspace.call(reading.begin, workspace.words[grammar + ROOT_RULE])
    return _Loaded(grammar, start, bool(network.bags), looks and not rules.separable, {}, {})
