"""A page: the few examples that a store reads at once, as one tf.train.Example.

A column is flattened into its values and, if nested, the lengths of the lists at each depth.
Texts are a list of byte strings. Numbers and lengths are one string of little-endian bytes.
"""

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf

from tfseq.corpus import wire
from tfseq.corpus.records import Column
from tfseq.support.packed_texts import PackedTexts, edges_of, lengths_of
from tfseq.support.ragged import Examples, Field

# A page ends at about whichever comes first. Neither has a part in the order of updates.
PAGE_BYTES, PAGE_EXAMPLES = 2**14, 256

INDEX = Column("index", "int64")
MALFORMED = Column("malformed", "bool")
# The number of an example's file in the bits above `LINE_BITS`, and its line in those below.
PLACE, LINE_BITS = Column("tfseq:place", "int64"), 36
FAULT = Column("tfseq:fault", "text")
BOOKKEEPING = (MALFORMED, PLACE, FAULT)


class Flat(NamedTuple):
    """One column of some examples: the lengths of its lists, outermost first, and its values."""

    lengths: list[np.ndarray]
    values: np.ndarray | PackedTexts

    @classmethod
    def of_lists(cls, column: Column, values: Any) -> Self:
        lengths = []
        for _ in range(column.rank):
            lengths.append(lengths_of(values).astype("<i4"))
            has_arrays = any(isinstance(each, np.ndarray) for each in values)
            values = np.concatenate(values) if has_arrays else [*itertools.chain(*values)]
        return cls(lengths, _stored(column, values))

    @classmethod
    def of_tensor(cls, column: Column, field: Field) -> Self:
        splits = getattr(field, "nested_row_splits", ())
        values = getattr(field, "flat_values", field).numpy()
        return cls(
            [np.diff(each.numpy()).astype("<i4") for each in splits], _stored(column, values)
        )

    def as_lists(self) -> list[Any]:
        """A value for each example: str, int, float, or lists of those."""
        if isinstance(self.values, PackedTexts):
            values: list[Any] = [each.decode() for each in self.values]
        else:
            values = self.values.tolist()
        for lengths in reversed(self.lengths):
            values = [values[a:b] for a, b in itertools.pairwise(edges_of(lengths).tolist())]
        return values

    @property
    def contents(self) -> list[memoryview]:
        """The bytes under each of its keys, which the hash of a corpus is made of."""
        *numbers, last = *self.lengths, self.values
        own = last.joined if isinstance(last, PackedTexts) else last.view(np.uint8).data
        return [*(each.view(np.uint8).data for each in numbers), own]

    @property
    def value_bytes(self) -> int:
        """Those of its texts, or of the numbers in its lists."""
        if isinstance(self.values, PackedTexts):
            return len(self.values.joined) - len(self.values)
        return self.values.nbytes if self.lengths else 0

    @property
    def value_sizes(self) -> np.ndarray:
        """`value_bytes`, by example."""
        sizes = (
            lengths_of(self.values)
            if isinstance(self.values, PackedTexts)
            else np.full(len(self.values), 4 * bool(self.lengths))
        )
        for lengths in reversed(self.lengths):
            sizes = np.diff(edges_of(sizes)[edges_of(lengths)])
        return sizes

    @property
    def sizes(self) -> np.ndarray:
        """By example: the bytes of its texts, and four for each entry of a list."""
        sizes = self.values.lengths if isinstance(self.values, PackedTexts) else None
        for lengths in reversed(self.lengths):
            inner = 0 if sizes is None else np.diff(edges_of(sizes)[edges_of(lengths)])
            sizes = 4 * lengths.astype(np.int64) + inner
        return np.zeros(len(self.values), np.int64) if sizes is None else sizes


# Consecutive examples, by column.
Batch = Mapping[str, Flat]


def _stored(column: Column, values: Any) -> np.ndarray | PackedTexts:
    if column.kind == "text":
        return PackedTexts.of(values)
    return np.ascontiguousarray(values, np.dtype(column.kind).newbyteorder("<"))


def example_bytes(batch: Batch, columns: Iterable[Column]) -> np.ndarray:
    return functools.reduce(np.add, (batch[column.name].sizes for column in columns))


@functools.cache
def keys_of(name: str, rank: int) -> list[str]:
    """The outermost lengths first, the values last."""
    return [*(f"{depth}/{name}" for depth in range(rank)), f"values/{name}"]


def page_edges(sizes: np.ndarray) -> np.ndarray:
    """The example with which each page begins, and the end. A long example has a page to itself."""
    loads = np.maximum(sizes, PAGE_BYTES // PAGE_EXAMPLES)
    opens = np.diff(edges_of(loads)[:-1] // PAGE_BYTES, prepend=-1) > 0
    return np.append(np.flatnonzero(opens | (loads >= PAGE_BYTES)), len(sizes))


def serialized_pages(batch: Batch, edges: np.ndarray) -> Iterable[bytes]:
    features: dict[str, list[wire.Strings]] = {}
    for name, (depths, values) in batch.items():
        *keys, key = keys_of(name, len(depths))
        cuts = edges
        for depth, lengths in zip(keys, depths, strict=True):
            features[depth], cuts = _cut(lengths, cuts), edges_of(lengths)[cuts]
        features[key] = _cut(values, cuts)
    pages = (zip(features, each, strict=True) for each in zip(*features.values(), strict=True))
    return map(wire.serialized_example, pages)


def _cut(values: np.ndarray | PackedTexts, cuts: np.ndarray) -> list[wire.Strings]:
    if isinstance(values, PackedTexts):
        return wire.runs_of_strings(values, cuts)
    content, ends = values.view(np.uint8).data, (cuts * values.itemsize).tolist()
    return [wire.one_string(content[start:end]) for start, end in itertools.pairwise(ends)]


def parse_pages(
    pages: tf.Tensor, sizes: tf.Tensor, columns: Sequence[Column], defaults: Mapping[str, Any]
) -> Examples:
    """Graph ops: the examples of these pages, which hold `sizes` each, one after another.

    A column of single numbers that has one of the `defaults` may be missing from some pages.
    """
    spec = {
        key: tf.io.RaggedFeature(tf.string)
        for column in columns
        for key in keys_of(column.name, column.rank)
    }
    fields = tf.io.parse_example(pages, spec)

    def array(key: str, dtype: Any) -> tf.Tensor:
        return tf.io.decode_raw(tf.strings.reduce_join(fields[key].values, axis=0), dtype)

    examples = {}
    for name, kind, rank in columns:
        *depths, key = keys_of(name, rank)
        values = fields[key].values if kind == "text" else array(key, tf.as_dtype(kind))
        if name in defaults:
            is_given = tf.repeat(fields[key].row_lengths(), sizes)
            values = tf.concat([[defaults[name]], values], 0)
            values = tf.gather(values, tf.cumsum(is_given) * is_given)
        lengths = [tf.cast(array(depth, tf.int32), tf.int64) for depth in depths]
        examples[name] = tf.RaggedTensor.from_nested_row_lengths(values, lengths, validate=False)
    return examples
