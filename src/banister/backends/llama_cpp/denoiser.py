"""A diffusion GGUF model, such as LLaDA or Dream. Each pass reads all its tokens afresh."""

import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import llama_cpp as llama
import numpy as np

from banister.backends.conventions import DREAM, LLADA
from banister.backends.llama_cpp.session import BATCH, Entry, Session
from banister.backends.llama_cpp.tokenizer import GgufTokenizer
from banister.backends.llama_cpp.weights import Weights
from banister.backends.llama_cpp.worker import Worker
from banister.decoding.diffusion.denoiser import MaskedInput
from banister.decoding.diffusion.logits import SlotLogits
from banister.decoding.model import Model
from banister.engine.vocabulary import Vocabulary
from banister.errors import BanisterError

# The first of these that the file has follows the end token.
_PADS = "<|dlm_pad|>", "<|endoftext|>"


def diffusion_model(
    weights: Weights, tokenizer: GgufTokenizer, name: str, threads: int, length: int | None
) -> Model:
    if (mask := llama.llama_vocab_mask(weights.vocab)) < 0:
        raise BanisterError("it is a diffusion model, but names no mask token")
    pads = [token for token in map(tokenizer.token_id, _PADS) if token is not None]
    spellings = list(tokenizer.vocabulary.tokens)
    spellings[mask] = None
    names = {token: name for token, name in tokenizer.vocabulary.names.items() if token != mask}
    vocabulary = Vocabulary(spellings, [*tokenizer.vocabulary.end_tokens, *pads], names)
    is_dream = weights.architecture == "dream"
    if is_dream:  # Its own evaluation opens a plain prompt so, though its tokenizer does not.
        tokenizer.document_start = tokenizer.start
    conventions = replace(
        DREAM if is_dream else LLADA,
        pad_token=next(iter(pads), None),
        context=min(length or weights.trained_length, weights.trained_length),
    )
    denoiser = LlamaDenoiser(weights, mask, threads)
    return Model.from_denoiser(denoiser, vocabulary, tokenizer, name, conventions=conventions)


class LlamaDenoiser:
    def __init__(self, weights: Weights, mask: int, threads: int) -> None:
        self._mask = mask
        # As in llama.cpp, a row is about the next position unless the file says otherwise.
        self._shift = weights.metadata("diffusion.shift_logits") != "false"
        self._worker = Worker()
        weakref.finalize(self, self._worker.stop)
        self._session = self._worker.open(partial(Session, weights, threads, BATCH, 1))

    def predict(self, inputs: Sequence[MaskedInput]) -> list[SlotLogits]:
        return [self._worker.run(partial(self._predict, each)) for each in inputs]

    def _predict(self, given: MaskedInput) -> SlotLogits:
        session = self._session
        if len(given.tokens) > session.cells and not session.resize(len(given.tokens) + BATCH):
            raise BanisterError(f"there is not enough memory to read {len(given.tokens)} tokens")
        places = [max(0, index - self._shift) for index in given.wanted]
        wanted = set(places)
        entries = [
            Entry(self._mask if token is None else token, position, [0], position in wanted)
            for position, token in enumerate(given.tokens)
        ]
        logits = dict(zip(sorted(wanted), session.read(entries), strict=True))
        return SlotLogits(np.stack([logits[place] for place in places], dtype=np.float64))
