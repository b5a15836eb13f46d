"""From a server's address to a `Model`. The server sends its tokenizer; no weights are loaded."""

import os
from typing import Any

import tokenizers
import transformers

from banister.backends.remote.causal import RemoteBackend
from banister.backends.remote.connection import KEY_VARIABLE, Connection
from banister.backends.remote.protocol import Description, digest_of
from banister.backends.transformers.tokenizer import wrap_tokenizer
from banister.decoding.model import Model
from banister.engine.vocabulary import Vocabulary
from banister.errors import BanisterError

# No other setting is taken from a server, since some would name files or code.
_SETTINGS = "chat_template", "bos_token", "eos_token", "unk_token", "sep_token", "pad_token"


def load_server(address: str, *, api_key: str | None = None, tokenizer: Any = None) -> Model:
    """The model that a server runs. `tokenizer` is for one that cannot send its own."""
    connection = Connection(address, os.environ.get(KEY_VARIABLE) if api_key is None else api_key)
    description = connection.description()
    tokenizer = _sent_tokenizer(description) if tokenizer is None else tokenizer
    vocabulary = Vocabulary.from_tokenizer(tokenizer, description.end_tokens)
    if digest_of(vocabulary) != description.digest:
        raise BanisterError(f"this tokenizer does not have the tokens of {description.name}")
    first = tokenizer.bos_token_id
    start = vocabulary.end_tokens[:1] if first is None else [first]
    backend = RemoteBackend(connection, description, vocabulary, start)
    return Model.from_backend(backend, vocabulary, wrap_tokenizer(tokenizer), description.name)


def _sent_tokenizer(description: Description) -> Any:
    if description.tokenizer is None:
        raise BanisterError(
            f"the server cannot send the tokenizer of {description.name}; load it with "
            "transformers, and pass it as tokenizer="
        )
    settings = description.tokenizer_settings
    return transformers.PreTrainedTokenizerFast(  # type: ignore[no-untyped-call]
        tokenizer_object=tokenizers.Tokenizer.from_str(description.tokenizer),
        **{name: settings[name] for name in _SETTINGS if settings.get(name)},
    )
