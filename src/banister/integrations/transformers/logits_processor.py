"""Masking inside transformers' own `generate`."""

import inspect
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from banister.decoding.constraint import all_of
from banister.decoding.options import BadArgument
from banister.engine.matcher import Matcher
from banister.engine.vocabulary import Vocabulary
from banister.errors import LimitExceeded, Unsatisfiable

# A rule beyond the grammar is judged token by token, so only the likeliest ones stay allowed.
_LATE_RULE_CANDIDATES = 64


class _Row(NamedTuple):
    matcher: Matcher
    closing: list[int]
    """Tokens known to end the text validly within the budget."""


@dataclass
class _Run:
    """One call of `generate`. A row is None once it has ended, or is a dead beam."""

    config: Any
    vocabulary: Vocabulary
    stop_tokens: list[int]
    prompt_length: int
    budget: int
    start: _Row
    rows: dict[bytes, _Row | None] = field(default_factory=dict)
    """The last step's rows, by the tokens after the prompt."""
    sequences: set[bytes] = field(default_factory=set)
    longest_closing: dict[int, float] = field(default_factory=dict)
    """By parser state, the most tokens that closing takes after any one allowed token."""


class LogitsProcessor(transformers.LogitsProcessor):
    """Allows only tokens after which the text can still end validly within `max_new_tokens`.

    A row's state follows from its tokens alone, so beams may be reordered, and one object serves
    any number of calls and threads.
    """

    def __init__(
        self, grammar: Any, tokenizer: Any, max_new_tokens: int, *, end_tokens: Iterable[int] = ()
    ) -> None:
        constraint = all_of(grammar)
        if constraint.rules or len(constraint.grammars) != 1:
            raise BadArgument(
                "LogitsProcessor takes one grammar, schema or type; "
                "other constraints need the backtracking of banister.custom_generate"
            )
        if not isinstance(max_new_tokens, int) or max_new_tokens < 1:
            raise BadArgument(f"max_new_tokens must be 1 or more, not {max_new_tokens!r}")
        self.grammar = constraint.grammars[0]
        self.max_new_tokens = max_new_tokens
        self._vocabulary = Vocabulary.from_tokenizer(tokenizer, end_tokens)
        self._vocabularies = {self._vocabulary.end_tokens: self._vocabulary}
        self._local = threading.local()
        self._start(self._vocabulary, max_new_tokens)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_local": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _local=threading.local())

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        ids = input_ids.cpu().numpy()
        run = self._run_of(ids)
        left = run.budget - (ids.shape[1] - run.prompt_length)
        written = ids[:, run.prompt_length :]
        run.rows = {tokens.tobytes(): self._row(run, tokens) for tokens in written}
        run.sequences = {sequence.tobytes() for sequence in ids}

        allowed = np.zeros((len(ids), max(scores.shape[1], len(run.vocabulary))), np.bool_)
        for index, tokens in enumerate(written):
            row = run.rows[tokens.tobytes()]
            if row is None or left <= 0:
                allowed[index, run.stop_tokens] = True
            else:
                self._allow(run, row, left, scores[index], allowed[index, : len(run.vocabulary)])
        refused = torch.from_numpy(~allowed[:, : scores.shape[1]]).to(scores.device)
        scores = scores.nan_to_num(nan=-torch.inf, neginf=-torch.inf).masked_fill(
            refused, -torch.inf
        )
        # Where no allowed token has a chance left, all get the same.
        hopeless = scores.amax(dim=1, keepdim=True).isneginf()
        return scores.masked_fill(hopeless & ~refused, 0.0)

    def _run_of(self, ids: NDArray[np.int64]) -> _Run:
        run: _Run | None = getattr(self._local, "run", None)
        config = _running_config()
        if run is not None and run.config is config and (config is not None or _goes_on(run, ids)):
            return run
        stop_tokens = [token for token in end_tokens_of(config) if token < len(self._vocabulary)]
        ends = tuple(dict.fromkeys([*self._vocabulary.end_tokens, *stop_tokens]))
        if ends not in self._vocabularies:
            self._vocabularies[ends] = Vocabulary(self._vocabulary.tokens, ends)
        budget = self.max_new_tokens
        if config is not None:
            budget = min(budget, config.max_length - ids.shape[1])
        vocabulary = self._vocabularies[ends]
        start = self._start(vocabulary, budget)
        run = _Run(config, vocabulary, stop_tokens or list(ends), ids.shape[1], budget, start)
        self._local.run = run
        return run

    def _start(self, vocabulary: Vocabulary, budget: int) -> _Row:
        if not vocabulary.end_tokens:
            raise BadArgument("the tokenizer has no end token; name one with end_tokens=")
        matcher = self.grammar.matcher(vocabulary)
        closing = matcher.closing(budget)
        if closing is None:
            raise Unsatisfiable(f"no valid text fits in {budget} tokens; raise max_new_tokens")
        return _Row(matcher, closing)

    def _row(self, run: _Run, tokens: NDArray[np.int64]) -> _Row | None:
        """Usually one step from a row of the last call. A draft model's rollback starts anew."""
        row: _Row | None = run.start
        known = 0
        for length in (len(tokens), len(tokens) - 1):
            if (key := tokens[:length].tobytes()) in run.rows:
                row, known = run.rows[key], length
                break
        for count, token in enumerate(tokens[known:].tolist(), known + 1):
            if row is None or token >= len(run.vocabulary) or token in run.vocabulary.end_tokens:
                return None
            row = _after(row, token, run.budget - count)
        return row

    def _allow(
        self, run: _Run, row: _Row, left: int, scores: Any, allowed: NDArray[np.bool_]
    ) -> None:
        matcher = row.matcher
        mask = np.zeros(run.vocabulary.mask_words, np.int32)
        matcher.fill_mask(mask)
        allowed[:] = np.unpackbits(mask.view(np.uint8), count=len(allowed), bitorder="little")
        if self.grammar.rules.check is not None:
            tokens = np.flatnonzero(allowed[: len(scores)])
            likeliest = scores[torch.from_numpy(tokens)].topk(
                min(_LATE_RULE_CANDIDATES, len(tokens))
            )
            allowed[:] = False
            for token in tokens[likeliest.indices.cpu().numpy()].tolist():
                allowed[token] = _after(row, token, left - 1) is not None
        elif run.longest_closing.get(matcher.state, left) >= left:
            successors = matcher.successors()
            states = np.unique(successors[successors != 0]).tolist()
            closings = [_closing(matcher.moved_to(state), left - 1) for state in states]
            fitting = [
                state for state, each in zip(states, closings, strict=True) if each is not None
            ]
            run.longest_closing[matcher.state] = max(
                (np.inf if each is None else len(each) for each in closings), default=0
            )
            if len(fitting) < len(states):
                allowed &= np.isin(successors, fitting)
        allowed[row.closing[:1]] = True
        allowed[list(run.vocabulary.end_tokens)] = matcher.is_valid()


