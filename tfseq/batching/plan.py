"""The plan: which rows of a pool make up each update. Devices and their caps play no part."""

import functools
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from tfseq.batching import copies
from tfseq.batching.buckets import Buckets
from tfseq.batching.budget import Budget, fill_batches
from tfseq.batching.fitting import bucket_lengths
from tfseq.batching.settings import Batching
from tfseq.batching.shapes import FixedShapes
from tfseq.support import order as constants
from tfseq.support.ragged import row_numbers, sorted_by, where
from tfseq.support.randomness import Key, permutation
from tfseq.tables.rows import Rows


def sort_keys(rows: Rows, sort_by: str | None) -> tf.Tensor:
    """The length by which each row is bucketed and sorted."""
    if sort_by in rows.lengths:
        return rows.lengths[sort_by]
    return functools.reduce(tf.maximum, rows.lengths.values())


class Planner:
    """Plans pools by the config's method. Outside training, nothing is shuffled.

    `most_copies` is how often an example can be in a pool.
    """

    def __init__(
        self,
        batching: Batching,
        training: bool,
        largest_size: int | None,
        sample: Rows | None,
        shapes: FixedShapes | None,
        most_copies: int = 1,
    ) -> None:
        self._batching = batching
        self._order = batching.order if training else "ascending"
        self._is_curriculum = training and batching.order != "shuffled"
        self._training, self._reach = training, min(most_copies, constants.LONGEST_REACH)
        self._budget = Budget(
            batching.max_tokens, batching.max_sentences, batching.row_multiple if shapes else 1
        )
        self.buckets = None
        if batching.method == "buckets":
            keys = None if sample is None else np.maximum(sort_keys(sample, batching.sort_by), 1)
            longest = shapes.lengths if shapes else bucket_lengths(keys, largest_size)
            boundaries = batching.boundaries or [length + 1 for length in longest]
            self.buckets = Buckets(boundaries, largest_size, self._budget)

    def __call__(self, rows: Rows, key: Key) -> tf.RaggedTensor:
        """The row numbers of each update, with the updates in the order of training."""
        count = tf.size(rows.sizes)
        order = (
            permutation((*key, constants.ROWS_DRAW), count) if self._training else tf.range(count)
        )
        keys = sort_keys(rows, self._batching.sort_by)
        allowed = self._budget.rows(rows.sizes)
        if self._batching.method == "sorted":
            order = self._sorted(order, keys, rows)
        if self._batching.bin_batches and self._training:
            order = self._shuffled_in_bins(order, key)
        if self._reach > 1:
            updates = self._apart(order, keys, rows, allowed)
        elif self.buckets:
            updates = self._bucketed(self.buckets, order, keys, rows, allowed)
        else:
            updates = fill_batches(order, tf.gather(allowed, order))
        if self._order == "shuffled":
            return tf.gather(updates, permutation((*key, constants.UPDATES_DRAW), updates.nrows()))
        return updates

    def _sorted(self, order: tf.Tensor, keys: tf.Tensor, rows: Rows) -> tf.Tensor:
        # Ties go by the other side's length, up and down in turn, so that a batch which spans
        # two lengths still holds rows that are alike on both sides. It halves the padding.
        ties = (rows.sizes if self._batching.sort_by else _imbalance(rows.lengths)) * (
            1 - keys % 2 * 2
        )
        direction = -1 if self._order == "descending" else 1
        return sorted_by(order, tf.gather(keys, order) * direction, tf.gather(ties, order))

    def _shuffled_in_bins(self, order: tf.Tensor, key: Key) -> tf.Tensor:
        size = (self._batching.bin_batches or 1) * (self._batching.max_sentences or 1)
        places = permutation((*key, constants.BINS_DRAW), tf.size(order))
        return tf.gather(order, sorted_by(places, places // min(size, 2**30)))

    def _apart(
        self, order: tf.Tensor, keys: tf.Tensor, rows: Rows, allowed: tf.Tensor
    ) -> tf.RaggedTensor:
        if self._batching.joins_examples:
            order = copies.dealt(tf.size(order), tf.reduce_min(allowed))
            return fill_batches(order, tf.gather(allowed, order))
        runs = None
        if self.buckets:
            bucket = self.buckets.bucket_of(keys)
            order = _by_bucket(order, bucket, rows)
            runs = tf.gather(bucket, order) if self._batching.boundaries else None
        allowed, identity = (tf.gather(each, order) for each in (allowed, copies.identities(rows)))
        return copies.fill_apart(order, allowed, identity, self._reach, runs)

    def _bucketed(
        self, buckets: Buckets, order: tf.Tensor, keys: tf.Tensor, rows: Rows, allowed: tf.Tensor
    ) -> tf.RaggedTensor:
        bucket = buckets.bucket_of(keys)
        if self._is_curriculum:
            order = self._sorted(order, keys, rows)
        else:
            order = _by_bucket(order, bucket, rows)
        batches = buckets.batches(order, tf.gather(keys, order))
        if self._is_curriculum:
            return fill_batches(
                batches.values, tf.gather(allowed, batches.values), row_numbers(batches)
            )

        # A batch overflows when a feature outgrows the one it is bucketed by, and each bucket
        # ends in a short one. Both kinds are cut anew, across buckets unless the user set those.
        counts = batches.row_lengths()
        overflows = counts > tf.reduce_min(tf.gather(allowed, batches), axis=1)
        first_rows = tf.gather(batches.values, batches.row_starts())
        is_short = counts < buckets.full_rows(tf.gather(bucket, first_rows))
        sound = tf.gather(batches, where(~(overflows | is_short)))
        rest = tf.gather(batches, where(overflows | is_short)).values
        rest = sorted_by(rest, tf.gather(bucket, rest), tf.gather(rows.sizes, rest))
        runs = tf.gather(bucket, rest) if self._batching.boundaries else None
        return tf.concat([sound, fill_batches(rest, tf.gather(allowed, rest), runs)], 0)


def _by_bucket(order: tf.Tensor, bucket: tf.Tensor, rows: Rows) -> tf.Tensor:
    """In a bucket, rows whose longer side is the same one stand together, still at random."""
    side = tf.sign(_imbalance(rows.lengths))
    return sorted_by(order, tf.gather(bucket, order), tf.gather(side, order))


def _imbalance(lengths: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """How much longer one feature is than another; 0 for a lone feature."""
    names = sorted(lengths)
    return lengths[names[0]] - lengths[names[-1]]
