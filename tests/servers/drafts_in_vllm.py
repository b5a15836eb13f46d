"""Run in vLLM's environment: its own manager, with drafts among which the reasoning ends."""

import sys

from vllm.engine.arg_utils import EngineArgs
from vllm.sampling_params import SamplingParams, StructuredOutputsParams
from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager

from banister import TokenSet

END_OF_REASONING = 3


class Reasoner:
    """The small model has no markers of its own."""

    implicit_reasoning_end_token_ids = ()

    def __init__(self, tokenizer):
        pass

    def is_reasoning_end(self, tokens):
        return END_OF_REASONING in tokens

    def is_reasoning_end_streaming(self, tokens, new):
        return END_OF_REASONING in new

    def find_reasoning_end(self, tokens):
        return None


def main(checkpoint):
    drafting = {"method": "ngram", "num_speculative_tokens": 3}
    config = EngineArgs(checkpoint, speculative_config=drafting).create_engine_config()
    manager = StructuredOutputManager(config)
    manager.reasoner_cls, tokenizer = Reasoner, manager.tokenizer
    one, two, word = tokenizer.convert_tokens_to_ids(["1", "2", "x"])
    wanted = StructuredOutputsParams(regex="1+2")
    wanted._backend = "xgrammar"
    request = Request("a", [word], SamplingParams(max_tokens=10, structured_outputs=wanted), None)
    manager.grammar_init(request)
    manager.executor.shutdown()

    def masks(drafts):
        rows = manager.grammar_bitmask({"a": request}, ["a"], {"a": drafts})
        flags = (TokenSet(len(tokenizer), row.tobytes()).flags() for row in rows)
        return [set(each.nonzero()[0]) for each in flags]

    def write(tokens):
        request.append_output_token_ids(tokens)
        return manager.accept_tokens(request, tokens)

    assert write([word] * 4)
    # Of ten tokens, four have gone and three drafts may: three are left.
    free, first, second, third = masks([END_OF_REASONING, one, one])
    assert (len(free), first, second, third) == (len(tokenizer), {one}, {one, two}, {two})
    assert write([END_OF_REASONING, one])
    assert masks([two, word, word])[:2] == [{one, two}, {tokenizer.eos_token_id}]
    assert not write([word])
    assert write([two, tokenizer.eos_token_id])
    manager.clear_backend()


if __name__ == "__main__":
    main(sys.argv[1])
