"""From the constraint in a host's request to a grammar, without holding up its engine."""

import asyncio
import os
import threading
from collections.abc import Iterable
from typing import Any

from banister.compiling.compiler import Compiler
from banister.compiling.sources import Source
from banister.deadlines import Deadline
from banister.decoding.budget import roomier_closing
from banister.decoding.causal.plan import any_text
from banister.engine.vocabulary import Vocabulary
from banister.errors import Unsatisfiable
from banister.grammar.grammar import Grammar
from banister.grammar.languages import LANGUAGES
from banister.grammar.schema.options import Layout

_TIMEOUT_VARIABLE = "BANISTER_COMPILE_TIMEOUT"
_DEFAULT_TIMEOUT = 20.0


def vocabulary_of(tokenizer: Any, end_tokens: Iterable[int]) -> Vocabulary:
    """Also loads the engine's kernels, which may take longer than a request is allowed."""
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    vocabulary = vocabulary.with_ends(each for each in end_tokens if each < len(vocabulary))
    any_text().matcher(vocabulary).closing()
    return vocabulary


class Constraints:
    """Any thread may call `grammar`. It waits while another process compiles."""

    def __init__(self, vocabulary: Vocabulary, max_blanks: int | None = None) -> None:
        self.vocabulary = vocabulary
        self._layout = Layout(max_blanks=max_blanks)
        self._timeout = float(os.environ.get(_TIMEOUT_VARIABLE, _DEFAULT_TIMEOUT))
        self._compiler = Compiler(self._timeout, _TIMEOUT_VARIABLE)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def grammar(self, notation: str, text: str) -> Grammar:
        # No grammar is a bare word, so the hosts' field for one can name a built-in language too.
        if notation == "grammar" and text in ("json", *LANGUAGES):
            notation = "language"
        source = Source(notation, text) if notation == "choices" else Source.of(notation, text)
        layout = self._layout if notation == "schema" else Layout()
        compiling = self._compiler.compile(source, layout)
        compiled = asyncio.run_coroutine_threadsafe(compiling, self._loop).result()
        return Deadline(self._timeout).run(self._load, compiled.grammar.for_writing(**vars(layout)))

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._compiler.close()

    def _load(self, grammar: Grammar) -> Grammar:
        matcher = grammar.matcher(self.vocabulary)
        if not matcher.state or roomier_closing(matcher) is None:
            raise Unsatisfiable("no text that the model's tokens can spell meets the constraint")
        return grammar.bound_to(self.vocabulary)
