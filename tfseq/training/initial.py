"""`training.init_from`: a new run starts from weights that were trained elsewhere."""

from typing import Any

import h5py
import keras
import tensorflow as tf

from tfseq.errors import CheckpointError
from tfseq.support.log import logger
from tfseq.training import checkpoints, model_dir, weights
from tfseq.training.task import Task

_KERAS_SUFFIXES = (".weights.h5", ".weights.json", ".keras")


def load_weights(task: Task, path: str) -> None:
    if not checkpoints.exists(path):
        raise CheckpointError(
            f"training.init_from is {path}, which does not exist. Check the path."
        )
    if path.endswith(_KERAS_SUFFIXES):
        _from_keras(task, path)
    else:
        _from_run(task, path)
    logger.info("The optimizer, the schedule and the data start anew.")


def _from_run(task: Task, path: str) -> None:
    folder = None
    if tf.io.gfile.isdir(path):
        folder = path if checkpoints.is_checkpoint(path) else checkpoints.latest(path)
    if not folder:
        raise CheckpointError(
            f"training.init_from is {path}, which holds no checkpoint. Name a model's folder, one "
            "of its checkpoints, or a Keras file that ends in .weights.h5 or .keras."
        )
    saved, wanted = checkpoints.read_state(folder), model_dir.initial_state(task)
    # Other classes, for a new last layer, are a usual reason to start from a run.
    for key in [key for key in wanted.architecture if key.endswith(".names")]:
        if saved.architecture.get(key) not in (wanted.architecture.pop(key), None):
            logger.warning(f"{key} differs from {folder}. Give the last layer another name.")
    model_dir.check_same_model(folder, saved, wanted, "start from other weights")
    variables = weights.model_variables(task)
    new, unused = checkpoints.compare(folder, variables, "model/")
    loaded = {name: each for name, each in variables.items() if name not in new}
    if not loaded:
        raise CheckpointError(
            f"{folder} has none of this model's weights: it has {weights.listed(unused)}, and the "
            f"model {weights.listed(new)}. Check training.init_from."
        )
    checkpoints.restore([folder], loaded)
    logger.info(
        f"Loaded {len(loaded)} of the model's {len(variables)} weight tensors from {folder}."
    )
    if new:
        logger.warning(f"Not in that checkpoint, so left as built: {weights.listed(new)}")
    if unused:
        logger.warning(f"Not in this model, so not loaded: {weights.listed(unused)}")


def _from_keras(task: Task, path: str) -> None:
    count = len(task.model.weights)
    try:
        if path.endswith(".h5") and (stored := _stored_weights(path)) > count:
            raise ValueError(f"it has {stored} weight tensors, and the model has only {count}")
        keras.saving.load_weights(task.model, path)
    except (ValueError, OSError, KeyError) as error:
        raise CheckpointError(
            f"{path} does not fit this model: {error}\nBuild the model that saved it, or check "
            "training.init_from."
        ) from None
    logger.info(f"Loaded the model's {count} weight tensors from {path}.")


def _stored_weights(path: str) -> int:
    """Keras passes over the layers of a file that the model lacks."""
    names = []

    def collect(name: str, entry: Any) -> None:
        is_training_state = any("optimizer" in each or "metric" in each for each in name.split("/"))
        if isinstance(entry, h5py.Dataset) and not is_training_state:
            names.append(name)

    with tf.io.gfile.GFile(path, "rb") as file, h5py.File(file) as stored:
        stored.visititems(collect)
    return len(names)
