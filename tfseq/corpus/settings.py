"""A corpus's settings: the common keys, and those that each format brings."""

import os
from typing import Annotated, Any, Self

import pydantic

from tfseq.corpus.formats import FORMATS
from tfseq.corpus.formats.aligned import ALIGNED
from tfseq.corpus.formats.base import FormatKind, FormatOptions
from tfseq.corpus.formats.plugin import FormatPlugin
from tfseq.corpus.source import CommonKeys
from tfseq.errors import suggest
from tfseq.support.compression import compression_suffix
from tfseq.support.settings import BadSetting

_FORMAT_OF_SUFFIX = {suffix: name for name, kind in FORMATS.items() for suffix in kind.suffixes}
_ARCHIVES = (".tar", ".tgz", ".tbz2", ".txz", ".zip", ".7z", ".rar")
_TEXT_KEYS = ("encoding", "max_line_bytes")
_OPTIONS: dict[str, Any] = {
    key: (field.annotation, field)
    for kind in FORMATS.values()
    for key, field in kind.options.model_fields.items()
}
_AllKeys: Any = pydantic.create_model("_AllKeys", __base__=CommonKeys, **_OPTIONS)


def suffix_of(path: str) -> str:
    """The one that tells the format: .csv for a.CSV.gz, and for a.csv-00001-of-00004."""
    suffix = os.path.splitext(path.lower().removesuffix(compression_suffix(path)))[1]
    return suffix.partition("-")[0]


def format_of_suffix(path: str) -> str | None:
    return _FORMAT_OF_SUFFIX.get(suffix_of(path))


def _parse_format(given: Any, info: pydantic.ValidationInfo) -> str | FormatPlugin:
    if not isinstance(given, str) or ":" in given:
        return FormatPlugin.parse(given, info)
    if given not in FORMATS:
        raise ValueError(
            f'found {given!r}. {suggest(given, FORMATS)} Name your own as "module:Name".'
        )
    return given


_NamedFormat = Annotated[
    Any,
    pydantic.PlainValidator(_parse_format),
    pydantic.PlainSerializer(
        lambda given, info: given if isinstance(given, str) else given.dump(info)
    ),
]


class Corpus(_AllKeys):
    """Line-aligned `files` or tables at `path`, by path, glob or list; or `records` in memory."""

    format: _NamedFormat | None = None
    """The format of the files at `path`. By default their suffix tells it."""

    @pydantic.model_validator(mode="after")
    def _keys_suit_the_format(self) -> Self:
        if [self.files, self.path, self.records].count(None) != 2:
            raise ValueError(
                "give either `files` (one per feature), `path` (a table) or `records`."
            )
        kind, name = self.kind, self.table_format
        allowed = {*kind.common_keys, *kind.options.model_fields, *(["format"] if name else [])}
        allowed |= set() if kind.is_binary or self.records else {*_TEXT_KEYS}
        for key in ("format", "columns", "side_file", *_TEXT_KEYS, *_OPTIONS):
            if getattr(self, key) != Corpus.model_fields[key].default and key not in allowed:
                what = "`records`" if self.records else "line-aligned `files`"
                what = f"format {name}" if name else what
                raise BadSetting([key], f"{key} does not apply to {what}. Remove it.")
        self.options.check(self)
        return self

    @property
    def plugin(self) -> FormatPlugin | None:
        return self.format if isinstance(self.format, FormatPlugin) else None

    @property
    def table_format(self) -> str | None:
        """The format as given or as the suffixes tell it. None without a `path`."""
        if self.path is None:
            return None
        if self.format:
            return self.plugin.name if self.plugin else self.format
        if archive := next((path for path in self.path if suffix_of(path) in _ARCHIVES), None):
            raise ValueError(f"{archive} is an archive. Unpack it, and name the files it holds.")
        formats = set(map(format_of_suffix, self.path))
        if len(formats) > 1 or None in formats:
            raise ValueError(
                f"the suffix of {', '.join(self.path)} tells no one format. Set `format` to one of "
                f"{', '.join(FORMATS)} or, for plain lines, use `files: {{feature: path}}`."
            )
        return formats.pop()

    @property
    def kind(self) -> FormatKind:
        if self.records:
            return FormatKind(self.records.read)
        if (name := self.table_format) is None:
            return ALIGNED
        return FormatKind(self.plugin.records) if self.plugin else FORMATS[name]

    def table_files(self) -> list[str]:
        return self.kind.expand(self.path or ())

    @property
    def options(self) -> FormatOptions:
        keys = self.kind.options.model_fields
        return self.kind.options.model_construct(**{key: getattr(self, key) for key in keys})
