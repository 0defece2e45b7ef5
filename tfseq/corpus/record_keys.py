"""Finds the features in a format's records, under plain or nested keys."""

import functools
import itertools
import reprlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tfseq.corpus.records import Malformed, Reading, chunked
from tfseq.corpus.source import CorpusFile, Piece, Source
from tfseq.errors import DataError

# From a file to its records, each after its line.
RecordsOf = Callable[[CorpusFile], Iterable[tuple[int, Any]]]

_SAMPLE_RECORDS = 100
_ABSENT = object()


def read_keyed(source: Source, records_of: RecordsOf, pieces: Sequence[Piece]) -> Reading:
    keys = {name: source.key_of(name) for name in source.features}
    held = source.settled("held", lambda: _held_features(source, records_of, keys))
    names = [*held, *source.chat_parts]
    chunks = (
        chunk
        for number, file in source.files_of(pieces)
        for chunk in chunked(number, names, _rows(records_of(file), keys, held, source))
    )
    return Reading(source.columns(held), chunks)


def _held_features(source: Source, records_of: RecordsOf, keys: Mapping[str, str]) -> list[str]:
    """The features that the first records have, which must include the required ones."""
    records = (
        (f"{file}:{line}", record)
        for file in map(source.file, source.paths)
        for line, record in records_of(file)
    )
    sample = []
    for place, record in itertools.islice(records, _SAMPLE_RECORDS):
        if not isinstance(record, Malformed):
            sample.append((place, record))
        elif source.corpus.on_error == "stop":
            raise DataError(f"{place}: {record}")
    if not sample:
        return source.required or list(keys)
    held = [
        name
        for name, key in keys.items()
        if name in source.defaults or any(_look_up(each, key) is not _ABSENT for _, each in sample)
    ]
    lacking = [name for name in source.required or ([] if held else keys) if name not in held]
    lacking += [
        name
        for name in source.corpus.columns or ()
        if name not in source.defaults
        and all(_look_up(record, source.key_of(name)) is _ABSENT for _, record in sample)
    ]
    for name in lacking:
        place, record = sample[0]
        raise source.error_for(name)(f"{place}: {_missing(record, name, source.key_of(name))}")
    return held


def _rows(
    records: Iterable[tuple[int, Any]],
    keys: Mapping[str, str],
    held: Sequence[str],
    source: Source,
) -> Iterator[tuple[int, Sequence[Any] | Malformed]]:
    chat_parts, optional = source.chat_parts, source.defaults
    for line, record in records:
        row = record if isinstance(record, Malformed) else _row(record, keys, held, optional)
        if chat_parts and not isinstance(row, Malformed):
            row += map(nested_values(record, [*chat_parts.values()]).get, chat_parts.values())
        yield line, row


def _row(
    record: Any, keys: Mapping[str, str], held: Sequence[str], optional: Collection[str]
) -> list[Any] | Malformed:
    row = []
    for name, key in keys.items():
        value = _look_up(record, key)
        if name in held:
            if value is _ABSENT and not (name in optional and isinstance(record, dict)):
                return _missing(record, name, key)
            row.append(None if value is _ABSENT else value)
        elif value is not _ABSENT:
            return Malformed(f"the first records have no {key!r}. Give it to all or to none.", name)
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
    if not isinstance(value, dict):
        return _ABSENT
    if first in value:
        return _look_up(value[first], rest)
    # As in a table's header, case does not matter.
    spellings = _by_lower_case(tuple(value))
    if key.lower() in spellings:
        return value[spellings[key.lower()]]
    return (
        _look_up(value[spellings[first.lower()]], rest) if first.lower() in spellings else _ABSENT
    )


@functools.lru_cache(maxsize=256)
def _by_lower_case(keys: tuple[str, ...]) -> dict[str, str]:
    return {key.lower(): key for key in reversed(keys)}


def _missing(record: Any, name: str, key: str) -> Malformed:
    if not isinstance(record, dict):
        return Malformed(
            f"found {reprlib.repr(record)}. Write one JSON object on each line or, with `format: "
            "json`, an array of them."
        )
    found = ", ".join(itertools.islice(_leaves(record, depth=4), 50)) or "none"
    return Malformed(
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
