"""Speculation: guesses at the contexts that a walk will need next, to fill a pass with.

A guess only fills the row cache. Right or wrong, it changes no draw.
"""

import heapq
import math
import re
from collections.abc import Hashable, Iterable, Iterator
from itertools import accumulate, count, islice

from banister.decoding.causal.cursors import Cursor
from banister.decoding.causal.node import Node
from banister.decoding.causal.plan import Plan
from banister.decoding.causal.reader import Reader
from banister.decoding.sampling import NEVER, log_sum

# A context rides along if the chance that it will be needed is at least this. While searching,
# trial follows trial, so a branch is needed far more often than one trial would take it.
_WORTHWHILE = 0.18
_TRIALS = 25
_LONGEST_MATCH = 3
_GLIMPSE = 24
_KEYS_TRIED = 32
_AFTER_SEPARATOR = re.compile(rb"(?<=[:,])(?=.)")
_KEY = re.compile(rb'[^",:]+":')

# Rough chances that a guess is right: by the length of a match, and by what the grammar says.
_MATCHED = 0.0, 0.45, 0.7, 0.85
_FORCED = 0.95
_PUNCTUATION = 0.85
_POSSIBLE = 0.4
# How many observations these chances count for.
_TRUST = 3

_Guess = tuple[int, float]
# Kind, token and prior odds. A kind is minus a match's length, or the grammar's token.
_Candidate = tuple[int, int, float]


def _key_names(schema: object) -> Iterator[str]:
    if isinstance(schema, dict):
        if isinstance(properties := schema.get("properties"), dict):
            yield from properties
        schema = list(schema.values())
    if isinstance(schema, list) and len(schema) <= _KEYS_TRIED:
        for part in schema:
            yield from _key_names(part)


