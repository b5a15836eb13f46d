"""The logits processor that runs guides in vLLM's workers, and keeps their reports."""

from collections import OrderedDict
from typing import Any

import torch
from vllm.v1.worker.gpu.sample.logits_processor.interface import LogitsProcessor
from vllm.v1.worker.worker_base import WorkerBase

from banister.integrations.hosts.guide import Assignment, Guide
from banister.integrations.vllm.model import read_vocabulary

# The key of an assignment in a request's `extra_args`, and the workers' method that gives reports.
ARGUMENT = "banister"
TAKE_LINES = "take_banister_lines"


class Rows(LogitsProcessor):
    """Leaves the sampler one token: the guide's. Other requests are not touched."""

    def __init__(self, vllm_config: Any, req_states: Any) -> None:
        self._vocabulary = read_vocabulary(vllm_config)
        self._slots: dict[int, Guide] = {}
        # A request that was pre-empted comes back in another slot, and one that ends is not told.
        self._guides: OrderedDict[str, Guide] = OrderedDict()
        self._capacity = 8 * req_states.max_num_reqs + 1024
        setattr(WorkerBase, TAKE_LINES, staticmethod(self._take_lines))

    @classmethod
    def validate_params(cls, sampling_params: Any) -> None:
        _assignment(sampling_params)

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        self._slots.pop(req_idx, None)
        if (assignment := _assignment(sampling_params)) is None:
            return False
        guide = self._guides.setdefault(assignment.key, Guide(assignment, self._vocabulary))
        self._slots[req_idx] = guide
        if len(self._guides) > self._capacity:
            self._guides.popitem(last=False)
        return True

    def apply(self, logits: torch.Tensor, ctx: Any) -> torch.Tensor:
        if self._slots.keys().isdisjoint(ctx.idx_mapping_np.tolist()):
            return logits
        columns = ctx.expanded_idx_mapping, ctx.pos, ctx.input_ids
        strayed = set()
        for row, (slot, position, read) in enumerate(
            zip(*(c.tolist() for c in columns), strict=True)
        ):
            if (guide := self._slots.get(slot)) is None or slot in strayed:
                continue
            # A row may lie within a prompt that is read in parts, or follow a draft that is wrong.
            step = position + 1 - guide.assignment.prompt_length
            if step < 0 or (step > 0 and guide.tokens[step - 1 : step] not in ([read], [])):
                strayed.add(slot)
                continue
            if step < len(guide.tokens):
                token = guide.tokens[step]
            else:
                token = guide.pick(step, logits[row].cpu().numpy())
            logits[row] = -torch.inf
            logits[row, token] = 0
        return logits

    def _take_lines(self, known: dict[str, int], ended: list[str]) -> dict[str, list[str]]:
        """For each run, the lines after those that the route has. Runs that ended are forgotten."""
        for key in ended:
            self._guides.pop(key, None)
        return {key: self._guides[key].lines[known[key] :] for key in known if key in self._guides}


def _assignment(sampling_params: Any) -> Assignment | None:
    text = (sampling_params.extra_args or {}).get(ARGUMENT)
    return None if text is None else Assignment.model_validate_json(text)
