"""Cuts device batches out of consecutive rows, and makes them dense.

An op costs as much for a batch as for a hundred. So many batches are padded at once, end to end
in one flat tensor for each field. A batch is then a slice of that, with a shape.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfseq.support.ragged import Field, gather, row_numbers
from tfseq.tables import keys
from tfseq.tables.rows import Padding

_DENSE = ""


class Padded(NamedTuple):
    """Some batches, by field."""

    # The values of all, padding included.
    flat: dict[str, tf.Tensor]
    # These have an entry for each batch: the arguments of `tf.slice`, and of `tf.reshape`. The
    # dense fields share theirs, since each tensor costs time in every batch.
    starts: dict[str, tf.Tensor]
    sizes: dict[str, tf.Tensor]
    shapes: dict[str, tf.Tensor]


class _Layout(NamedTuple):
    """For each padded value, its place among the real ones, or else the spare place after those."""

    places: tf.Tensor
    # As in `Padded`.
    shapes: tf.Tensor
    starts: tf.Tensor
    sizes: tf.Tensor


def padded(
    fields: Mapping[str, Field],
    edges: tf.Tensor,
    paddings: Mapping[str, Padding],
    heights: int | tf.Tensor = 1,
    lengths: int | tf.Tensor | None = None,
) -> Padded:
    """The batches from each of the row numbers `edges` to the next.

    A batch is filled up to its height, with rows of index -1 and weight 0. Its length replaces its
    longest row's, for fixed shapes.
    """
    edges = tf.cast(edges, tf.int64)
    starts, counts = _spans(edges)
    heights = tf.maximum(counts, tf.cast(heights, tf.int64))
    rows, found = _places(starts, counts, heights, edges[-1]), Padded({}, {}, {}, {})
    # The fields of one sequence have their values at the same places.
    layouts: dict[object, _Layout] = {}
    for key, field in fields.items():
        is_ragged, padding = isinstance(field, tf.RaggedTensor), paddings.get(key, Padding())
        name, values = (key, field.flat_values) if is_ragged else (_DENSE, field)
        is_shared = is_ragged and field.ragged_rank == 1 and padding.sequence
        kind = ("sequence", padding.sequence) if is_shared else name
        if kind not in layouts:
            axes = _axes(key, field, edges, paddings, lengths) if is_ragged else []
            layouts[kind] = _laid_out(field, rows, heights, axes, padding.is_left)
        layout = layouts[kind]

        spare = tf.reshape(value_of_padding(key, values.dtype, paddings), [1] * values.shape.rank)
        if values.shape.rank > 1:
            inner = tf.shape(values, tf.int64)[1:]
            spare = tf.tile(spare, tf.concat([[1], inner], 0))
        found.flat[key] = gather(tf.concat([values, spare], 0), layout.places)
        found.starts[name], found.sizes[name] = layout.starts, layout.sizes
        if is_ragged:
            found.shapes[key] = layout.shapes
        if is_ragged and values.shape.rank > 1:
            found.shapes[key] = tf.concat([layout.shapes, inner + tf.zeros_like(layout.sizes)], 1)
    return found


def batch_of(some: Padded, paddings: Mapping[str, Padding]) -> dict[str, tf.Tensor]:
    """One batch, given all the flat values and its own entry of the rest."""
    batch = {}
    for key, flat in some.flat.items():
        place = key if key in some.shapes else _DENSE
        start, size = some.starts[place], some.sizes[place]
        is_vector = flat.shape.rank == 1
        batch[key] = tf.slice(flat, start, size) if is_vector else flat[start[0] :][: size[0]]
        axes = flat.shape[1:].as_list()
        if key in some.shapes:
            batch[key] = tf.reshape(batch[key], some.shapes[key])
            axes = [None] * (some.shapes[key].shape[0] - flat.shape.rank) + axes
        batch[key].set_shape([None, *_known_axes(key, axes, paddings)])
    return batch


def numpy_batches(some: Padded) -> Iterator[dict[str, np.ndarray]]:
    """As `batch_of`, for all batches in NumPy. Each is a copy, and so keeps no other alive."""

    def of_field(key: str) -> list[np.ndarray]:
        flat, place = some.flat[key], key if key in some.shapes else _DENSE
        starts = some.starts[place][:, 0].tolist()
        parts = [flat[start:stop].copy() for start, stop in itertools.pairwise([*starts, None])]
        if key not in some.shapes:
            return parts
        return list(map(np.ndarray.reshape, parts, some.shapes[key].tolist()))

    columns = zip(*map(of_field, some.flat), strict=True)
    return (dict(zip(some.flat, each, strict=True)) for each in columns)


def value_of_padding(key: str, dtype: tf.DType, paddings: Mapping[str, Padding]) -> tf.Tensor:
    given = paddings.get(key, Padding()).value
    return tf.zeros([], dtype) if given is None else tf.constant(given, dtype)


def pad_all(fields: Mapping[str, Field], paddings: Mapping[str, Padding]) -> dict[str, tf.Tensor]:
    """All rows as one batch, which may be empty."""
    flat, *places = padded(fields, [0, tf.size(fields[keys.INDEX])], paddings, heights=0)
    only = tf.nest.map_structure(lambda each: each[0], places)
    return batch_of(Padded(flat, *only), paddings)


def _axes(
    key: str,
    field: tf.RaggedTensor,
    edges: tf.Tensor,
    paddings: Mapping[str, Padding],
    lengths: int | tf.Tensor | None,
) -> list[tf.Tensor]:
    """For each ragged axis, its size in each batch."""
    known = _known_axes(key, field.shape[1:].as_list(), paddings)
    # No axis is ever empty: reductions and attention over nothing give NaN or fail.
    sizes, least = [], tf.ones_like(edges[1:])
    for depth, splits in enumerate(field.nested_row_splits):
        splits = tf.cast(splits, tf.int64)
        if (size := known[depth] or (None if depth else lengths)) is None:
            own = tf.RaggedTensor.from_row_splits(_spans(splits)[1], edges, validate=False)
            size = tf.math.unsorted_segment_max(own.values, row_numbers(own), tf.size(least))
        sizes.append(tf.maximum(tf.cast(size, tf.int64), least))
        edges = gather(splits, edges)
    return sizes


def _laid_out(
    field: Field, places: tf.Tensor, heights: tf.Tensor, axes: list[tf.Tensor], is_left: bool
) -> _Layout:
    """Goes from the places of the rows down to those of the values."""
    counts = heights
    for depth, widths in enumerate(axes):
        by_batch = tf.RaggedTensor.from_row_lengths(places, counts, validate=False)
        own, counts = gather(widths, row_numbers(by_batch)), counts * widths
        # The spare row is empty.
        splits = tf.cast(field.row_splits, tf.int64)
        starts, stops = (
            gather(splits, places),
            gather(tf.concat([splits[1:], splits[-1:]], 0), places),
        )
        places = _places(
            starts, tf.minimum(stops - starts, own), own, splits[-1], is_left and not depth
        )
        field = field.values
    sizes = counts[:, None]
    return _Layout(places, tf.stack([heights, *axes], 1), tf.cumsum(sizes, exclusive=True), sizes)


def _places(
    starts: tf.Tensor, counts: tf.Tensor, widths: tf.Tensor, spare: tf.Tensor, is_left: bool = False
) -> tf.Tensor:
    """For each start, so many places from there on, and then the spare one up to the width."""
    step, filling = -1 if is_left else 1, spare + tf.zeros_like(starts)
    bounds = [starts, filling], [starts + counts, filling + widths - counts]
    begins, ends = (tf.cast(tf.reshape(tf.stack(x[::step], 1), [-1]), tf.int32) for x in bounds)
    return tf.minimum(tf.ragged.range(begins, ends).values, tf.cast(spare, tf.int32))


def _spans(edges: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    starts = edges[:-1]
    return starts, edges[1:] - starts


def _known_axes(
    key: str, axes: list[int | None], paddings: Mapping[str, Padding]
) -> list[int | None]:
    """The sizes of a field's axes after the first, with those that its padding fixes."""
    pairs = itertools.zip_longest(paddings.get(key, Padding()).shape, axes)
    return [given or known for given, known in pairs]
