"""vLLM writes its replies with this fork of orjson. The original serves as well."""

from orjson import *  # noqa: F403
