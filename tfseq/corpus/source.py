"""What a reader is given: a corpus's files, and the features to find in them."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple

import pydantic

from tfseq.corpus.chats.rendering import Rendering
from tfseq.corpus.memory import RECORDS_NAME, MemoryRecords
from tfseq.corpus.pairing import paired_files
from tfseq.corpus.records import Column, Malformed
from tfseq.corpus.template_columns import TemplateColumn, chat_parts_of
from tfseq.corpus.values import ValueSettings
from tfseq.errors import DataError, TemplateError
from tfseq.support import files
from tfseq.support.json_text import read_text
from tfseq.support.lines import WHOLE, Window, scan_lines
from tfseq.support.settings import Count, Natural, Path, Paths, Section

# No feature's name has it, so a part of a chat may be a feature too.
PART_PREFIX = "chat:"


def known_encoding(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise ValueError(
            f"there is no text encoding {encoding!r}. Use a name that Python knows, such as "
            "utf-8, utf-16 or cp1252."
        ) from None
    return encoding


_Records = Annotated[
    Any,
    pydantic.PlainValidator(MemoryRecords.parse),
    pydantic.PlainSerializer(MemoryRecords.summary, when_used="json-unless-none"),
]


class CommonKeys(Section):
    """The settings of a corpus that no one format owns."""

    files: dict[str, Paths] | None = pydantic.Field(None, min_length=1)
    """A text file or glob for each feature, as in `{source: train.de, target: train.en}`. Lines
    with the same number make one example.
    """
    path: Paths | None = None
    """Files that hold whole examples, such as CSV or JSON Lines. A path may be a glob, whose
    matches are read in sorted order.
    """
    records: _Records | None = None
    """The examples themselves: a list of dicts, or a table of pandas, Polars or Arrow."""
    columns: dict[str, Natural | str] | None = pydantic.Field(None, min_length=1)
    """Where each feature is found: a column's name, its number from 0, or a JSON key such as
    `translation.de`. By default columns are matched to features by name or, without a header, by
    order. For a chat, it may also say where its `system`, `prompt` and `tools` are.
    """
    encoding: Annotated[str, pydantic.AfterValidator(known_encoding)] = "utf-8"
    """The encoding of the text files: any that Python knows, such as `utf-16` or `cp1252`."""
    max_line_bytes: Count = 2**20
    """A line, CSV record, CoNLL sentence or document with more UTF-8 bytes than this is malformed.
    The formats `json` and `squad` have no limit.
    """
    on_error: Literal["stop", "skip"] = "stop"
    """With `stop`, a malformed example raises an error that gives its file and line. With `skip`,
    which only `data.train` allows, it is dropped and counted.
    """
    limit: Annotated[int, pydantic.Field(gt=0, strict=True)] | None = None
    """Keeps only the first so many examples. The rest of the files is not read."""
    side_file: Path | None = None
    """For `task: qa`: a JSON or JSON Lines file that holds further features for each question, by
    the question's id.
    """

    @property
    def names_columns(self) -> bool:
        return any(isinstance(column, str) for column in (self.columns or {}).values())

    def table_files(self) -> list[str]:
        return files.expand(self.path or ())

    def named_features(self, features: Mapping[str, ValueSettings]) -> list[str]:
        """The features that this corpus says it holds. With none, it leaves that open."""
        parts = {*chat_parts_of(features)} - features.keys()
        return list(self.files or (name for name in self.columns or () if name not in parts))


@dataclasses.dataclass(frozen=True)
class CorpusFile:
    """One file of a corpus, as your own format receives it.

    Its methods read local and remote paths, decompress the file, and apply the corpus's `encoding`.
    It also serves as a local path, as in `open(file)`, for which a remote file is downloaded.
    """

    path: str
    """The file's path or URL."""
    encoding: str = "utf-8"
    """The corpus's `encoding`."""
    max_line_bytes: int = 2**20
    """The corpus's limit on the length of a line."""
    _window: Window = dataclasses.field(default=WHOLE, repr=False)

    def __fspath__(self) -> str:
        return files.local_copy(self.path)

    def __str__(self) -> str:
        return self.path

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yields each line's number, from 1, and its text.

        Raises:
          tfseq.DataError: For a line that is too long, or whose bytes are not valid in `encoding`.
        """
        for number, text in self.lines_or_faults():
            if isinstance(text, Malformed):
                raise DataError(f"{self.path}:{number}: {text}")
            yield number, text

    def lines_or_faults(self) -> Iterator[tuple[int, str | Malformed]]:
        """Like `lines`, but yields a `Malformed` in place of a bad line's text, and goes on."""
        scanned = scan_lines(self.path, self.encoding, self.max_line_bytes, self._window)
        for first, texts, faults in scanned:
            for row, text in enumerate(texts):
                yield first + row, Malformed(faults[row]) if row in faults else text.decode()

    def text(self) -> str:
        """Returns the whole file as a string."""
        return read_text(self.path, self.encoding)

    def content(self) -> bytes:
        """Returns the whole file as bytes."""
        return files.read_bytes(self.path)


