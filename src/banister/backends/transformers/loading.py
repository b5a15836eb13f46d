"""From a name, a folder or a loaded network to a `Model`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from banister.backends.transformers.causal import wrap_causal
from banister.backends.transformers.denoiser_families import MASKED_LM, family_of, has_class
from banister.backends.transformers.denoisers import load_denoiser, wrap_denoiser
from banister.decoding.model import Model
from banister.errors import BanisterError


def load_checkpoint(
    name_or_folder: Any,
    device: Any = None,
    dtype: Any = None,
    *,
    tokenizer: Any = None,
    trust_remote_code: bool = False,
) -> Model:
    """A left-to-right or diffusion model, told apart by its config.

    By default it runs on a GPU where there is one, in the checkpoint's own precision, and otherwise
    on the CPU in float32. A transformers model that is already loaded is wrapped as it is, and
    needs its `tokenizer`. A checkpoint's own code runs only with `trust_remote_code`.
    """
    if not isinstance(name_or_folder, str | os.PathLike):
        return _wrap(name_or_folder, tokenizer)
    name = os.path.expanduser(name_or_folder)
    if name.startswith((".", os.sep)) and not os.path.isdir(name):
        raise BanisterError(f"cannot load the model {name!r}: there is no such folder")
    device = _device(device)
    dtype = _dtype(dtype, device)
    with _loading(name):
        config, _ = transformers.PreTrainedConfig.get_config_dict(name)
        if not config:
            raise OSError("it has no config.json")
        if not _is_causal(config):
            return load_denoiser(name, config, device, dtype, trust_remote_code)
        if tokenizer is None:
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, trust_remote_code=trust_remote_code
            )
        network: Any = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype=dtype, trust_remote_code=trust_remote_code
        )
        return wrap_causal(network.to(device), tokenizer, name)


def _wrap(network: Any, tokenizer: Any) -> Model:
    if not hasattr(network, "config") or tokenizer is None:
        raise BanisterError("load takes a name, a folder, or a transformers model and tokenizer=")
    if _is_causal({**network.config.to_dict(), "architectures": [type(network).__name__]}):
        return wrap_causal(network, tokenizer, network.name_or_path)
    return wrap_denoiser(network, tokenizer)


def _is_causal(config: dict[str, Any]) -> bool:
    known = has_class(config, transformers.MODEL_FOR_CAUSAL_LM_MAPPING)
    if config.get("is_encoder_decoder") and known:
        raise BanisterError(f"Banister cannot run {config['model_type']}, an encoder-decoder model")
    if family_of(config) is MASKED_LM:
        return bool(config.get("is_decoder"))
    if config.get("mask_token_id") is not None:
        return False
    return known or any(name.endswith("ForCausalLM") for name in config.get("architectures") or ())


def _device(device: Any) -> Any:
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise BanisterError(f"cannot use device {device!r}: {_first_line(error)}") from None


def _dtype(dtype: Any, device: Any) -> Any:
    if dtype is None:
        return torch.float32 if device.type == "cpu" else "auto"
    found = getattr(torch, dtype, dtype) if isinstance(dtype, str) else dtype
    if found != "auto" and not (isinstance(found, torch.dtype) and found.is_floating_point):
        raise BanisterError(f"dtype must be float32, bfloat16, float16 or auto, not {dtype!r}")
    return found


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """The hub, safetensors and tokenizers each raise errors of their own for a bad checkpoint."""
    try:
        yield
    except BanisterError:
        raise
    except Exception as error:
        raise BanisterError(f"cannot load the model {name!r}: {_first_line(error)}") from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
