"""From a model's name to the back end that runs it."""

import inspect
import os
from collections.abc import Callable
from typing import Any

from banister.backends.llama_cpp.sources import names_gguf
from banister.decoding.model import Model
from banister.decoding.options import BadArgument
from banister.extras import require_extra


def load(name_or_folder: Any, device: Any = None, dtype: Any = None, **options: Any) -> Model:
    """A left-to-right or diffusion model. The keywords are those of its back end.

    llama.cpp runs a GGUF file, given by its path, as `OWNER/REPOSITORY:Q4_K_M` on the hub, or as
    `ollama:NAME`. An address is that of a vLLM or SGLang server with Banister's plug-in.
    transformers runs any other checkpoint, and a network that is already loaded.
    """
    loader: Callable[..., Model]
    if isinstance(name_or_folder, str) and name_or_folder.startswith(("http://", "https://")):
        require_extra("remote")
        from banister.backends.remote.loading import load_server

        loader, kind = load_server, "a server"
    elif isinstance(name_or_folder, str | os.PathLike) and names_gguf(os.fspath(name_or_folder)):
        require_extra("llama-cpp")
        from banister.backends.llama_cpp.loading import load_gguf

        loader, kind = load_gguf, "a GGUF file"
    else:
        require_extra("transformers")
        from banister.backends.transformers.loading import load_checkpoint

        loader, kind = load_checkpoint, "a transformers checkpoint"
    given = {"device": device, "dtype": dtype, **options}
    # None and False ask for nothing, so one set of keywords can serve any model.
    asked = {key: value for key, value in given.items() if value is not None and value is not False}
    known = list(inspect.signature(loader).parameters)[1:]
    if unknown := sorted(asked.keys() - known):
        raise BadArgument(f"{kind} takes no {unknown[0]}; its options are {', '.join(known)}")
    return loader(name_or_folder, **asked)
