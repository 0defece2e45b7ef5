"""The second block store: tokenized columns, with a record for each block of a shelf.

It is divided into parts, each a file of its own. So several threads, processes and hosts can
write it at once, and one that is killed loses only the parts that it had begun.
"""

import itertools
import math
import pathlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfseq.corpus import wire
from tfseq.corpus.block_writer import RECORD_FRAME_BYTES
from tfseq.corpus.blocks import keys_of, parse_blocks, read_blocks, stored_dtype
from tfseq.corpus.cache import Entry
from tfseq.corpus.cache_folders import Manifest
from tfseq.corpus.records import Column
from tfseq.corpus.shelf import Shelf
from tfseq.support.packed_texts import edges_of
from tfseq.support.ragged import Examples, Field

# Raise this when the parts get other bytes, other columns, or other blocks each.
LAYOUT_VERSION = 3
MOST_PARTS = 256
# What one call tokenizes: about a pool. The more text, the more of its words are repeats.
RUN_BLOCKS, _RUN_BYTES = 256, 2**24

# By column: its row splits, the outermost first, and then its values.
Flat = Mapping[str, Sequence[np.ndarray]]


class IdColumn(NamedTuple):
    """A column of numbers. `stored` may be a narrower type than `dtype`."""

    name: str
    rank: int
    dtype: str
    stored: Any

    @property
    def in_block(self) -> Column:
        return Column(self.name, self.stored, self.rank)


class IdStore:
    """The ids of `shelf` in `entry`, whether they are there yet or not."""

    def __init__(self, entry: Entry, shelf: Shelf) -> None:
        self.entry, self._shelf = entry, shelf
        blocks = len(shelf.block_sizes)
        count = min(MOST_PARTS, math.ceil(blocks / RUN_BLOCKS))
        self._edges = np.arange(count + 1) * blocks // max(count, 1)
        self.parts = [entry.part(number) for number in range(count)]

    def examples_in(self, part: int) -> int:
        return int(self._shelf.block_sizes[self._edges[part] : self._edges[part + 1]].sum())

    def describe(self, columns: Sequence[IdColumn], facts: Manifest) -> None:
        """Comes first, so that unfinished work is known for what it is, and is not swept away."""

        def build(path: str) -> Manifest:
            pathlib.Path(path).touch()
            return {**facts, "columns": columns}

        self.entry.load_or_build(build)

    def write_part(
        self,
        part: int,
        columns: Sequence[IdColumn],
        tokenize: Callable[[np.ndarray], Flat],
        path: str,
    ) -> Manifest:
        """`tokenize` gives the columns of the blocks with the given numbers."""
        sizes = []
        with tf.io.TFRecordWriter(path) as file:
            for blocks in self._runs(part):
                cuts = edges_of(self._shelf.block_sizes[blocks])
                for record in _records(tokenize(blocks), columns, cuts):
                    file.write(record)
                    sizes.append(len(record) + RECORD_FRAME_BYTES)
        return {"sizes": sizes}

    def reader(
        self, columns: Iterable[IdColumn], manifests: Sequence[Manifest]
    ) -> Callable[[tf.Tensor], Examples]:
        """Graph ops that give these columns of some blocks. `manifests` are those of all parts."""
        offsets = np.concatenate([edges_of(np.array(each["sizes"]))[:-1] for each in manifests])
        columns = list(columns)

        def read(blocks: tf.Tensor) -> Examples:
            part = tf.searchsorted(self._edges, blocks, side="right") - 1
            paths = tf.gather([str(each.blocks) for each in self.parts], part)
            records = read_blocks(paths, tf.gather(offsets, blocks))
            found = parse_blocks(records, [each.in_block for each in columns])
            return {each.name: tf.cast(found[each.name], each.dtype) for each in columns}

        return read

    def _runs(self, part: int) -> Iterator[np.ndarray]:
        blocks = np.arange(*self._edges[part : part + 2])
        load = np.maximum(self._shelf.block_bytes[blocks], _RUN_BYTES // RUN_BLOCKS)
        # Equally long, since a short last run would cost nearly as much as a full one.
        turn = (np.cumsum(load) - load) * math.ceil(load.sum() / _RUN_BYTES) // load.sum()
        return iter(np.split(blocks, np.flatnonzero(np.diff(turn)) + 1))


class IdShelf(Shelf):
    """A shelf whose blocks are read by another function. All else is as on the given one."""

    def __init__(self, shelf: Shelf, read: Callable[[tf.Tensor], Examples]) -> None:
        super().__init__(shelf.stores)
        self._read = read

    def read_whole(self, blocks: tf.Tensor) -> Examples:
        return self._read(blocks)


def flattened(column: Field) -> list[tf.Tensor]:
    """A column of `Flat`."""
    return [*getattr(column, "nested_row_splits", ()), getattr(column, "flat_values", column)]


def _records(flat: Flat, columns: Sequence[IdColumn], cuts: np.ndarray) -> Iterator[bytes]:
    features = {}
    for column in columns:
        *splits, values = flat[column.name]
        edges, (*depths, key) = cuts, keys_of(column.name, column.rank)
        for depth, own in zip(depths, splits, strict=True):
            features[depth] = _cut(np.diff(own).astype("<i4"), edges)
            edges = own[edges]
        features[key] = _cut(values.astype(stored_dtype(column.in_block)), edges)
    for block in zip(*features.values(), strict=True):
        yield wire.serialized_example(zip(features, block, strict=True))


def _cut(values: np.ndarray, edges: np.ndarray) -> list[wire.Strings]:
    content, ends = values.view(np.uint8).data, (edges * values.itemsize).tolist()
    return [wire.one_string(content[start:end]) for start, end in itertools.pairwise(ends)]
