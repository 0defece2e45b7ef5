"""A fast, exact tf.data input pipeline for sequence models."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from tfseq.errors import (
    CheckpointError,
    ConfigError,
    DataError,
    Error,
    PluginError,
    VocabularyError,
)

# Otherwise TensorFlow takes all of a GPU's memory at its start, and leaves JAX or PyTorch none.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

if TYPE_CHECKING:
    from tfseq.adapters.dense import padded_batch as padded_batch
    from tfseq.adapters.id_guard import check_ids as check_ids
    from tfseq.adapters.keras_fit import for_keras as for_keras
    from tfseq.adapters.keras_loss import MeanOverTokens as MeanOverTokens
    from tfseq.adapters.ordering import restore_order as restore_order
    from tfseq.adapters.sliding import sliding_windows as sliding_windows
    from tfseq.config import Config as Config
    from tfseq.config import load_config as load_config
    from tfseq.corpus.formats.base import Format as Format
    from tfseq.corpus.records import Malformed as Malformed
    from tfseq.corpus.source import CorpusFile as CorpusFile
    from tfseq.pipeline.input_fn import InputFn as InputFn
    from tfseq.pipeline.input_fn import make_input_fn as make_input_fn
    from tfseq.pipeline.numpy_batches import NumpyBatches as NumpyBatches
    from tfseq.pipeline.own_dataset import batches as batches
    from tfseq.pipeline.preparing import prepare as prepare
    from tfseq.rows.qa.answers import Answer as Answer
    from tfseq.rows.qa.answers import best_answers as best_answers
    from tfseq.tokenizers import Tokenizer as Tokenizer
    from tfseq.tokenizers import load_tokenizer as load_tokenizer
    from tfseq.training.compiled.fit import evaluate as evaluate
    from tfseq.training.compiled.fit import fit as fit
    from tfseq.training.loop import Trainer as Trainer
    from tfseq.training.model_dir import load_trained as load_trained
    from tfseq.training.preprocessing_export import export_preprocessing as export_preprocessing
    from tfseq.training.task import Task as Task
    from tfseq.transforms.base import Columns as Columns
    from tfseq.transforms.base import Transform as Transform
    from tfseq.transforms.random import Random as Random

# Imported on first use, so that `tfseq --help` does not wait for TensorFlow.
_MODULE_OF = {
    "Answer": "rows.qa.answers",
    "Columns": "transforms.base",
    "Config": "config",
    "CorpusFile": "corpus.source",
    "Format": "corpus.formats.base",
    "InputFn": "pipeline.input_fn",
    "Malformed": "corpus.records",
    "MeanOverTokens": "adapters.keras_loss",
    "NumpyBatches": "pipeline.numpy_batches",
    "Random": "transforms.random",
    "Task": "training.task",
    "Tokenizer": "tokenizers",
    "Trainer": "training.loop",
    "Transform": "transforms.base",
    "batches": "pipeline.own_dataset",
    "best_answers": "rows.qa.answers",
    "check_ids": "adapters.id_guard",
    "evaluate": "training.compiled.fit",
    "export_preprocessing": "training.preprocessing_export",
    "fit": "training.compiled.fit",
    "for_keras": "adapters.keras_fit",
    "load_config": "config",
    "load_tokenizer": "tokenizers",
    "load_trained": "training.model_dir",
    "make_input_fn": "pipeline.input_fn",
    "padded_batch": "adapters.dense",
    "prepare": "pipeline.preparing",
    "restore_order": "adapters.ordering",
    "sliding_windows": "adapters.sliding",
}

__all__ = ["CheckpointError", "ConfigError", "DataError", "Error", "PluginError", "VocabularyError"]
__all__ += list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'tfseq' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tfseq.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
