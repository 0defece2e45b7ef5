"""The protocol of a format, and what a built-in one declares beside it."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from tfseq.corpus.records import Malformed, Reading
from tfseq.corpus.source import CommonKeys, CorpusFile, Piece, Source
from tfseq.support import files
from tfseq.support.lines import Window
from tfseq.support.settings import Section

Record: TypeAlias = Mapping[str, Any] | Malformed
# The keys that will be read, each with how deeply its value is nested. None for all.
Wanted: TypeAlias = Mapping[str, int] | None


class Format(Protocol):
    """Reads one file in plain Python. Further parameters are its options in the config.

    It yields each record as a dict, or a `Malformed` in place of one that it cannot read, either
    of them after the number of its line: `yield line, record`. Without that, records are counted.
    """

    def __call__(self, file: CorpusFile, /) -> Iterable[tuple[int, Record] | Record]: ...


class FormatOptions(Section):
    """The keys that a built-in format adds to a corpus. Each has the default None."""

    def check(self, corpus: CommonKeys) -> None:
        """Raises ValueError if they are at odds with the corpus's other keys."""


def _no_files(_: str) -> list[str]:
    return []


@dataclasses.dataclass(frozen=True)
class FormatKind:
    """A format has `records` or, if it is a table that is faster to read by column, `table`."""

    # A `Format` that always gives the line.
    records: Callable[..., Iterable[tuple[int, Any]]] | None = None
    table: Callable[[Source, Any, Sequence[Piece]], Reading] | None = None
    suffixes: tuple[str, ...] = ()
    options: type[FormatOptions] = FormatOptions
    # Which of the common keys that name things in the file apply to it.
    common_keys: tuple[str, ...] = ("columns", "side_file")
    # Whether a record is a question whatever the task, and may be nested in its paragraph.
    holds_questions: bool = False
    # Such a format has no `encoding` or lines, and its `records` also take what is `Wanted`.
    is_binary: bool = False
    # The files that a corpus's `path` stands for, and the further ones that go with each.
    expand: Callable[[Iterable[str]], list[str]] = files.expand
    companions: Callable[[str], list[str]] = _no_files
    # A large file is read in pieces: if a record may start at any line, or as `divide` cuts it.
    is_by_line: bool = False
    divide: Callable[[CorpusFile, int], list[Window]] | None = None
