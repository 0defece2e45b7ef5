"""Figures of one real epoch of batches, and the token budgets that match its sentence counts."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfseq.batching.devices import Worker
from tfseq.pipeline.input_fn import InputFn
from tfseq.support.graphs import as_written
from tfseq.tables import keys
from tfseq.tables.rows import rows_of
from tfseq.tables.schema import TokenAxis
from tfseq.tables.table import Table


class BatchSizes(NamedTuple):
    """An entry for each device batch. The dicts go by sequence."""

    pool_and_update: np.ndarray
    real_rows: np.ndarray
    # Of its tokens: rows and length or, for stacked windows, rows, windows and length.
    shapes: dict[str, np.ndarray]
    update_tokens: dict[str, np.ndarray]


def batch_sizes(input_fn: InputFn, table: Table, pool: tf.Tensor, replicas: int) -> BatchSizes:
    """Graph ops that make and measure the batches of a pool of the first epoch."""
    worker, schema = Worker(replicas, 0, replicas), table.schema
    is_stacked = any(axis.is_stacked for axis in schema.axes.values())

    def shape(batch: dict[str, tf.Tensor], axis: TokenAxis) -> tf.Tensor:
        sizes = tf.shape(batch[schema.columns[axis.columns.ids].key or ""], tf.int64)
        # Beside stacked windows, another feature counts as one window.
        windows = sizes[1:2] if axis.is_stacked else tf.ones([int(is_stacked)], tf.int64)
        return tf.concat([sizes[:1], windows, sizes[1 + axis.is_stacked][None]], 0)

    @as_written
    def measure(batch: dict[str, tf.Tensor]) -> BatchSizes:
        return BatchSizes(
            batch[keys.POSITION][1:3],
            tf.math.count_nonzero(batch[keys.INDEX] >= 0),
            {name: shape(batch, axis) for name, axis in schema.axes.items()},
            {
                name: tf.cast(batch[keys.keys_of(name).update_tokens], tf.int64)
                for name in schema.axes
            },
        )

    rows = rows_of(table)
    schedule = input_fn.phase.schedule(rows, table.outcomes, tf.zeros_like(pool), pool, worker)
    sizes = input_fn.batcher.batches(schedule).map(measure)
    # A pool may have no batch, but a dataset cannot be batched into nothing.
    zeros = tf.nest.map_structure(lambda each: tf.zeros(each.shape, each.dtype), sizes.element_spec)
    most = tf.size(rows.sizes, tf.int64) * replicas + 1
    sizes = sizes.concatenate(tf.data.Dataset.from_tensors(zeros)).batch(most)
    return tf.nest.map_structure(lambda each: each[:-1], sizes.get_single_element())


def batch_figures(input_fn: InputFn, sizes: BatchSizes, replicas: int) -> dict[str, Any]:
    """`sizes` covers one epoch."""
    names = sorted(sizes.shapes)
    _, firsts = np.unique(sizes.pool_and_update, axis=0, return_index=True)
    real = {name: int(sizes.update_tokens[name][firsts].sum()) for name in names}
    shapes = np.stack([sizes.shapes[name] for name in names], axis=1)
    padded = shapes.prod(axis=2)
    largest: dict[str, Any] = {"tokens": int(padded.max(initial=0))}
    if padded.size:
        batch, feature = np.unravel_index(padded.argmax(), padded.shape)
        largest |= {"feature": names[feature], "shape": tuple(shapes[batch, feature].tolist())}

    updates, rows = max(len(firsts), 1), int(sizes.real_rows.sum())
    longest_row = int(shapes[:, :, 1:].prod(axis=2).max(initial=0))
    tokens = int(padded[sizes.real_rows > 0].max(axis=1, initial=0).sum())
    totals = dict(zip(names, padded.sum(axis=0).tolist(), strict=True))
    return {
        "replicas": replicas,
        "updates_per_epoch": len(firsts),
        "steps_per_update": len(padded) / replicas / updates,
        "rows_per_update": rows / updates,
        "tokens_per_update": {name: real[name] / updates for name in names},
        "padding": {name: 1 - real[name] / totals[name] if totals[name] else 0.0 for name in names},
        "largest_device_batch": largest,
        "token_budgets": _budgets(input_fn, longest_row, tokens / max(rows, 1)),
    }


def _budgets(input_fn: InputFn, longest_row: int, mean_row: float) -> dict[str, Any]:
    """By each token setting that could take the place of a count of sentences."""
    batching = input_fn.config.batching_for(input_fn.mode)
    limits = [encoder.limit or longest_row for encoder in input_fn.encoders.values()]
    # Under a token budget, a feature without max_length has that whole budget as its limit.
    limits = [longest_row if each == batching.max_tokens else each for each in limits]
    length = longest_row if input_fn.config.windows else max(limits)
    counts = {
        "max_tokens": batching.max_sentences,
        "max_tokens_per_device": batching.max_sentences_per_device,
    }
    return {
        key: {
            "sentences": count,
            "same_peak_memory": count * length,
            # A smaller budget would have no room for the longest row.
            "same_average_batch": max(round(count * mean_row), longest_row),
        }
        for key, count in counts.items()
        if count
    }
