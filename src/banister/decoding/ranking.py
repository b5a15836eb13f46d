"""The probability of each of some whole answers, summed over their tokenisations."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from banister.decoding.prompts import Prompter
from banister.decoding.sampling import NEVER, log_sum
from banister.decoding.task import Work

# A tokenisation is dropped when it is this much less likely than the answers found so far, or than
# another of the same bytes.
_NEGLIGIBLE = math.log(1e-5)

Tokens = tuple[int, ...]
# For each start of an answer and some tokens: the log-probability of each, and last of ending.
Scorer = Callable[[list[tuple[Tokens, list[int]]]], Work[list[list[float]]]]


def score_answers(answers: Sequence[bytes], prompter: Prompter, score: Scorer) -> Work[list[float]]:
    """Each answer's log-probability. The starts are scored in rounds, so that they share passes."""
    moves, spell = _moves(answers, prompter), prompter.vocabulary.spell
    # Each answer's own tokenisation is always followed, so that none is rounded to nothing.
    own = [tuple(prompter.encode_text(answer.decode(errors="ignore"))) for answer in answers]
    usual = {tokens[:end] for tokens in own for end in range(len(tokens) + 1)}
    found = dict.fromkeys(answers, NEVER)
    reached: dict[Tokens, float] = defaultdict(lambda: NEVER, {(): 0.0})
    best: dict[bytes, float] = defaultdict(lambda: NEVER)
    starts = sorted(usual)
    while starts:
        asked = [(start, moves[spell(start)]) for start in starts]
        longer = []
        for (start, tokens), (*logprobs, ending) in zip(
            asked, (yield from score(asked)), strict=True
        ):
            if (data := spell(start)) in found:
                found[data] = log_sum([found[data], reached[start] + ending])
            for token, logprob in zip(tokens, logprobs, strict=True):
                path, text = (*start, token), data + spell([token])
                reached[path] = reached[start] + logprob
                best[text] = max(best[text], reached[path])
                longer += [] if path in usual else [(path, text)]
        total = log_sum(list(found.values()))
        starts = [
            path for path, text in longer if reached[path] > max(total, best[text]) + _NEGLIGIBLE
        ]
    return [found[answer] for answer in answers]


def _moves(answers: Sequence[bytes], prompter: Prompter) -> dict[bytes, list[int]]:
    """For each prefix of an answer, the tokens after which it is still one."""
    moves: dict[bytes, list[int]] = defaultdict(list)
    for prefix in sorted({each[:end] for each in answers for end in range(1, len(each) + 1)}):
        for start in range(max(0, len(prefix) - prompter.longest), len(prefix)):
            if prefix[start:] in prompter.ids:
                moves[prefix[:start]] += prompter.spelled(prefix[start:]).tolist()
    return moves
