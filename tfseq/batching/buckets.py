"""Approximate length buckets, by `bucket_by_sequence_length` over row numbers."""

from collections.abc import Sequence

import tensorflow as tf

from tfseq.batching.budget import Budget
from tfseq.support import order


class Buckets:
    """Buckets with the given boundaries, each the first length of the next bucket.

    tf.data spends tens of microseconds on an element, as much as tokenizing costs. So an element
    is not a row but a group of rows of one bucket, and a batch is a whole number of groups.
    """

    def __init__(self, boundaries: Sequence[int], largest: int | None, budget: Budget) -> None:
        self.boundaries = [each for each in boundaries if each > 1 and each <= (largest or each)]
        longest = [each - 1 for each in self.boundaries] + [largest or 2**30]
        self._group_sizes, self._groups_per_batch = zip(
            *(_grouping(max(budget.rows_of(each), 1), budget) for each in longest), strict=True
        )

    def bucket_of(self, lengths: tf.Tensor) -> tf.Tensor:
        return tf.searchsorted(tf.constant(self.boundaries, tf.int32), lengths, side="right")

    def full_rows(self, buckets: tf.Tensor) -> tf.Tensor:
        """The rows in a full batch of each of these buckets."""
        sizes = tf.multiply(self._group_sizes, self._groups_per_batch)
        return tf.gather(sizes, buckets)

    def batches(self, rows: tf.Tensor, lengths: tf.Tensor) -> tf.RaggedTensor:
        """Batches `rows`, in which each bucket's rows stand together, keeping their order."""
        bucket = self.bucket_of(lengths)
        place = tf.range(tf.size(rows))
        first = tf.math.unsorted_segment_min(place, bucket, len(self._group_sizes))
        starts = tf.boolean_mask(
            place, (place - tf.gather(first, bucket)) % tf.gather(self._group_sizes, bucket) == 0
        )
        groups = tf.RaggedTensor.from_row_starts(rows, starts, validate=False)
        batched = tf.cond(
            tf.size(starts) > 0,
            lambda: self._bucket_groups(tf.gather(lengths, starts)),
            lambda: tf.zeros([0, 1], tf.int32),
        )
        batched = tf.gather(batched, tf.argsort(batched[:, 0]))
        members = tf.RaggedTensor.from_tensor(batched, padding=-1, row_splits_dtype=tf.int32)
        return tf.gather(groups, members).merge_dims(1, 2)

    def _bucket_groups(self, lengths: tf.Tensor) -> tf.Tensor:
        """The group numbers of each batch, padded with -1."""
        count = tf.size(lengths)
        return (
            tf.data.Dataset.from_tensor_slices((tf.range(count), lengths))
            .bucket_by_sequence_length(
                lambda _, length: length,
                self.boundaries,
                list(self._groups_per_batch),
                no_padding=True,
            )
            .padded_batch(tf.cast(count, tf.int64), padding_values=-1)
            .get_single_element()[0]
        )


def _grouping(rows: int, budget: Budget) -> tuple[int, int]:
    """The largest group size that divides a batch, and the groups in that batch.

    A token budget may give up a hundredth of its rows for it; a count of sentences is met exactly.
    """
    slack = (
        0 if rows == budget.sentences or budget.multiple > 1 else rows // order.ROWS_PER_SPARED_ROW
    )
    size = max(each for each in range(1, order.LARGEST_GROUP + 1) if rows % each <= slack)
    return size, rows // size
