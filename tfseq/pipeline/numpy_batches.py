"""`input_fn.numpy()`: batches for a loop in JAX or PyTorch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from tfseq.batching import padding
from tfseq.batching.devices import Worker
from tfseq.errors import CheckpointError
from tfseq.tables import keys

STATE_VERSION = 1


class NumpyBatches:
    """An iterator of device batches, each a dict of NumPy arrays.

    Batches have no `position`, which JAX would cut to 32 bits. Use `get_state` in its place.
    """

    def __init__(
        self,
        groups_from: Callable[[Sequence[int] | None], tf.data.Dataset],
        start: Sequence[int] | None,
        worker: Worker,
        caps: Sequence[int | None],
    ) -> None:
        self._groups_from, self._own_replicas = groups_from, worker.own_replicas
        # What decides how an update is divided into batches.
        self._division = [worker.replicas, worker.own_replicas, *caps]
        # The batches that were handed out since the last update's end.
        self._given = 0
        self._position: list[int] | None = None
        self._begin(start)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> dict[str, np.ndarray]:
        batch, position = next(self._batches)
        self._given += 1
        if batch[keys.ENDS_UPDATE] and self._given % self._own_replicas == 0:
            self._position, self._given = position, 0
        return batch

    def get_state(self) -> dict[str, Any]:
        """Returns where the iterator stands, as a dict that JSON can hold.

        A state from the end of an update works with any workers, devices and caps.
        """
        state: dict[str, Any] = {"version": STATE_VERSION, "position": self._position}
        if self._given:
            state |= {"batches": self._given, "division": self._division}
        return state

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Goes on with the batch that came after `get_state` returned this.

        Raises:
          tfseq.CheckpointError: If the state is that of other data.
        """
        if not (isinstance(state, Mapping) and state.keys() >= {"version", "position"}):
            raise CheckpointError(f"state is {state!r:.80}. Pass a result of get_state().")
        if state["version"] != STATE_VERSION:
            raise CheckpointError(
                f"The state has version {state['version']}, but this tfseq reads version "
                f"{STATE_VERSION}. Upgrade tfseq."
            )
        if list(state.get("division", self._division)) != self._division:
            raise CheckpointError(
                "The state is from the middle of an update, which other devices or caps divide "
                "otherwise. Restore those, or remove its keys `batches` and `division` to repeat "
                "that update."
            )
        self._begin(state["position"])
        for _ in range(state.get("batches", 0)):
            next(self)

    def _begin(self, position: Sequence[int] | None) -> None:
        self._batches = _single_batches(self._groups_from(position))
        self._position = None if position is None else [int(each) for each in position]
        self._given = 0


def _single_batches(groups: tf.data.Dataset) -> Iterator[tuple[dict[str, np.ndarray], list[int]]]:
    """Each with its position."""
    for some, of_update in groups.as_numpy_iterator():
        positions = of_update.pop(keys.POSITION).tolist()
        for number, batch in enumerate(padding.numpy_batches(some)):
            for key, values in of_update.items():
                batch[key] = np.array(values[number])
            yield batch, positions[number]
