"""A Keras model's variables, under names that are the same in every process."""

import collections
import re
from collections.abc import Iterable
from typing import Any

import keras
import tensorflow as tf

from tfseq.training.models.layers import ReferenceModel
from tfseq.training.task import Task

# Keras numbers its layers by how many the process has made so far.
_NUMBER = re.compile(r"_\d+(?=[/_]|$)")


def stable_names(variables: Iterable[keras.Variable], owner: str) -> dict[str, keras.Variable]:
    """`dense/kernel`, and for later layers of that name `dense/kernel:1` and so on."""
    found, seen = {}, collections.Counter[str]()
    for variable in variables:
        name = _NUMBER.sub("", variable.path.removeprefix(f"{owner}/"))
        found[f"{name}:{seen[name]}" if seen[name] else name] = variable
        seen[name] += 1
    return found


def model_weights(task: Task) -> dict[str, keras.Variable]:
    """By their names in a checkpoint."""
    model = task.model
    is_reference = isinstance(model, ReferenceModel)
    named = model.named_weights() if is_reference else stable_names(model.weights, model.name)
    return {f"model/{name}": each for name, each in named.items()}


def model_variables(task: Task) -> dict[str, tf.Variable]:
    return {name: each.value for name, each in model_weights(task).items()}


def layers_of(task: Task) -> list[keras.Layer]:
    """The model, and any other layer that the task holds, such as a frozen teacher."""
    held = (each for value in vars(task).values() for each in _items(value))
    return [task.model, *(x for x in held if isinstance(x, keras.Layer) and x is not task.model)]


def random_states(task: Task) -> list[keras.Variable]:
    """The state of each SeedGenerator, from which Dropout and its kin draw."""
    variables = {id(each): each for layer in layers_of(task) for each in layer.variables}
    return [each for each in variables.values() if each.name == "seed_generator_state"]


def tables_of(task: Task) -> list[Any]:
    """The lookup tables that the task or its layers hold, which an export must save."""
    held = [each for value in vars(task).values() for each in _items(value)]
    held += [x for layer in layers_of(task) for x in tf.train.TrackableView(layer).descendants()]
    return [x for x in held if isinstance(x, tf.saved_model.experimental.TrackableResource)]


def require_all_in_model(task: Task) -> None:
    own = set(map(id, task.model.weights))
    for layer in layers_of(task):
        if any(id(each) not in own for each in layer.trainable_weights):
            raise task.fault(
                f"holds the layer {layer.name} outside its model, where it would be neither "
                "trained nor saved. Make it part of the model, or set its `trainable` to False."
            )


def _items(value: object) -> Iterable[object]:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list | tuple) else [value]


def listed(names: list[str]) -> str:
    more = f" and {len(names) - 6} more" if names[6:] else ""
    return ", ".join(name.removeprefix("model/") for name in names[:6]) + more
