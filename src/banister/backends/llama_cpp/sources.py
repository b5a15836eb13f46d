"""Where a GGUF file is: on disk, in a hub repository, or among Ollama's models."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from banister.errors import BanisterError

_OLLAMA = "ollama:"
# Where Ollama keeps its models: for a user, and as the service that its Linux installer sets up.
_OLLAMA_FOLDERS = "~/.ollama/models", "/usr/share/ollama/.ollama/models"
_LAYER = "application/vnd.ollama.image."
_HUB = re.compile(
    r"(?:hf\.co/)?(?P<repository>\w[\w.-]*/[\w.-]+)(?:/(?P<file>.+\.gguf)|:(?P<kind>[\w.-]+))?"
)
_PART = re.compile(r"-\d{5}-of-(\d{5})\.gguf\Z")
# Files that go with a model, such as an image encoder.
_COMPANION = re.compile(r"mmproj|imatrix|^(mtp|eagle3|dflash|dspark)-")
# llama.cpp's own choice where none is named.
_USUAL_KINDS = "Q4_K_M", "Q8_0"


def names_gguf(name: str) -> bool:
    path = Path(os.path.expanduser(name))
    if os.path.isdir(path):
        return any(path.glob("*.gguf")) and not any(path.glob("*config.json"))
    if os.path.isfile(path) or name.startswith(_OLLAMA) or name.lower().endswith(".gguf"):
        return True
    found = _HUB.fullmatch(name)
    return found is not None and bool(found["kind"] or "gguf" in found["repository"].lower())


def find(name: str, revision: str | None = None) -> Path:
    """The model's file, or the first of its parts. What is on the hub is downloaded."""
    path = Path(os.path.expanduser(name))
    if name.startswith(_OLLAMA):
        path = _in_ollama(name.removeprefix(_OLLAMA))
    elif path.is_dir():
        path /= _choose(_files_in(path), None)
    elif not path.exists():
        found = _HUB.fullmatch(name)
        is_local = path.suffix == ".gguf" and (name.count("/") < 2 or path.parent.exists())
        if found is None or is_local:
            raise BanisterError("there is no such file")
        path = _on_hub(found["repository"], found["file"], found["kind"], revision)
    parts = [path.with_name(part) for part in _parts(path.name)]
    for part in parts:
        with part.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise BanisterError(f"{part.name} is not a GGUF file")
    return parts[0]


def _parts(file: str) -> list[str]:
    if (found := _PART.search(file)) is None:
        return [file]
    stem, count = file[: found.start()], max(1, int(found[1]))
    return [f"{stem}-{part:05}-of-{count:05}.gguf" for part in range(1, count + 1)]


def _files_in(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*.gguf")]


def _choose(files: Iterable[str], kind: str | None) -> str:
    """The file of the quantisation that is named, or else the only one or a usual one."""
    own = (each for each in files if not _COMPANION.search(PurePosixPath(each).name))
    models = sorted({_parts(each)[0] for each in own if each.endswith(".gguf")})
    if not models:
        raise BanisterError("it holds no GGUF file")
    if kind is None and len(models) == 1:
        return models[0]
    for wanted in [kind] if kind else _USUAL_KINDS:
        word = re.compile(rf"(^|[-._/]){re.escape(wanted)}[-./]", re.IGNORECASE)
        # The shortest name is the plain file, beside such variants as UD-Q4_K_M.
        if matches := sorted(filter(word.search, models), key=len):
            return matches[0]
    problem = f"it has no {kind} file" if kind else "it has several files, so name one"
    raise BanisterError(f"{problem}; it has {', '.join(models)}")


def _on_hub(repository: str, file: str | None, kind: str | None, revision: str | None) -> Path:
    import huggingface_hub as hub

    try:
        if file is None:
            try:
                files = hub.list_repo_files(repository, revision=revision)
            except Exception as error:
                if not (files := _cached_files(repository, revision)):
                    raise error from None
            file = _choose(files, kind)
        paths = [hub.hf_hub_download(repository, part, revision=revision) for part in _parts(file)]
    except BanisterError:
        raise
    except Exception as error:  # The hub's client has errors of many kinds.
        raise BanisterError(str(error).strip().replace("\n\n", " ").partition("\n")[0]) from error
    return Path(paths[0])


def _cached_files(repository: str, revision: str | None) -> list[str]:
    """For when the hub cannot be reached."""
    import huggingface_hub as hub

    try:
        folder = hub.snapshot_download(
            repository, revision=revision, allow_patterns=[], local_files_only=True
        )
    except OSError:
        return []
    return _files_in(Path(folder))


def _in_ollama(name: str) -> Path:
    """A name is [[host/]owner/]model[:tag]."""
    *owner, model = name.split("/")
    model, _, tag = model.partition(":")
    place = Path(*["registry.ollama.ai", "library"][: max(0, 2 - len(owner))], *owner, model)
    chosen = os.environ.get("OLLAMA_MODELS")
    folders = [os.path.expanduser(each) for each in ([chosen] if chosen else _OLLAMA_FOLDERS)]
    for folder in folders:
        if os.path.isfile(manifest := Path(folder, "manifests", place, tag or "latest")):
            return Path(folder, "blobs", _model_digest(manifest).replace(":", "-"))
    raise BanisterError(f"Ollama has no such model in {folders[0]}; run: ollama pull {name}")


def _model_digest(manifest: Path) -> str:
    try:
        layers = json.loads(manifest.read_bytes())["layers"] or []
        digests = {layer["mediaType"]: str(layer["digest"]) for layer in layers}
    except (ValueError, KeyError, TypeError):
        raise BanisterError(f"{manifest} is not a manifest of Ollama's") from None
    if _LAYER + "adapter" in digests:
        raise BanisterError("it has an adapter, which Banister cannot apply to a GGUF file")
    if not re.fullmatch("sha256:[0-9a-f]+", digest := digests.get(_LAYER + "model", "")):
        raise BanisterError("Ollama holds no GGUF file for it, as for a model in its cloud")
    return digest
