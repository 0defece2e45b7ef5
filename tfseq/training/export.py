"""SavedModels that take raw text, and need only TensorFlow and tensorflow_text to load."""

import os
from typing import Any

import tensorflow as tf

from tfseq.errors import ConfigError
from tfseq.support import files, graphs
from tfseq.support.storage import is_local
from tfseq.support.writing import WrittenLocally, draft_beside, remove, writing_to
from tfseq.training import weights
from tfseq.training.checkpoints import FILE_ERRORS
from tfseq.training.task import Task

FORMAT_VERSION = 1
_OWN_ENTRIES = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}


@graphs.switched_on(graphs.is_for_export)
def export_model(task: Task, folder: str) -> None:
    with task.blamed():
        function = task.serving_function()
        graph = function.get_concrete_function()
    module = tf.Module()
    # Keras layers are left out: with them, the loader that servers use finds no variables.
    module.weights, module.tables = list(graph.variables), weights.tables_of(task)
    module.encoders, module.preprocessors = list(task.encoders.values()), task.preprocessors
    save(module, {"serving_default": function}, folder)


def check_destination(folder: str) -> None:
    """Only an empty folder or an earlier export may be replaced."""
    if files.is_folder(folder):
        entries = files.listing(folder).keys()
        if not entries or ("saved_model.pb" in entries and entries <= _OWN_ENTRIES):
            return
    if not files.is_missing(folder):
        raise ConfigError(
            f"{folder} exists, and holds something other than a SavedModel. Export to a new folder."
        )


def save(module: tf.Module, signatures: dict[str, Any], folder: str) -> None:
    check_destination(folder)
    for function in signatures.values():
        if graphs.calls_python(function.get_concrete_function()):
            raise ConfigError(
                "The tokenizer or the model calls Python, which an export cannot hold. Write it in "
                "TensorFlow ops, without tf.py_function or tf.numpy_function."
            )
    module.format_version = tf.Variable(FORMAT_VERSION, trainable=False)
    module.__call__ = signatures["serving_default"]
    with writing_to(folder, *FILE_ERRORS):
        if is_local(folder):
            folder, draft = draft_beside(folder)
            tf.saved_model.save(module, draft, signatures)
            remove(folder)
            os.rename(draft, folder)
        else:
            written = WrittenLocally(folder)
            tf.saved_model.save(module, written.local, signatures)
            remove(folder)
            written.copy()
