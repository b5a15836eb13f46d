"""What to do about an answer that was cut short, where only tokens can be returned."""

import warnings

from banister.errors import CutShort


def report_cut(what: str, allow_cut: bool | None) -> None:
    """Nothing if the caller accepts cuts, an error if it refuses them, and otherwise a warning."""
    message = f"{what}; raise max_new_tokens, or take it as it is with allow_cut=True"
    if allow_cut is None:
        # With no registry, Python shows it for every answer and not only for the first.
        warnings.warn_explicit(message, UserWarning, "banister", 0)
    elif not allow_cut:
        raise CutShort(message)
