"""Cuts examples into blocks, and hashes and writes them, a group of blocks at a time."""

import collections
import contextlib
import functools
import hashlib
import itertools
import operator
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfseq.corpus import wire
from tfseq.corpus.blocks import (
    BOOKKEEPING,
    FAULT,
    INDEX,
    MALFORMED,
    StoredValues,
    keys_of,
    stored_dtype,
)
from tfseq.corpus.records import Column
from tfseq.support import order
from tfseq.support.packed_texts import PackedTexts, edges_of, lengths_of
from tfseq.support.threads import in_background

RECORD_FRAME_BYTES = 16
# A group ends at whichever comes first. It spreads the cost of each call, and fits in a cache.
_GROUP_EXAMPLES, _GROUP_BYTES = 2**13, 2**21
_GROUPS_BEHIND = 4
# The disk gets the file in steps, so that little is left to wait for at the end.
_SYNC_BYTES = 2**26


class _Group(NamedTuple):
    """Whole blocks: their examples, the bytes of each example, and the rows between blocks."""

    rows: StoredValues
    sizes: np.ndarray
    cuts: np.ndarray


class BlockWriter:
    """Where it cuts, and the fingerprint, depend on the values alone."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = list(columns)
        self.value_bytes = 0
        self._tables = [np.zeros((0, 4), np.int64)]
        self._hashes: dict[str, Any] = collections.defaultdict(hashlib.sha256)

    def write(self, path: str, batches: Iterable[StoredValues]) -> None:
        with contextlib.ExitStack() as stack:

            def new_thread(backlog: int = _GROUPS_BEHIND) -> Callable[..., None]:
                return stack.enter_context(in_background(backlog))

            file = stack.enter_context(tf.io.TFRecordWriter(path))
            # The writer can neither sync nor give its descriptor, but any other one will do.
            descriptor = stack.enter_context(open(path, "rb")).fileno()
            write, sync, unsynced = new_thread(), new_thread(backlog=2), 0
            # A hash takes its bytes in order, so it can share work only with those of other keys.
            hashing: dict[str, Callable[..., None]] = collections.defaultdict(new_thread)
            for group in _groups(batches, self.columns):
                records, hashed = self._encode(group)
                for key, content in hashed.items():
                    hashing[key](self._hashes[key].update, content)
                write(_write_all, file, records)
                self._note_blocks(group, records)
                unsynced += sum(map(len, records))
                if unsynced >= _SYNC_BYTES:
                    sync(os.fsync, descriptor)
                    unsynced = 0

    @property
    def table(self) -> np.ndarray:
        """By block: its bytes in the file, its examples, their bytes, and those of the largest."""
        return np.concatenate(self._tables)

    @property
    def fingerprint(self) -> str:
        whole = hashlib.sha256()
        for column in sorted([*self.columns, MALFORMED]):
            whole.update(f"{column.name} {column.kind} {column.rank}\n".encode())
            for key in keys_of(column.name, column.rank):
                whole.update(self._hashes[key].digest())
        return whole.hexdigest()

    def _note_blocks(self, group: _Group, records: Sequence[bytes]) -> None:
        totals = (each.reduceat(group.sizes, group.cuts[:-1]) for each in (np.add, np.maximum))
        in_file = lengths_of(records) + RECORD_FRAME_BYTES
        self._tables.append(np.stack([in_file, np.diff(group.cuts), *totals], axis=1))

    def _encode(self, group: _Group) -> tuple[list[bytes], dict[str, memoryview]]:
        """Each block's record, and what each key's hash is to be fed."""
        features: dict[str, list[wire.Strings]] = {}
        hashed: dict[str, memoryview] = {}
        for place, column in enumerate((*self.columns, *BOOKKEEPING)):
            is_value = place < len(self.columns)
            if column is FAULT and not np.count_nonzero(group.rows[MALFORMED.name]):
                continue
            parts = _flatten(column, group.rows[column.name], group.cuts)
            for key, part in parts.items():
                features[key] = part.by_block()
                if is_value or column is MALFORMED:
                    hashed[key] = part.content
            *depths, innermost = parts.values()
            if is_value and (column.kind == "text" or column.rank):
                self.value_bytes += innermost.value_bytes
            if len(depths) > column.rank:
                # A reader that infers the rank knows it only once it has met some ids.
                self.columns[place] = column._replace(rank=len(depths))
        blocks = (zip(features, each, strict=True) for each in zip(*features.values(), strict=True))
        return list(map(wire.serialized_example, blocks)), hashed


def _write_all(file: tf.io.TFRecordWriter, records: Iterable[bytes]) -> None:
    for record in records:
        file.write(record)


class _Part(NamedTuple):
    """A column's lengths at one depth, or its values, and where the blocks meet in them."""

    entries: np.ndarray | PackedTexts
    cuts: np.ndarray

    @property
    def content(self) -> memoryview:
        if isinstance(self.entries, PackedTexts):
            return self.entries.joined
        return self.entries.view(np.uint8).data

    @property
    def value_bytes(self) -> int:
        return len(self.content) - len(self.entries) * isinstance(self.entries, PackedTexts)

    def by_block(self) -> list[wire.Strings]:
        if isinstance(self.entries, PackedTexts):
            return wire.runs_of_strings(self.entries, self.cuts)
        content, ends = self.content, (self.cuts * self.entries.itemsize).tolist()
        return [wire.one_string(content[start:end]) for start, end in itertools.pairwise(ends)]


