"""What a reader is given, and what it hands to the store."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Self

from tfseq.config import Config, Corpus, Feature
from tfseq.errors import DataError
from tfseq.support.files import expand

ValueKind = Literal["text", "int32", "int64", "float32", "bool"]

_KIND_OF_TYPE: dict[str, ValueKind] = {
    "text": "text",
    "ids": "int32",
    "label": "int32",
    "number": "float32",
}
_CHUNK_RECORDS = 256


class Column(NamedTuple):
    """Each example holds one value of this kind or, with a rank, lists nested that deep."""

    name: str
    kind: ValueKind
    rank: int = 0


class Fault(NamedTuple):
    """Why a record is malformed, and in which column if in one."""

    cause: str
    column: str | None = None

    def __str__(self) -> str:
        return f"{self.column}: {self.cause}" if self.column else self.cause


class Chunk(NamedTuple):
    """Consecutive records of one shard, by column.

    A feature's values are as the file has them (str, bytes of checked UTF-8, or JSON values), and
    are converted later. A row that has a fault may hold None.
    """

    shard: int
    lines: Sequence[int]
    values: dict[str, list[Any]]
    faults: dict[int, Fault]


class Reading(NamedTuple):
    """What a reader returns. Columns that are not features are stored and read all the same."""

    columns: list[Column]
    chunks: Iterator[Chunk]


@dataclasses.dataclass(frozen=True)
class Source:
    """What a reader is asked to read."""

    corpus: Corpus
    features: dict[str, Feature]  # Those that the corpus may hold, in the config's order.
    is_training: bool
    shards: list[dict[str, str]]  # For each shard, the file of each feature.
    is_qa: bool = False

    @classmethod
    def find(cls, config: Config, corpus: Corpus) -> Self:
        named = corpus.named_features or config.features
        features = {name: each for name, each in config.features.items() if name in named}
        if corpus.files:
            shards = _paired({name: expand(corpus.files[name]) for name in features})
        else:
            shards = [dict.fromkeys(features, path) for path in expand(corpus.path or ())]
        is_training = bool(config.data.train and corpus in config.data.train.corpora)
        return cls(corpus, features, is_training, shards, config.task == "qa")

    @property
    def paths(self) -> list[str]:
        """The first feature's file in each shard: for a table, the only one."""
        return [next(iter(shard.values())) for shard in self.shards]

    @property
    def required(self) -> list[str]:
        """The features whose absence is an error."""
        if self.corpus.named_features:
            return list(self.features)
        return [name for name in self.features if self.is_training and name != "weight"]

    def columns(self, names: Iterable[str]) -> list[Column]:
        held = set(names)
        return [
            Column(name, _KIND_OF_TYPE[each.type], (each.rank or 1) if each.type == "ids" else 0)
            for name, each in self.features.items()
            if name in held
        ]


def _paired(files: dict[str, list[str]]) -> list[dict[str, str]]:
    if len(set(map(len, files.values()))) > 1:
        found = "; ".join(
            f"{name} has {len(paths)} ({', '.join(paths[:3])}{', ...' * (len(paths) > 3)})"
            for name, paths in files.items()
        )
        raise DataError(f"Line-aligned features need equally many files, but {found}.")
    return [dict(zip(files, paths, strict=True)) for paths in zip(*files.values(), strict=True)]


def chunked(
    shard: int, names: Sequence[str], records: Iterable[tuple[int, Sequence[Any] | Fault]]
) -> Iterator[Chunk]:
    """For a reader that goes record by record: each is a line, and its values or its fault."""
    records = iter(records)
    while True:
        lines: list[int] = []
        rows: list[Sequence[Any]] = []
        faults = {}
        for line, row in itertools.islice(records, _CHUNK_RECORDS):
            lines.append(line)
            if isinstance(row, Fault):
                # Ends the chunk, so that the fault is reported before anything more is read.
                faults[len(rows)] = row
                rows.append([None] * len(names))
                break
            rows.append(row)
        if not rows:
            return
        columns = map(list, zip(*rows, strict=True))
        yield Chunk(shard, lines, dict(zip(names, columns, strict=True)), faults)