def _after(row: _Row, token: int, left: int) -> _Row | None:
    matcher = row.matcher.fork()
    if left < 0 or not matcher.advance(token):
        return None
    closing = row.closing[1:] if row.closing[:1] == [token] else _closing(matcher, left)
    return None if closing is None else _Row(matcher, closing)


def _closing(matcher: Matcher, budget: int) -> list[int] | None:
    try:
        return matcher.closing(budget)
    except LimitExceeded:
        return None


def _goes_on(run: _Run, ids: NDArray[np.int64]) -> bool:
    """For a caller's own loop: whether `ids` are the last step's rows, with a token more or not."""
    return ids.shape[1] - run.prompt_length <= run.budget and all(
        row[:-1].tobytes() in run.sequences or row.tobytes() in run.sequences for row in ids
    )


def _running_config() -> Any:
    """The settings of the outermost `generate` on this stack, or None.

    transformers tells a processor neither when a call begins nor where it will stop, and the
    tokens cannot: a new prompt may be the last output. Each call has its own copy of the settings.
    """
    config, frame = None, inspect.currentframe()
    while frame is not None:
        if frame.f_code is _GENERATE:
            config = frame.f_locals["generation_config"]
        frame = frame.f_back
    return config


_GENERATE = inspect.unwrap(transformers.GenerationMixin.generate).__code__


def end_tokens_of(generation_config: Any) -> list[int]:
    """The tokens at which `generate` stops."""
    tokens = getattr(generation_config, "eos_token_id", None)
    return [] if tokens is None else list(torch.as_tensor(tokens).flatten().tolist())
