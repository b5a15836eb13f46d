"""Until the back ends import from `logits`."""

from banister.decoding.diffusion.logits import FLOOR, Floats, SlotLogits
from banister.decoding.sampling import Sampling

Rows = SlotLogits
__all__ = ["FLOOR", "Floats", "Rows", "Sampling"]
