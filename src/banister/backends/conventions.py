"""How the families of diffusion models that several back ends run expect to be decoded."""

from banister.decoding.diffusion.denoiser import Conventions

LLADA = Conventions(max_tokens=256, block_length=32)
DREAM = Conventions(max_tokens=256, order="entropy", pace="linear")
