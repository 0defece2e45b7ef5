"""`training.init_from`: a new run starts from weights that were trained elsewhere."""

from typing import Any

import h5py
import keras

from tfseq.errors import CheckpointError
from tfseq.support import files
from tfseq.support.log import logger
from tfseq.training import checkpoints, model_dir, weights
from tfseq.training.checkpoints import Variables
from tfseq.training.task import Task
from tfseq.training.tasks.reference import ReferenceTask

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
    if files.is_folder(path):
        folder = path if checkpoints.is_checkpoint(path) else checkpoints.latest(path)
    if not folder:
        raise CheckpointError(
            f"training.init_from is {path}, which holds no checkpoint. Name a model's folder, one "
            "of its checkpoints, or a Keras file that ends in .weights.h5 or .keras."
        )
    saved, wanted = checkpoints.read_state(folder), model_dir.initial_state(task)
    # Other classes, for a new last layer, are a usual reason to start from a run.
    relabelled = [
        name
        for name in task.config.features
        if (key := f"features.{name}.names") in wanted.architecture
        and saved.architecture.get(key) not in (wanted.architecture.pop(key), None)
    ]
    model_dir.check_same_model(folder, saved, wanted, "start from other weights")
    variables = _by_stored_name(task, folder)
    new, unused = checkpoints.compare(folder, variables, "model/")
    loaded = {name: each for name, each in variables.items() if name not in new}
    for name in relabelled:
        _refuse_old_head(task, name, variables, loaded, folder)
    _refuse_shifted_layers(folder, variables, unused)
    if not loaded:
        raise CheckpointError(
            f"{folder} has none of this model's weights: it has {weights.listed(unused)}, and the "
            f"model {weights.listed(new)}. Check training.init_from."
        )
    checkpoints.restore([folder], variables, left_out=new)
    logger.info(
        f"Loaded {len(loaded)} of the model's {len(variables)} weight tensors from {folder}."
    )
    if new:
        logger.warning(f"Not in that checkpoint, so left as built: {weights.listed(new)}")
    if unused:
        logger.warning(f"Not in this model, so not loaded: {weights.listed(unused)}")


def _by_stored_name(task: Task, folder: str) -> dict[str, Any]:
    """A layer's own name may look like one of Keras's making, and then the checkpoint tells."""
    stored, named = checkpoints.reader(folder), {}
    by_name = zip(weights.model_variables(task).items(), task.model.weights, strict=False)
    for (name, variable), weight in by_name if not isinstance(task, ReferenceTask) else ():
        whole = f"model/{weight.path.removeprefix(f'{task.model.name}/')}"
        is_numbered = whole != name.partition(":")[0]
        named[whole if is_numbered and stored.has_tensor(whole) else name] = variable
    return named or weights.model_variables(task)


def _refuse_old_head(
    task: Task, feature: str, variables: Variables, loaded: Variables, folder: str
) -> None:
    """The head is taken to be the last weight with an entry for each class."""
    classes = len(task.config.features[feature].names or ())
    sizes = {classes, 1} if classes == 2 else {classes}
    heads = [name for name, each in variables.items() if sizes & {*each.shape}]
    if heads and heads[-1] in loaded:
        raise CheckpointError(
            f"features.{feature}.names differs from {folder}, so {heads[-1]} would predict the "
            "old classes. Give its layer another name, and it is trained anew."
        )


def _refuse_shifted_layers(folder: str, variables: Variables, unused: list[str]) -> None:
    """Format 1 tells layer_0 from layer_1 only by their order, which a missing one would shift."""
    families = {name.partition(":")[0] for name in unused}
    for name, stored in checkpoints.stored_names(folder, variables).items():
        family = stored.partition(":")[0]
        if family in families and family != name.partition(":")[0]:
            raise CheckpointError(
                f"{folder} has more weights of the kind {family} than this model, and its format "
                f"does not tell which is {name}. Train the old model for one more update, which "
                "saves it with its layers' names."
            )


def _from_keras(task: Task, path: str) -> None:
    count, local = len(task.model.weights), files.local_copy(path)
    try:
        if path.endswith(".h5") and (stored := _stored_weights(local)) > count:
            raise ValueError(f"it has {stored} weight tensors, and the model has only {count}")
        keras.saving.load_weights(task.model, local)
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

    with h5py.File(path) as stored:
        stored.visititems(collect)
    return len(names)
