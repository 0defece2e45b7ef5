"""Collects what a model adds to its loss, over all its calls in one step.

`model.losses` has only those of the last call, so a bi-encoder would lose half.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from tfseq.training.layers import layers_in

# Each replica is traced in a thread of its own.
_of_thread = threading.local()


@contextlib.contextmanager
def recorded_for(model: keras.Layer) -> Iterator[None]:
    """Lets `collected` see each `add_loss` of the model's layers."""

    def recording(add_loss: Callable[[Any], None]) -> Callable[[Any], None]:
        def add_and_record(loss: Any) -> None:
            add_loss(loss)
            getattr(_of_thread, "losses", []).extend(tf.nest.flatten(loss))

        return add_and_record

    layers = layers_in(model)
    for layer in layers:
        vars(layer)["add_loss"] = recording(layer.add_loss)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["add_loss"]


@contextlib.contextmanager
def collected(model: keras.Layer) -> Iterator[list[tf.Tensor]]:
    """After the block, the list has the losses that were added in it, and the regularizers'."""
    losses: list[tf.Tensor] = []
    _of_thread.losses = losses
    try:
        yield losses
    finally:
        del _of_thread.losses
    regularized = (each for each in model.trainable_weights if each.regularizer)
    losses += [each.regularizer(each.value) for each in regularized]
