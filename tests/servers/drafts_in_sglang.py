"""Run in SGLang's environment, whose speculative workers need a GPU.

Its own code walks a tree of drafts, through its wrapper for reasoning.
"""

import sys
from types import SimpleNamespace

import torch
import transformers
from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarBackend
from sglang.srt.parser.reasoning_parser import ReasoningParser
from sglang.srt.speculative.spec_utils import generate_token_bitmask

from banister import TokenSet
from banister.backends.remote.protocol import Run
from banister.integrations.hosts.constraints import Constraints, vocabulary_of
from banister.integrations.hosts.follower import Follower
from banister.integrations.hosts.guide import Assignment, Guide
from banister.integrations.sglang.structured import Backend, Guided


def main(checkpoint):
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    vocabulary = vocabulary_of(tokenizer, [])
    size, (one, two, word) = len(vocabulary), tokenizer.convert_tokens_to_ids(["1", "2", "x"])
    constraints = Constraints(vocabulary)
    parser = ReasoningParser("deepseek-r1", stream_reasoning=False, tokenizer=tokenizer)
    backend = ReasonerGrammarBackend(Backend(constraints), parser, tokenizer)
    wrapper = backend.get_cached_or_future_value(("regex", "12?"), True)[0].result()
    constraints.close()
    wrapper.grammar.follower = Follower(wrapper.grammar.compiled, vocabulary, lambda: 9)
    *opening, closing = backend.think_end_ids
    for token in word, *opening:
        wrapper.accept_token(token)
    guide = Guide(Assignment.of("", 0, [word], Run(length=9)), vocabulary)

    # Each tree is root -> a -> b -> c, with d as a sibling of b.
    drafts = torch.tensor([[0, closing, one, two, word], [0, one, word, two, two]])
    children, siblings = (
        torch.tensor([[1, 2, 3, -1, -1]] * 2),
        torch.tensor([[-1, -1, 4, -1, -1]] * 2),
    )
    requests = [SimpleNamespace(grammar=each) for each in (wrapper, Guided(guide))]
    masks, handle = generate_token_bitmask(requests, children, siblings, drafts, size)
    allowed = [set(TokenSet(size, row.numpy().tobytes()).flags().nonzero()[0]) for row in masks]
    ends = set(vocabulary.end_tokens)
    assert len(allowed[0]) == size
    assert allowed[1:4] == [{one}, {two} | ends, ends]
    assert len(wrapper.grammar.follower) == 0

    logits = torch.zeros(10, size)
    logits[5, one] = logits[6, two] = logits[7, one] = logits[9, word] = 9
    handle.apply_vocab_mask(logits, masks)
    assert logits[1].isfinite().nonzero().tolist() == [[one]]
    assert guide.tokens == logits[[5, 6, 9]].argmax(1).tolist() == [one, two, word]


if __name__ == "__main__":
    main(sys.argv[1])
