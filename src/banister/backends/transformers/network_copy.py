"""Banister's own copy of a network: the same weights, with its own settings and no wrappers."""

import copy
from typing import Any

import torch

from banister.backends.transformers.kernels import use_onednn


def unwrapped(network: Any) -> Any:
    """The network inside `torch.compile` and PEFT, unless the wrapper itself changes its rows.

    torch has no public way to undo `compile`, hence the two private names here and in `own_copy`.
    """
    network = getattr(network, "_orig_mod", network)
    if not hasattr(network, "get_base_model") or any(
        adapter.is_prompt_learning
        or getattr(adapter, "alora_invocation_tokens", None)
        or adapter.peft_type in ("XLORA", "POLY")
        for adapter in network.peft_config.values()
    ):
        return network
    return unwrapped(network.get_base_model())


def own_copy(network: Any) -> Any:
    """A copy in evaluation mode that shares the weights. The original is left as it is."""
    network = unwrapped(network)
    # A buffer that is not saved is working memory, such as LongRoPE's present frequencies.
    shared = list(network.state_dict(keep_vars=True).values())
    for module in network.modules():
        # accelerate's hooks, known by `pre_forward`, hold the weights that are offloaded.
        shared += [
            value
            for value in vars(module).values()
            if isinstance(value, torch.Tensor) or hasattr(value, "pre_forward")
        ]
    result = copy.deepcopy(network, {id(each): each for each in shared}).eval()
    for module in result.modules():
        # A compiled `forward` is bound to the original, and would compile again for every length.
        if hasattr(vars(module).get("forward"), "_torchdynamo_orig_callable"):
            del module.forward
    use_onednn(result)
    return result


class Watch:
    """Notices what a network's owner does to it: training, moving it, switching adapters."""

    def __init__(self, network: torch.nn.Module) -> None:
        self._network = network
        self._seen = self._look()

    def changed(self) -> bool:
        """Whether anything differs since the last time. It reads every weight, as a pass does."""
        before, self._seen = self._seen, self._look()
        return before != self._seen

    @torch.inference_mode()
    def _look(self) -> tuple[Any, ...]:
        # torch counts a tensor's changes, but not those made through `.data`, as PEFT's merge is.
        tensors = [*self._network.parameters(), *self._network.buffers()]
        device = next((each.device for each in tensors if not each.is_meta), "cpu")
        sums = [each.sum(-1).flatten().to(device) for each in tensors if _is_trainable(each)]
        return (
            [_settings(vars(module)) for module in self._network.modules()],
            [(each.dtype, each.device) for each in tensors],
            torch.cat(sums).float().cpu().numpy().tobytes() if sums else b"",
        )


def _is_trainable(tensor: torch.Tensor) -> bool:
    """False for quantised and offloaded weights."""
    plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_meta
    return plain and tensor.is_floating_point() and tensor.element_size() > 1


def _settings(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _settings(each) for key, each in value.items()} if value else None
    if isinstance(value, list | tuple):
        return list(map(_settings, value))
    return value if isinstance(value, int | float | str) else id(value)
