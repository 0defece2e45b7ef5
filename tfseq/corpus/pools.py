"""Draws pools: bounded sets of examples, each of which (epoch, pool) names with no other state."""

import copy
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, Self

import tensorflow as tf

from tfseq.corpus.orders import InOrder, Order, picked
from tfseq.corpus.shelf import Shelf
from tfseq.corpus.store import AHEAD, Store
from tfseq.corpus.timeline import ENDLESS, Timeline
from tfseq.support.graphs import as_written
from tfseq.support.ragged import Examples, where
from tfseq.support.randomness import PASS


class Pools:
    """The stretches of a timeline, read from a shelf in an order.

    A stretch that may hold more than `byte_limit` is divided into several pools. Their numbers
    leave room for `most_parts` of those.
    """

    # Whether a pool has more text than should be held at once, since its updates need that much.
    is_oversized = False

    def __init__(
        self, shelf: Shelf, order: Order, timeline: Timeline, byte_limit: int | None
    ) -> None:
        self.shelf, self.order, self.timeline, self.byte_limit = shelf, order, timeline, byte_limit
        most = order.most_bytes(timeline.most_taken, timeline.stretches) if byte_limit else 0
        self.most_parts = max(1, math.ceil(most / (byte_limit or 1)))
        # The text and other values in a pool.
        mean = mean_bytes(shelf, self._quotas) * timeline.examples / timeline.stretches
        self.usual_bytes = min(mean, byte_limit or mean)

    @classmethod
    def in_order(cls, shelf: Shelf, size: int, byte_limit: int | None) -> Self:
        """Consecutive runs of a shelf, each of about `size` examples."""
        return cls(shelf, InOrder(shelf), Timeline([shelf.examples], size), byte_limit)

    @property
    def _quotas(self) -> Sequence[Fraction | int]:
        """By store, its examples in an epoch."""
        quotas = self.timeline.quotas
        return quotas if len(quotas) == len(self.shelf.stores) else self.shelf.sizes.tolist()

    @property
    def most_copies(self) -> int:
        """How often one example can be in a pool."""
        sizes, timeline = self.shelf.sizes.tolist(), self.timeline
        if not self.order.may_repeat or timeline.keeps_passes_apart(sizes):
            return 1
        # A stretch may begin in the middle of a pass.
        pairs = zip(timeline.most_taken, sizes, strict=True)
        return max(math.ceil(taken / max(size, 1)) for taken, size in pairs) + 1

    def count_at(self, epoch: int, number: int) -> int:
        """The stretches of the timeline that come before a pool's."""
        return self.timeline.count_at(epoch, self.stretch_of(epoch, number))

    def stretch_of(self, epoch: int, number: int) -> int:
        begin = self.timeline.begin
        return (number - begin.pool * (epoch == begin.epoch)) // self.most_parts

    @property
    def last_stretch(self) -> tuple[int, int]:
        """The epoch of the last stretch of a phase that ends, and the number of its first pool."""
        begin = self.timeline.begin
        epoch, stretch = self.timeline.last
        return epoch, begin.pool * (epoch == begin.epoch) + stretch * self.most_parts

    def holds(self, epoch: int, number: int) -> bool:
        """Whether a pool may be among these."""
        timeline = self.timeline
        return (
            (epoch, number) >= timeline.begin[:2]
            and self.stretch_of(epoch, number) < timeline.stretches_in(epoch)
            and self.count_at(epoch, number) < timeline.length
        )

    def dataset(self, epochs: int | None, epoch: int = 0, number: int = 0) -> tf.data.Dataset:
        """The epoch and the number of each pool from the given one on, and what `read` takes."""
        timeline, begin = self.timeline, self.timeline.begin
        end = min(timeline.length, ENDLESS if epochs is None else timeline.count_at(epochs, 0))

        def whole(count: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, Any]:
            own_epoch, stretch, start, stop = timeline.at(count)
            first = begin.pool * tf.cast(own_epoch == begin.epoch, tf.int64)
            return own_epoch, first + stretch * self.most_parts, self.order.select(start, stop)

        first = self.count_at(*max((epoch, number), begin[:2]))
        pools = tf.data.Dataset.range(first, end).map(as_written(whole))
        if self.most_parts == 1:
            return pools
        parts = pools.flat_map(as_written(lambda *pool: self._parts(*pool)))
        return parts.filter(as_written(lambda at, own, _: (at > epoch) | (own >= number)))

    def read(self, selected: Any) -> Examples:
        number, passes = self.order.picks(selected)
        return self.shelf.read(number, AHEAD) | {PASS: passes}

    def on(self, shelf: Shelf) -> Self:
        """The same pools, read from a shelf with the same examples."""
        pools = copy.copy(self)
        pools.shelf = shelf
        return pools

    def lasting(self, epochs: Fraction) -> Self:
        """The same pools, up to the end of a phase of so many epochs."""
        pools = copy.copy(self)
        pools.timeline = self.timeline.lasting(epochs)
        return pools

    def over(self, store: Store) -> Self:
        """Runs of this size through one store, whose examples are numbered from 0."""
        size = self.timeline.examples // self.timeline.stretches + 1
        return self.in_order(Shelf([store]), size, self.byte_limit)

    def _parts(self, epoch: tf.Tensor, first: tf.Tensor, selected: Any) -> tf.data.Dataset:
        selected = self.order.for_division(selected)
        sizes = self.order.bytes_of(selected)
        total = tf.reduce_sum(sizes) + 1
        count = tf.minimum(-(-total // self.byte_limit), self.most_parts)
        part = tf.cumsum(sizes, exclusive=True) // -(-total // count)

        def pool(number: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, Any]:
            return epoch, first + number, picked(selected, where(part == number))

        return tf.data.Dataset.range(count).map(as_written(pool))


def mean_bytes(shelf: Shelf, quotas: Sequence[Fraction | int]) -> float:
    """Of an example in an epoch, and at least 1."""
    pairs = zip(shelf.stores, quotas, strict=True)
    total = sum(store.text_bytes * quota // max(store.examples, 1) for store, quota in pairs)
    return max(float(total / max(sum(quotas), 1)), 1)
