"""Where a split's examples are, and how its files are read."""

import os
from typing import Annotated, Literal, Self

import pydantic

from tfseq.batching.settings import Batching
from tfseq.support.settings import Count, Natural, Path, Paths, Section, require_known

Mode = Literal["train", "eval", "infer"]

_FORMAT_OF_SUFFIX = {
    ".tsv": "tsv",
    ".tab": "tsv",
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "squad",
}
# The keys that only some formats have.
_FORMATS_OF_KEY = {
    "format": ("tsv", "csv", "jsonl", "squad"),
    "columns": ("tsv", "csv", "jsonl"),
    "header": ("tsv", "csv"),
    "delimiter": ("tsv", "csv"),
    "quoting": ("tsv", "csv"),
    "side_file": ("squad", "jsonl"),
}


def known_encoding(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise ValueError(
            f"there is no text encoding {encoding!r}. Use a name that Python knows, such as "
            "utf-8, utf-16 or cp1252."
        ) from None
    return encoding


class Corpus(Section):
    """Line-aligned `files`, or tables at `path`. Each takes a path, a glob or a list of them."""

    files: dict[str, Paths] | None = pydantic.Field(None, min_length=1)
    path: Paths | None = None
    format: Literal["tsv", "csv", "jsonl", "squad"] | None = None
    columns: dict[str, Natural | str] | None = pydantic.Field(None, min_length=1)
    header: bool | None = None
    delimiter: str | None = pydantic.Field(None, min_length=1)
    quoting: Literal["none", "csv"] | None = None
    encoding: Annotated[str, pydantic.AfterValidator(known_encoding)] = "utf-8"
    max_line_bytes: Count = 2**20
    on_error: Literal["stop", "skip"] = "stop"
    side_file: Path | None = None

    @pydantic.model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.files is None) == (self.path is None):
            raise ValueError("give either `files` (one per feature) or `path` (a table).")
        return self

    @pydantic.field_validator("delimiter")
    @classmethod
    def _usable_delimiter(cls, delimiter: str | None) -> str | None:
        if delimiter and set(delimiter) & set('"\r\n'):
            raise ValueError(f"found {delimiter!r}, but quotes and line ends cannot part fields.")
        # YAML leaves the backslash alone, except between double quotes.
        return "\t" if delimiter in ("\\t", "tab") else delimiter

    @pydantic.model_validator(mode="after")
    def _keys_suit_the_format(self) -> Self:
        found = self.table_format
        for key, formats in _FORMATS_OF_KEY.items():
            if getattr(self, key) is not None and found not in formats:
                what = f"format {found}" if found else "line-aligned `files`"
                raise ValueError(f"{key} does not apply to {what}. Remove it.")
        if self.header is False and self.names_columns:
            raise ValueError("columns has names, but header is false. Number them from 0.")
        if self.is_quoted and len(self.delimiter or ",") > 1:
            raise ValueError(
                f"delimiter is {self.delimiter!r}, but CSV quoting needs a single character. "
                "Set `quoting: none`."
            )
        return self

    @property
    def table_format(self) -> str | None:
        """The format as given or as the suffixes tell it. None for line-aligned `files`."""
        if self.path is None or self.format:
            return self.format if self.path else None
        suffixes = (os.path.splitext(path.lower().removesuffix(".gz"))[1] for path in self.path)
        formats = {_FORMAT_OF_SUFFIX.get(suffix) for suffix in suffixes}
        if len(formats) > 1 or None in formats:
            raise ValueError(
                f"the suffix of {', '.join(self.path)} tells no one format. Set `format` to tsv, "
                "csv, jsonl or squad or, for plain lines, use `files: {feature: path}`."
            )
        return formats.pop()

    @property
    def is_quoted(self) -> bool:
        return self.quoting == "csv" if self.quoting else self.table_format == "csv"

    @property
    def names_columns(self) -> bool:
        return any(isinstance(column, str) for column in (self.columns or {}).values())

    @property
    def named_features(self) -> list[str] | None:
        """The features that this corpus says it holds, or None when it leaves that open."""
        named = self.files or self.columns
        return list(named) if named else None


class WeightedCorpus(Corpus):
    weight: pydantic.PositiveFloat | None = None


class Split(Section):
    """One corpus, whose keys stand directly in the split, or several under `corpora`."""

    corpora: tuple[WeightedCorpus, ...] = pydantic.Field(min_length=1)
    temperature: pydantic.PositiveFloat | None = None
    batching: Batching | None = None

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _lone_corpus(
        cls, given: object, validate: pydantic.ModelWrapValidatorHandler[Self]
    ) -> Self:
        if isinstance(given, list):
            given = {"corpora": given}
        elif isinstance(given, dict) and "corpora" not in given:
            require_known(given, [*WeightedCorpus.model_fields, *cls.model_fields])
            own = {key: value for key, value in given.items() if key in cls.model_fields}
            given = {**own, "corpora": [{key: given[key] for key in given if key not in own}]}
        return validate(given)

    @pydantic.model_validator(mode="after")
    def _one_way_to_mix(self) -> Self:
        weighted = [corpus.weight is not None for corpus in self.corpora]
        if any(weighted) and not all(weighted):
            raise ValueError(f"corpus {weighted.index(False)} has no weight. Give all or none.")
        if any(weighted) and self.temperature:
            raise ValueError("found both weights and a temperature. Keep one of them.")
        return self

    @property
    def is_resampled(self) -> bool:
        """Whether an epoch draws the corpora in other shares than their sizes."""
        return len(self.corpora) > 1 and bool(self.temperature or self.corpora[0].weight)


class Data(Section):
    train: Split | None = None
    eval: Split | None = None
    infer: Split | None = None

    @pydantic.model_validator(mode="after")
    def _only_training_leaves_out(self) -> Self:
        for name, split in (("eval", self.eval), ("infer", self.infer)):
            if split and split.is_resampled:
                raise ValueError(
                    f"{name} reads every example once. Remove its weights or temperature."
                )
            if split and any(corpus.on_error == "skip" for corpus in split.corpora):
                raise ValueError(f"{name} drops nothing. Remove its `on_error: skip`.")
        return self
