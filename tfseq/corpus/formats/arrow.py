"""Reads Arrow files, and the folders in which Hugging Face's `datasets` saves them."""

import io
import json
import os
from collections.abc import Iterable, Iterator
from typing import IO, Any

from tfseq.corpus.formats.arrow_rows import ArrowRows, read_with_pyarrow
from tfseq.corpus.formats.base import FormatKind, Wanted
from tfseq.corpus.source import CorpusFile
from tfseq.errors import DataError
from tfseq.support import files

_BUFFER_BYTES = 2**22
_SEEKABLE_FORM = b"ARROW1"
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def _records(file: CorpusFile, wanted: Wanted) -> Iterator[tuple[int, Any]]:
    def rows(pyarrow: Any, raw: Any) -> Iterator[dict[str, Any]]:
        stream = io.BufferedReader(raw, _BUFFER_BYTES)
        batches: Iterable[Any]
        if stream.peek().startswith(_SEEKABLE_FORM):
            table = pyarrow.ipc.open_file(stream)
            batches = map(table.get_batch, range(table.num_record_batches))
        else:
            table = pyarrow.ipc.open_stream(stream)
            batches = _to_the_end(table, stream)
        return ArrowRows(table.schema, wanted).of(batches)

    return read_with_pyarrow(file, "Arrow", rows)


def _to_the_end(batches: Iterable[Any], stream: IO[bytes]) -> Iterator[Any]:
    """pyarrow takes a cut between two batches, a run of zeros or a first stream for the end."""
    yield from batches
    stream.seek(-len(_END_OF_STREAM), os.SEEK_CUR)
    if stream.read(len(_END_OF_STREAM)) != _END_OF_STREAM:
        raise ValueError("it breaks off without the mark of its end")
    if stream.read(1):
        raise ValueError("more follows the mark of its end, as if files had been joined")


def _expand(patterns: Iterable[str]) -> list[str]:
    """A folder stands for the files that its state.json lists, in that order."""
    named = (_files_of(each) if files.is_folder(each) else [each] for each in patterns)
    return files.expand(path for paths in named for path in paths)


def _files_of(folder: str) -> list[str]:
    path, inside = os.path.join(folder, "state.json"), files.listing(folder)
    if "dataset_dict.json" in inside:
        splits = sorted(name for name, each in inside.items() if each["type"] == "directory")
        raise DataError(f"{folder} holds the splits {', '.join(splits)}. Name the folder of one.")
    if "state.json" not in inside:
        raise DataError(
            f"{folder} has no state.json, so `save_to_disk` did not write it. Name its files, or "
            "a glob such as *-train*.arrow."
        )
    try:
        state = json.loads(files.read_bytes(path))
        if state.get("_indices_data_files"):
            raise ValueError("it selects some of the rows")
        return [os.path.join(folder, each["filename"]) for each in state["_data_files"]]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DataError(
            f"{path} does not list a dataset's files ({error}). Save the dataset again."
        ) from None


ARROW = FormatKind(_records, suffixes=(".arrow", ".feather"), is_binary=True, expand=_expand)
