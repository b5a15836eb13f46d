"""Models that need no weights and have a chat template: each recites the turns that it is given."""

import re
from collections.abc import Sequence

import numpy as np

from banister import Conventions, Model, Tokenizer, Vocabulary
from banister.backends.llama_cpp.chat_template import render
from banister.decoding.causal.backend import FunctionBackend

# As in real vocabularies, some tokens span the end of a call's arguments, and some markers are
# ordinary tokens.
_MERGED = [
    "\n\n",
    ' {"',
    '{"',
    '"}',
    "}}",
    '"}}',
    '"}}\n',
    '"}},',
    '"}}]',
    '"},',
    "}]",
    '":',
    " {}",
]
_ORDINARY = re.compile("</?(think|tool_call|tool_response)>")
_SPECIAL = re.compile(r'<\|[\w"]+\|?>|<\w+\|>|<\w+_of_turn>|\[/?[A-Z_]{3,}\]')
_ENDS = "</s> <|im_end|> <|eot_id|> <|eom_id|> <|return|> <|call|> <turn|> <|tool_response>"
# The tokens that these families write, though their templates do not.
_UNLISTED = {"<|channel|>": ["<|constrain|>"], "<|turn>": ["<|channel>", "<channel|>"]}


class TemplateTokenizer(Tokenizer):
    """Bytes, and a token for each marker in `template`. It takes the longest token each time."""

    def __init__(self, template: str) -> None:
        self.template = template
        found = [*_SPECIAL.findall(template), *_ENDS.split(), "<s>"]
        special = sorted({*found, *(name for each in found for name in _UNLISTED.get(each, ()))})
        plain = [*_MERGED, *sorted({each[0] for each in _ORDINARY.finditer(template)})]
        self.pieces = [bytes([b]) for b in range(256)] + [t.encode() for t in plain + special]
        self._ids = {piece: token for token, piece in enumerate(self.pieces)}
        names = {self._ids[name.encode()]: name for name in special}
        ends = [self._ids[name.encode()] for name in _ENDS.split()]
        self.vocabulary = Vocabulary(self.pieces, ends, names)
        self._cutters = {False: _longest_first(plain), True: _longest_first(plain + special)}

    def encode(self, text: str, *, special: bool) -> list[int]:
        return [self._ids[piece] for piece in self._cutters[special].findall(text.encode())]

    def decode(self, tokens: Sequence[int]) -> bytes:
        return b"".join(self.pieces[token] for token in tokens)

    def first_token(self, data: bytes) -> int:
        found = self._cutters[True].match(data)
        return self._ids[found[0]] if found else self.vocabulary.end_tokens[0]

    @property
    def chats(self) -> bool:
        return True

    def render_chat(self, messages, **keywords) -> str:
        return render(
            self.template, messages, {"bos_token": "<s>", "eos_token": "</s>", **keywords}
        )


class Chatter:
    """Its `model` goes on with whichever of `scripts` it has written most of, and then ends.

    A script starts with enough of the prompt's end to tell where it belongs.
    """

    def __init__(self, template: str, *scripts: str, diffusion: bool = False) -> None:
        self.tokenizer = tokenizer = TemplateTokenizer(template)
        self.scripts = list(scripts)
        self.read: list[list[int]] = []
        """The known tokens of each pass."""
        vocabulary = tokenizer.vocabulary
        if diffusion:
            conventions = Conventions(max_tokens=96, steps_per_block=2, order="left")
            self.model = Model.from_denoiser(
                self._canvas, vocabulary, tokenizer, conventions=conventions
            )
        else:
            backend = FunctionBackend(self.next_scores, len(vocabulary))
            self.model = Model.from_backend(backend, vocabulary, tokenizer)

    def next_scores(self, tokens: list[int]) -> np.ndarray:
        return self._rows(tokens, 1)[0]

    def _canvas(self, tokens: list[int | None]) -> np.ndarray:
        known = tokens[: tokens.index(None)] if None in tokens else tokens
        rows = self._rows(known, len(tokens) - len(known))
        return np.concatenate([np.zeros((len(known), rows.shape[1])), rows])

    def _rows(self, tokens: list[int], count: int) -> np.ndarray:
        self.read.append(tokens)
        text = self.tokenizer.decode(tokens)
        _, rest = max((_split(text, each.encode()) for each in self.scripts), default=(0, b""))
        rows = np.full((count, len(self.tokenizer.pieces)), -20.0)
        for row in rows:
            row[token := self.tokenizer.first_token(rest)] = 0.0
            rest = rest[len(self.tokenizer.pieces[token]) :]
        return rows


def _split(text: bytes, script: bytes) -> tuple[int, bytes]:
    """How much of `script` the end of `text` holds, and the rest of it."""
    reached = next(n for n in range(len(script), -1, -1) if text.endswith(script[:n]))
    return reached, script[reached:] if reached else b""


def _longest_first(texts: Sequence[str]) -> re.Pattern[bytes]:
    pieces = sorted((text.encode() for text in texts), key=len, reverse=True)
    return re.compile(b"|".join([*map(re.escape, pieces), b"."]), re.DOTALL)
