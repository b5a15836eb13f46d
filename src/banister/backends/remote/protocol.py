"""What a client and a plug-in say to each other.

The client posts an `Order` of runs. For each run the server writes on along the grammars' masks,
and streams one `Report` a token, each on a line. A line may be a `Failure` instead.
"""

import hashlib
import zlib
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from banister.engine.masks.token_sets import TokenSet
from banister.engine.vocabulary import Vocabulary

VERSION = 1
# vLLM asks for its API key only under /v1.
MODEL_ROUTE = "/v1/banister/model"
ROWS_ROUTE = "/v1/banister/rows"
MOST_RUNS = 64
MOST_GRAMMARS = 8
# A report with all the logits, or with more tokens than `_FEW_EXPECTED`, may take megabytes, and a
# server holds a run's until it ends.
_LONGEST_BULKY_RUN = 16
_FEW_EXPECTED = 1024

Token = Annotated[int, Field(ge=0)]


class Message(BaseModel):
    model_config = ConfigDict(
        ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants"
    )


class Description(Message):
    version: int
    name: str
    max_length: int
    """The most tokens that a context may hold."""
    end_tokens: list[Token]
    digest: str
    """Of the tokens' spellings."""
    tokenizer: str | None
    """As in tokenizer.json. None if the `tokenizers` library does not run it."""
    tokenizer_settings: dict[str, Any]


class Shaping(Message):
    """The fields of `Sampling`."""

    temperature: float = Field(default=1.0, gt=0, allow_inf_nan=False)
    top_k: int | None = Field(default=None, ge=1)
    top_p: float = Field(default=1.0, ge=0, le=1)
    min_p: float = Field(default=0.0, ge=0, le=1)


class Run(Message):
    tail: list[Token] = []
    """What follows the order's prompt."""
    length: int = Field(default=1, ge=1)
    sampling: Shaping = Shaping()
    seed: int | None = None
    """None takes the likeliest token."""
    expected: list[Token] = []
    """Tokens to list in every report."""
    dense: bool = False
    """Whether to report all the logits."""
    mask: bytes | None = None
    """The first step's. With none, and with no grammars, every token is allowed."""
    grammars: list[str] = Field(default=[], max_length=MOST_GRAMMARS)
    """Packed rules, which give the later steps' masks after they have read `text`."""
    reserved: list[Token] = []
    """The tokens that the rules name."""
    text: bytes = b""
    pending: bytes = b""
    """Bytes that the first token repeats, and that the grammars do not read."""

    @model_validator(mode="after")
    def _shorten_if_bulky(self) -> Self:
        """Not left to the route, since a host's own API can hand a run to its engine too."""
        if self.dense or len(self.expected) > _FEW_EXPECTED:
            self.length = min(self.length, _LONGEST_BULKY_RUN)
        return self


class Order(Message):
    name: str
    digest: str
    """As described, so that a server that restarts with another model is noticed."""
    prompt: list[Token]
    runs: list[Run] = Field(min_length=1, max_length=MOST_RUNS)


class Report(Message):
    """One row. The tokens inside the mask, and those outside it, are each listed from the top."""

    run: int = 0
    token: int | None
    """The token with which the run goes on. None in its last report."""
    logprobs: dict[int, float]
    mask: bytes
    unlisted: tuple[float, float]
    """The log of the mass that `logprobs` leaves out, inside the mask and outside it."""
    ceilings: tuple[float, float]
    """No token of those is likelier than this."""
    uniforms: list[float] = []
    drawn: tuple[int, float, float] | None = None
    """If the first uniform fell in the rest: the second's token, its weight and the others'."""
    logits: bytes | None = None


class Failure(Message):
    error: str


def digest_of(vocabulary: Vocabulary) -> str:
    return hashlib.sha256(
        repr((vocabulary.tokens, sorted(vocabulary.names.items()))).encode()
    ).hexdigest()


def pack_mask(mask: TokenSet) -> bytes:
    return zlib.compress(mask.words, 1)


def unpack_mask(data: bytes, size: int) -> TokenSet:
    length = 4 * len(TokenSet(size).words)
    try:
        words = zlib.decompressobj().decompress(data, length + 1)
    except zlib.error:
        words = b""
    if len(words) != length:
        raise ValueError(f"this is no mask of {size} tokens")
    return TokenSet.from_flags(TokenSet(size, words).flags())
