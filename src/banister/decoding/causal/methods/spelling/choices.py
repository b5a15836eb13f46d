"""The choice that a model means when its own answer is none of them.

Valid answers then hold next to none of its probability, and that tail favours short labels and
those of the prompt's examples. Its own answer says more: `card_stolen` is `lost_or_stolen_card`.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from banister.decoding.causal.plan import Plan
from banister.decoding.causal.reader import LEAST_GIVEN, Reader
from banister.decoding.fields.words import stems
from banister.decoding.prompts import Prompter
from banister.decoding.sampling import log_sum
from banister.decoding.task import Work

# Fewer choices than this are left to the search, which can afford to read them all.
MANY_CHOICES = range(10, 5000)
_LONGEST_ANSWER = 12
# A choice's score counts the mean log-probability of its tokens, the words that it shares with the
# model's answer and the input, and whether it is an example that the model passed over.
_PER_NAT, _PER_WORD, _PER_EXAMPLE = 1.3, 1.0, -2.5
# What a token that is yet to be read is taken to cost.
_UNREAD = -1.5
# So many choices are in the running, and each pass reads the best few, until the leader is read.
_RUNNING, _READ_AT_ONCE = 24, 3
_LEAD = re.compile(r"""[\s"'`*]*""")
_NEGATION = re.compile(r"\b(?:(?:can)?not|non|no|never|neither|without)\b|n['’]t\b")
_LAST_WORDS = re.compile(r"(?:^|: ?)([^:\n]+)$", re.MULTILINE)


class Meant(NamedTuple):
    choice: str
    logprob: float
    """Of this one's being meant, among the choices."""
    valid_mass: float | None = None


def meant_choice(
    plan: Plan, reader: Reader, choices: tuple[str, ...], prompt: str
) -> Work[Meant | None]:
    answer, least, ended = yield from _own_answer(plan, reader)
    if ended and (named := _after_lead_in(answer, choices)):
        return Meant(named, least)
    if len(choices) not in MANY_CHOICES:
        return None
    lead = _LEAD.match(answer)[0]  # type: ignore[index]
    spellings = _spellings(plan.prompter, choices, lead)
    return (yield from _best(plan, reader, spellings, _evidence(choices, prompt, answer), lead))


def _own_answer(plan: Plan, reader: Reader) -> Work[tuple[str, float, bool]]:
    """The model's first sentence, its least token's log-probability, and whether it ended."""
    context, data, least = plan.root.context, b"", 0.0
    for _ in range(_LONGEST_ANSWER):
        if not reader.can_read(context):
            break
        row = yield from reader.row(context)
        piece = plan.vocabulary.spell([token := row.likeliest])
        if not piece or (data.strip() and re.match(rb"""["'`*]*[.!\n]""", piece)):
            return data.decode(errors="ignore"), least, True
        context, data = plan.contexts.child(context, token), data + piece
        least = min(least, *row.logprobs([token]))
    return data.decode(errors="ignore"), least, False


def _after_lead_in(answer: str, choices: Sequence[str]) -> str | None:
    """The choice in `label: bill_due` or `It is positive`, if it is alone and not denied."""
    answer = answer.rstrip("\"'`* ").lower()
    named = {each: each.lower() for each in choices if each and _names(answer, each.lower())}
    # One choice may end another, as in `very positive`.
    last = max(filter(answer.endswith, named.values()), key=len, default="")
    lead, meant = answer.removesuffix(last), [each for each in named if named[each] == last]
    if len(meant) != 1 or _NEGATION.search(lead):
        return None
    return None if any(_names(lead, each) for each in named.values()) else meant[0]


def _names(text: str, choice: str) -> bool:
    """Whether `choice` stands in `text` by itself, unlike the 5 of `-5` or `0/5`."""
    return choice in text and bool(re.search(rf"(?<![\w/-]){re.escape(choice)}(?!\w)", text))


@lru_cache(maxsize=8)
def _spellings(prompter: Prompter, choices: tuple[str, ...], lead: str) -> dict[str, list[int]]:
    return {choice: prompter.encode_text(lead + choice) for choice in choices if choice}


def _evidence(choices: Sequence[str], prompt: str, answer: str) -> dict[str, float]:
    """The part of each choice's score that costs no pass. Rare words count more."""
    words = {choice: set(stems(choice)) for choice in choices}
    examples = [found for found in _LAST_WORDS.finditer(prompt) if found[1] in words]
    request = prompt[examples[-1].end() :] if examples else prompt
    if 2 * len(listed := [each for each in choices if each in request]) > len(choices):
        for choice in sorted(listed, key=len, reverse=True):
            request = request.replace(choice, "", 1)
    said, passed_over = set(stems(f"{request} {answer}")), {found[1] for found in examples}
    counts = Counter(word for own in words.values() for word in own)

    def weight(some: set[str]) -> float:
        return sum(math.log1p(len(choices) / counts[word]) for word in some)

    return {
        choice: _PER_WORD * weight(own & said) / math.sqrt(weight(own) or 1)
        + _PER_EXAMPLE * (choice in passed_over)
        for choice, own in words.items()
    }


def _best(
    plan: Plan,
    reader: Reader,
    spellings: dict[str, list[int]],
    evidence: dict[str, float],
    lead: str,
) -> Work[Meant]:
    root, contexts = plan.root.context, plan.contexts
    enders = [*plan.vocabulary.end_tokens]
    for ender in {"\n", lead.strip()[-1:]} - {""}:
        enders += plan.prompter.spelled(ender.encode()).tolist()
    firsts = (yield from reader.row(root)).logprobs([tokens[0] for tokens in spellings.values()])
    # For each choice, the log-probabilities of the tokens read so far, and last of its ending.
    read = {choice: [first] for choice, first in zip(spellings, firsts, strict=True)}

    def score(choice: str) -> float:
        steps, known = len(spellings[choice]) + 1, read[choice]
        total = sum(max(each, LEAST_GIVEN) for each in known) + _UNREAD * (steps - len(known))
        return _PER_NAT * total / steps + evidence[choice]

    def is_read(choice: str) -> bool:
        return len(read[choice]) > len(spellings[choice])

    running = sorted(spellings, key=score, reverse=True)[:_RUNNING]
    paths = {c: list(accumulate(spellings[c], contexts.child, initial=root)) for c in running}
    for choice in running:
        for context, token in zip(paths[choice], spellings[choice], strict=False):
            reader.expect(context, [token])
        reader.expect(paths[choice][-1], enders)
    for _ in range(len(running)):
        unread = [each for each in running[:_READ_AT_ONCE] if not is_read(each)]
        wanted = [at for each in unread for at in paths[each] if reader.can_read(at)]
        for context in wanted:
            yield from reader.row(context, wanted.copy)
        for choice in running:
            asked = [*([token] for token in spellings[choice]), enders]
            for context, tokens in list(zip(paths[choice], asked, strict=True))[
                len(read[choice]) :
            ]:
                if (row := reader.cached(context)) is None:
                    break
                read[choice].append(log_sum(row.logprobs(tokens)) if tokens else 0.0)
        running.sort(key=score, reverse=True)
        if is_read(running[0]):
            break
    scores = list(map(score, running))
    mass = sum(math.exp(sum(read[each])) for each in running if is_read(each))
    return Meant(running[0], scores[0] - log_sum(scores), mass)
