"""How many rows a budget allows, and the greedy filling of batches that obeys it."""

import dataclasses

import tensorflow as tf

_UNLIMITED = 2**30


@dataclasses.dataclass(frozen=True)
class Budget:
    """A ceiling on an update or on a device batch."""

    tokens: int | None
    sentences: int | None
    # The rows that the tokens allow are rounded down to a multiple of this.
    multiple: int = 1

    def rows(self, sizes: tf.Tensor) -> tf.Tensor:
        """The most rows in a batch whose largest row has each of these sizes."""
        rows = tf.fill(tf.shape(sizes), min(self.sentences or _UNLIMITED, _UNLIMITED))
        if self.tokens:
            rows = tf.minimum(rows, self.tokens // sizes // self.multiple * self.multiple)
        return rows

    def rows_of(self, size: int) -> int:
        """`rows` for one size that is known before the graph is built."""
        rows = self.tokens // size // self.multiple * self.multiple if self.tokens else _UNLIMITED
        return min(self.sentences or _UNLIMITED, rows)


def fill_batches(
    rows: tf.Tensor, allowed: tf.Tensor, runs: tf.Tensor | None = None
) -> tf.RaggedTensor:
    """Cuts `rows` into consecutive batches, each as long as all of its rows allow.

    `allowed` is `Budget.rows` for each of `rows`. No batch crosses from one value of `runs`,
    which must be sorted, to the next.
    """
    count = tf.size(rows)
    stops = tf.fill([count], count) if runs is None else tf.searchsorted(runs, runs, side="right")

    def add_batch(start: tf.Tensor, splits: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        window = allowed[start : tf.minimum(start + allowed[start], stops[start])]
        # The row at offset i either stays out, or holds the batch to what it allows.
        length = tf.reduce_min(tf.maximum(tf.range(tf.size(window)), window))
        stop = start + tf.minimum(length, tf.size(window))
        return stop, splits.write(splits.size(), stop)

    splits = tf.TensorArray(tf.int32, 0, dynamic_size=True, element_shape=[]).write(0, 0)
    _, splits = tf.while_loop(
        lambda start, _: start < count, add_batch, (0, splits), parallel_iterations=1
    )
    return tf.RaggedTensor.from_row_splits(rows, splits.stack(), validate=False)
