"""Writes a shard: a TFRecord file of pages that depends on nothing but its examples.

After each section of pages comes its table, which gives each page's examples and bytes. The last
record lists the long examples, each with its row and its bytes. All are pairs of uint32.

Before that record may come the outline: further sections of the same examples, which hold only the
length of each list. From those a pool can be planned without its tokens.
"""

import collections
from collections.abc import Iterable, Sequence
from typing import IO, Any, TypedDict

import numpy as np

from tfseq.corpus.pages import (
    MALFORMED,
    Batch,
    Flat,
    example_bytes,
    keys_of,
    page_edges,
    serialized_pages,
)
from tfseq.corpus.records import Column
from tfseq.support import files, order
from tfseq.support.checksums import Checksum
from tfseq.support.compression import Unreadable
from tfseq.support.tasks import Advance
from tfseq.support.tfrecords import framed, records_in
from tfseq.support.writing import drafting

# A pool reads the table of each section that it meets, so this bounds its cost in any corpus.
SECTION_PAGES = 2**12
PAIR = np.dtype("<u4")


class Shard(TypedDict):
    """What the manifest needs to know of a shard."""

    examples: int
    size: int
    # Each one's examples, and the bytes at which its table starts and ends.
    sections: list[tuple[int, int, int]]
    outline: list[tuple[int, int, int]]
    value_bytes: int
    long_bytes: int
    # By key of a page.
    checksums: dict[str, Any]


def write_shard(
    path: str,
    batches: Iterable[Batch],
    measured: Sequence[Column] | None,
    advance: Advance,
    has_outline: bool = False,
) -> Shard:
    """`measured` are the columns that count as the corpus's values, if this is a store of those."""
    with drafting(path) as file:
        writer, outline = _Writer(file, measured), []
        for batch in batches:
            advance(writer.add(batch))
            if has_outline:
                outline.append({k: Flat([], (*x.lengths, x.values)[0]) for k, x in batch.items()})
        return writer.close(outline)


def has_whole_records(path: str) -> bool:
    """Whether every record of a shard matches its checksum."""
    try:
        collections.deque(records_in(files.stored_pieces(path)), maxlen=0)
    except (ValueError, Unreadable):
        return False
    return True


class _Writer:
    def __init__(self, file: IO[bytes], measured: Sequence[Column] | None) -> None:
        self._file, self._measured = file, measured
        self._pages: list[tuple[int, int]] = []
        self._sections: list[tuple[int, int, int]] = []
        self._long = [np.zeros((0, 2), PAIR)]
        self._checksums: dict[str, Checksum] = collections.defaultdict(Checksum)
        self._examples = self._size = self._value_bytes = 0

    def add(self, batch: Batch) -> int:
        """Returns the number of its examples."""
        sizes = sum(each.sizes for each in batch.values())
        assert isinstance(sizes, np.ndarray), "a batch has columns"
        self._write_pages(batch, sizes)
        if self._measured:
            self._measure(batch, self._measured)
        self._examples += len(sizes)
        return len(sizes)

    def close(self, outline: Sequence[Batch]) -> Shard:
        sections = self._finished_sections()
        for batch in outline:
            self._write_pages(batch, next(iter(batch.values())).sizes)
        of_outline = self._finished_sections()
        long = np.concatenate(self._long)
        self._write(long.tobytes())
        return Shard(
            examples=self._examples,
            size=self._size,
            sections=sections,
            outline=of_outline,
            value_bytes=self._value_bytes,
            long_bytes=int(long[:, 1].sum(dtype=np.int64)),
            checksums=dict(self._checksums),
        )

    def _write_pages(self, batch: Batch, sizes: np.ndarray) -> None:
        edges = page_edges(sizes)
        pages = serialized_pages(batch, edges)
        for count, page in zip(np.diff(edges).tolist(), pages, strict=True):
            self._pages.append((count, self._write(page)))
            if len(self._pages) == SECTION_PAGES:
                self._end_section()

    def _finished_sections(self) -> list[tuple[int, int, int]]:
        if self._pages:
            self._end_section()
        sections, self._sections = self._sections, []
        return sections

    def _write(self, record: bytes) -> int:
        written = self._file.write(framed(record))
        self._size += written
        return written

    def _end_section(self) -> None:
        start, examples = self._size, sum(count for count, _ in self._pages)
        self._write(np.array(self._pages, PAIR).tobytes())
        self._sections.append((examples, start, self._size))
        self._pages = []

    def _measure(self, batch: Batch, columns: Sequence[Column]) -> None:
        for name, _, rank in (*columns, MALFORMED):
            for key, content in zip(keys_of(name, rank), batch[name].contents, strict=True):
                self._checksums[key] = self._checksums[key].extended(content)
            self._value_bytes += batch[name].value_bytes
        sizes = example_bytes(batch, columns)
        rows = np.flatnonzero(sizes > order.POOL_BYTES_PER_EXAMPLE)
        self._long.append(np.stack([self._examples + rows, sizes[rows]], 1).astype(PAIR))
