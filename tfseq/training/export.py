"""SavedModels that take raw text, and need only TensorFlow and tensorflow_text to load."""

from typing import Any

import tensorflow as tf

from tfseq.errors import ConfigError
from tfseq.support import graphs
from tfseq.support.writing import draft_beside, writing_to
from tfseq.training import weights
from tfseq.training.task import Task

FORMAT_VERSION = 1
_OWN_ENTRIES = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}


@graphs.for_export()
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
    if tf.io.gfile.isdir(folder):
        entries = {name.rstrip("/") for name in tf.io.gfile.listdir(folder)}
        if not entries or ("saved_model.pb" in entries and entries <= _OWN_ENTRIES):
            return
    if tf.io.gfile.exists(folder):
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
    folder, draft = draft_beside(folder)
    with writing_to(folder):
        tf.saved_model.save(module, draft, signatures)
        if tf.io.gfile.exists(folder):
            tf.io.gfile.rmtree(folder)
        tf.io.gfile.rename(draft, folder)