class Speculation:
    def __init__(self, plan: Plan, reader: Reader) -> None:
        self._plan = plan
        self._reader = reader
        self._after_words: dict[tuple[bytes, ...], int] = {}
        self._by_grammar: dict[Hashable, list[_Candidate]] = {}
        self._by_model: dict[int, list[_Guess]] = {}
        self._record: dict[int, tuple[int, int]] = {}
        self._nodes: dict[int, Node] = {}
        self._glanced: dict[int, Cursor | None] = {}
        self._recent_words: dict[int, tuple[bytes, ...]] = {}
        if reader.width > 1:
            prompt = reader.contexts.tokens(plan.root.context, last=4096)
            words = list(map(self._word, prompt))
            for length in range(1, _LONGEST_MATCH + 1):
                runs = zip(*(words[start:] for start in range(length)), strict=False)
                self._after_words.update(zip(runs, prompt[length:], strict=False))

    def learn(self, node: Node) -> None:
        """Notes what the model likes best at a node that was just expanded."""
        if self._reader.width > 1 and node.tokens:
            recent = self._recent(node.context)
            for kind, token, _ in self._candidates(node.cursor, recent):
                hits, tries = self._record.get(kind, (0, 0))
                self._record[kind] = hits + (token == node.tokens[0]), tries + 1
            self._nodes[node.context] = node
            for start in range(len(recent)):
                self._after_words[recent[start:]] = node.tokens[0]

    def contexts(self, node: Node, floor: Node | None = None) -> list[int]:
        """The contexts likeliest to be needed after `node`, and in new trials from `floor`."""
        wanted: dict[int, float] = {}
        self._gather(node, 1.0, wanted)
        if floor is not None:
            self._gather(floor, _TRIALS, wanted)
        wanted.pop(node.context, None)
        # A row that is used saves a pass of its own.
        cost, used = self._reader.cost, accumulate(wanted.values(), initial=0.0)
        savings = [rows * cost(1) - cost(1 + extra) for extra, rows in enumerate(used)]
        return list(wanted)[: savings.index(max(savings))]

    def _gather(self, start: Node, visits: float, wanted: dict[int, float]) -> None:
        """Adds contexts below `start` that lack a row, likeliest first, with their chances."""
        order = count()
        heap = [(-visits, next(order), start.cursor, start.context, -1)]
        seen: set[int] = set()
        while heap and len(wanted) < self._reader.width:
            chance, _, cursor, context, token = heapq.heappop(heap)
            if token >= 0:
                context = self._reader.contexts.child(context, token)
                if context in seen or (after := self._step(cursor, context, token)) is None:
                    continue
                cursor = after
            seen.add(context)
            guesses = self._known(cursor, context)
            if guesses is None:
                # What lies beyond a guess is worth less than another rival.
                chance, guesses = max(chance, -1.0), self._guesses(cursor, context)
                wanted.setdefault(context, -chance)
            for token, odds in guesses:
                if token >= 0 and -chance * odds >= _WORTHWHILE:
                    heapq.heappush(heap, (chance * odds, next(order), cursor, context, token))

    def _step(self, cursor: Cursor, context: int, token: int) -> Cursor | None:
        if context in self._nodes:
            return self._nodes[context].cursor
        if context not in self._glanced:
            self._glanced[context] = cursor.glance(token)
        return self._glanced[context]

    def _known(self, cursor: Cursor, context: int) -> Iterable[_Guess] | None:
        """The odds of each next token, if the model has been run here."""
        if (node := self._nodes.get(context)) is not None:
            weights = node.weights()
            total = log_sum(weights)
            odds = [math.exp(weight - total) if weight > NEVER else 0.0 for weight in weights]
            return zip(node.tokens, odds, strict=False)
        if (row := self._reader.cached(context)) is None:
            return None
        if context not in self._by_model:
            tokens, logprobs, _ = row.top(cursor.allowed(), 4)
            self._by_model[context] = list(zip(tokens, map(math.exp, logprobs), strict=True))
        return self._by_model[context]

    def _guesses(self, cursor: Cursor, context: int) -> list[_Guess]:
        """The odds of each kind of guess follow how it has fared in this task."""
        guesses = []
        for kind, token, odds in self._candidates(cursor, self._recent(context)):
            hits, tries = self._record.get(kind, (0, 0))
            guesses.append((token, (hits + _TRUST * odds) / (tries + _TRUST)))
        return guesses

    def _candidates(self, cursor: Cursor, recent: tuple[bytes, ...]) -> list[_Candidate]:
        last = b"".join(recent)[-1:]
        key = cursor.key, last if last in b'":,' else b"x"
        found = self._by_grammar.get(key)
        if found is None:
            guesses = self._grammar_guesses(cursor, key[1])
            found = self._by_grammar[key] = [(token, token, odds) for token, odds in guesses]
        for length in range(len(recent), 0, -1):
            if (token := self._after_words.get(recent[-length:])) is not None:
                return [(-length, token, _MATCHED[length]), *found]
        return found

    def _grammar_guesses(self, cursor: Cursor, last: bytes) -> list[_Guess]:
        """The first token of the forced text, or of the shortest ending as people write it."""
        prompter, forced = self._plan.prompter, cursor.forced()
        if not (forced or self._plan.is_json):
            return []
        text = prompter.vocabulary.spell(cursor.closing()[:_GLIMPSE])[:_GLIMPSE]
        if self._plan.is_json:
            if last == b'"' and _KEY.match(text) and (token := self._next_key(cursor)) is not None:
                return [(token, _PUNCTUATION)]
            if last + text[:1] == b'""' or (text[:1].isdigit() and last != b":"):
                return []
            text = _AFTER_SEPARATOR.sub(b" ", last + text)[len(last) :]
        token = prompter.first_token(text.replace(b' ""', b' "x"'))
        if token is None:
            return []
        data = prompter.vocabulary.spell([token])
        if forced.startswith(data):
            return [(token, _FORCED)]
        return [(token, _POSSIBLE if data[-1:].isalnum() else _PUNCTUATION)]

    def _next_key(self, cursor: Cursor) -> int | None:
        """Models write keys in the schema's order, and the grammar refuses those already used."""
        for name in islice(_key_names(self._plan.constraint.schema), _KEYS_TRIED):
            token = self._plan.prompter.first_token(name.encode(errors="ignore"))
            if token is not None and cursor.glance(token):
                return token
        return None

    def _recent(self, context: int) -> tuple[bytes, ...]:
        known, contexts = self._recent_words, self._reader.contexts
        if context not in known:
            if (before := known.get(contexts.parents[context])) is None:
                words = tuple(map(self._word, contexts.tokens(context, last=_LONGEST_MATCH)))
            else:
                words = (*before[1 - _LONGEST_MATCH :], self._word(contexts.last_tokens[context]))
            known[context] = words
        return known[context]

    def _word(self, token: int) -> bytes:
        """A word is copied from the prompt with or without the blank before it."""
        data = self._plan.vocabulary.tokens[token] or b""
        return data[1:] if data[:1] == b" " and data[1:2].isalnum() else data
