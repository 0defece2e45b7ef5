"""The whole config, put together from the settings of each stage."""

import functools
from collections.abc import Mapping
from typing import Annotated, Any, Self

import pydantic

from tfseq.batching.settings import Batching
from tfseq.config import rules
from tfseq.config.data import MODES, Data, Mode, Split, agreed, checked_mode
from tfseq.config.training import AnyModel, Decoding, Model, Training
from tfseq.corpus import Source
from tfseq.errors import ConfigError
from tfseq.rows.encoders import SequenceEncoder, load_encoders
from tfseq.rows.features import Feature
from tfseq.rows.questions.rules import Answers
from tfseq.rows.settings import RowContext, RowSettings, TaskName
from tfseq.rows.templates.jinja import rendering_of
from tfseq.rows.windows import Windows
from tfseq.support.plugins import Plugin
from tfseq.support.settings import Count, Path, Section, StorageOptions
from tfseq.support.tasks import OnThisHost
from tfseq.tokenizers import TokenizerSettings


class Config(Section):
    """A whole config, with its values checked and its defaults filled in.

    `load_config` returns one. Each key is an attribute, as in `config.batching.max_tokens`, and
    cannot be changed.
    """

    task: TaskName | None = None
    """Set it only to use a built-in model or to answer questions. `translation` needs the text
    features `source` and `target`, and `qa` needs `question` and `context`.
    """
    seed: Annotated[int, pydantic.Field(ge=0, lt=2**63)] = 1
    """Decides every random choice: shuffling, noise, subword sampling, a model's first weights and
    dropout.
    """
    cache_dir: Path | None = None
    """The folder in which tfseq keeps its checked copy of each corpus: local, mounted, or a URL
    such as `s3://bucket/cache`. By default it is the user's own: `~/.cache/tfseq` on Linux.
    """
    storage_options: StorageOptions = pydantic.Field({}, repr=False)
    """By the scheme of a URL, the options of its client in fsspec, as in
    `{s3: {endpoint_url: "https://..."}}`. Keys are best left to the environment. A model's folder
    keeps only `endpoint_url`, `region_name`, `project`, `anon` and `requester_pays`.
    """
    input_disk_mb: Count = 2000
    """With a remote `cache_dir`: the most megabytes of it that a process keeps on the local disk,
    in the folder for temporary files. It never changes a batch.
    """
    input_memory_mb: Count = 4096
    """About how many megabytes the pools that are worked on at the same time may take. Each core
    works on one pool, as far as this allows; it never changes a batch.
    """
    features: dict[str, Feature] = pydantic.Field(min_length=1)
    """The parts of an example, such as a text and its label, under names that you choose."""
    data: Data = Data()
    """Where the examples for training, evaluation and inference come from."""
    batching: Batching = Batching.model_validate({})
    """How examples are grouped into updates, and how much one device takes at once."""
    windows: Windows | None = None
    """Cuts each long text into overlapping windows. `task: qa` always does so."""
    answers: Answers = Answers()
    """For `task: qa`: how the built-in model chooses an answer."""
    model: AnyModel = Model()
    """The sizes of the built-in model or, with `type`, a model of your own."""
    training: Training = Training()
    """How `tfseq train` trains: the length of the run, the optimizer and the checkpoints."""
    decoding: Decoding = Decoding()
    """For `task: translation`: how the built-in model translates, and how BLEU is computed."""

    @property
    def runner(self) -> OnThisHost:
        """What builds the stores that are missing."""
        return OnThisHost(self.input_memory_mb)

    @property
    def plugins(self) -> list[Plugin]:
        """Those that have a part in reading and tokenizing, built-in transforms included."""
        formats = (corpus.plugin for split in self._splits for corpus in split.corpora)
        tokenizers = (getattr(each, "plugin", None) for each in self.tokenizers.values())
        transforms = (each for split in self._splits for each in split.all_transforms)
        return list(filter(None, [*formats, *tokenizers, *transforms]))

    @property
    def taken_names(self) -> set[str]:
        """The names that a transform cannot give to a new field."""
        return {*rules.taken_names(self.task, self.row_settings), *self.features}

    @property
    def row_settings(self) -> RowSettings:
        constants = [each for split in self._splits for each in split.all_constants if each]
        return RowSettings(self.features, self.windows, constants)

    @property
    def _splits(self) -> list[Split]:
        return [split for mode in MODES if (split := getattr(self.data, mode))]

    @property
    def tokenizers(self) -> dict[str, TokenizerSettings]:
        return {name: each.tokenizer for name, each in self.features.items() if each.tokenizer}

    def encoders(self, mode: Mode) -> dict[str, SequenceEncoder]:
        """Loads the tokenizers."""
        masked = [
            transform.settings()["feature"]
            for split in self._splits
            for transform in split.all_transforms
            if transform.is_built_in and transform.name == "mask_tokens"
        ]
        return load_encoders(self.features, self.batching_for(mode).max_tokens, masked)

    def row_context(self, mode: Mode, encoders: Mapping[str, SequenceEncoder]) -> RowContext:
        batching = self.batching_for(mode)
        return RowContext(
            self.row_settings,
            encoders,
            mode,
            batching.max_tokens,
            batching.joins_examples,
            bool(batching.fixed_shapes),
            self.seed,
            batching.method == "concatenated",
        )

    def has_data(self, mode: Mode) -> bool:
        split = getattr(self.data, checked_mode(mode))
        return bool(split and (split.corpora or split.holdout))

    def split(self, mode: Mode) -> Split:
        if not self.has_data(mode):
            raise ConfigError(f"The config has no data.{mode}. Add it, with `files` or `path`.")
        split = getattr(self.data, mode)
        if not split.holdout:
            return split
        # A holdout has a corpus for each one of training that it is taken from, and is one set.
        train = self.split("train")
        plain = {"name": None, "weight": None, "transforms": (), "on_error": "stop"}
        constants = train.all_constants
        corpora = (
            train.corpora[at].model_copy(update=plain | {"constants": constants[at]})
            for at in self.corpora_of_holdout
        )
        return split.model_copy(update={"corpora": tuple(corpora)})

    @property
    def holdout(self) -> float:
        """The examples that `data.eval` takes out of training, or their share; or else 0."""
        return (self.data.eval and self.data.eval.holdout) or 0

    @property
    def corpora_of_holdout(self) -> list[int]:
        """A count comes from the first phase's corpora, so that a later phase cannot change it."""
        train = self.split("train")
        if self.holdout < 1 or not train.phases:
            return list(range(len(train.corpora)))
        weights = map(train.phases[0].weight_of, train.corpus_names)
        return [number for number, weight in enumerate(weights) if weight != 0]

    def in_phase(self, mode: Mode, number: int) -> Self:
        """This config as if that phase were the split's only one."""
        split = self.split(mode)
        if not split.phases:
            return self
        return self.with_split(mode, split.in_phase(number, self.batching_for(mode)))

    def split_for_other_data(self, mode: Mode) -> Split:
        """The transforms, constants and batching of a split, which the config need not have."""
        split = getattr(self.data, checked_mode(mode))
        split = split.for_other_data() if split else Split.model_construct()
        constants = agreed(self.row_settings.constants) | split.constants
        return split.model_copy(update={"constants": constants})

    def sources(self, mode: Mode) -> list[Source]:
        rows, split, is_qa = self.row_settings, self.split(mode), self.task == "qa"
        rendered = [name for name, each in self.features.items() if each.is_jinja]
        return [
            Source(
                corpus,
                rows.columns,
                mode == "train",
                is_qa,
                is_inference=mode == "infer",
                renderings={
                    name: functools.partial(rendering_of, rows, name, mode, constants)
                    for name in rendered
                },
            )
            for corpus, constants in zip(split.corpora, split.all_constants, strict=True)
        ]

    def batching_for(self, mode: Mode) -> Batching:
        """A split's own batching replaces the general one whole."""
        split = getattr(self.data, checked_mode(mode))
        batching = split.batching if split and split.batching else self.batching
        return batching.unpacked() if mode == "infer" else batching

    def with_split(self, mode: Mode, split: Split) -> Self:
        return self.model_copy(update={"data": self.data.model_copy(update={mode: split})})

    def with_tokenizers(self, tokenizers: Mapping[str, TokenizerSettings]) -> Self:
        changed = {
            name: self.features[name].model_copy(update={"tokenizer": each})
            for name, each in tokenizers.items()
        }
        return self.model_copy(update={"features": self.features | changed})

    def with_found_cap(self, cap: int | None) -> Self:
        """This config with a number in place of each `max_tokens_per_device: auto`."""
        if not cap:
            return self
        config = self.model_copy(update={"batching": self.batching.with_found_cap(cap)})
        for mode in MODES:
            if (split := getattr(self.data, mode)) and split.batching:
                own = split.batching.with_found_cap(cap)
                config = config.with_split(mode, split.model_copy(update={"batching": own}))
        return config

    def unpacked(self, mode: Mode) -> Self:
        """This config with a row for each example of that split, as decoding needs."""
        batching = self.batching_for(mode).unpacked()
        return self.with_split(mode, self.split(mode).model_copy(update={"batching": batching}))

    def as_written(self, as_json: bool = True) -> dict[str, Any]:
        """As a person would write it: without defaults, and with a lone corpus in its split."""
        settings = self.model_dump(mode="json" if as_json else "python", exclude_defaults=True)
        for split in settings.get("data", {}).values():
            corpora = split.get("corpora", ())
            if len(corpora) == 1 and not {"transforms", "constants"} & corpora[0].keys():
                split |= split.pop("corpora")[0]
        return settings

    @pydantic.model_validator(mode="before")
    @classmethod
    def _default_windows(cls, given: Any) -> Any:
        needs_windows = isinstance(given, dict) and given.get("task") == "qa"
        return {**given, "windows": given.get("windows") or {}} if needs_windows else given

    @pydantic.model_validator(mode="after")
    def _sections_agree(self) -> Self:
        rules.check_features(self.task, self.row_settings)
        for mode in MODES:
            split = getattr(self.data, mode)
            if split:
                rules.check_constants(mode, split, self.row_settings)
                rules.check_split(mode, split, self.task, self.row_settings)
                rules.check_transforms(mode, split, self.task, self.row_settings)
            with rules.placed_in(mode, split):
                rules.check_batching(self.batching_for(mode), self.task, self.row_settings)
                if split and mode == "train":
                    rules.check_order(split, self.batching_for(mode))
            if split and split.phases:
                rules.check_phases(split, self.batching_for(mode), self.task, self.row_settings)
        return self
