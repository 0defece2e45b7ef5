"""The store's format: a TFRecord file with one tf.train.Example for each block of examples.

A column is flattened into its values and, if nested, the lengths of the lists at each depth.
Texts are a list of byte strings. Numbers and lengths are one string of little-endian bytes.
"""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfseq.corpus.records import Column
from tfseq.support import graphs

# Raise this when the same files would give other bytes: a new layout, or a reader's new rule.
FORMAT_VERSION = 5
_FILES_NAMED = 3

INDEX = Column("index", "int64")
MALFORMED = Column("malformed", "bool")
SHARD = Column("tfseq:shard", "int32")
LINE = Column("tfseq:line", "int64")
FAULT = Column("tfseq:fault", "text")
BOOKKEEPING = (INDEX, MALFORMED, SHARD, LINE, FAULT)

# Examples by column. A column of single numbers may be an array, and one of single texts
# `PackedTexts`; any other is a list.
StoredValues = dict[str, Any]


@functools.cache
def keys_of(name: str, rank: int) -> list[str]:
    """The outermost lengths first, the values last."""
    return [*(f"{depth}/{name}" for depth in range(rank)), f"values/{name}"]


@functools.cache
def stored_dtype(column: Column) -> np.dtype:
    return np.dtype(column.kind).newbyteorder("<")


def decode_block(record: bytes, columns: Iterable[Column]) -> dict[str, list[Any]]:
    """A block's columns as plain lists, with texts as UTF-8."""
    fields = tf.train.Example.FromString(record).features.feature

    def array(key: str, dtype: Any) -> list[Any]:
        return np.frombuffer(b"".join(fields[key].bytes_list.value), dtype).tolist()

    block = {}
    for column in columns:
        *depths, key = keys_of(column.name, column.rank)
        is_text = column.kind == "text"
        values = list(fields[key].bytes_list.value) if is_text else array(key, stored_dtype(column))
        for depth in reversed(depths):
            splits = itertools.accumulate(array(depth, "<i4"), initial=0)
            values = [values[start:end] for start, end in itertools.pairwise(splits)]
        if column is FAULT and not values:
            values = [b""] * len(array(keys_of(MALFORMED.name, 0)[0], bool))
        block[column.name] = values
    return block


def read_blocks(paths: str | tf.Tensor, offsets: tf.Tensor) -> tf.Tensor:
    """The records that start at these bytes, and an empty one, since no batch can be empty.

    `paths` is one for all of them, or one for each.
    """

    def record_at(path: tf.Tensor, offset: tf.Tensor) -> tf.data.Dataset:
        # The public TFRecordDataset has no offsets. A buffer would only read past the block.
        records = tf.raw_ops.TFRecordDatasetV2(
            filenames=path, compression_type="", buffer_size=0, byte_offsets=offset
        )
        return tf.data.experimental.from_variant(records, tf.TensorSpec([], tf.string)).take(1)

    places = (tf.broadcast_to(paths, tf.shape(offsets)), offsets)
    records = tf.data.Dataset.from_tensor_slices(places).flat_map(record_at)
    # TensorFlow's own error names neither the file nor a remedy.
    records = records.ignore_errors().concatenate(tf.data.Dataset.from_tensors(b""))
    count = tf.size(offsets, tf.int64) + 1
    found = records.batch(count).get_single_element()
    is_whole = graphs.require(
        tf.size(found, tf.int64) == count,
        "The cache is damaged, or was deleted while in use, in {}. Run `tfseq prepare`, which "
        "finds the damage and builds that part again.",
        tf.strings.reduce_join(tf.unique(places[0]).y[:_FILES_NAMED], separator=" or "),
    )
    with tf.control_dependencies([is_whole]):
        return tf.identity(found)


def parse_blocks(records: tf.Tensor, columns: Sequence[Column]) -> dict[str, Any]:
    """The blocks' examples, one after another, as a tensor or a ragged tensor for each column."""
    spec = {
        key: tf.io.RaggedFeature(tf.string)
        for column in columns
        for key in keys_of(column.name, column.rank)
    }
    fields = {key: each.values for key, each in tf.io.parse_example(records, spec).items()}

    def array(key: str, dtype: Any) -> tf.Tensor:
        return tf.io.decode_raw(tf.strings.reduce_join(fields[key], axis=0), dtype)

    examples = {}
    for column in columns:
        *depths, key = keys_of(column.name, column.rank)
        values = fields[key] if column.kind == "text" else array(key, tf.as_dtype(column.kind))
        lengths = [tf.cast(array(depth, tf.int32), tf.int64) for depth in depths]
        examples[column.name] = tf.RaggedTensor.from_nested_row_lengths(
            values, lengths, validate=False
        )
    return examples
