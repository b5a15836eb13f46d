"""The text that a grammar leaves no choice about, and the usual tokens for it."""

from banister.decoding.fields.places import Place
from banister.decoding.prompts import Prompter
from banister.engine.matcher import Matcher

# The bytes that can follow blanks in JSON.
_JSON_STARTS = [bytes([byte]) for byte in b'"{}[],:-0123456789tfn']


def forced_text(matcher: Matcher, known: bytes, place: Place | None, enough: int = 48) -> bytes:
    """What must follow `known`, or at least `enough` bytes of it.

    At a `place` in JSON, the blanks between tokens are no choice: one follows each colon and comma,
    unless `known` does without.
    """
    matcher, text = matcher.fork(), b""
    spaced = b'": ' in known or b'":' not in known[:-1]
    while len(text) < enough:
        more = matcher.forced()
        if not more and place is not None and place.letters < 0 and not matcher.is_valid():
            starts = [each for each in _JSON_STARTS if matcher.fork().advance_bytes(each)]
            more = starts[0] if len(starts) == 1 else b""
            if more and spaced and (text or known).endswith((b":", b",")):
                more = b" " + more if matcher.fork().advance_bytes(b" ") else more
        if not (more and matcher.advance_bytes(more)):
            break
        text, place = text + more, place and place.after(more)
    return text


def first_token(
    text: bytes, matcher: Matcher, place: Place | None, prompter: Prompter
) -> int | None:
    """The token that forced `text` usually starts with, unless that depends on what follows it."""
    if (token := prompter.first_token(text[:64])) is None:
        return None
    spelled = prompter.vocabulary.join([token])
    opens_string = place is not None and place.after(text).letters == 0
    if spelled == text and not opens_string:
        longer = prompter.starting_with(text)[len(prompter.spelled(text)) :]
        return None if any(map(matcher.allows, longer.tolist())) else token
    return token if text.startswith(spelled) else None
