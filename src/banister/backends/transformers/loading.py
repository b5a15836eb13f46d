"""From a name, a folder or a loaded network to a `Model`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
import transformers

from banister.backends.transformers.causal import Paging, wrap_causal
from banister.backends.transformers.checkpoint import Checkpoint
from banister.backends.transformers.denoiser_families import MASKED_LM, OTHER, family_of, has_class
from banister.backends.transformers.denoisers import load_denoiser, wrap_denoiser
from banister.backends.transformers.network_copy import unwrapped
from banister.decoding.model import Model
from banister.errors import BanisterError


def load_checkpoint(
    name_or_folder: Any,
    device: Any = None,
    dtype: Any = None,
    *,
    tokenizer: Any = None,
    trust_remote_code: bool = False,
    revision: str | None = None,
    device_map: str | dict[str, Any] | None = None,
    paged: Paging = None,
) -> Model:
    """A left-to-right or diffusion model, told apart by its config.

    By default it runs on a GPU where there is one, in the checkpoint's own precision, and otherwise
    on the CPU in float32. A transformers model that is already loaded is wrapped as it is, and
    needs its `tokenizer`. A checkpoint's own code runs only with `trust_remote_code`.

    `paged="eager"` runs all the calls of a pass together, from attention to their top tokens, and
    `paged="graphs"` also replays passes as CUDA graphs. Both are for a GPU, and are untried on one.
    """
    if paged not in (None, "eager", "graphs"):
        raise BanisterError(f"paged must be 'eager' or 'graphs', not {paged!r}")
    if not isinstance(name_or_folder, str | os.PathLike):
        if revision is not None or device_map is not None:
            raise BanisterError(
                "revision and device_map are not for a model that is already loaded"
            )
        return _wrap(name_or_folder, tokenizer, paged)
    name = os.path.expanduser(name_or_folder)
    if name.startswith((".", os.sep)) and not os.path.isdir(name):
        raise BanisterError(f"cannot load the model {name!r}: there is no such folder")
    if device is not None and device_map is not None:
        raise BanisterError("give a device or a device_map, not both")
    device = _device(device) if device_map is None else None
    dtype = _dtype(dtype, device or device_map)
    checkpoint = Checkpoint(name, revision or "main", trust_remote_code, dtype, device, device_map)
    with _loading(name):
        config = checkpoint.config()
        if not config:
            network, tokenizer = _load_adapter(checkpoint, tokenizer)
        elif _is_causal(config):
            tokenizer = checkpoint.tokenizer() if tokenizer is None else tokenizer
            network = _load_causal(checkpoint, config)
        else:
            _refuse_paging(paged)
            return load_denoiser(checkpoint, config)
        return wrap_causal(network, tokenizer, name, watched=False, paged=paged)


def _load_causal(checkpoint: Checkpoint, config: dict[str, Any]) -> Any:
    in_wrapper = _has_vision(config) and not _has_causal_class(config)
    class_name = "AutoModelForImageTextToText" if in_wrapper else "AutoModelForCausalLM"
    return checkpoint.network(class_name)[0]


def _load_adapter(adapter: Checkpoint, tokenizer: Any) -> tuple[Any, Any]:
    """A PEFT adapter on the base model that it names, and their tokenizer."""
    if not (settings := adapter.read("adapter_config.json")):
        raise OSError("it has no config.json")
    if not (name := settings.get("base_model_name_or_path")):
        raise OSError("its adapter_config.json has no base_model_name_or_path")
    import peft

    base = replace(adapter, name=name, revision=settings.get("revision") or "main")
    with _loading(name):
        if not _is_causal(config := base.config()):
            raise OSError(f"the adapter {adapter.name!r} needs a left-to-right base model")
        network = _load_causal(base, config)
    if adapter.read("tokenizer_config.json"):
        tokenizer = adapter.tokenizer() if tokenizer is None else tokenizer
        # An adapter that was trained with new tokens brings their embeddings.
        if len(tokenizer) > len(network.get_input_embeddings().weight):
            network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    network = peft.PeftModel.from_pretrained(network, adapter.name, revision=adapter.revision)
    return network, base.tokenizer() if tokenizer is None else tokenizer


def _wrap(network: Any, tokenizer: Any, paged: Paging) -> Model:
    if not hasattr(network, "config") or tokenizer is None:
        raise BanisterError("load takes a name, a folder, or a transformers model and tokenizer=")
    inner = unwrapped(network)
    if _is_causal({**inner.config.to_dict(), "architectures": [type(inner).__name__]}):
        return wrap_causal(network, tokenizer, inner.name_or_path, watched=True, paged=paged)
    _refuse_paging(paged)
    return wrap_denoiser(inner, tokenizer)


def _refuse_paging(paged: Paging) -> None:
    if paged:
        raise BanisterError("paged is for left-to-right models, not for diffusion")


def _is_causal(config: dict[str, Any]) -> bool:
    kind, names = str(config.get("model_type")), config.get("architectures") or ()
    if any(name.lower().startswith("sdar") for name in (kind, *names)):
        raise BanisterError(
            "Banister cannot run SDAR models: they write by diffusion within blocks that attend "
            "only to earlier blocks, and not left to right"
        )
    known, family = _has_causal_class(config) or _has_vision(config), family_of(config)
    if family not in (MASKED_LM, OTHER):
        return False
    if config.get("is_encoder_decoder") and known:
        raise BanisterError(f"{kind} is an encoder-decoder model, which Banister cannot run")
    if family is MASKED_LM:
        return bool(config.get("is_decoder"))
    if config.get("mask_token_id") is not None:
        return False
    return known or any(name.endswith("ForCausalLM") for name in names)


def _has_causal_class(config: dict[str, Any]) -> bool:
    return has_class(config, transformers.MODEL_FOR_CAUSAL_LM_MAPPING)


def _has_vision(config: dict[str, Any]) -> bool:
    return has_class(config, transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING)


def _device(device: Any) -> Any:
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise BanisterError(f"cannot use device {device!r}: {_first_line(error)}") from None


def _dtype(dtype: Any, device_map: Any) -> Any:
    if dtype is None:
        places = set(
            map(str, device_map.values() if isinstance(device_map, dict) else [device_map])
        )
        on_cpu = places <= {"cpu", "disk"} or not torch.accelerator.is_available()
        return torch.float32 if on_cpu else "auto"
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
