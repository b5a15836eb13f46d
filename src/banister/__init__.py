"""Always-valid output from language models, without bending what the model meant."""

from banister.decoding.constraint import Constraint, all_of
from banister.decoding.model import Model
from banister.decoding.result import Result
from banister.engine.vocabulary import Vocabulary
from banister.errors import BanisterError, GrammarError, LimitExceeded, Unsatisfiable
from banister.models.loading import load

__all__ = [
    "BanisterError",
    "Constraint",
    "GrammarError",
    "LimitExceeded",
    "Model",
    "Result",
    "Unsatisfiable",
    "Vocabulary",
    "all_of",
    "load",
]
