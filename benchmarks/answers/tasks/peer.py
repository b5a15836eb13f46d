"""What users do today: greedy decoding under llguidance's masks, one token a pass.

It runs on Banister's back end for the model, so the weights, kernels and prompt cache are the same.
"""

from functools import cache

import banister
from banister.decoding.causal.backend import EMPTY
from banister.engine.masks.token_sets import TokenSet
from benchmarks.speed.masks import LLGuidance


@cache
def _engine(model: banister.Model) -> LLGuidance:
    return LLGuidance(model.vocabulary, model.prompter.encode_text)


def masked(model: banister.Model, prompt, grammar: str, max_tokens: int = 256) -> dict:
    """The answer to `prompt` under a grammar in llguidance's own form."""
    engine, vocabulary, backend = _engine(model), model.vocabulary, model.decoder.backend
    fill, consume, matcher = engine.start(grammar)
    contexts, written = banister.Contexts(), []
    context = contexts.extend(EMPTY, model.prompter.encode(prompt))
    try:
        while len(written) < max_tokens and not matcher.is_stopped():
            fill()
            allowed = TokenSet(len(vocabulary), engine.mask.tobytes())
            if matcher.is_accepting():
                allowed.add(vocabulary.end_tokens)
            while not (rows := backend.rows([banister.Query(contexts, [context])])[0]):
                pass
            [token] = rows[0].top(allowed, 1).tokens
            if token in vocabulary.end_tokens:
                break
            consume(token)
            written.append(token)
            context = contexts.child(context, token)
    finally:
        backend.release(contexts)
    if matcher.is_error():
        raise RuntimeError(matcher.get_error())
    return {"text": vocabulary.spell(written).decode(errors="replace"), "passes": len(written)}
