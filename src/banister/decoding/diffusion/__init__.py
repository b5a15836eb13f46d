"""Decoding for models that fill a canvas of masks in any order."""

from banister.decoding.diffusion.decoder import DiffusionModel
from banister.decoding.diffusion.events import Snapshot
from banister.decoding.diffusion.options import DiffusionOptions
from banister.decoding.diffusion.run import DiffusionResult

__all__ = ["DiffusionModel", "DiffusionOptions", "DiffusionResult", "Snapshot"]
