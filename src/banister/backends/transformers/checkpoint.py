"""A checkpoint's files, in a folder or on the hub, and where its weights are to go."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import transformers
from transformers.utils.hub import cached_file


@dataclass(frozen=True)
class Checkpoint:
    name: str
    revision: str
    trust_remote_code: bool
    dtype: Any
    device: Any
    """None if `device_map` places the weights."""
    device_map: Any

    def read(self, file: str) -> dict[str, Any]:
        """The content of a JSON file, or nothing if the checkpoint lacks it."""
        with suppress(OSError):
            if path := cached_file(self.name, file, revision=self.revision):
                return dict(json.loads(Path(path).read_bytes()))
        return {}

    def config(self) -> dict[str, Any]:
        """Empty if there is none. Unlike `read`, this says why a name cannot be found."""
        return transformers.PreTrainedConfig.get_config_dict(self.name, revision=self.revision)[0]

    def tokenizer(self, class_name: str = "AutoTokenizer") -> Any:
        tokenizer = getattr(transformers, class_name).from_pretrained(
            self.name, revision=self.revision, trust_remote_code=self.trust_remote_code
        )
        if not tokenizer.chat_template:  # Older vision models keep theirs in a file of its own.
            tokenizer.chat_template = self.read("chat_template.json").get("chat_template")
        return tokenizer

    def network(self, class_name: str, **settings: Any) -> tuple[Any, list[str]]:
        """The network in place, and the names of the weights that the checkpoint lacks."""
        network, report = getattr(transformers, class_name).from_pretrained(
            self.name,
            revision=self.revision,
            dtype=self.dtype,
            device_map=self.device_map,
            output_loading_info=True,
            **{"trust_remote_code": self.trust_remote_code, **settings},
        )
        placed = network if self.device is None else network.to(self.device)
        return placed.eval(), sorted(report["missing_keys"])
