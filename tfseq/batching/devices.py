"""Divides updates over steps and replicas, and picks out one worker's device batches."""

import dataclasses
from typing import NamedTuple, Self

import tensorflow as tf

from tfseq.errors import ConfigError
from tfseq.support.ragged import row_numbers


@dataclasses.dataclass(frozen=True)
class Worker:
    """The replicas that one input pipeline feeds, among all that share an update."""

    replicas: int = 1
    first_replica: int = 0
    own_replicas: int = 1
    # Whether packed batches are filled up to the most rows and segments that any can have.
    wants_one_shape: bool = False

    @property
    def is_one_of_many(self) -> bool:
        """Whether its own rows are but a small part of a pool."""
        return self.replicas >= 4 * self.own_replicas

    @classmethod
    def from_context(cls, context: tf.distribute.InputContext | None) -> Self:
        if context is None:
            return cls()
        own, spare = divmod(context.num_replicas_in_sync, context.num_input_pipelines)
        if spare:
            raise ConfigError(
                f"{context.num_replicas_in_sync} replicas cannot be shared evenly by "
                f"{context.num_input_pipelines} workers. Give each the same number of devices."
            )
        return cls(context.num_replicas_in_sync, context.input_pipeline_id * own, own)


class DeviceBatches(NamedTuple):
    """A worker's batches in the order of use: by update, then step, then replica."""

    # Empty where an update has fewer rows than places.
    rows: tf.RaggedTensor
    update: tf.Tensor
    ends_update: tf.Tensor


def split_updates(updates: tf.RaggedTensor, allowed: tf.Tensor, worker: Worker) -> DeviceBatches:
    """Spreads each update's rows evenly over the fewest steps that meet the cap.

    An update's rows go from short to long, and `allowed` has the cap's row count for each.
    """
    steps = _fewest_steps(updates, allowed, worker.replicas)
    places = tf.ragged.range(steps * worker.own_replicas, row_splits_dtype=tf.int32)
    update = row_numbers(places)
    step = places.values // worker.own_replicas
    part = step * worker.replicas + worker.first_replica + places.values % worker.own_replicas

    steps, counts = tf.gather(steps, update), tf.gather(updates.row_lengths(), update)
    even, spare = counts // (steps * worker.replicas), counts % (steps * worker.replicas)
    start, stop = (
        tf.gather(updates.row_starts(), update) + edge * even + tf.minimum(edge, spare)
        for edge in (part, part + 1)
    )
    rows = tf.gather(updates.values, tf.ragged.range(start, stop, row_splits_dtype=tf.int32))
    return DeviceBatches(rows, update, step == steps - 1)


def _fewest_steps(updates: tf.RaggedTensor, allowed: tf.Tensor, replicas: int) -> tf.Tensor:
    # The longest row bounds the smaller parts. The parts with one row more get the shortest
    # rows, so they may fit where the longest would not: try each count that leaves this open.
    counts = updates.row_lengths()
    of_longest = tf.minimum(tf.gather(allowed, updates.row_limits() - 1), counts)
    surely_enough = -(-counts // (of_longest * replicas))
    tried = tf.ragged.range(
        counts // ((of_longest + 1) * replicas) + 1, surely_enough + 1, row_splits_dtype=tf.int32
    )
    update, parts = row_numbers(tried), tried.values * replicas
    larger, spare = tf.gather(counts, update) // parts + 1, tf.gather(counts, update) % parts
    last_in_larger = tf.gather(updates.row_starts(), update) + tf.maximum(spare * larger - 1, 0)
    fits = (spare == 0) | (larger <= tf.gather(allowed, last_in_larger))
    steps = tf.where(fits, tried.values, tf.int32.max)
    return tf.math.unsorted_segment_min(steps, update, tf.size(counts))
