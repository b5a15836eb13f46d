"""A grammar loaded into a workspace: the questions that can be asked of its states."""

from array import array
from itertools import accumulate
from typing import Any, cast

from banister.engine.earley.linking import ROOT_RULE
from banister.engine.earley.network import Network, load_network
from banister.engine.earley.states import NO_STATE
from banister.engine.lexer.terminals import load_terminals
from banister.engine.lexer.workspace import Workspace, current_workspace
from banister.engine.masks import reading, slices
from banister.engine.masks.trie import Trie, build_trie, tokenise
from banister.engine.rules import Rules
from banister.engine.runtime.heap import FAR
from banister.engine.vocabulary import Vocabulary

_LONGEST_FORCED = 4096
_LARGEST_SHARING = 12_000  # Dotted rules.


class Parser:
    """States are plain numbers that stay good for as long as the parser is held."""

    def __init__(self, rules: Rules, shared: Workspace) -> None:
        network = Network(rules)
        # One question about a huge grammar can hold a workspace for long, so it gets its own.
        self.workspace = workspace = Workspace() if len(network) > _LARGEST_SHARING else shared
        self.check, self.watch = rules.check, rules.watch
        self.has_hints = rules.hints is not None
        self._hints = rules.hints
        self.grammar, looks = load_network(workspace, network)
        self.has_bags = bool(network.bags)
        # Whether a state with threads left may still have no way to end.
        self.has_dead_ends = looks and not rules.separable
        self.start = workspace.call(reading.begin, workspace.words[self.grammar + ROOT_RULE])
        # Answers about its states, and the last few long texts without their loops.
        self.cache: dict[object, Any] = {}
        self.abridged: dict[bytes, bytes | None] = {}

    def read(self, state: int, text: bytes) -> int:
        if state == NO_STATE:
            return NO_STATE
        return max(self.workspace.call(reading.read, state, text, len(text)), NO_STATE)

    def readable(self, state: int, text: bytes) -> int:
        """How many bytes of `text` can be read."""
        after = self.workspace.call(reading.read, state, text, len(text))
        return len(text) if after > 0 else -after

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
        return self.check(_as_text(text)) if self.check else None

    def hints(self, text: bytes) -> list[bytes]:
        return [hint.encode() for hint in self._hints(_as_text(text))] if self._hints else []

    def trie(self, vocabulary: Vocabulary) -> int:
        workspace = self.workspace
        with workspace.lock:
            if vocabulary not in workspace.loaded:
                spellings = [token or b"" for token in vocabulary.tokens]
                ends = array("i", accumulate(map(len, spellings), initial=0))
                order = sorted(range(len(spellings)), key=spellings.__getitem__)
                spelled = array("i", order[spellings.count(b"") :])
                trie = workspace.call(
                    build_trie, b"".join(spellings), ends, len(spellings), spelled, len(spelled)
                )
                load_terminals(workspace, [slices.CHARACTER])
                workspace.call(slices.mark_slice, trie, workspace.nodes[slices.CHARACTER])
                workspace.loaded[vocabulary] = trie
            return cast(int, workspace.loaded[vocabulary])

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
    workspace = current_workspace()
    # Loading takes no lock. If two threads race, both go on with the parser that was stored first.
    parser = workspace.loaded.get(rules)
    return cast(Parser, parser or workspace.loaded.setdefault(rules, Parser(rules, workspace)))
