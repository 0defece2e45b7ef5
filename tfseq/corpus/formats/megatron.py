"""Reads Megatron-LM's tokenized data: the ids in a .bin file, and their places in an .idx file.

The index has a header, each sequence's length, each one's offset, and each document's first
sequence. An example is a document.
"""

import contextlib
import io
import itertools
import os
import re
import struct
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tfseq.corpus.formats.base import FormatKind, Wanted
from tfseq.corpus.source import CorpusFile
from tfseq.errors import DataError
from tfseq.support import files
from tfseq.support.lines import Window

_HEADER, _MAGIC = struct.Struct("<9sQBQQ"), b"MMIDIDX\0\0"
_ID_TYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2"}
_DOCUMENTS_AT_ONCE, _BUFFER_BYTES = 2**16, 2**22


class _Index:
    def __init__(self, file: Any) -> None:
        self._file, size = file, file.seek(0, os.SEEK_END)
        file.seek(0)
        head = file.read(_HEADER.size).ljust(_HEADER.size, b"\0")
        magic, version, code, self._sequences, edges = _HEADER.unpack(head)
        if (magic, version) != (_MAGIC, 1):
            raise ValueError(f"it begins with {head[:17]!r}, and not with MMIDIDX and version 1")
        if code not in _ID_TYPES:
            raise ValueError(f"its type {code} is none of whole numbers")
        self.id_type, self.documents = np.dtype(_ID_TYPES[code]), edges - 1
        # Multimodal data has a further byte for each sequence.
        needed = _HEADER.size + 12 * self._sequences + 8 * edges
        if not edges or size not in (needed, needed + self._sequences):
            raise ValueError(f"it has {size:,} bytes, but its header asks for {needed:,}")
        if (*self._edges(0, 1), *self._edges(edges - 1, edges)) != (0, self._sequences):
            raise ValueError("some of its sequences belong to no document")

    def bytes_of_ids(self) -> int:
        """Where the last sequence ends."""
        last = max(self._sequences - 1, 0), self._sequences
        length, offset = self._numbers(0, "<i4", *last), self._numbers(4 * last[1], "<i8", *last)
        return sum(offset) + sum(length) * self.id_type.itemsize

    def places(self, start: int, stop: int) -> Iterator[list[tuple[int, int]]]:
        """For each of these documents, the offset and the length of each of its sequences."""
        for first in range(start, stop, _DOCUMENTS_AT_ONCE):
            edges = self._edges(first, min(first + _DOCUMENTS_AT_ONCE, stop) + 1)
            if edges != sorted(edges) or not 0 <= edges[0] <= edges[-1] <= self._sequences:
                raise ValueError("its documents are out of order")
            lengths = self._numbers(0, "<i4", edges[0], edges[-1])
            offsets = self._numbers(4 * self._sequences, "<i8", edges[0], edges[-1])
            places = list(zip(offsets, lengths, strict=True))
            yield from (places[a - edges[0] : b - edges[0]] for a, b in itertools.pairwise(edges))

    def _edges(self, start: int, stop: int) -> list[int]:
        return self._numbers(12 * self._sequences, "<i8", start, stop)

    def _numbers(self, offset: int, kind: str, start: int, stop: int) -> list[int]:
        width = np.dtype(kind).itemsize
        self._file.seek(_HEADER.size + offset + width * start)
        return np.frombuffer(self._file.read(width * (stop - start)), kind).tolist()


@contextlib.contextmanager
def _index_of(file: CorpusFile) -> Iterator[_Index]:
    (path,) = _companions(file.path)
    try:
        with files.open_seekable(path) as stream:
            yield _Index(stream)
    except OSError as error:
        raise DataError(f"Cannot read {file} or its index: {error}. Check them.") from None
    except ValueError as error:
        raise DataError(
            f"{path} is no Megatron index of {os.path.basename(file.path)}: {error}. Copy both "
            "again, or correct `format`."
        ) from None


def _records(file: CorpusFile, wanted: Wanted) -> Iterator[tuple[int, Any]]:
    # The files name no column, so a config's only list of ids gets them, whatever its name.
    lists = {key: depth for key, depth in (wanted or {}).items() if depth}
    key, depth = next(iter(lists.items())) if len(lists) == 1 else ("ids", lists.get("ids", 1))
    with _index_of(file) as index, files.open_seekable(file.path) as raw:
        size, stream = raw.seek(0, os.SEEK_END), io.BufferedReader(raw, _BUFFER_BYTES)
        if (listed := index.bytes_of_ids()) != size:
            raise ValueError(f"it lists {listed:,} bytes of ids, but there are {size:,}")

        def sequence(offset: int, length: int) -> np.ndarray:
            if not 0 <= offset <= (end := offset + length * index.id_type.itemsize) <= size:
                raise ValueError(f"it points to byte {end:,} of {size:,}")
            stream.seek(offset)
            return np.frombuffer(stream.read(end - offset), index.id_type)

        start, stop = file._window.start, file._window.stop or index.documents
        for number, places in enumerate(index.places(start, stop), start + 1):
            parts = list(itertools.starmap(sequence, places))
            if depth > 1:
                yield number, {key: [each.tolist() for each in parts]}
            else:
                yield number, {key: np.concatenate(parts) if parts else []}


def _divide(file: CorpusFile, count: int) -> list[Window]:
    with _index_of(file) as index:
        cuts = sorted({each * index.documents // count for each in range(count + 1)})
    return [Window(start, stop, first=start + 1) for start, stop in itertools.pairwise(cuts)]


def _expand(patterns: Iterable[str]) -> list[str]:
    """Either file stands for both, as do the two together and the start that their names share."""
    given = list(patterns)
    own = (x for x in given if not (x.endswith(".idx") and f"{x[:-4]}.bin" in given))
    return files.expand(re.sub(r"\.(idx|bin|\*)$", "", each) + ".bin" for each in own)


def _companions(path: str) -> list[str]:
    return [path.removesuffix(".bin") + ".idx"]


MEGATRON = FormatKind(
    _records,
    suffixes=(".bin", ".idx"),
    common_keys=("columns",),
    is_binary=True,
    expand=_expand,
    companions=_companions,
    divide=_divide,
)
