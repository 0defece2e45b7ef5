"""A split's stores side by side, read by one graph however many there are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfseq.corpus.blocks import INDEX, MALFORMED, parse_blocks, read_blocks
from tfseq.corpus.records import Column
from tfseq.corpus.store import Store
from tfseq.errors import DataError
from tfseq.support.graphs import as_written
from tfseq.support.ragged import Examples, Field, between, row_numbers, take, where
from tfseq.support.randomness import PASS

_BYTES_AT_ONCE = 2**24
# What an example takes in memory beside its values.
_BOOKKEEPING_BYTES = 64


class Slices(NamedTuple):
    """Some examples, as int64 vectors with an entry for each run of them.

    A run is `count` rows of a block: row `first`, and then every `step`th, going round at the end.
    """

    block: tf.Tensor
    first: tf.Tensor
    count: tf.Tensor
    step: tf.Tensor
    # The pass over its corpus that the run belongs to.
    passes: tf.Tensor

    def picked(self, places: tf.Tensor) -> "Slices":
        return Slices(*(tf.gather(each, places) for each in self))


class Shelf:
    """Numbers blocks and examples across the stores.

    Attributes:
      block_sizes, block_bytes, largest_bytes: By block; the last is of its largest example.
      block_starts, starts: By store, and one more: the number of its first block and example.
    """

    def __init__(self, stores: Sequence[Store]) -> None:
        self.stores = stores
        self.sizes = np.array([store.examples for store in stores], np.int64)
        self.examples = int(self.sizes.sum())
        counts = [len(store.block_sizes) for store in stores]
        self.block_starts, self.starts = (np.cumsum([0, *each]) for each in (counts, self.sizes))
        self.block_sizes = np.concatenate([store.block_sizes for store in stores])
        self.block_bytes, self.largest_bytes = np.concatenate(
            [each.block_bytes for each in stores]
        ).T
        self._offsets = np.concatenate([store.offsets for store in stores])
        self._columns = [*shared_columns(stores), INDEX, MALFORMED]

    @property
    def columns(self) -> list[Column]:
        """What `read` gives."""
        return [*self._columns, Column(PASS, "int64")]

    def most_bytes(self, slices: Slices) -> tf.Tensor:
        """What each run holds at most."""
        whole, largest = (
            tf.gather(each, slices.block) for each in (self.block_bytes, self.largest_bytes)
        )
        return tf.minimum(whole, slices.count * largest)

    def read_whole(self, blocks: tf.Tensor) -> Examples:
        """Graph ops: all examples of these blocks in order, by column."""
        sizes = tf.gather(self.block_sizes, blocks)
        owner = tf.searchsorted(self.block_starts, blocks, side="right") - 1
        paths = tf.gather([store.path for store in self.stores], owner)
        examples = parse_blocks(read_blocks(paths, tf.gather(self._offsets, blocks)), self._columns)
        if len(self.stores) > 1:
            owner = tf.gather(owner, row_numbers(tf.ragged.range(sizes)))
            examples[INDEX.name] += tf.gather(self.starts, owner)
            if "weight" in examples:
                examples["weight"] = self._with_default(examples["weight"], owner)
        return examples

    def read(self, slices: Slices) -> Examples:
        """Graph ops: these examples in order, by column. All their blocks are held at once."""
        blocks, place = tf.unique(slices.block)
        examples, sizes = self.read_whole(blocks), tf.gather(self.block_sizes, blocks)
        steps = tf.ragged.range(slices.count)
        run = row_numbers(steps)
        first, step, passes, place = (
            tf.gather(each, run) for each in (slices.first, slices.step, slices.passes, place)
        )
        rows = (first + step * steps.values) % tf.gather(sizes, place)
        return take(examples, tf.gather(tf.cumsum(sizes, exclusive=True), place) + rows) | {
            PASS: passes
        }

    def read_stretch(self, slices: Slices) -> Examples:
        """As `read`, for runs of one pass that follow on from each other: it gathers nothing."""
        start = tf.reduce_sum(slices.first[:1])
        count = tf.reduce_sum(slices.count)
        examples = self.read_whole(slices.block)
        passes = tf.fill([count], tf.reduce_sum(slices.passes[:1]))
        return {name: between(each, start, start + count) for name, each in examples.items()} | {
            PASS: passes
        }

    def read_thin(self, slices: Slices) -> Examples:
        """As `read`, for runs that are a small part of their blocks: it holds few at a time."""
        is_new = slices.block != tf.roll(slices.block, 1, 0)
        load = tf.gather(
            self.block_bytes + self.block_sizes * _BOOKKEEPING_BYTES, slices.block
        ) * tf.cast(is_new, tf.int64)
        turn = tf.cumsum(load, exclusive=True) // _BYTES_AT_ONCE
        ranks: dict[str, int] = {}

        @as_written
        def read_turn(number: tf.Tensor) -> tuple[tf.Tensor, ...]:
            examples = self.read(slices.picked(where(turn == number)))
            ranks.update({name: column.shape.rank for name, column in examples.items()})
            return tuple(each for column in examples.values() for each in _flat(column))

        turns = tf.reduce_max(tf.concat([[0], turn], 0)) + 1
        parts = tf.data.Dataset.range(turns).map(read_turn).ragged_batch(turns).get_single_element()
        flat = (each.values for each in parts)
        return {
            name: tf.RaggedTensor.from_nested_row_lengths(
                next(flat), [next(flat) for _ in range(rank - 1)], validate=False
            )
            for name, rank in ranks.items()
        }

    def _with_default(self, given: tf.Tensor, owner: tf.Tensor) -> tf.Tensor:
        """A weight for each example, of which only those of some stores have been given."""
        has_own = tf.gather([int("weight" in store.features) for store in self.stores], owner)
        return tf.gather(tf.concat([[1.0], given], 0), tf.cumsum(has_own) * has_own)


def shared_columns(stores: Sequence[Store]) -> list[Column]:
    """The columns that every store has, and `weight` if any has."""
    filled = [store for store in stores if store.examples] or stores
    shared: dict[str, Column] = {}
    for column in (column for store in filled for column in store.columns):
        first = shared.setdefault(column.name, column)
        if first != column:
            raise DataError(
                f"{column.name} has rank {first.rank} in one corpus and {column.rank} in another. "
                "Nest them alike, and set the feature's `rank`."
            )
    return [
        column
        for column in shared.values()
        if column.name == "weight" or all(column in store.columns for store in filled)
    ]


def _flat(column: Field) -> list[tf.Tensor]:
    if isinstance(column, tf.RaggedTensor):
        return [column.flat_values, *column.nested_row_lengths()]
    return [column]
