"""A Keras model's variables, under names that are the same in every process."""

import collections
import re
from collections.abc import Iterable
from typing import Any

import keras
import tensorflow as tf

from tfseq.training.layers import layers_in
from tfseq.training.models.layers import ReferenceModel
from tfseq.training.task import Task

# Keras numbers these too, by how many the process has made so far.
_ALWAYS_NUMBERED = r"(variable|seed_generator)_\d+"


def stable_names(
    variables: Iterable[keras.Variable], owner: str, model: keras.Layer
) -> dict[str, keras.Variable]:
    """`dense/kernel`, and for later layers of that name `dense/kernel:1` and so on.

    The names that the model's author gave keep their numbers.
    """
    numbered = "|".join([_ALWAYS_NUMBERED, *map(re.escape, _numbered_by_keras(model))])
    finder = re.compile(rf"(?<![^/_])({numbered})(?=[/_]|$)")
    found, seen = {}, collections.Counter[str]()
    for variable in variables:
        path = variable.path.removeprefix(f"{owner}/")
        name = finder.sub(lambda each: each[0].rpartition("_")[0], path)
        found[f"{name}:{seen[name]}" if seen[name] else name] = variable
        seen[name] += 1
    return found


def _numbered_by_keras(model: keras.Layer) -> list[str]:
    """The layers' names that are those of their classes with a number. Keras never gives _0."""
    layers = layers_in(model)
    names = {each.name for each in layers}
    numbered = []
    for layer in layers:
        base, _, number = layer.name.rpartition("_")
        own = re.sub("^(for|back)ward_", "", base).replace("_", "")
        is_of_class = own == type(layer).__name__.lower().replace("_", "")
        if number.isdecimal() and is_of_class and f"{base}_0" not in names:
            numbered.append(layer.name)
    return numbered


def model_weights(task: Task) -> dict[str, keras.Variable]:
    """By their names in a checkpoint."""
    model = task.model
    is_reference = isinstance(model, ReferenceModel)
    named = (
        model.named_weights() if is_reference else stable_names(model.weights, model.name, model)
    )
    return {f"model/{name}": each for name, each in named.items()}


def model_variables(task: Task) -> dict[str, Any]:
    """What a checkpoint reads and assigns: TensorFlow's variables or, on JAX, Keras's."""
    named = model_weights(task).items()
    return {
        name: each.value if isinstance(each.value, tf.Variable) else each for name, each in named
    }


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
