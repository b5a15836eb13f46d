"""Optional extras, and what to say when one is missing."""

from importlib.util import find_spec

from banister.errors import BanisterError

_MODULES = {
    "transformers": ("torch", "transformers"),
    "llama-cpp": ("llama_cpp", "huggingface_hub", "jinja2", "joblib", "psutil"),
    "remote": ("httpx", "jinja2", "transformers"),
    "serve": ("fastapi", "prometheus_client", "uvicorn"),
    "ray": ("ray",),
}


def require_extra(extra: str) -> None:
    if missing := [module for module in _MODULES[extra] if find_spec(module) is None]:
        raise BanisterError(
            f"this needs the {extra!r} extra ({missing[0]} is not installed). "
            f'In a clone of Banister, run: pip install ".[{extra}]"'
        )
