"""The probability of each of some whole answers, summed over their tokenisations."""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from banister.decoding.causal.backend import Reader, Work
from banister.decoding.causal.rows import NEVER, log_sum
from banister.decoding.prompts import Prompter
from banister.errors import Unsatisfiable

# A prefix is dropped when it is this much less likely than the answers found so far, or than
# another tokenisation of the same bytes.
_NEGLIGIBLE = math.log(1e-5)

_Entry = tuple[float, int, bytes]


def rank_answers(
    answers: Sequence[bytes], context: int, prompter: Prompter, reader: Reader
) -> Work[list[float]]:
    """Probabilities that sum to 1. Each includes the end token."""
    ends = list(prompter.vocabulary.end_tokens)
    moves = _moves(answers, prompter)
    found: dict[bytes, float] = dict.fromkeys(answers, NEVER)
    total = NEVER
    best: dict[bytes, float] = {}
    # Each answer's own tokenisation is always followed, so that none is rounded to nothing.
    usual: dict[int, None] = {}
    for answer in answers:
        prefix = context
        for token in prompter.encode_text(answer.decode(errors="ignore")):
            prefix = reader.contexts.child(prefix, token)
            usual[prefix] = None
    own: list[_Entry] = [(0.0, context, b"")]
    others: list[_Entry] = []

    def matters(entry: _Entry) -> bool:
        return -entry[0] > max(total, best.get(entry[2], NEVER)) + _NEGLIGIBLE

    def ahead(count: int) -> list[int]:
        if own or usual:
            return [each for each, _ in zip(usual, range(count), strict=False)]
        return [entry[1] for entry in heapq.nsmallest(count, others) if matters(entry)]

    while own or others:
        if own:
            entry = own.pop()
        else:
            usual.clear()
            if not matters(entry := heapq.heappop(others)):
                continue
        cost, context, data = entry
        usual.pop(context, None)
        row = yield from reader.row(context, partial(ahead, reader.width))
        if data in found:
            ending = log_sum(row.logprobs(ends)) - cost if ends else -cost
            found[data], total = log_sum([found[data], ending]), log_sum([total, ending])
        for token, logprob in zip(moves[data], row.logprobs(moves[data]), strict=True):
            if logprob > NEVER:
                longer = data + prompter.vocabulary.spell([token])
                best[longer] = max(best.get(longer, NEVER), logprob - cost)
                entry = cost - logprob, reader.contexts.child(context, token), longer
                if entry[1] in usual:
                    own.append(entry)
                else:
                    heapq.heappush(others, entry)
    if total == NEVER:
        raise Unsatisfiable("the model gives none of the options any probability")
    return [math.exp(found[answer] - total) for answer in answers]


def _moves(answers: Sequence[bytes], prompter: Prompter) -> dict[bytes, list[int]]:
    """For each prefix of an answer, the tokens after which it is still one."""
    moves: dict[bytes, list[int]] = defaultdict(list)
    for prefix in sorted({each[:end] for each in answers for end in range(1, len(each) + 1)}):
        for start in range(max(0, len(prefix) - prompter.longest), len(prefix)):
            if prefix[start:] in prompter.ids:
                moves[prefix[:start]] += prompter.spelled(prefix[start:]).tolist()
    return moves
