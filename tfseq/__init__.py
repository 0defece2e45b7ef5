"""A fast, exact tf.data input pipeline for sequence models."""

import importlib
from typing import TYPE_CHECKING, Any

from tfseq.errors import CheckpointError, ConfigError, DataError, Error, VocabularyError

if TYPE_CHECKING:
    from tfseq.batching.dense import padded_batch as padded_batch
    from tfseq.config import Config as Config
    from tfseq.consumers.id_guard import check_ids as check_ids
    from tfseq.consumers.keras_fit import for_keras as for_keras
    from tfseq.consumers.ordering import restore_order as restore_order
    from tfseq.features import load_config as load_config
    from tfseq.own_dataset import batches as batches
    from tfseq.pipeline import InputFn as InputFn
    from tfseq.pipeline import make_input_fn as make_input_fn
    from tfseq.tokenizers import Tokenizer as Tokenizer
    from tfseq.tokenizers import load_tokenizer as load_tokenizer
    from tfseq.windows.answers import Answer as Answer
    from tfseq.windows.answers import best_answers as best_answers
    from tfseq.windows.sliding import sliding_windows as sliding_windows

# Imported on first use, so that `tfseq --help` does not wait for TensorFlow.
_MODULE_OF = {
    "Answer": "windows.answers",
    "Config": "config",
    "InputFn": "pipeline",
    "Tokenizer": "tokenizers",
    "batches": "own_dataset",
    "best_answers": "windows.answers",
    "check_ids": "consumers.id_guard",
    "for_keras": "consumers.keras_fit",
    "load_config": "features",
    "load_tokenizer": "tokenizers",
    "make_input_fn": "pipeline",
    "padded_batch": "batching.dense",
    "restore_order": "consumers.ordering",
    "sliding_windows": "windows.sliding",
}

__all__ = ["CheckpointError", "ConfigError", "DataError", "Error", "VocabularyError"]
__all__ += list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'tfseq' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tfseq.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