def _flatten(column: Column, values: Any, cuts: np.ndarray) -> dict[str, _Part]:
    parts = []
    while len(values) and isinstance(values[0], list | np.ndarray):
        lengths = lengths_of(values)
        parts.append(_Part(lengths.astype("<i4"), cuts))
        are_frames = column.kind == "float32" and column.rank == 1
        values = np.concatenate(values) if are_frames else [*itertools.chain.from_iterable(values)]
        cuts = edges_of(lengths)[cuts]
    keys = keys_of(column.name, len(parts))
    if column.kind == "text":
        parts.append(_Part(PackedTexts.of(values), cuts))
    else:
        parts.append(_Part(np.ascontiguousarray(values, stored_dtype(column)), cuts))
    return dict(zip(keys, parts, strict=True))


def _groups(batches: Iterable[StoredValues], columns: Sequence[Column]) -> Iterator[_Group]:
    held: list[tuple[StoredValues, np.ndarray]] = []
    count = size = 0
    for batch in batches:
        sizes = example_bytes(batch, columns)
        held.append((batch, sizes))
        count, size = count + len(sizes), size + int(sizes.sum())
        if count >= _GROUP_EXAMPLES or size >= _GROUP_BYTES:
            held = [(yield from _whole_blocks(held, is_last=False))]
            count, size = len(held[0][1]), int(held[0][1].sum())
    if count:
        yield from _whole_blocks(held, is_last=True)


def _whole_blocks(
    held: Sequence[tuple[StoredValues, np.ndarray]], is_last: bool
) -> Generator[_Group, None, tuple[StoredValues, np.ndarray]]:
    """Returns the examples that do not yet fill a block, and their sizes."""
    batches, sizes_of_batches = zip(*held, strict=True)
    rows = {name: _joined([batch[name] for batch in batches]) for name in batches[0]}
    sizes = np.concatenate(sizes_of_batches)
    edges, cuts = edges_of(sizes), [0]
    while cuts[-1] < len(sizes):
        full = int(edges.searchsorted(edges[cuts[-1]] + order.BLOCK_BYTES))
        end = min(cuts[-1] + order.BLOCK_EXAMPLES, full)
        if end > len(sizes) and not is_last:
            break
        cuts.append(min(end, len(sizes)))
    # A batch can be far larger than a group.
    step = max(1, len(cuts) * 2 * _GROUP_BYTES // max(int(edges[-1]), 1))
    for first in range(0, len(cuts) - 1, step):
        own = np.array(cuts[first : first + step + 1])
        span = slice(own[0], own[-1])
        yield _Group({name: rows[name][span] for name in rows}, sizes[span], own - own[0])
    return {name: values[cuts[-1] :] for name, values in rows.items()}, sizes[cuts[-1] :]


def _joined(parts: Sequence[Any]) -> Any:
    if any(isinstance(part, PackedTexts) for part in parts):
        return PackedTexts.concatenated(parts)
    if isinstance(parts[0], list):
        return functools.reduce(operator.iadd, parts, [])
    return np.concatenate(parts)


def example_bytes(rows: StoredValues, columns: Sequence[Column]) -> np.ndarray:
    sizes = np.zeros(len(rows[INDEX.name]), np.int64)
    for name, kind, rank in columns:
        if rank:
            sizes += np.fromiter(map(_nested_bytes, rows[name]), np.int64)
        elif kind == "text":
            sizes += lengths_of(rows[name])
    return sizes


def _nested_bytes(values: list[Any]) -> int:
    if len(values) and isinstance(values[0], list | bytes):
        measure: Any = _nested_bytes if isinstance(values[0], list) else len
        return 4 * len(values) + sum(map(measure, values))
    return 4 * len(values)