class Piece(NamedTuple):
    """One of a corpus's file sets, by its number: whole, or through a window on each file."""

    file_set: int
    windows: Mapping[str, Window] = {}

    def window_on(self, path: str) -> Window:
        return self.windows.get(path, WHOLE)


@dataclasses.dataclass(frozen=True)
class Source:
    corpus: CommonKeys
    # All of the config's columns, in its order.
    all_features: Mapping[str, ValueSettings]
    is_training: bool
    is_qa: bool = False
    # Whether labels may be missing.
    is_inference: bool = False
    # Whether a chat is only its messages' roles and contents, as position format 2 hashed it.
    has_bare_chats: bool = False
    # By feature with a Jinja template, what gives its settings. That loads its tokenizer.
    renderings: Mapping[str, Callable[[], Rendering]] = dataclasses.field(default_factory=dict)
    _settled: dict[str, Any] = dataclasses.field(default_factory=dict, init=False, compare=False)

    def settled(self, key: str, work_out: Callable[[], Any]) -> Any:
        """A fact about the whole corpus. It is worked out once, and goes along to every task."""
        if key not in self._settled:
            self._settled[key] = work_out()
        return self._settled[key]

    def rendering(self, feature: str) -> Rendering:
        return self.settled(f"rendering {feature}", self.renderings[feature])

    def held_by_first(self, by_file: Iterable[Collection[str]]) -> list[str]:
        """The features that the corpus holds: those of the first file that has any records."""
        return self.settled("held", lambda: list(next(filter(None, by_file), self.features)))

    @functools.cached_property
    def chat_parts(self) -> dict[str, str]:
        """Where a record has each part of its chat, by that part's name in a `Chunk`."""
        names = chat_parts_of(self.all_features)
        return {PART_PREFIX + name: self.key_of(name) for name in names}

    @property
    def named(self) -> list[str]:
        """The features that the corpus says it holds. With none, it leaves that open."""
        return self.corpus.named_features(self.all_features)

    @functools.cached_property
    def features(self) -> dict[str, ValueSettings]:
        """Those that the corpus may hold."""
        named = self.named or self.all_features
        return {name: each for name, each in self.all_features.items() if name in named}

    @property
    def file_sets(self) -> list[dict[str, str]]:
        """The files that are read side by side, by feature. A table's features share one."""
        # Python 3.11's cached_property would let only one corpus at a time wait for its storage.
        return self.settled("file sets", self._find_files)

    def _find_files(self) -> list[dict[str, str]]:
        if self.corpus.records:
            self.corpus.records.lines()  # They must be at hand, whatever the cache holds.
            return [dict.fromkeys(self.features, RECORDS_NAME)]
        if self.corpus.files:
            return paired_files({name: self.corpus.files[name] for name in self.features})
        return [dict.fromkeys(self.features, path) for path in self.corpus.table_files()]

    @property
    def whole_files(self) -> list[Piece]:
        return list(map(Piece, range(len(self.file_sets))))

    def files_of(self, pieces: Iterable[Piece]) -> Iterator[tuple[int, CorpusFile]]:
        """For each piece of a table, the number of its file set, and its file."""
        for piece in pieces:
            path = next(iter(self.file_sets[piece.file_set].values()))
            yield (
                piece.file_set,
                dataclasses.replace(self.file(path), _window=piece.window_on(path)),
            )

    def key_of(self, feature: str) -> str:
        """Where a record has this feature."""
        return str((self.corpus.columns or {}).get(feature, feature))

    def file(self, path: str) -> CorpusFile:
        return CorpusFile(path, self.corpus.encoding, self.corpus.max_line_bytes)

    @property
    def paths(self) -> list[str]:
        """The first feature's file in each set: for a table, the only one."""
        return [next(iter(each.values())) for each in self.file_sets]

    @property
    def required(self) -> list[str]:
        """The features whose absence is an error."""
        if self.named:
            return list(self.features)
        optional = {"weight", *self.defaults}
        return [name for name in self.features if self.is_training and name not in optional]

    @functools.cached_property
    def defaults(self) -> dict[str, Any]:
        """By column, the value for a record that lacks it."""
        return {
            k: each.default for k, each in self.all_features.items() if each.default is not None
        }

    def error_for(self, column: str | None) -> type[DataError]:
        """The kind of error for a column that is missing or holds a bad value."""
        is_of_template = isinstance(self.features.get(column or ""), TemplateColumn)
        return TemplateError if is_of_template else DataError

    def columns(self, names: Iterable[str]) -> list[Column]:
        held = set(names)
        return [each.column(name) for name, each in self.all_features.items() if name in held]
