"""Token spellings against what each kind of tokenizer encodes and decodes."""

import pytest
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from banister import BanisterError, Vocabulary
from banister.backends.transformers.tokenizer import TransformersTokenizer
from banister.decoding.prompts import Prompter
from tests.backends.transformers.tiny_causal import byte_level_tokenizer

TEXT = "red fox\r\n\té 🐍\x00\xad"


def sentence_piece():
    pieces = ["<unk>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    pieces += [*"▁redfox", "re", "red", "▁red", "fo", "fox", "▁fox"]
    merges = [("r", "e"), ("re", "d"), ("▁", "red"), ("f", "o"), ("fo", "x"), ("▁", "fox")]
    ids = {piece: token for token, piece in enumerate(pieces)}
    backend = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", byte_fallback=True))
    backend.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    backend.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>", unk_token="<unk>")


def test_byte_level_tokens_spell_what_was_encoded():
    tokenizer = byte_level_tokenizer()
    tokenizer.add_tokens(["<think>", "    ", "中文"])
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    text = TEXT + "<think>    中文"
    assert vocabulary.spell(tokenizer.encode(text)) == text.encode()
    assert vocabulary.tokens[:3] == (None, None, None)
    assert vocabulary.end_tokens == (0,)


def test_sentence_piece_tokens_keep_blanks_and_fall_back_on_bytes():
    tokenizer = sentence_piece()
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    assert vocabulary.spell(tokenizer.encode(TEXT)) == b" " + TEXT.encode()
    assert vocabulary.tokens[:2] == (None, None)


@pytest.mark.parametrize("text", [TEXT, " fox", "\r\nfox", ""])
def test_given_text_gains_no_blank(text):
    tokenizer = sentence_piece()
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    prompter = Prompter(vocabulary, TransformersTokenizer(tokenizer))
    assert vocabulary.spell(prompter.encode_text(text)) == text.encode()


def test_word_pieces_start_words_with_a_blank_and_end_with_the_separator():
    ids = {piece: token for token, piece in enumerate(["[UNK]", "[SEP]", "red", "fox", "##es"])}
    backend = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    backend.decoder = decoders.WordPiece()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, sep_token="[SEP]", unk_token="[UNK]"
    )
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    assert vocabulary.spell(tokenizer.encode("red foxes")) == b" red foxes"
    assert vocabulary.end_tokens == (1,)


def test_an_unknown_kind_of_tokenizer_is_refused():
    tokenizer = byte_level_tokenizer()
    tokenizer.backend_tokenizer.decoder = decoders.CTC()
    with pytest.raises(BanisterError, match="CTC"):
        Vocabulary.from_tokenizer(tokenizer)
