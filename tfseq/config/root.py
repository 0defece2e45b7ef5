"""The whole config, and the rules that span its sections."""

from typing import Annotated, Any, Literal, Self, get_args

import pydantic

from tfseq.batching.settings import DEVICE_CAPS, ROW_MULTIPLE, Batching
from tfseq.config.data import Data, Mode, Split
from tfseq.config.training import Decoding, Model, Training
from tfseq.errors import ConfigError, suggest
from tfseq.rows.features import Feature
from tfseq.rows.windows import settings as window_rules
from tfseq.rows.windows.settings import Answers, Windows
from tfseq.support.settings import Path, Section

MODES: tuple[Mode, ...] = get_args(Mode)
_RESERVED_NAMES = ("index", "position", "ends_update", "malformed", "piece", "piece_count")


class Config(Section):
    task: Literal["translation", "qa"] | None = None
    seed: Annotated[int, pydantic.Field(ge=0, lt=2**63)] = 1
    cache_dir: Path | None = None
    features: dict[str, Feature] = pydantic.Field(min_length=1)
    data: Data = Data()
    batching: Batching = Batching.model_validate({})
    windows: Windows | None = None
    answers: Answers = Answers()
    model: Model = Model()
    training: Training = Training()
    decoding: Decoding = Decoding()

    def split(self, mode: Mode) -> Split:
        split = getattr(self.data, checked_mode(mode))
        if split is None:
            raise ConfigError(f"The config has no data.{mode}. Add it, with `files` or `path`.")
        return split

    def batching_for(self, mode: Mode) -> Batching:
        """A split's own batching replaces the general one whole."""
        split = getattr(self.data, checked_mode(mode))
        batching = split.batching if split and split.batching else self.batching
        return _unpacked(batching) if mode == "infer" else batching

    def with_split(self, mode: Mode, split: Split) -> Self:
        return self.model_copy(update={"data": self.data.model_copy(update={mode: split})})

    def unpacked(self, mode: Mode) -> Self:
        """This config with a row for each example of that split, as decoding needs."""
        batching = _unpacked(self.batching_for(mode))
        return self.with_split(mode, self.split(mode).model_copy(update={"batching": batching}))

    @pydantic.model_validator(mode="before")
    @classmethod
    def _default_windows(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("task") == "qa" and not given.get("windows"):
            return {**given, "windows": {}}
        return given

    @pydantic.model_validator(mode="after")
    def _features_make_a_batch(self) -> Self:
        sequences = [name for name, feature in self.features.items() if feature.is_sequence]
        if not sequences:
            raise ValueError("features has nothing to batch. Add one of type text or ids.")
        taken = {
            *_RESERVED_NAMES,
            *(f"{name}_{key}" for name in sequences for key in ("ids", "length", "update_tokens")),
        }
        for name, feature in self.features.items():
            if name in taken or (name == "weight" and feature.type != "number"):
                raise ValueError(f"features.{name}: batches already use this name. Rename it.")
            if feature.overflow == "split" and (len(sequences) > 1 or feature.type != "text"):
                raise ValueError(
                    f"features.{name}: `overflow: split` needs a lone text feature, but found "
                    f"{', '.join(sequences)}. Use drop or truncate."
                )
        return self

    @pydantic.model_validator(mode="after")
    def _task_has_its_features(self) -> Self:
        needed = {"translation": ("source", "target"), "qa": ("question", "context"), None: ()}
        for name in needed[self.task]:
            if name not in self.features or self.features[name].type != "text":
                raise ValueError(
                    f"task: {self.task} needs a text feature named {name}, but found "
                    f"{', '.join(self.features)}. Rename one, or remove `task`."
                )
        return self

    @pydantic.model_validator(mode="after")
    def _windows_suit_the_rest(self) -> Self:
        if self.task == "qa" and self.windows:
            window_rules.check_questions(self.windows, self.features)
        else:
            window_rules.check_no_token_features(self.features)
            if self.windows:
                window_rules.check_documents(self.windows, self.features)
        for mode in MODES:
            split = getattr(self.data, mode)
            for corpus in split.corpora if split else ():
                window_rules.check_corpus(corpus, mode, self.task == "qa")
            if self.windows:
                window_rules.check_batching(self.windows, self.batching_for(mode))
                check_rows_fit(self.batching_for(mode), self.windows.length, "windows.length")
        return self

    @pydantic.model_validator(mode="after")
    def _splits_name_known_features(self) -> Self:
        for mode in MODES:
            split = getattr(self.data, mode)
            for corpus in split.corpora if split else ():
                named = corpus.named_features or list(self.features)
                for name in named:
                    if name not in self.features:
                        raise ValueError(
                            f"data.{mode} names {name!r}, which is not a feature. "
                            f"{suggest(name, self.features)}"
                        )
                missing = self.features.keys() - {*named, "weight"}
                if mode == "train" and missing:
                    raise ValueError(
                        f"data.train has no {', '.join(sorted(missing))}. "
                        "Give it a file or a column, or remove the feature."
                    )
        return self

    @pydantic.model_validator(mode="after")
    def _batching_suits_the_features(self) -> Self:
        sequences = {name: each for name, each in self.features.items() if each.is_sequence}
        for mode in MODES:
            batching = self.batching_for(mode)
            if batching.sort_by is not None and batching.sort_by not in sequences:
                raise ValueError(
                    f"batching.sort_by is {batching.sort_by!r}, which is no feature with a "
                    f"length. {suggest(batching.sort_by, sequences)}"
                )
            for name, feature in sequences.items():
                _check_room(name, feature, batching)
                if not self.windows and (batching.method == "packed" or batching.fixed_shapes):
                    _check_fixed_length(name, feature, batching)
        train = self.data.train
        if train and train.is_resampled and self.batching_for("train").order != "shuffled":
            raise ValueError(
                "a length curriculum orders one fixed epoch, but weights or a temperature draw "
                "a new one each time. Remove batching.order, or the mixing."
            )
        return self


def _unpacked(batching: Batching) -> Batching:
    """Decoding extends a row, so it needs one for each example."""
    if batching.method != "packed":
        return batching
    return batching.model_copy(update={"method": "sorted"})


def _check_room(name: str, feature: Feature, batching: Batching) -> None:
    for key in ("max_tokens", "max_tokens_per_device"):
        budget = getattr(batching, key)
        if budget and feature.pad_to and feature.pad_to > budget:
            raise ValueError(
                f"features.{name}.pad_to is {feature.pad_to}, so not one row fits {key} "
                f"{budget}. Raise {key} or lower pad_to."
            )
    limit = feature.length_limit(batching.max_tokens)
    if limit is not None and limit <= feature.bos + feature.eos:
        raise ValueError(
            f"features.{name} may hold {limit} ids, which BOS and EOS use up. "
            "Raise max_length, pad_to or max_tokens."
        )


def _check_fixed_length(name: str, feature: Feature, batching: Batching) -> None:
    setting = "fixed_shapes" if batching.fixed_shapes else "method: packed"
    length = feature.pad_to or feature.max_length
    if length is None:
        raise ValueError(f"{setting} needs the length of a row. Set features.{name}.max_length.")
    check_rows_fit(batching, length, f"features.{name}, with {setting},")


def check_rows_fit(batching: Batching, length: int, owner: str) -> None:
    """Refuses a budget or a cap that cannot hold the smallest batch of rows of this length."""
    rows = ROW_MULTIPLE if batching.fixed_shapes else 1
    for key in ("max_tokens", *DEVICE_CAPS):
        found, needed = getattr(batching, key), rows * length if "tokens" in key else rows
        if found and found < needed:
            raise ValueError(
                f"{owner} needs room for {rows} x {length} tokens, but batching.{key} is "
                f"{found}. Raise it to {needed}, or shorten the rows."
            )


def checked_mode(mode: str) -> Mode:
    for known in MODES:
        if mode == known:
            return known
    raise ConfigError(f"mode is {mode!r}. {suggest(str(mode), MODES)}")
