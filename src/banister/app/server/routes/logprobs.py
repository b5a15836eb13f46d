"""Log-probabilities in OpenAI's two shapes."""

from collections.abc import Sequence
from itertools import accumulate

from banister.app.server.routes.replies import Json
from banister.decoding.result import TokenLogprob

# OpenAI's value for a token that cannot come. JSON has no infinity.
_LEAST = -9999.0


def listed(tokens: Sequence[TokenLogprob]) -> list[Json]:
    """For chat and responses."""
    return [_entry(each) | {"top_logprobs": [*map(_entry, each.top)]} for each in tokens]


def in_columns(tokens: Sequence[TokenLogprob], offset: int) -> Json:
    """For completions. `offset` is where the first token starts in the answer."""
    texts = [_text(each) for each in tokens]
    return {
        "tokens": texts,
        "token_logprobs": [_value(each) for each in tokens],
        "top_logprobs": [{_text(top): _value(top) for top in (*each.top, each)} for each in tokens],
        "text_offset": [*accumulate(map(characters, tokens), initial=offset)][:-1],
    }


def _entry(token: TokenLogprob) -> Json:
    return {"token": _text(token), "bytes": [*token.data], "logprob": _value(token)}


def _text(token: TokenLogprob) -> str:
    return token.data.decode(errors="backslashreplace")


def _value(token: TokenLogprob) -> float:
    return max(token.logprob, _LEAST)


def characters(token: TokenLogprob) -> int:
    """How many start in the token."""
    return sum(byte & 0xC0 != 0x80 for byte in token.data)
