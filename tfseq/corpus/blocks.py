"""The store's format: a TFRecord file with one tf.train.Example for each block of examples.

A column is flattened into its values and, if nested, the lengths of the lists at each depth.
Texts are a list of byte strings. Numbers and lengths are one string of little-endian bytes.
"""

import collections
import functools
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfseq.corpus.records import Column
from tfseq.support import order

# Raise this when the same files would give other bytes: a new layout, or a reader's new rule.
FORMAT_VERSION = 2

INDEX = Column("index", "int64")
MALFORMED = Column("malformed", "bool")
SHARD = Column("tfseq:shard", "int32")
LINE = Column("tfseq:line", "int64")
FAULT = Column("tfseq:fault", "text")
BOOKKEEPING = (INDEX, MALFORMED, SHARD, LINE, FAULT)

_RECORD_FRAME_BYTES = 16

# Examples by column. A column of single numbers may be an array; any other is a list.
StoredValues = dict[str, Any]


class BlockWriter:
    """Cuts examples into blocks. Where it cuts, and the fingerprint, depend on the values alone."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = list(columns)
        self.offsets = [0]
        self.block_sizes: list[int] = []
        # Of each block: the bytes of its values, and those of its largest example.
        self.block_bytes: list[tuple[int, int]] = []
        self.value_bytes = 0
        self._hashes: dict[str, Any] = collections.defaultdict(hashlib.sha256)

    def write(self, path: str, batches: Iterable[StoredValues]) -> None:
        with tf.io.TFRecordWriter(path) as file:
            for block in self._blocks(batches):
                record = self._encode(block)
                file.write(record)
                self.offsets.append(self.offsets[-1] + len(record) + _RECORD_FRAME_BYTES)
                self.block_sizes.append(len(block[INDEX.name]))

    @property
    def fingerprint(self) -> str:
        whole = hashlib.sha256()
        for column in sorted([*self.columns, MALFORMED]):
            whole.update(f"{column.name} {column.kind} {column.rank}\n".encode())
            for key in _keys(column.name, column.rank):
                whole.update(self._hashes[key].digest())
        return whole.hexdigest()

    def _blocks(self, batches: Iterable[StoredValues]) -> Iterator[StoredValues]:
        rest: StoredValues = {}
        for batch in batches:
            rows = {name: _joined(rest[name], batch[name]) for name in batch} if rest else batch
            sizes = example_bytes(rows, self.columns)
            ends = np.cumsum(sizes)
            start, passed = 0, 0
            while True:
                full = int(ends.searchsorted(passed + order.BLOCK_BYTES)) + 1
                end = min(start + order.BLOCK_EXAMPLES, full)
                if end > len(ends):
                    break
                self._note_bytes(sizes[start:end])
                yield {name: values[start:end] for name, values in rows.items()}
                start, passed = end, ends[end - 1]
            rest = {name: values[start:] for name, values in rows.items()}
        if rest and len(rest[INDEX.name]):
            self._note_bytes(sizes[start:])
            yield rest

    def _note_bytes(self, sizes: np.ndarray) -> None:
        self.block_bytes.append((int(sizes.sum()), int(sizes.max())))

    def _encode(self, block: StoredValues) -> bytes:
        example = tf.train.Example()
        fields = example.features.feature
        for place, column in enumerate((*self.columns, *BOOKKEEPING)):
            if column is FAULT and not np.count_nonzero(block[MALFORMED.name]):
                continue
            parts = _flatten(column, block[column.name])
            for key, strings in parts.items():
                fields[key].bytes_list.value.extend(strings)
            if place < len(self.columns) or column is MALFORMED:
                self._hash(column, parts)
            if len(parts) > column.rank + 1:
                # A reader that infers the rank knows it only once it has met some ids.
                self.columns[place] = column._replace(rank=len(parts) - 1)
        return example.SerializeToString(deterministic=True)

    def _hash(self, column: Column, parts: Mapping[str, list[bytes]]) -> None:
        *depths, key = parts
        for depth in depths:
            self._hashes[depth].update(parts[depth][0])
        # No UTF-8 holds this byte, so it marks the end of each text beyond doubt.
        end = b"\xff" if column.kind == "text" else b""
        joined = end.join([*parts[key], b""])
        self._hashes[key].update(joined)
        if column.kind == "text" or column.rank:
            self.value_bytes += len(joined) - len(end) * len(parts[key])


def example_bytes(rows: StoredValues, columns: Sequence[Column]) -> np.ndarray:
    sizes = np.zeros(len(rows[INDEX.name]), np.int64)
    for name, kind, rank in columns:
        if rank:
            sizes += np.fromiter(map(_nested_bytes, rows[name]), np.int64)
        elif kind == "text":
            sizes += _lengths(rows[name])
    return sizes


def _nested_bytes(values: list[Any]) -> int:
    if values and isinstance(values[0], list | bytes):
        measure: Any = _nested_bytes if isinstance(values[0], list) else len
        return 4 * len(values) + sum(map(measure, values))
    return 4 * len(values)


def _joined(first: Any, second: Any) -> Any:
    return first + second if isinstance(first, list) else np.concatenate([first, second])


def _lengths(values: Sequence[Any]) -> np.ndarray:
    return np.fromiter(map(len, values), "<i4", len(values))


@functools.cache
def _keys(name: str, rank: int) -> list[str]:
    """The outermost lengths first, the values last."""
    return [*(f"{depth}/{name}" for depth in range(rank)), f"values/{name}"]


@functools.cache
def _dtype(column: Column) -> np.dtype:
    return np.dtype(column.kind).newbyteorder("<")


def _flatten(column: Column, values: Any) -> dict[str, list[bytes]]:
    parts: list[list[bytes]] = []
    while len(values) and isinstance(values[0], list):
        parts.append([_lengths(values).tobytes()])
        values = list(itertools.chain.from_iterable(values))
    flat = values if column.kind == "text" else [np.asarray(values, _dtype(column)).tobytes()]
    return dict(zip(_keys(column.name, len(parts)), [*parts, flat], strict=True))


def decode_block(record: bytes, columns: Iterable[Column]) -> dict[str, list[Any]]:
    """A block's columns as plain lists, with texts as UTF-8."""
    fields = tf.train.Example.FromString(record).features.feature

    def array(key: str, dtype: Any) -> list[Any]:
        return np.frombuffer(b"".join(fields[key].bytes_list.value), dtype).tolist()

    block = {}
    for column in columns:
        *depths, key = _keys(column.name, column.rank)
        is_text = column.kind == "text"
        values = list(fields[key].bytes_list.value) if is_text else array(key, _dtype(column))
        for depth in reversed(depths):
            splits = itertools.accumulate(array(depth, "<i4"), initial=0)
            values = [values[start:end] for start, end in itertools.pairwise(splits)]
        if column is FAULT and not values:
            values = [b""] * len(array(_keys(MALFORMED.name, 0)[0], bool))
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
    records = records.concatenate(tf.data.Dataset.from_tensors(b""))
    return records.batch(tf.size(offsets, tf.int64) + 1, drop_remainder=True).get_single_element()


def parse_blocks(records: tf.Tensor, columns: Sequence[Column]) -> dict[str, Any]:
    """The blocks' examples, one after another, as a tensor or a ragged tensor for each column."""
    spec = {
        key: tf.io.RaggedFeature(tf.string)
        for column in columns
        for key in _keys(column.name, column.rank)
    }
    fields = {key: each.values for key, each in tf.io.parse_example(records, spec).items()}

    def array(key: str, dtype: Any) -> tf.Tensor:
        return tf.io.decode_raw(tf.strings.reduce_join(fields[key], axis=0), dtype)

    examples = {}
    for column in columns:
        *depths, key = _keys(column.name, column.rank)
        values = fields[key] if column.kind == "text" else array(key, tf.as_dtype(column.kind))
        lengths = [tf.cast(array(depth, tf.int32), tf.int64) for depth in depths]
        examples[column.name] = tf.RaggedTensor.from_nested_row_lengths(
            values, lengths, validate=False
        )
    return examples
