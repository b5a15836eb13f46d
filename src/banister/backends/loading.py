"""From a model's name to the back end that runs it."""

from typing import Any

from banister.decoding.model import Model
from banister.extras import require_extra


def load(name_or_folder: Any, device: Any = None, dtype: Any = None, **options: Any) -> Model:
    """A left-to-right or diffusion model. The keywords are those of its back end."""
    if str(name_or_folder).endswith(".gguf"):
        require_extra("llama-cpp")
        from banister.backends.llama_cpp.loading import load_gguf

        return load_gguf(str(name_or_folder), **options)
    require_extra("transformers")
    from banister.backends.transformers.loading import load_checkpoint

    return load_checkpoint(name_or_folder, device, dtype, **options)
