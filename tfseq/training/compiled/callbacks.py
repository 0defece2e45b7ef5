"""Runs Keras's callbacks on every worker, and keeps what they remember across a restart."""

import copy
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any

import keras
import numpy as np

from tfseq.training import checkpoints
from tfseq.training.checkpoints import APART

# What EarlyStopping, ReduceLROnPlateau and ModelCheckpoint carry from one epoch to the next.
_REMEMBERED = ("best", "best_epoch", "wait", "cooldown_counter", "stopped_epoch")


def for_worker(
    callbacks: Iterable[keras.callbacks.Callback], scratch: str | None
) -> list[keras.callbacks.Callback]:
    """Only the chief writes files. Any other worker has a `scratch` folder."""
    own = []
    for callback in callbacks:
        if scratch and isinstance(callback, keras.callbacks.ModelCheckpoint):
            # Saving may read variables from all workers, so each must take part.
            callback = copy.copy(callback)
            callback.filepath = os.path.join(scratch, os.path.basename(callback.filepath))
        writes = keras.callbacks.TensorBoard | keras.callbacks.CSVLogger
        if not (scratch and isinstance(callback, writes)):
            own.append(callback)
    return own


class Memory:
    """The attributes of some callbacks, as a checkpoint holds them."""

    def __init__(self, callbacks: Iterable[keras.callbacks.Callback]) -> None:
        self._by_name: dict[str, Any] = {}
        for callback in callbacks:
            kind = type(callback).__name__
            number = sum(name.startswith(f"{kind}/") for name in self._by_name)
            self._by_name[f"{kind}/{number}"] = callback

    @property
    def has_stopped_early(self) -> bool:
        stoppers = (each for each in self._by_name.values() if hasattr(each, "stopped_epoch"))
        return any(each.stopped_epoch and each.wait >= each.patience for each in stoppers)

    def numbers(self) -> dict[str, float]:
        return {
            f"{name}/{key}": np.asarray(value).item()
            for name, callback in self._by_name.items()
            for key in _REMEMBERED
            if np.isscalar(value := getattr(callback, key, None)) and np.isfinite(value)
        }

    def weights(self) -> dict[str, np.ndarray]:
        """The best weights that EarlyStopping may put back."""
        return {
            key: weights
            for name, callback in self._by_name.items()
            for key, weights in zip(
                _keys(name), getattr(callback, "best_weights", None) or (), strict=False
            )
        }

    def restore(self, numbers: dict[str, float], folder: str) -> None:
        stored = checkpoints.reader(folder)
        for name, callback in self._by_name.items():
            for key in _REMEMBERED:
                if f"{name}/{key}" in numbers:
                    setattr(callback, key, numbers[f"{name}/{key}"])
            keys = list(itertools.takewhile(stored.has_tensor, _keys(name)))
            if keys:
                callback.best_weights = list(map(stored.get_tensor, keys))


def _keys(callback: str) -> Iterator[str]:
    return (f"{APART}{callback}/best_weights/{number}" for number in itertools.count())
