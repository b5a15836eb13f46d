"""Reads the bytes that each token of a tokenizer stands for."""

import re
from collections.abc import Callable
from typing import Any

from banister.errors import BanisterError

_BYTE_PIECE = re.compile(r"<0x([0-9A-Fa-f]{2})>")
# Pieces that each kind of tokenizer reads in its own way.
_SAMPLE = ["a", "a", "Ġb", "▁c", "##d", "<0x45>", "f</w>", "g"]

# Byte-level BPE writes printable Latin-1 bytes as themselves and the others as U+0100 onwards.
_PRINTABLE = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
_TO_LATIN_1 = {byte: byte for byte in _PRINTABLE} | dict(
    enumerate(sorted(set(range(256)) - _PRINTABLE), start=0x100)
)


def read_tokenizer(tokenizer: Any) -> tuple[list[bytes | None], list[int], dict[int, str]]:
    """Each token's bytes (None if it is special or unused), the end tokens, and the special names.

    A token is spelled as it reads in the middle of a text, so a piece that starts a word keeps its
    blank. A tokenizer with no end-of-text token ends with its separator.
    """
    tokens: list[bytes | None]
    if tekken := tekken_of(tokenizer):
        tokens = [tekken.id_to_byte_piece(token) or None for token in range(tekken.n_words)]
        special = (
            token for token, data in enumerate(tokens) if not data and token != tekken.unk_id
        )
        return tokens, [tekken.eos_id], {token: tekken.id_to_piece(token) for token in special}
    spell = _speller(tokenizer)
    ids = tokenizer.get_vocab()
    tokens = [None] * (max(ids.values()) + 1)
    for piece, token in ids.items():
        tokens[token] = spell(piece)
    for token, added in tokenizer.added_tokens_decoder.items():
        if added.special:
            tokens[token] = None
        elif spell is _spell_word_piece:
            tokens[token] = added.content.encode()
    for token in tokenizer.all_special_ids:
        if token is not None:
            tokens[token] = None
    end = tokenizer.eos_token_id
    if end is None:
        end = tokenizer.sep_token_id
    stand_ins = tokenizer.unk_token_id, tokenizer.mask_token_id
    names = {t: name for name, t in ids.items() if tokens[t] is None and t not in stand_ins}
    return tokens, [] if end is None else [end], names


def tekken_of(tokenizer: Any) -> Any:
    """The `Tekkenizer` inside a tokenizer that mistral-common backs, or None."""
    for name in "tokenizer", "instruct_tokenizer", "tokenizer":
        tokenizer = getattr(tokenizer, name, None)
    return tokenizer if hasattr(tokenizer, "id_to_byte_piece") else None


def _speller(tokenizer: Any) -> Callable[[str], bytes]:
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is None:
        if hasattr(tokenizer, "sp_model"):
            return _spell_sentence_piece
        raise BanisterError(
            f"cannot read the tokens of a {type(tokenizer).__name__}: it must be backed by the "
            "tokenizers or the sentencepiece library, or be Mistral's tekken"
        )
    if backend.decoder is None:
        return str.encode
    text = backend.decoder.decode(_SAMPLE).encode()
    for spell in _spell_byte_level, _spell_word_piece, _spell_sentence_piece, _spell_blanks:
        if b"".join(map(spell, _SAMPLE)).lstrip() == text:
            return spell
    if text == "".join(_SAMPLE).encode():
        return str.encode
    raise BanisterError(
        f"cannot read the tokens of a tokenizer that decodes with {backend.decoder}: "
        "byte-level BPE, SentencePiece and WordPiece are supported"
    )


def _spell_byte_level(piece: str) -> bytes:
    # As in the tokenizers library, a piece outside the byte alphabet (an added token) is literal.
    try:
        return piece.translate(_TO_LATIN_1).encode("latin-1")
    except UnicodeEncodeError:
        return piece.encode()


def _spell_word_piece(piece: str) -> bytes:
    return (piece[2:] if piece.startswith("##") else " " + piece).encode()


def _spell_sentence_piece(piece: str) -> bytes:
    byte = _BYTE_PIECE.fullmatch(piece)
    return bytes.fromhex(byte[1]) if byte else _spell_blanks(piece)


def _spell_blanks(piece: str) -> bytes:
    return piece.replace("▁", " ").encode()
