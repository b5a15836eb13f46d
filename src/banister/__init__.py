"""Always-valid output from language models, without bending what the model meant."""

from banister.engine.vocabulary import Vocabulary
from banister.errors import BanisterError, GrammarError, LimitExceeded, Unsatisfiable

__all__ = ["BanisterError", "GrammarError", "LimitExceeded", "Unsatisfiable", "Vocabulary"]
