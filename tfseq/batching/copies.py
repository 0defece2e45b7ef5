"""Keeps the copies of an upsampled example out of one another's updates.

Copies have one length, so any plan by length would put them side by side.
"""

import tensorflow as tf

from tfseq.support.ragged import where
from tfseq.support.randomness import mixed
from tfseq.tables import keys
from tfseq.tables.rows import Rows


def identities(rows: Rows) -> tf.Tensor:
    """A number that a row shares with its copies alone. An example's rows stand together."""
    index = rows.fields[keys.INDEX]
    places = tf.range(tf.size(index))
    opens = (index != tf.roll(index, 1, 0)) | (places == 0)
    first = tf.gather(where(opens), tf.cumsum(tf.cast(opens, tf.int32)) - 1)
    return mixed(index, places - first)


def fill_apart(
    rows: tf.Tensor, allowed: tf.Tensor, identity: tf.Tensor, reach: int, runs: tf.Tensor | None
) -> tf.RaggedTensor:
    """As `fill_batches`, but a copy of a row that the batch has already waits for the next.

    A batch looks through `reach` batches' worth of rows, and takes copies only if those run out.
    """
    count = tf.size(rows)
    stops = tf.fill([count], count) if runs is None else tf.searchsorted(runs, runs, side="right")

    def add_batch(waiting: tf.Tensor, cursor: tf.Tensor, *outputs: tf.TensorArray) -> tuple:
        head = tf.concat([waiting[:1], [cursor]], 0)[0]
        wanted = tf.minimum(allowed[head], count) * reach - tf.size(waiting)
        stop = tf.minimum(cursor + tf.maximum(wanted, 0), stops[head])
        window = tf.concat([waiting, tf.range(cursor, stop)], 0)

        distinct, which = tf.unique(tf.gather(identity, window))
        places = tf.range(tf.size(window))
        firsts = tf.math.unsorted_segment_min(places, which, tf.size(distinct))
        preferred = tf.concat([firsts, where(tf.gather(firsts, which) != places)], 0)
        limits = tf.gather(allowed, tf.gather(window, preferred[: allowed[head]]))
        length = tf.reduce_min(tf.maximum(tf.range(tf.size(limits)), limits))
        taken = tf.gather(window, preferred[: tf.minimum(length, tf.size(limits))])
        rest = tf.gather(window, where(tf.math.invert_permutation(preferred) >= tf.size(taken)))
        written = zip(outputs, (taken, tf.size(taken)[None]), strict=True)
        return rest, stop, *(array.write(array.size(), values) for array, values in written)

    nothing = tf.zeros([0], tf.int32)
    outputs = [
        tf.TensorArray(
            tf.int32, 0, dynamic_size=True, infer_shape=False, element_shape=[None]
        ).write(0, nothing)
        for _ in range(2)
    ]
    _, _, taken, lengths = tf.while_loop(
        lambda waiting, cursor, *_: (tf.size(waiting) > 0) | (cursor < count),
        add_batch,
        (nothing, 0, *outputs),
        shape_invariants=(tf.TensorShape([None]), tf.TensorShape([]), *[tf.TensorShape(None)] * 2),
        parallel_iterations=1,
    )
    return tf.RaggedTensor.from_row_lengths(
        tf.gather(rows, taken.concat()), lengths.concat(), validate=False
    )


def dealt(count: tf.Tensor, per_update: tf.Tensor) -> tf.Tensor:
    """An order of packed rows in which neighbours, which share copies, are an update apart."""
    rows = tf.range(count)
    return tf.argsort(rows % tf.maximum(count // per_update, 1), stable=True)
