"""Packs several examples into each row, never splitting one."""

import functools
from collections.abc import Mapping

import tensorflow as tf

from tfseq.support.ragged import Field, row_numbers, sorted_by, where
from tfseq.tables import keys
from tfseq.tables.rows import Padding, Rows, area


class Packer:
    """Turns rows of one example into rows of several, with `widths` tokens for each feature."""

    def __init__(self, widths: Mapping[str, int]) -> None:
        self._widths = dict(sorted(widths.items()))
        self.size = max(widths.values())

    def paddings(self, of_examples: Mapping[str, Padding]) -> dict[str, Padding]:
        paddings = dict(of_examples)
        for key, padding in of_examples.items():
            if padding.sequence:
                paddings[key] = Padding(padding.value, (self._widths[padding.sequence],))
        for name, width in self._widths.items():
            own = keys.keys_of(name)
            paddings[own.segment_ids] = paddings[own.positions] = Padding(0, (width,))
        return paddings

    def __call__(self, examples: Rows, order: tf.Tensor) -> Rows:
        """Packs the examples. `order` breaks ties between those of equal length."""
        lengths = tf.stack([examples.lengths[name] for name in self._widths], axis=1)
        # An empty example takes up a token's room, so that a row has at most `size` segments.
        row, count = _assign(tf.maximum(lengths, 1), list(self._widths.values()), order)
        return self._joined(examples, sorted_by(order, tf.gather(row, order)), row, count)

    def in_order(self, parts: Rows) -> Rows:
        """Joins the parts of one sequence, which have been cut so that each row is full."""
        (lengths,) = parts.lengths.values()
        taken = tf.cast(tf.maximum(lengths, 1), tf.int64)
        row = tf.cast(tf.cumsum(taken, exclusive=True) // self.size, tf.int32)
        return self._joined(parts, tf.range(tf.size(row)), row, tf.reduce_sum(row[-1:] + 1))

    def _joined(self, examples: Rows, order: tf.Tensor, row: tf.Tensor, count: tf.Tensor) -> Rows:
        """`order` lists the examples row by row."""
        splits = tf.searchsorted(tf.gather(row, order), tf.range(count + 1), out_type=tf.int64)
        members = tf.RaggedTensor.from_row_splits(order, splits, validate=False)
        index = {keys.INDEX: members.with_values(tf.gather(examples.fields[keys.INDEX], order))}
        totals = {
            name: tf.math.unsorted_segment_sum(length, row, count)
            for name, length in examples.lengths.items()
        }
        summed = {
            key: tf.math.unsorted_segment_sum(counts, row, count)
            for key, counts in examples.totals.items()
        }
        axes = {
            name: tf.maximum(tf.math.unsorted_segment_max(each, row, count), 1)
            for name, each in examples.nested.items()
        }
        return Rows(
            index,
            totals,
            functools.reduce(tf.maximum, map(area, axes.values()), tf.fill([count], self.size)),
            summed,
            lambda numbers: self._fields(examples, tf.gather(members, numbers)),
            axes,
        )

    def _fields(self, examples: Rows, members: tf.RaggedTensor) -> dict[str, Field]:
        """Those of the rows that hold these examples."""
        fields = examples.take(members.values)
        segment = tf.cast(tf.ragged.range(members.row_lengths()).values, tf.int32) + 1
        for name in self._widths:
            own = keys.keys_of(name)
            fields[own.positions] = places = tf.ragged.range(
                tf.gather(examples.lengths[name], members.values)
            )
            fields[own.segment_ids] = places.with_values(tf.gather(segment, row_numbers(places)))
        return {
            key: members.with_values(field).merge_dims(1, 2)
            if isinstance(field, tf.RaggedTensor)
            else members.with_values(field)
            for key, field in fields.items()
        }


def _assign(lengths: tf.Tensor, widths: list[int], order: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The row of each example, and the number of rows: first-fit decreasing, a round at a time.

    It opens as few rows as the waiting examples could fill. In each round every open row takes
    the longest waiting example that fits. When none can, those rows close and more are opened.
    """
    # One scale for all features, rounded so that what fits on it fits on each of them.
    scale, width = max(widths), tf.constant(widths, tf.int64)
    lengths = tf.cast(lengths, tf.int64)
    sizes = tf.reduce_max(-(-lengths * scale // width), axis=1)

    def deal(waiting: tf.Tensor, row: tf.Tensor, free: tf.Tensor, first: tf.Tensor) -> tuple:
        room = tf.reduce_min(free * scale // width, axis=1)
        takers = tf.argsort(room, direction="DESCENDING", stable=True)
        longest_that_fits = tf.searchsorted(-tf.gather(sizes, waiting), -tf.gather(room, takers))
        # Rows that want the same example take it and the ones after it in turn.
        turn = tf.range(tf.size(takers))
        picks = turn + _running_max(longest_that_fits - turn)
        served = where(picks < tf.size(waiting))
        takers, picks = tf.gather(takers, served), tf.gather(picks, served)
        taken = tf.gather(waiting, picks)
        stays = tf.tensor_scatter_nd_update(
            tf.ones_like(waiting, tf.bool), picks[:, None], tf.zeros_like(picks, tf.bool)
        )
        return (
            tf.boolean_mask(waiting, stays),
            tf.tensor_scatter_nd_update(row, taken[:, None], first + takers),
            tf.tensor_scatter_nd_sub(free, takers[:, None], tf.gather(lengths, taken)),
            first,
        )

    def any_fits(waiting: tf.Tensor, _: tf.Tensor, free: tf.Tensor, __: tf.Tensor) -> tf.Tensor:
        most_room = tf.reduce_max(tf.reduce_min(free * scale // width, axis=1))
        return tf.reduce_any(tf.gather(sizes, waiting[-1:]) <= most_room)

    def fill_new_rows(waiting: tf.Tensor, row: tf.Tensor, first: tf.Tensor) -> tuple:
        needed = tf.reduce_max(-(-tf.reduce_sum(tf.gather(lengths, waiting), axis=0) // width))
        free = tf.tile(width[None], [needed, 1])
        waiting, row, _, _ = tf.while_loop(
            any_fits,
            deal,
            (waiting, row, free, first),
            shape_invariants=(vector, vector, tf.TensorShape([None, len(widths)]), first.shape),
        )
        return waiting, row, first + tf.cast(needed, tf.int32)

    vector = tf.TensorShape([None])
    _, row, count = tf.while_loop(
        lambda waiting, *_: tf.size(waiting) > 0,
        fill_new_rows,
        (sorted_by(order, -tf.gather(sizes, order)), tf.zeros_like(order), tf.constant(0)),
        shape_invariants=(vector, vector, tf.TensorShape([])),
    )
    return row, count


def _running_max(values: tf.Tensor) -> tf.Tensor:
    """The cumulative maximum, for which TensorFlow has no op, by doubling the reach."""

    def widen(reach: tf.Tensor, most: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        behind = tf.concat([most[:reach], most[:-reach]], 0)
        return reach * 2, tf.ensure_shape(tf.maximum(most, behind), values.shape)

    return tf.while_loop(lambda reach, _: reach < tf.size(values), widen, (1, values))[1]
