"""Chooses a corpus's reader, checks the values that it finds, and applies `on_error`."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tfseq.config import Config, Mode
from tfseq.corpus import values
from tfseq.corpus.formats.aligned import read_aligned
from tfseq.corpus.formats.delimited import read_delimited
from tfseq.corpus.formats.jsonl import read_jsonl
from tfseq.corpus.formats.squad import read_questions
from tfseq.corpus.records import Chunk, Column, Fault, Reading, Source
from tfseq.errors import DataError

# By `Corpus.table_format`, which is None for line-aligned files.
READERS: dict[str | None, Callable[[Source], Reading]] = {
    None: read_aligned,
    "tsv": read_delimited,
    "csv": read_delimited,
    "jsonl": read_jsonl,
    "squad": read_questions,
}


def read_texts(config: Config, mode: Mode, features: Sequence[str]) -> Iterator[list[str]]:
    """Chunks of these text features' raw texts, over all corpora of a split. Builds no store."""
    for corpus in config.split(mode).corpora:
        for chunk in read_records(Source.find(config, corpus)).chunks:
            for name in features:
                texts = enumerate(chunk.values.get(name, ()))
                if kept := [text.decode() for row, text in texts if row not in chunk.faults]:
                    yield kept


def read_records(source: Source) -> Reading:
    """Records with converted values, texts as UTF-8. A skipped one stays, with empty values."""
    columns, chunks = READERS["squad" if source.is_qa else source.corpus.table_format](source)
    return Reading(columns, _checked(source, columns, chunks))


def _checked(source: Source, columns: list[Column], chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    converters: dict[str, Callable[[Any], Any]] = {}
    for name, kind, rank in columns:
        if name in source.features:
            converters[name] = values.converter(name, source.features[name])
        elif kind == "text":
            converters[name] = functools.partial(values.text, rank=rank)
    for chunk in chunks:
        for name, convert in converters.items():
            # Line files' texts are checked already, and too many to visit one by one.
            if not (source.corpus.files and convert is values.text):
                _convert(chunk, name, convert)
        if chunk.faults and source.corpus.on_error == "stop":
            raise _first_fault(source, chunk)
        for row in chunk.faults:
            for name, kind, rank in columns:
                chunk.values[name][row] = [] if rank else b"" if kind == "text" else 0
        yield chunk


def _convert(chunk: Chunk, name: str, convert: Callable[[Any], Any]) -> None:
    column = chunk.values[name]
    for row, value in enumerate(column):
        if row not in chunk.faults:
            try:
                column[row] = convert(value)
            except ValueError as error:
                chunk.faults[row] = Fault(str(error), name)


def _first_fault(source: Source, chunk: Chunk) -> DataError:
    row = min(chunk.faults)
    fault = chunk.faults[row]
    path = source.shards[chunk.shard].get(fault.column or "", source.paths[chunk.shard])
    skip = " To drop and count such examples, set `on_error: skip`." if source.is_training else ""
    return DataError(f"{path}:{chunk.lines[row]}: {fault}{skip}")
