"""What users do today: greedy decoding under llguidance's masks, one token a pass.

It runs on Banister's back end for the model, so the weights, kernels and prompt cache are the same.
"""

from functools import cache

from llguidance import LLMatcher, LLTokenizer

import banister
from banister.deadlines import Deadline
from banister.decoding.causal.backend import EMPTY
from banister.engine.masks.token_sets import TokenSet
from benchmarks.speed.masks import LLGuidance


@cache
def _tokenizer(model: banister.Model) -> LLTokenizer:
    return LLGuidance(model.vocabulary, model.prompter.encode_text).tokenizer


def masked(model: banister.Model, prompt, grammar: str, max_tokens: int = 256) -> dict:
    """The answer to `prompt` under a grammar in llguidance's own form."""
    vocabulary, contexts, written = model.vocabulary, banister.Contexts(), []
    matcher = LLMatcher(_tokenizer(model), grammar, log_level=0)

    def steps():
        context = contexts.extend(EMPTY, model.prompter.encode(prompt))
        while len(written) < max_tokens and not matcher.is_stopped():
            # llguidance's mask has a word to spare, and the kernels check no index.
            words = matcher.compute_bitmask()[: 4 * vocabulary.mask_words]
            allowed = TokenSet(len(vocabulary), words)
            if matcher.is_accepting():
                allowed.add(vocabulary.end_tokens)
            while not (rows := (yield banister.Query(contexts, [context]))):
                pass
            [token] = rows[0].top(allowed, 1).tokens
            if token in vocabulary.end_tokens:
                return
            matcher.consume_token(token)
            written.append(token)
            context = contexts.child(context, token)

    errors = [error for _, error in model.scheduler.run([(steps(), Deadline())])]
    model.decoder.release(contexts)
    if errors:
        raise errors[0]
    if matcher.is_error():
        raise RuntimeError(matcher.get_error())
    return {"text": vocabulary.spell(written).decode(errors="replace"), "passes": len(written)}
