"""Reads JSON Lines: a record on each line, with features under plain or nested keys."""

import itertools
import json
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tfseq.config import Corpus
from tfseq.corpus.records import Fault, Reading, Source, chunked
from tfseq.errors import DataError
from tfseq.support.lines import scan_lines

_SAMPLE_RECORDS = 100
_ABSENT = object()


def read_jsonl(source: Source) -> Reading:
    keys = {name: str((source.corpus.columns or {}).get(name, name)) for name in source.features}
    held = _held_features(source, keys)
    chunks = (
        chunk
        for shard, path in enumerate(source.paths)
        for chunk in chunked(shard, held, _rows(path, source.corpus, keys, held))
    )
    return Reading(source.columns(held), chunks)


def json_records(path: str, corpus: Corpus) -> Iterator[tuple[int, Any]]:
    """The number and the JSON value, or the Fault, of each line that is not blank."""
    for first, texts, faults in scan_lines(path, corpus.encoding, corpus.max_line_bytes):
        for row, text in enumerate(texts):
            if row in faults:
                yield first + row, Fault(faults[row])
            elif text.strip():
                yield first + row, _parse(text)


def _parse(text: bytes) -> Any:
    try:
        # Shards that were joined by `cat` keep their BOMs.
        return json.loads(text.decode().removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        cause = f"{error.msg}: column {error.colno}, in {reprlib.repr(error.doc)}"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    return Fault(f"not valid JSON ({cause}). Write one whole record on each line.")


def _held_features(source: Source, keys: Mapping[str, str]) -> list[str]:
    """The features that the first records have, which must include the required ones."""
    records = (
        (f"{path}:{line}", record)
        for path in source.paths
        for line, record in json_records(path, source.corpus)
    )
    sample = []
    for place, record in itertools.islice(records, _SAMPLE_RECORDS):
        if not isinstance(record, Fault):
            sample.append((place, record))
        elif source.corpus.on_error == "stop":
            raise DataError(f"{place}: {record}")
    if not sample:
        return source.required or list(keys)
    held = [
        name
        for name, key in keys.items()
        if any(_look_up(record, key) is not _ABSENT for _, record in sample)
    ]
    for name in source.required or ([] if held else list(keys)):
        if name not in held:
            place, record = sample[0]
            raise DataError(f"{place}: {_missing(record, name, keys[name])}")
    return held


def _rows(
    path: str, corpus: Corpus, keys: Mapping[str, str], held: Sequence[str]
) -> Iterator[tuple[int, Sequence[Any] | Fault]]:
    for line, record in json_records(path, corpus):
        yield line, record if isinstance(record, Fault) else _row(record, keys, held)


def _row(record: Any, keys: Mapping[str, str], held: Sequence[str]) -> list[Any] | Fault:
    row = []
    for name, key in keys.items():
        value = _look_up(record, key)
        if name in held:
            if value is _ABSENT:
                return _missing(record, name, key)
            row.append(value)
        elif value is not _ABSENT:
            return Fault(f"the first records have no {key!r}. Give it to all or to none.", name)
    return row


def nested_values(record: Any, keys: Sequence[str]) -> dict[str, Any]:
    """What the record has for these keys, which may hold dots."""
    return {key: value for key in keys if (value := _look_up(record, key)) is not _ABSENT}


def _look_up(value: Any, key: str) -> Any:
    """Follows a key such as `translation.de` or `answers.0`. A key may itself hold dots."""
    if isinstance(value, dict) and key in value:
        return value[key]
    first, dot, rest = key.partition(".")
    if isinstance(value, list) and first.isdecimal() and int(first) < len(value):
        return _look_up(value[int(first)], rest) if dot else value[int(first)]
    if isinstance(value, dict) and first in value:
        return _look_up(value[first], rest)
    return _ABSENT


def _missing(record: Any, name: str, key: str) -> Fault:
    if not isinstance(record, dict):
        return Fault(f"found {reprlib.repr(record)}. Write one JSON object on each line.")
    found = ", ".join(itertools.islice(_leaves(record, depth=4), 50)) or "none"
    return Fault(
        f"the record has no key {key!r}. Its keys are: {found}. Add it, or name the right one "
        "in `columns`.",
        name,
    )


def _leaves(record: dict[str, Any], depth: int) -> Iterator[str]:
    for key, value in record.items():
        name = key.encode(errors="replace").decode()
        if isinstance(value, dict) and value and depth:
            yield from (f"{name}.{leaf}" for leaf in _leaves(value, depth - 1))
        else:
            yield name
