"""Masking inside transformers' own `generate`."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from banister.decoding.budget import closing_of, first_closing
from banister.decoding.constraint import all_of
from banister.decoding.options import BadArgument, Options
from banister.engine.masks.token_sets import TokenSet
from banister.engine.vocabulary import Vocabulary
from banister.errors import LimitExceeded, Unsatisfiable
from banister.grammar.schema.options import Blanks
from banister.integrations.prefix import Prefix
from banister.integrations.transformers.cuts import report_cut
from banister.integrations.transformers.running_call import running_config, stop_tokens_of

# A rule beyond the grammar is judged token by token, so only the likeliest ones stay allowed.
_LATE_RULE_CANDIDATES = 64


@dataclass
class _Call:
    """One call of `generate`. A prefix is None once it has ended, or is a dead beam."""

    config: Any
    vocabulary: Vocabulary
    stop_tokens: list[int]
    prompt_length: int
    budget: int
    start: Prefix
    prefixes: dict[bytes, Prefix | None] = field(default_factory=dict)
    """Those of the last step, by the tokens after the prompt."""
    sequences: set[bytes] = field(default_factory=set)
    longest_closing: dict[int, float] = field(default_factory=dict)
    is_cut: bool = False


class LogitsProcessor(transformers.LogitsProcessor):
    """Allows only tokens after which the text can still end validly within `max_new_tokens`.

    A sequence's state follows from its tokens alone, so beams may be reordered, and one object
    serves any number of calls and threads. If the budget refuses the token that the model likes
    best, it warns; `allow_cut=False` makes that an error.
    """

    def __init__(
        self,
        grammar: Any,
        tokenizer: Any,
        max_new_tokens: int,
        *,
        end_tokens: Iterable[int] = (),
        allow_cut: bool | None = None,
        ordered: bool | None = None,
        extra_keys: bool | None = None,
        max_blanks: Blanks | None = None,
    ) -> None:
        constraint = all_of(grammar)
        if constraint.rules or len(constraint.grammars) != 1:
            raise BadArgument(
                "LogitsProcessor takes one grammar, schema or type; "
                "other constraints need the backtracking of banister.custom_generate"
            )
        if not isinstance(max_new_tokens, int) or max_new_tokens < 1:
            raise BadArgument(f"max_new_tokens must be 1 or more, not {max_new_tokens!r}")
        options = Options(ordered=ordered, extra_keys=extra_keys, max_blanks=max_blanks)
        self._vocabulary = Vocabulary.from_tokenizer(tokenizer, end_tokens)
        [self.grammar] = constraint.for_writing(options, None, self._vocabulary).grammars
        # Validators are written for the model's own answers, so they get a cut one only on request.
        self._allow_cut = bool(allow_cut) if self.grammar.has_validators else allow_cut
        self.max_new_tokens = max_new_tokens
        self._blank = np.array([bool(data and data.isspace()) for data in self._vocabulary.tokens])
        self._local = threading.local()
        self._start(self._vocabulary, max_new_tokens)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_local": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _local=threading.local())

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        ids = input_ids.cpu().numpy()
        call = self._call_of(ids)
        left = call.budget - (ids.shape[1] - call.prompt_length)
        written = ids[:, call.prompt_length :]
        call.prefixes = {tokens.tobytes(): _prefix_of(call, tokens) for tokens in written}
        call.sequences = {sequence.tobytes() for sequence in ids}

        size = len(call.vocabulary)
        allowed = np.zeros((len(ids), max(scores.shape[1], size)), np.bool_)
        for index, tokens in enumerate(written):
            prefix = call.prefixes[tokens.tobytes()]
            if prefix is not None and left > 0:
                allowed[index, :size] = self._allowed(call, prefix, left, scores[index])
            else:
                allowed[index, call.stop_tokens] = True
            if prefix is not None and self.grammar.has_validators and prefix.matcher.is_valid():
                self._validate(call, tokens.tolist(), allowed[index, :size])
        refused = torch.from_numpy(~allowed[:, : scores.shape[1]]).to(scores.device)
        scores = scores.nan_to_num(nan=-torch.inf, neginf=-torch.inf).masked_fill(
            refused, -torch.inf
        )
        # Where no allowed token has a chance left, all get the same.
        hopeless = scores.amax(dim=1, keepdim=True).isneginf()
        return scores.masked_fill(hopeless & ~refused, 0.0)

    def _call_of(self, ids: NDArray[np.int64]) -> _Call:
        call: _Call | None = getattr(self._local, "call", None)
        config = running_config()
        if call and call.config is config and (config is not None or _goes_on(call, ids)):
            return call
        stop_tokens = stop_tokens_of(config, len(self._vocabulary))
        vocabulary = self.grammar.vocabulary_for(self._vocabulary.with_ends(stop_tokens))
        budget = self.max_new_tokens
        if config is not None:
            budget = min(budget, config.max_length - ids.shape[1])
        # generate stops without another call, so validators need a step after the text.
        budget -= self.grammar.has_validators
        ends = vocabulary.end_tokens
        start = self._start(vocabulary, budget)
        call = _Call(config, vocabulary, stop_tokens or list(ends), ids.shape[1], budget, start)
        self._local.call = call
        return call

    def _start(self, vocabulary: Vocabulary, budget: int) -> Prefix:
        if not vocabulary.end_tokens:
            raise BadArgument("the tokenizer has no end token; name one with end_tokens=")
        matcher = self.grammar.matcher(vocabulary)
        return Prefix(matcher, first_closing(matcher, budget, "max_new_tokens", late=True))

    def _allowed(self, call: _Call, prefix: Prefix, left: int, scores: Any) -> NDArray[np.bool_]:
        matcher, mask = prefix.matcher, TokenSet(len(call.vocabulary))
        matcher.fill_mask(mask.words)
        allowed, valid = mask.flags(), mask.flags()
        if self.grammar.rules.check is not None:
            tokens = np.flatnonzero(allowed[: len(scores)])
            best = scores[torch.from_numpy(tokens)].topk(min(_LATE_RULE_CANDIDATES, len(tokens)))
            allowed[:] = False
            for token in tokens[best.indices.cpu().numpy()].tolist():
                allowed[token] = prefix.after(token, left - 1) is not None
        elif (fitting := prefix.fitting(left, call.longest_closing)) is not None:
            allowed &= fitting
        allowed[prefix.closing[:1]] = True
        allowed[list(call.vocabulary.end_tokens)] = matcher.is_valid()
        if (
            not call.is_cut
            and (valid & ~allowed).any()
            and self._cuts(prefix, valid, allowed, scores)
        ):
            what = "the answer ran out of room, so its last values may be cut or not the model's"
            report_cut(what, self._allow_cut)
            call.is_cut = True
        return allowed

    def _cuts(
        self, prefix: Prefix, valid: NDArray[np.bool_], allowed: NDArray[np.bool_], scores: Any
    ) -> bool:
        """Whether only the budget keeps the model from the valid token that it likes best.

        To drop blanks, or to spell the same closing in fewer tokens, is no cut.
        """
        tokens = np.flatnonzero((valid & ~self._blank)[: len(scores)])
        if not len(tokens):
            return False
        best = int(tokens[int(scores[torch.from_numpy(tokens)].argmax())])
        spell, matcher = self._vocabulary.spell, prefix.matcher.fork()
        if allowed[best] or spell(prefix.closing).startswith(spell([best]).lstrip()):
            return False
        with suppress(LimitExceeded):
            return matcher.advance(best) and closing_of(matcher, late=True) is not None
        return True

    def _validate(self, call: _Call, tokens: list[int], allowed: NDArray[np.bool_]) -> None:
        """Keeps a text that the type's validators refuse from ending."""
        if objection := self.grammar.validation_error(call.vocabulary.spell(tokens).decode()):
            allowed[list(call.vocabulary.end_tokens)] = False
            if not (allowed & ~self._blank).any():
                raise Unsatisfiable(
                    f"a validator refuses the model's answer ({objection}), and masking cannot go "
                    "back; banister.custom_generate can"
                )


def _prefix_of(call: _Call, tokens: NDArray[np.int64]) -> Prefix | None:
    """Usually one token on from the last step. A draft model's rollback starts anew."""
    prefix: Prefix | None = call.start
    known = 0
    for length in (len(tokens), len(tokens) - 1):
        if (key := tokens[:length].tobytes()) in call.prefixes:
            prefix, known = call.prefixes[key], length
            break
    for count, token in enumerate(tokens[known:].tolist(), known + 1):
        if prefix is None or token in call.vocabulary.end_tokens:
            return None
        prefix = prefix.after(token, call.budget - count)
    return prefix


def _goes_on(call: _Call, ids: NDArray[np.int64]) -> bool:
    """For a caller's own loop: whether `ids` are those of the last step, or one token longer."""
    return ids.shape[1] - call.prompt_length <= call.budget and all(
        each[:-1].tobytes() in call.sequences or each.tobytes() in call.sequences for each in ids
    )
