"""The training batches of all replicas, an update at a time."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from tfseq.pipeline.input_fn import InputFn
from tfseq.tables import keys


class Feed:
    """Reads one batch ahead, and so knows when an update is the last of its epoch."""

    def __init__(
        self,
        strategy: tf.distribute.Strategy,
        input_fn: InputFn,
        arranged: Callable[[tf.data.Dataset], tf.data.Dataset] | None = None,
    ) -> None:
        self._strategy, self._input_fn, self._arranged = strategy, input_fn, arranged
        self.workers = 1
        self.dataset = strategy.distribute_datasets_from_function(self._dataset_of)
        self._batches: Any = None
        self._next: Any = None
        # The seconds that the last update waited for its input.
        self.waited = 0.0

    def of_all_workers(self) -> Any:
        """As `dataset`, but every worker gets the batches of all."""
        whole = tf.distribute.InputContext(num_replicas_in_sync=self._strategy.num_replicas_in_sync)
        return self._strategy.distribute_datasets_from_function(lambda _: self._dataset_of(whole))

    def _dataset_of(self, context: tf.distribute.InputContext) -> tf.data.Dataset:
        dataset = self._input_fn(context)
        self.batch_spec = dataset.element_spec
        self.workers = max(self.workers, context.num_input_pipelines)
        return self._arranged(dataset) if self._arranged else dataset

    @property
    def first_batch(self) -> Any:
        """The next batch of the first replica, as NumPy arrays."""
        self._begin()
        local = self._strategy.experimental_local_results
        return tf.nest.map_structure(lambda each: local(each)[0].numpy(), self._next)

    @property
    def next_batch(self) -> Any:
        """That of all replicas. During an update, it is the one whose step is under way."""
        self._begin()
        return self._next

    @property
    def next_position(self) -> list[int]:
        """The position after the next update. It begins with that update's epoch."""
        self._begin()
        return self._local(self._next[keys.POSITION]).tolist()

    def next_update(self) -> Iterator[dict]:
        """Its batches."""
        self._begin()
        self.waited, ends = 0.0, False
        while not ends:
            yield self._next
            ends, began = self._local(self._next[keys.ENDS_UPDATE]), time.monotonic()
            self._next = next(self._batches)
            self.waited += time.monotonic() - began

    def _begin(self) -> None:
        if self._batches is None:
            self._batches = iter(self.dataset)
            self._next = next(self._batches)

    def on_each_replica(self, value: Any) -> tuple[tf.Tensor, ...]:
        return self._strategy.experimental_local_results(value)

    def _local(self, value: Any) -> Any:
        return self.on_each_replica(value)[0].numpy()
