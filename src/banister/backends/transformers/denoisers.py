"""From a checkpoint or a loaded network to a diffusion `Model`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import transformers

from banister.backends.transformers.checkpoint import Checkpoint
from banister.backends.transformers.denoiser_families import MASKED_LM, OTHER, Family, family_of
from banister.backends.transformers.denoiser_networks import MaskDenoiser, NoiseDenoiser
from banister.backends.transformers.tokenizer import TransformersTokenizer
from banister.decoding.diffusion.decoder import DiffusionDecoder
from banister.decoding.diffusion.denoiser import Denoiser
from banister.decoding.model import Model
from banister.decoding.prompts import Prompter
from banister.engine.vocabulary import Vocabulary
from banister.errors import BanisterError


def load_denoiser(checkpoint: Checkpoint, config: dict[str, Any]) -> Model:
    """Runs a checkpoint's own code only if it is trusted and no class of transformers fits."""
    name, family = checkpoint.name, family_of(config)
    unmet = [key for key, value in family.config_needs.items() if config.get(key, value) != value]
    own_code = family is OTHER or bool(unmet)
    if own_code and not (checkpoint.trust_remote_code and "auto_map" in config):
        raise BanisterError(_why_not(name, config, unmet))
    tokenizer = checkpoint.tokenizer("AutoTokenizer" if own_code else family.tokenizer)
    settings: dict[str, Any] = {"trust_remote_code": own_code}
    if family.config_keys and not own_code:
        config_class = getattr(transformers, family.network).config_class
        settings["config"] = config_class(**native_config(family, config))
        settings["key_mapping"] = dict(family.weight_names) or None
    network, missing = checkpoint.network("AutoModel" if own_code else family.network, **settings)
    if missing:
        raise BanisterError(
            f"{name!r} cannot fill masks as a {family.name}: it has no weights for {missing[0]}"
        )
    return _assemble(family, config, network, tokenizer, name)


def wrap_denoiser(network: Any, tokenizer: Any) -> Model:
    """A model on a network that is already loaded, which this puts in evaluation mode."""
    config = network.config.to_dict()
    family = family_of(config)
    if family is MASKED_LM and network.get_output_embeddings() is None:
        raise BanisterError(f"a {type(network).__name__} has no head that predicts tokens")
    if family is OTHER and config.get("mask_token_id") is None:
        raise BanisterError(_why_not(type(network).__name__, config, []))
    return _assemble(family, config, network.eval(), tokenizer, network.name_or_path)


def native_config(family: Family, config: Mapping[str, Any]) -> dict[str, Any]:
    """A checkpoint's config, in the terms of the transformers class that takes its weights."""
    settings: dict[str, Any] = {"is_causal": False, "use_cache": False}
    settings |= dict.fromkeys(("bos_token_id", "eos_token_id"))
    for key, names in family.config_keys.items():
        if values := [config[each] for each in names if config.get(each) is not None]:
            settings[key] = values[0]
    return settings


def _why_not(name: str, config: Mapping[str, Any], unmet: list[str]) -> str:
    kind = f"model type {config.get('model_type')!r}"
    if unmet:
        kind += f" with {unmet[0]}={config[unmet[0]]!r}"
    if "auto_map" in config:
        return (
            f"{name!r} ({kind}) runs only with its own code: "
            "pass trust_remote_code=True if you trust it"
        )
    return f"{name!r} ({kind}) is neither a left-to-right nor a known diffusion language model"


def _assemble(
    family: Family, config: Mapping[str, Any], network: Any, tokenizer: Any, name: str
) -> Model:
    ids = tokenizer.get_vocab()
    mask = config.get("mask_token_id")
    if mask is None:
        mask = tokenizer.mask_token_id
    if family.has_mask and mask is None:
        raise BanisterError(f"{name!r} has no mask token, in its config or its tokenizer")
    pads = [ids[each] for each in family.pad_names if each in ids]
    ends = [ids[each] for each in family.end_names if each in ids] + pads
    generation = getattr(network, "generation_config", None)
    for source in config, config.get("text_config") or {}, vars(generation) if generation else {}:
        stated = source.get("eos_token_id")
        ends += stated if isinstance(stated, list) else [stated]
    ends = [end for end in ends if end in range(max(ids.values()) + 1)]
    read = Vocabulary.from_tokenizer(tokenizer, ends)
    # A mask token that the tokenizer does not call special must still never be written.
    spellings = [None if token == mask else data for token, data in enumerate(read.tokens)]
    names = {token: name for token, name in read.names.items() if token != mask}
    vocabulary = Vocabulary(spellings, read.end_tokens, names)
    conventions = replace(
        family.conventions,
        pad_token=pads[0] if pads else None,
        block_length=config.get("canvas_length") or family.conventions.block_length,
        context=_context(network, tokenizer),
    )
    denoiser: Denoiser
    if family.has_mask:
        opening, closing = _frame(tokenizer) if family is MASKED_LM else ([], [])
        denoiser = MaskDenoiser(network, len(vocabulary), mask, family.shift, opening, closing)
    else:
        denoiser = NoiseDenoiser(network, len(vocabulary), tokenizer.bos_token_id or 0)
    bos = tokenizer.bos_token_id if family.needs_bos else None
    prompter = Prompter(vocabulary, TransformersTokenizer(tokenizer, bos))
    return Model(DiffusionDecoder(denoiser, prompter, conventions), name)


def _frame(tokenizer: Any) -> tuple[list[int], list[int]]:
    """The special tokens that the model has always seen before and after a text."""
    tokens = tokenizer(tokenizer.mask_token)["input_ids"]
    middle = tokens.index(tokenizer.mask_token_id)
    return tokens[:middle], tokens[middle + 1 :]


def _context(network: Any, tokenizer: Any) -> int:
    """How many tokens the model reads, less four: its frame, and RoBERTa's unused positions."""
    positions = getattr(network.config.get_text_config(), "max_position_embeddings", None)
    return int(positions or tokenizer.model_max_length) - 4
