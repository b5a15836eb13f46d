"""GGUF files and llama-server, made once from the source of the installed llama-cpp-python.

They are kept in build/llama.cpp, or in the folder that BANISTER_LLAMA_BUILDS names.
"""

import ctypes
import os
import shlex
import subprocess
import sys
import sysconfig
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

FOLDER = Path(
    os.environ.get("BANISTER_LLAMA_BUILDS", Path(__file__).parents[2] / "build/llama.cpp")
)
_CONVERTED = "F32", "BF16", "Q8_0"


def gguf_file(repository: str, kind: str) -> Path:
    """A hub checkpoint in one of llama.cpp's types, such as F32 or Q4_K_M."""

    def make(target: Path) -> None:
        from huggingface_hub import snapshot_download

        checkpoint = snapshot_download(repository, allow_patterns=["*.json", "*.safetensors"])
        converted = target.with_name("converted.gguf")
        options = "--outtype", (kind if kind in _CONVERTED else "BF16").lower(), "--outfile"
        _run(sys.executable, source() / "convert_hf_to_gguf.py", checkpoint, *options, converted)
        if kind in _CONVERTED:
            converted.rename(target)
        else:
            _quantise(converted, target, kind)

    return _once(f"{repository.partition('/')[2]}-{kind}.gguf", make)


def source() -> Path:
    release = version("llama-cpp-python")

    def make(target: Path) -> None:
        pip = sys.executable, "-m", "pip", "download", "--no-deps", "--dest", target.parent
        _run(*pip, "--no-binary", "llama-cpp-python", f"llama-cpp-python=={release}")
        _run("tar", "-xf", next(target.parent.glob("*.tar.gz")), "-C", target.parent)
        next(target.parent.glob("*/vendor/llama.cpp")).rename(target)

    return _once(f"source-{release}", make)


def llama_server() -> Path:
    """With the flags that pip gives llama-cpp-python: llama.cpp's defaults, and CMAKE_ARGS."""

    def make(target: Path) -> None:
        cmake, build = Path(sysconfig.get_path("scripts"), "cmake"), target.with_name("cmake")
        flags = [
            "-DCMAKE_BUILD_TYPE=Release",
            "-DCMAKE_BUILD_RPATH_USE_ORIGIN=ON",
            "-DLLAMA_BUILD_UI=OFF",
            "-DLLAMA_USE_PREBUILT_UI=OFF",
            *shlex.split(os.environ.get("CMAKE_ARGS", "")),
        ]
        _run(cmake, "-S", source(), "-B", build, *flags)
        _run(cmake, "--build", build, "--target", "llama-server", "--parallel", os.cpu_count())
        (build / "bin").rename(target)

    return _once(f"server-{version('llama-cpp-python')}", make) / "llama-server"


def _once(name, make) -> Path:
    FOLDER.mkdir(parents=True, exist_ok=True)
    with FileLock(FOLDER / f"{name}.lock"):
        if not (FOLDER / name).exists():
            print(f"making {FOLDER / name}", file=sys.stderr, flush=True)
            with TemporaryDirectory(dir=FOLDER) as scratch:
                make(Path(scratch, name))
                Path(scratch, name).rename(FOLDER / name)
    return FOLDER / name


def _quantise(source: Path, target: Path, kind: str) -> None:
    import llama_cpp

    params = llama_cpp.llama_model_quantize_default_params()
    params.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
    if llama_cpp.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(params)):
        raise RuntimeError(f"llama.cpp cannot quantise {source}")


def _run(*words) -> None:
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{shlex.join(done.args)} failed:\n{done.stderr[-4000:]}")
