"""The block store: a corpus's checked, raw examples, in blocks that a graph can seek."""

import base64
import contextlib
import dataclasses
import functools
import os
import pathlib
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np
import tensorflow as tf

from tfseq.corpus.block_writer import BlockWriter
from tfseq.corpus.blocks import (
    BOOKKEEPING,
    FAULT,
    INDEX,
    LINE,
    MALFORMED,
    SHARD,
    StoredValues,
    decode_block,
    parse_blocks,
    read_blocks,
)
from tfseq.corpus.cache import Entry, cache_folder
from tfseq.corpus.cache_folders import Manifest, folder_for
from tfseq.corpus.frames import linked_file
from tfseq.corpus.notices import Notice, log_notices
from tfseq.corpus.readers import read_raw, read_records
from tfseq.corpus.records import Chunk, Column, closed_after
from tfseq.corpus.settings import Corpus
from tfseq.corpus.source import Source
from tfseq.corpus.template_columns import is_chat
from tfseq.corpus.values import WordList
from tfseq.errors import DataError
from tfseq.support import files
from tfseq.support.packed_texts import edges_of
from tfseq.support.progress import progress

_BLOCKS_AT_ONCE = 64
# The manifest has the table of blocks as one string, since JSON's lists are slow to load.
_TABLE_ROW = np.dtype(("<u4", 4))


@dataclasses.dataclass(frozen=True)
class Location:
    """Where an example comes from, and what it holds."""

    file: str  # The first feature's, or the one at fault.
    line: int
    text: dict[str, Any]
    files: dict[str, str]
    fault: str | None = None
    id: str | None = None  # A question's.

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" + (f": question {self.id!r}" if self.id else "")

    def __str__(self) -> str:
        brief = reprlib.Repr()
        brief.maxstring = 120
        held = ", ".join(f"{name}={brief.repr(value)}" for name, value in self.text.items())
        return f"{self.place}: {self.fault or held}"


class Store:
    """A cached corpus. Its file stays on disk for as long as this object is referenced."""

    def __init__(self, entry: Entry, manifest: Manifest) -> None:
        self.entry = entry
        self.path = str(entry.blocks)
        self.features: tuple[str, ...] = tuple(manifest["features"])
        # The features, and whatever else the reader stored.
        self.columns = tuple(Column(*column) for column in manifest["columns"])
        table = np.frombuffer(base64.b64decode(manifest["table"]), _TABLE_ROW)
        self.block_sizes = table[:, 1].astype(np.int64)
        # By block: the bytes of its values, and those of its largest example.
        self.block_bytes = table[:, 2:].astype(np.int64)
        self.examples = int(self.block_sizes.sum())
        # Ready-made ids count as four bytes each.
        self.text_bytes: int = manifest["text_bytes"]
        self.fingerprint: str = manifest["fingerprint"]
        self.notices = [Notice(*each) for each in manifest.get("notices", ())]
        self.offsets = edges_of(table[:, 0].astype(np.int64))[:-1]
        self._ends = np.cumsum(self.block_sizes)
        self._shards: list[dict[str, str]] = manifest["shards"]
        self._last_block: tuple[int, StoredValues] = (-1, {})

    def read(self, blocks: tf.Tensor) -> dict[str, tf.Tensor | tf.RaggedTensor]:
        """Graph ops: these blocks' examples in order, by column, with `index` and `malformed`."""
        records = read_blocks(self.path, tf.gather(self.offsets, blocks))
        return parse_blocks(records, (*self.columns, INDEX, MALFORMED))

    def values(self, name: str) -> Iterator[Any]:
        """One column's values in order, as str, int, float or lists, placeholders included."""
        column = {each.name: each for each in (*self.columns, *BOOKKEEPING)}[name]
        for rows in self.rows([column]):
            yield from _decoded(rows[name]) if column.kind == "text" else rows[name]

    def locate(self, index: int) -> Location:
        index = self._checked_index(index)
        block = int(self._ends.searchsorted(index, side="right"))
        number, rows = self._last_block
        if number != block:
            rows = next(self.rows((*self.columns, *BOOKKEEPING), [block]))
            self._last_block = block, rows
        row = {name: _decoded(values[index - self._ends[block]]) for name, values in rows.items()}
        shard = self._shards[row[SHARD.name]]
        # A feature that a corpus lacks has its default, and no file.
        paths = {name: shard.get(name, next(iter(shard.values()))) for name in self.features}
        text = {name: row[name] for name in self.features}
        id_ = None if "id" in text else row.get("id") or None
        fault = row[FAULT.name]
        file = paths.get(fault.partition(": ")[0], paths[self.features[0]])
        return Location(file, row[LINE.name], text, paths, fault or None, id_)

    def rows(
        self, columns: Sequence[Column], blocks: Sequence[int] | None = None
    ) -> Iterator[StoredValues]:
        """Blocks, by default all, as plain lists with texts in UTF-8."""
        offsets = self.offsets if blocks is None else self.offsets[list(blocks)]
        for start in range(0, len(offsets), _BLOCKS_AT_ONCE):
            try:
                records = _read_eagerly(self.path, offsets[start : start + _BLOCKS_AT_ONCE])
            except tf.errors.OpError:
                self.entry.discard()
                raise DataError(
                    f"The store {self.path} was damaged or deleted while in use. Run again, and "
                    "it is rebuilt."
                ) from None
            yield from (decode_block(record, columns) for record in records[:-1])

    def _checked_index(self, index: int) -> int:
        if not 0 <= index < self.examples:
            raise DataError(f"There is no example {index}: the corpus has {self.examples:,}.")
        return int(index)


