"""Reads any examples of some shards by their numbers, in graph ops."""

import contextlib
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfseq.corpus.pages import parse_pages
from tfseq.corpus.records import Column
from tfseq.errors import DataError
from tfseq.support import graphs, storage
from tfseq.support.fetching import Range, RemoteFile, fetcher_with
from tfseq.support.graphs import as_written
from tfseq.support.packed_texts import edges_of
from tfseq.support.ragged import Examples, take
from tfseq.support.tfrecords import unframed

_FILES_NAMED = 3
_CANNOT_READ = "Cannot read the shard"
_REPAIR = "Run `tfseq prepare`, which builds that part again."


class ShardFile(NamedTuple):
    path: str
    size: int


class _Runs(NamedTuple):
    """Consecutive records: their shard, the bytes at which they start and end, and their count."""

    shard: tf.Tensor
    start: tf.Tensor
    end: tf.Tensor
    records: tf.Tensor


class ShardReader:
    """`sections` has a row for each: its shard, its examples, and its table's start and end."""

    def __init__(self, shards: Sequence[ShardFile], sections: np.ndarray) -> None:
        self._shards, self._sections = shards, sections
        self._starts = edges_of(sections[:, 1])
        self._remote = _RemoteShards(shards) if self.is_remote else None

    @property
    def is_remote(self) -> bool:
        return bool(self._shards) and not storage.is_local(self._shards[0].path)

    def read(
        self,
        index: tf.Tensor,
        columns: Sequence[Column],
        defaults: Mapping[str, Any],
        ahead: float | tf.Tensor = 0.0,
    ) -> Examples:
        """These examples, in this order. It holds all pages that have any of them at once.

        `ahead` is the share of the local disk for remote examples that come after these.
        """
        starts = tf.constant(self._starts)
        met, section = tf.unique(tf.searchsorted(starts, index, side="right") - 1)
        shard, examples, table_start, table_end = tf.unstack(tf.gather(self._sections, met), axis=1)
        tables = self._records(_Runs(shard, table_start, table_end, tf.ones_like(shard)), 0.0)
        entries = tf.io.decode_raw(tf.strings.reduce_join(tables, axis=0), tf.int32)
        page_sizes, page_bytes = tf.unstack(tf.reshape(tf.cast(entries, tf.int64), [-1, 2]), axis=1)

        # From here on, examples and bytes are counted through the sections that are met.
        number = index + tf.gather(
            tf.cumsum(examples, exclusive=True) - tf.gather(starts, met), section
        )
        example_ends, byte_ends = tf.cumsum(page_sizes), tf.cumsum(page_bytes)
        pages, page = tf.unique(tf.searchsorted(example_ends, number, side="right"))
        ranks = tf.argsort(pages)
        pages, page = tf.gather(pages, ranks), tf.gather(tf.math.invert_permutation(ranks), page)
        sizes = tf.gather(page_sizes, pages)
        to_row = tf.cumsum(sizes) - tf.gather(example_ends, pages)

        table_ends = tf.cumsum(tf.strings.length(tables) // 8)
        owner = tf.searchsorted(table_ends, pages, side="right")
        # A section's pages end where its table starts.
        to_offset = table_start - tf.gather(byte_ends, table_ends - 1)
        end = tf.gather(byte_ends, pages) + tf.gather(to_offset, owner)
        runs = _joined(tf.gather(shard, owner), end - tf.gather(page_bytes, pages), end)
        parsed = parse_pages(self._records(runs, ahead), sizes, columns, defaults)
        return take(parsed, number + tf.gather(to_row, page))

    def _records(self, runs: _Runs, ahead: float | tf.Tensor) -> tf.Tensor:
        if self._remote:
            return self._remote.records(runs, ahead)
        paths = tf.gather(tf.constant([each.path for each in self._shards], tf.string), runs.shard)
        return _local_records(paths, runs.start, runs.records)


@contextlib.contextmanager
def reading_now() -> Iterator[None]:
    """Runs ops at once and on the CPU, even inside a graph. A shard's fault is a DataError."""
    with tf.init_scope(), tf.device("CPU"):
        try:
            yield
        except tf.errors.InvalidArgumentError as error:
            if worded := re.search(rf"{_CANNOT_READ}.*\.", error.message):
                raise DataError(worded[0]) from None
            raise


def _joined(shard: tf.Tensor, start: tf.Tensor, end: tf.Tensor) -> _Runs:
    """One run for all records that follow on from each other."""
    place = tf.range(tf.size(shard, tf.int64))
    opens = (place == 0) | (start != tf.roll(end, 1, 0)) | (shard != tf.roll(shard, 1, 0))
    first, last = tf.where(opens)[:, 0], tf.where(tf.roll(opens, -1, 0))[:, 0]
    return _Runs(
        tf.gather(shard, first), tf.gather(start, first), tf.gather(end, last), last - first + 1
    )


@tf.function(
    input_signature=[tf.TensorSpec([None], each) for each in (tf.string, tf.int64, tf.int64)],
    autograph=False,
)
def _local_records(paths: tf.Tensor, starts: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
    @as_written
    def run_at(path: tf.Tensor, start: tf.Tensor, count: tf.Tensor) -> tf.data.Dataset:
        # The public TFRecordDataset has no offsets. A buffer would only read past the run.
        records = tf.raw_ops.TFRecordDatasetV2(
            filenames=path, compression_type="", buffer_size=0, byte_offsets=start
        )
        return tf.data.experimental.from_variant(records, tf.TensorSpec([], tf.string)).take(count)

    records = tf.data.Dataset.from_tensor_slices((paths, starts, counts)).flat_map(run_at)
    # TensorFlow's own error names neither the file nor a remedy. And no batch can be empty.
    records = records.ignore_errors().concatenate(tf.data.Dataset.from_tensors(b""))
    total = tf.reduce_sum(counts)
    found = records.batch(total + 1).get_single_element()[:-1]
    is_whole = graphs.require(
        tf.size(found, tf.int64) == total,
        f"{_CANNOT_READ} {{}}: it is damaged, or was deleted while in use. {_REPAIR}",
        tf.strings.reduce_join(tf.unique(paths).y[:_FILES_NAMED], separator=" or "),
    )
    with tf.control_dependencies([is_whole]):
        return tf.identity(found)


class _RemoteShards:
    """The only step of a pipeline that calls Python."""

    def __init__(self, shards: Sequence[ShardFile]) -> None:
        system, name = storage.located(shards[0].path)
        prefix = shards[0].path.removesuffix(name)
        self._files = [
            RemoteFile(path, size, "", system, path.removeprefix(prefix)) for path, size in shards
        ]
        self._disk_bytes = storage.settings_in_use().disk_bytes

    @functools.cached_property
    def _fetcher(self) -> Any:
        return fetcher_with(self._disk_bytes)

    def records(self, runs: _Runs, ahead: float | tf.Tensor) -> tf.Tensor:
        records, fault = tf.numpy_function(self._fetch, [*runs[:3], ahead], [tf.string] * 2)
        fault = tf.reshape(fault, [])
        with tf.control_dependencies([tf.debugging.Assert(fault == "", [fault])]):
            return tf.reshape(records, [-1])

    def _fetch(
        self, shards: np.ndarray, starts: np.ndarray, ends: np.ndarray, ahead: float
    ) -> tuple[np.ndarray, bytes]:
        """The records, or what went wrong. An exception would come wrapped in its traceback."""
        files = [self._files[each] for each in shards.tolist()]
        ranges = list(map(Range, files, starts.tolist(), ends.tolist()))
        found: list[list[bytes]] = []
        try:
            for records in self._fetcher.read(ranges, unframed, float(ahead)):
                found.append(records)
        except OSError as error:
            cause = (
                f"{error}. Check the storage, and start again. If the shard itself is damaged, "
                "delete it and run `tfseq prepare`."
            )
            if isinstance(error, FileNotFoundError):
                cause = f"it was deleted while in use. {_REPAIR}"
            return np.array(
                [], object
            ), f"{_CANNOT_READ} {files[len(found)].path}: {cause}".encode()
        return np.array([record for records in found for record in records], object), b""
