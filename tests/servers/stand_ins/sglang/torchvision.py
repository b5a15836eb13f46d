"""SGLang imports torchvision for any model, and its wheels need a CUDA build of torch."""

import sys
from unittest.mock import MagicMock

__version__ = "0.28.0"
__path__ = []

io = transforms = MagicMock()
for name in (
    "io",
    "transforms",
    "transforms.functional",
    "transforms.v2",
    "transforms.v2.functional",
):
    sys.modules[f"torchvision.{name}"] = transforms
