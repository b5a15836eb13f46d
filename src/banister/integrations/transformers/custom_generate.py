"""Banister's backtracking decoder behind transformers' own `generate`."""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import torch
import transformers
from transformers.generation.utils import GenerateDecoderOnlyOutput

from banister.backends.loading import load
from banister.decoding.constraint import all_of
from banister.decoding.options import BadArgument
from banister.decoding.result import Result
from banister.integrations.transformers.cuts import report_cut
from banister.integrations.transformers.running_call import stop_tokens_of

_TRANSLATED = (
    transformers.TemperatureLogitsWarper,
    transformers.TopKLogitsWarper,
    transformers.TopPLogitsWarper,
    transformers.MaxLengthCriteria,
    transformers.MaxTimeCriteria,
    transformers.EosTokenCriteria,
)
_OTHER_INPUTS = ("inputs_embeds", "pixel_values", "input_features", "encoder_outputs")
_PROMPTS_AT_ONCE = 64


def custom_generate(constraint: Any, tokenizer: Any, **options: Any) -> Callable[..., Any]:
    """A decoding loop for `model.generate(custom_generate=...)` that returns only valid answers.

    It takes any constraint, and the `options` of `Model.generate` besides what generate's own
    arguments say: length, sampling, temperature, top-k, top-p, end tokens and time. An answer that
    was cut short gets no end token, and a warning; `allow_cut=False` makes that an error.
    """
    constraint = all_of(constraint)
    wrap = lru_cache(maxsize=1)(lambda network: load(network, tokenizer=tokenizer))

    def decode(
        model: Any,
        input_ids: Any,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        **model_kwargs: Any,
    ) -> Any:
        config = generation_config
        _refuse_what_would_be_lost(config, [*logits_processor, *stopping_criteria], model_kwargs)
        wrapped = wrap(model)
        stop_tokens = stop_tokens_of(config, len(wrapped.vocabulary))
        budget = config.max_length - input_ids.shape[1]
        settings = {"max_tokens": budget, "timeout": config.max_time, "end_tokens": stop_tokens}
        if config.do_sample:
            settings |= {
                "temperature": 1.0 if config.temperature is None else config.temperature,
                "top_k": config.top_k or None,
                "top_p": config.top_p,
            }
        settings |= options
        # Copies of one prompt need seeds of their own. Drawn like this, torch.manual_seed holds.
        seed = settings.pop("seed", None)
        source = None if seed is None else torch.Generator().manual_seed(seed)
        seeds = torch.randint(2**62, (len(input_ids),), generator=source).tolist()
        attended = model_kwargs.get("attention_mask")
        prompts = [
            (row if attended is None else row[attended[index].bool()]).tolist()
            for index, row in enumerate(input_ids)
        ]
        end = [*stop_tokens, *wrapped.vocabulary.end_tokens][:1]

        def answer(prompt: list[int], seed: int) -> Result:
            return wrapped.generate(prompt, constraint, seed=seed, **settings)

        # Concurrent calls share their forward passes.
        with ThreadPoolExecutor(_PROMPTS_AT_ONCE) as pool:
            results = list((pool.map if len(prompts) > 1 else map)(answer, prompts, seeds))
        answers = []
        for index, result in enumerate(results):
            if is_cut := result.cut if constraint.is_json else result.shortened:
                places = ", ".join(filter(None, result.cut)) or "its end"
                what = f"answer {index} was cut short, so it may be wrong at {places}"
                report_cut(what, options.get("allow_cut"))
            answers.append(result.tokens if is_cut else (result.tokens + end)[:budget])
        padding = end if config.pad_token_id is None else [config.pad_token_id]
        width = max(map(len, answers))
        padded = input_ids.new_tensor([each + padding * (width - len(each)) for each in answers])
        sequences: Any = torch.cat([input_ids, padded], dim=1)
        return GenerateDecoderOnlyOutput(sequences) if config.return_dict_in_generate else sequences

    return decode


def _refuse_what_would_be_lost(config: Any, steps: list[Any], model_kwargs: dict[str, Any]) -> None:
    lost = [name for name in _OTHER_INPUTS if model_kwargs.get(name) is not None]
    if (config.num_beams or 1) > 1:
        lost.append("num_beams")
    outputs = ("output_scores", "output_logits", "output_attentions", "output_hidden_states")
    lost += [name for name in outputs if config.return_dict_in_generate and getattr(config, name)]
    for step in steps:
        # Many checkpoints turn this one on by themselves.
        if isinstance(step, transformers.RepetitionPenaltyLogitsProcessor):
            warnings.warn("banister.custom_generate applies no repetition_penalty", stacklevel=2)
        elif not isinstance(step, _TRANSLATED):
            lost.append(type(step).__name__)
    if lost:
        raise BadArgument(
            f"banister.custom_generate cannot honour {', '.join(lost)}; "
            "banister.LogitsProcessor works beside them"
        )
