"""A store: a manifest and its shards, which hold a corpus's checked examples or their ids."""

import base64
import dataclasses
import functools
import itertools
import math
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfseq.corpus.cache import Entry, Manifest
from tfseq.corpus.notices import Notice
from tfseq.corpus.pages import BOOKKEEPING, FAULT, INDEX, LINE_BITS, PLACE, Batch, Flat
from tfseq.corpus.records import Column
from tfseq.corpus.shard_reader import ShardFile, ShardReader, reading_now
from tfseq.errors import DataError, suggest
from tfseq.support.ragged import Examples

# The share of the local disk for what a reader of remote shards will want next.
AHEAD = 0.25
# A run is what one call takes, in a pass through a store.
RUN_EXAMPLES, RUN_BYTES = 2**16, 2**24
_LOCATED_AT_ONCE = 64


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


def shard_name(number: int) -> str:
    return f"shard-{number:05d}"


def table_as_text(table: Any) -> str:
    """A table of integers for a manifest. JSON's own lists are slow to load."""
    return base64.b64encode(np.asarray(table, "<i8").tobytes()).decode()


def table_of_text(text: str, width: int) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<i8").reshape(-1, width)


class Store:
    """Its files stay on a local disk for as long as this object is referenced.

    Attributes:
      columns: The features, and whatever else was stored.
      sections, outline: Where its pages are, and those of its outline if it has one. See `shards`.
      text_bytes: Those of all values. Ready-made ids count as four bytes each.
      bands: Stretches of examples: where each ends, and about how many bytes one of them has.
      fingerprint: A hash of the values, whatever their files and shards.
    """

    def __init__(
        self, entry: Entry, manifest: Manifest, file_sets: Sequence[Mapping[str, str]] = ()
    ) -> None:
        """`file_sets` are those of the corpus, for `locate`."""
        self.entry, self.file_sets = entry, file_sets
        self.features: tuple[str, ...] = tuple(manifest["features"])
        self.columns = tuple(Column(*column) for column in manifest["columns"])
        self.shards = [
            ShardFile(entry.path(shard_name(number)), size)
            for number, (size, _) in enumerate(manifest["shards"])
        ]
        self.sections = table_of_text(manifest["sections"], 4)
        self.outline = table_of_text(manifest["outline"], 4)
        self.examples = int(self.sections[:, 1].sum())
        self.text_bytes: int = manifest["text_bytes"]
        self.bands = table_of_text(manifest["bands"], 2)
        self.fingerprint: str = manifest["fingerprint"]
        self.notices = [Notice(*each) for each in manifest["notices"]]
        self._reader = ShardReader(self.shards, self.sections)
        self._located = functools.lru_cache(1)(functools.partial(_lists_of, self._reader))

    def read(self, index: tf.Tensor, columns: Sequence[Column]) -> Examples:
        """These examples at once, outside any graph, with their `index`."""
        return {INDEX.name: tf.convert_to_tensor(index, tf.int64)} | _read_now(
            self._reader, index, columns, AHEAD
        )

    def run_edges(self, examples: int = RUN_EXAMPLES) -> list[int]:
        """Cuts the store into runs of equal work, of about so many examples or `RUN_BYTES`."""
        ends = np.append(0, self.bands[:, 0])
        loads = np.diff(ends) * np.maximum(self.bands[:, 1] / RUN_BYTES, 1 / examples)
        totals = np.append(0, loads.cumsum())
        wanted = np.linspace(0, totals[-1], math.ceil(totals[-1]) + 1)
        return np.unique(np.interp(wanted, totals, ends).round().astype(np.int64)).tolist()

    def batches(self, columns: Sequence[Column]) -> Iterator[Batch]:
        """All examples in order."""
        for start, stop in itertools.pairwise(self.run_edges()):
            examples = self.read(np.arange(start, stop), columns)
            yield {each.name: Flat.of_tensor(each, examples[each.name]) for each in columns}

    def values(self, name: str) -> Iterator[Any]:
        """One column's values in order, as str, int, float or lists, placeholders included."""
        column = next((x for x in (*self.columns, *BOOKKEEPING) if x.name == name), None)
        if not column:
            raise DataError(f"The corpus holds no {name}. {suggest(name, self.features)}")
        for batch in self.batches([column]):
            yield from batch[name].as_lists()

    def locate(self, index: int) -> Location:
        if not 0 <= index < self.examples:
            raise DataError(f"There is no example {index}: the corpus has {self.examples:,}.")
        # Callers often go on to its neighbours, which are cheap to take along if they are short.
        count = max(_LOCATED_AT_ONCE * 2**10 // max(int(self.bands[:, 1].max()), 2**10), 1)
        first = index - index % count
        neighbours = range(first, min(first + count, self.examples))
        near = self._located(neighbours, (*self.columns, PLACE, FAULT))
        return self._location({name: values[index - first] for name, values in near.items()})

    def locate_all(self, indices: np.ndarray) -> list[Location]:
        found = _lists_of(self._reader, indices, (*self.columns, PLACE, FAULT))
        rows = zip(*found.values(), strict=True)
        return [self._location(dict(zip(found, row, strict=True))) for row in rows]

    def _location(self, row: Mapping[str, Any]) -> Location:
        number, line = divmod(row[PLACE.name], 2**LINE_BITS)
        file_set = self.file_sets[number]
        # A feature that a corpus lacks has its default, and no file.
        paths = {name: file_set.get(name, next(iter(file_set.values()))) for name in self.features}
        text = {name: row[name] for name in self.features}
        id_ = None if "id" in text else row.get("id") or None
        fault = row[FAULT.name]
        file = paths.get(fault.partition(": ")[0], paths[self.features[0]])
        return Location(file, line, text, paths, fault or None, id_)


def _lists_of(reader: ShardReader, indices: Any, columns: Sequence[Column]) -> dict[str, list[Any]]:
    examples = _read_now(reader, np.asarray(indices), columns, 0.0)
    return {each.name: Flat.of_tensor(each, examples[each.name]).as_lists() for each in columns}


def _read_now(reader: ShardReader, index: Any, columns: Sequence[Column], ahead: float) -> Examples:
    with reading_now():
        return reader.read(tf.convert_to_tensor(index, tf.int64), columns, {}, ahead)