_read_blocks = tf.function(
    read_blocks,
    input_signature=[tf.TensorSpec([], tf.string), tf.TensorSpec([None], tf.int64)],
    autograph=False,
)


def _read_eagerly(path: str, offsets: np.ndarray) -> np.ndarray:
    with tf.init_scope(), tf.device("CPU"):
        return _read_blocks(path, offsets).numpy()


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded(each) for each in value]
    return value.decode() if isinstance(value, bytes) else value


def open_store(source: Source, cache_dir: str | None) -> Store:
    """Builds a corpus's store, or reuses the one that was built from the same files."""
    entry = entry_for(source, cache_dir, "text")
    store = Store(entry, entry.load_or_build(functools.partial(_build, source, entry.stamps)))
    log_notices(store.notices)
    return store


def entry_for(source: Source, cache_dir: str | None, kind: str) -> Entry:
    """The place in the cache for what is read from this corpus as it is now."""
    corpus = cast(Corpus, source.corpus)
    paths = [path for shard in source.shards for path in shard.values() if not corpus.records]
    paths += linked_files(source, cache_dir) if kind != "links" else []
    stamps = {path: files.stamp(path) for path in dict.fromkeys([*paths, corpus.side_file]) if path}
    state = [source.shards, corpus.plugin and corpus.plugin.cache_key]
    state += [corpus.records.digest] if corpus.records else []
    family = _reading_options(source) + (["links"] if kind == "links" else [])
    folder = folder_for(cache_folder(cache_dir), family, [state, stamps])
    return Entry(folder, kind, stamps)


def linked_files(source: Source, cache_dir: str | None) -> list[str]:
    """The .npy files that a corpus's frames name. A change to one must build the store again."""
    names = [name for name, each in source.features.items() if each.type == "frames"]

    def build(path: str) -> Manifest:
        pathlib.Path(path).touch()
        found = (
            linked_file(os.path.dirname(source.shards[chunk.shard][name]), value)
            for chunk in read_raw(source).chunks
            for name in names
            for value in chunk.values.get(name, ())
        )
        return {"links": list(dict.fromkeys(filter(None, found)))}

    links = entry_for(source, cache_dir, "links").load_or_build(build)["links"] if names else []
    # One that is missing is reported with its line, when the store is built.
    return list(filter(tf.io.gfile.exists, links))


def _reading_options(source: Source) -> list[Any]:
    """All that decides what is stored. Tokenizers, transforms and lengths do not."""
    features = [
        [
            name,
            each.type,
            each.names,
            each.rank,
            each.type == "ids" and each.embedding_rows,
            each.of,
            each.pieces,
            each.width,
            isinstance(each, WordList),
        ]
        + ([each.ignore, source.is_inference] if each.type in ("label", "tags") else [])
        + ([each.model_dump(), source.has_bare_chats] if is_chat(each) else [])
        + ([dataclasses.asdict(source.renderings[name]())] if name in source.renderings else [])
        for name, each in source.features.items()
    ]
    corpus = source.corpus.model_dump(mode="json", include=set(Corpus.model_fields))
    # Records of one count replace each other's stores, as the versions of a file do.
    corpus["records"] = source.corpus.records and source.corpus.records.count
    # Questions without answers are refused in training alone.
    return [
        corpus,
        features,
        source.defaults,
        source.required,
        source.is_qa,
        source.is_qa and source.is_training,
    ]


@contextlib.contextmanager
def unchanged(stamps: Mapping[str, files.Stamp]) -> Iterator[None]:
    """Raises if a file is written to while the block reads it."""
    files.wait_until_settled(stamps.values())
    yield
    for name, stamp in stamps.items():
        if files.stamp(name) != stamp:
            raise DataError(f"{name} changed while it was read. Run again once it is complete.")


def _build(source: Source, stamps: Mapping[str, files.Stamp], path: str) -> Manifest:
    with unchanged(stamps):
        columns, chunks, notices = read_records(source)
        description = f"Storing {os.path.basename(source.paths[0])}"
        with closed_after(chunks):
            manifest = write_blocks(path, columns, _numbered(chunks), description)
    features = [column.name for column in columns if column.name in source.all_features]
    manifest |= {"features": features, "shards": source.shards}
    return manifest | {"notices": list(notices or ())}


def write_blocks(
    path: str,
    columns: Sequence[Column],
    batches: Iterable[StoredValues],
    description: str,
    total: int | None = None,
) -> Manifest:
    def reported() -> Iterator[StoredValues]:
        for rows in batches:
            yield rows
            advance(len(rows[INDEX.name]))

    writer = BlockWriter(columns)
    with progress(description, total) as advance:
        writer.write(path, reported())
    return {
        "columns": writer.columns,
        "table": base64.b64encode(writer.table.astype(_TABLE_ROW.base).tobytes()).decode(),
        "text_bytes": writer.value_bytes,
        "fingerprint": writer.fingerprint,
    }


def _numbered(chunks: Iterable[Chunk]) -> Iterator[StoredValues]:
    start = 0
    for shard, lines, values, faults in chunks:
        count = len(lines)
        malformed, causes = np.zeros(count, bool), [b""] * count
        for row, fault in faults.items():
            malformed[row], causes[row] = True, str(fault).encode(errors="replace")
        yield {
            **values,
            INDEX.name: np.arange(start, start + count),
            MALFORMED.name: malformed,
            SHARD.name: np.full(count, shard),
            LINE.name: np.arange(lines.start, lines.stop)
            if isinstance(lines, range)
            else np.array(lines),
            FAULT.name: causes,
        }
        start += count
