"""Where a split's examples are, and how its files are read."""

from typing import Literal, Self

import pydantic

from tfseq.config.batching import Batching
from tfseq.config.section import Count, Natural, Path, Paths, Section

Mode = Literal["train", "eval", "infer"]


class Corpus(Section):
    """Line-aligned `files`, or tables at `path`. Each takes a path, a glob or a list of them."""

    files: dict[str, Paths] | None = None
    path: Paths | None = None
    format: Literal["tsv", "csv", "jsonl", "squad"] | None = None
    columns: dict[str, Natural | str] | None = None
    header: bool | None = None
    delimiter: str | None = None
    quoting: Literal["none", "csv"] | None = None
    encoding: str = "utf-8"
    max_line_bytes: Count = 2**20
    on_error: Literal["stop", "skip"] = "stop"
    side_file: Path | None = None

    @pydantic.model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.files is None) == (self.path is None):
            raise ValueError("give either `files` (one per feature) or `path` (a table).")
        return self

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
