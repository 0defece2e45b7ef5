"""Finds and reads a tokenizer's files: by path, in a model's folder, or on the hub."""

import functools
import json
import os
from typing import Any

from tfseq.errors import VocabularyError
from tfseq.support.files import Unreadable, is_folder, is_missing, read_pieces
from tfseq.support.log import logger

HUB = "hf://"
TOKENIZER, CONFIG = "tokenizer.json", "tokenizer_config.json"
# The files beside a tokenizer.json, by the key of the settings that can name another.
_BESIDE = {
    "config": CONFIG,
    "special_tokens_map": "special_tokens_map.json",
    "chat_template": "chat_template.jinja",
}
_NO_CONFIG = (
    f"The {CONFIG} of %s is neither in reach nor in the cache. If it names other special tokens "
    "than the post-processor does, set bos_token, eos_token and pad_token."
)


def locate(model: str, revision: str | None) -> dict[str, str]:
    """The path of the "model", and those of the files beside it that it has."""
    if model.startswith(HUB) and not model.startswith(f"{HUB}datasets/"):
        return _download(model, revision)
    path = os.path.join(model, TOKENIZER) if is_folder(model) else model
    if is_missing(path):
        raise VocabularyError(
            f"{path} does not exist. Name a {TOKENIZER}, a folder that holds one, or a model on "
            f"the hub as {HUB}owner/name."
        )
    beside = {key: os.path.join(os.path.dirname(path), name) for key, name in _BESIDE.items()}
    return {"model": path} | {key: each for key, each in beside.items() if not is_missing(each)}


def read(path: str) -> bytes:
    try:
        return b"".join(read_pieces(path))
    except Unreadable as error:
        raise VocabularyError(f"{path}: {error}") from None


def parse(path: str, data: bytes) -> dict[str, Any]:
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise VocabularyError(
            f"{path} is not valid JSON ({error}); it begins with {data[:40]!r}. Name the model's "
            f"{TOKENIZER}, or download it again."
        ) from None
    if not isinstance(content, dict):
        raise VocabularyError(f"{path} holds no JSON object. Download the model's own again.")
    return content


@functools.cache
def _download(model: str, revision: str | None) -> dict[str, str]:
    try:
        import huggingface_hub
        from huggingface_hub.errors import EntryNotFoundError
    except ImportError:
        raise VocabularyError(
            f"{model} needs the package huggingface_hub. Run `pip install huggingface_hub`, "
            f"or name a {TOKENIZER} that you have downloaded."
        ) from None
    name = model.removeprefix(HUB).rstrip("/")
    paths: dict[str, str] = {}
    for key, file in ("model", TOKENIZER), *_BESIDE.items():
        try:
            paths[key] = huggingface_hub.hf_hub_download(name, file, revision=revision)
        # Its errors differ between versions, and share no base with those of its HTTP client.
        except Exception as error:
            if file != TOKENIZER and isinstance(error, EntryNotFoundError):
                # The cache remembers a file that the hub says it lacks.
                cached = huggingface_hub.try_to_load_from_cache(name, file, revision=revision)
                if file == CONFIG and cached is None:
                    logger.warning(_NO_CONFIG, model)
                continue
            raise VocabularyError(
                f"Cannot get {file} of {model}: {' '.join(str(error).split())} Check the name and "
                "the revision. A gated model needs `hf auth login`."
            ) from None
    return paths
