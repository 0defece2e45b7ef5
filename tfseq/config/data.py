"""The splits: their corpora, how those are mixed, and their transforms."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self, get_args

import pydantic

from tfseq.batching.settings import Batching
from tfseq.config.phases import CorpusName, TrainingPhase, WeightBy
from tfseq.corpus import Corpus
from tfseq.errors import ConfigError, suggest
from tfseq.support.settings import BadSetting, Paths, Section, require_known
from tfseq.transforms.settings import TransformPlugin

BleuTokenizer = Literal["auto", "13a", "none", "intl", "char", "zh"]
Mode = Literal["train", "eval", "infer"]
MODES: tuple[Mode, ...] = get_args(Mode)
# The keys with which a split needs no corpus.
_STANDING_ALONE = ("transforms", "constants", "holdout")


def checked_mode(mode: str) -> Mode:
    for known in MODES:
        if mode == known:
            return known
    raise ConfigError(f"mode is {mode!r}. {suggest(str(mode), MODES)}")


# Text of a template that differs from corpus to corpus, by its field's name.
_Constants = dict[str, Annotated[str, pydantic.Field(coerce_numbers_to_str=True)]]
_Holdout = Annotated[
    Annotated[int, pydantic.Field(ge=1, le=10**7, strict=True)]
    | Annotated[float, pydantic.Field(gt=0, lt=1)],
    pydantic.Field(union_mode="left_to_right"),
]


class SplitCorpus(Corpus):
    """A corpus: a set of files that are read in the same way.

    Give exactly one of `files`, `path` and `records`.
    """

    name: CorpusName | None = None
    """What logs and statistics call this corpus, in place of its number. In `data.eval`, a corpus
    with a name gets scores of its own, such as `news/bleu`.
    """
    constants: _Constants = {}
    """Fixed texts for a template's fields, such as a language tag. They win over the split's
    `constants`.
    """
    weight: pydantic.PositiveFloat | None = None
    """For training: this corpus's share of the examples, or of the tokens, is its weight divided
    by the sum of all weights. Give one to every corpus of the split, or to none.
    """
    extra_references: Paths | None = None
    """For BLEU and chrF in `data.eval`: files with a further correct translation of each example,
    one on each line.
    """
    bleu_tokenize: BleuTokenizer | None = None
    """For `data.eval`: replaces `decoding.bleu_tokenize` for this corpus."""
    transforms: tuple[TransformPlugin, ...] = ()
    """Filters and changes for this corpus alone. They run before those of the split."""

    def without_transforms(self, others: tuple[TransformPlugin, ...]) -> Self:
        """This corpus, less those of its transforms that are among the others."""
        known = [each.fingerprint for each in others]
        own = tuple(each for each in self.transforms if each.fingerprint not in known)
        return self.model_copy(update={"transforms": own})


class Split(Section):
    """A split: the data for one purpose.

    For one corpus, write the keys of that corpus directly in the split. For several, list them
    under `corpora`. A split may also have only `transforms` or `constants`, which then apply to an
    export and to `tfseq.batches`.
    """

    corpora: tuple[SplitCorpus, ...] = pydantic.Field((), min_length=1)
    """Several corpora. Without weights or a `temperature`, they are simply joined."""
    transforms: tuple[TransformPlugin, ...] = ()
    """Filters and changes for every example of the split. They run in the order of the list."""
    constants: _Constants = {}
    """Fixed texts for a template's fields, such as a language tag, for all corpora of the split."""
    temperature: pydantic.PositiveFloat | None = None
    """For training, in place of weights: each corpus's share of the examples is in proportion to
    its size to the power `1 / temperature`. A value above 1 favours the small corpora.
    """
    weight_by: WeightBy = "examples"
    """What weights and a temperature share out: the `examples` that are drawn, or the `tokens`
    that are left after filters and cuts.
    """
    phases: tuple[TrainingPhase, ...] = ()
    """For training: parts of the run that differ in their mix, their budget or their transforms."""
    holdout: _Holdout | None = None
    """For `data.eval`, in place of files: takes so many examples out of `data.train`, or such a
    share of them, as in `0.01`.
    """
    batching: Batching | None = None
    """Batching for this split alone. It replaces the whole top-level `batching`, and inherits none
    of its keys.
    """

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _lone_corpus(
        cls, given: object, validate: pydantic.ModelWrapValidatorHandler[Self]
    ) -> Self:
        stands_alone = isinstance(given, dict) and any(map(given.get, _STANDING_ALONE))
        if isinstance(given, dict) and given.get("corpora") in ([], ()) and stands_alone:
            given = {key: given[key] for key in given if key != "corpora"}
        if isinstance(given, list):
            given = {"corpora": given}
        elif isinstance(given, dict) and "corpora" not in given:
            require_known(given, [*SplitCorpus.model_fields, *cls.model_fields])
            own = {key: value for key, value in given.items() if key in cls.model_fields}
            corpus = {key: given[key] for key in given if key not in own}
            given = (
                {**own, "corpora": [corpus]}
                if corpus or not (stands_alone or "transforms" in own)
                else own
            )
        return validate(given)

    @pydantic.model_validator(mode="after")
    def _one_way_to_mix(self) -> Self:
        weighted = [corpus.weight is not None for corpus in self.corpora]
        if any(weighted) and not all(weighted):
            number = weighted.index(False)
            raise BadSetting(
                ["corpora", number], f"corpus {number} has no weight. Give all or none."
            )
        if any(weighted) and self.temperature:
            raise BadSetting(
                ["temperature"], "found both weights and a temperature. Keep one of them."
            )
        return self

    @property
    def corpus_names(self) -> list[str]:
        """A corpus without a name goes by its number."""
        return [corpus.name or str(number) for number, corpus in enumerate(self.corpora)]

    @pydantic.model_validator(mode="after")
    def _names_differ(self) -> Self:
        names = self.corpus_names
        for number, name in enumerate(names):
            if name in names[:number]:
                raise BadSetting(
                    ["corpora", number, "name"], f"two corpora are named {name!r}. Rename one."
                )
        return self

    @property
    def is_resampled(self) -> bool:
        """Whether an epoch draws the corpora in other shares than their sizes."""
        has_weights = any(corpus.weight is not None for corpus in self.corpora)
        return len(self.corpora) > 1 and bool(self.temperature or has_weights)

    def drawn_until(self, number: int) -> int:
        """How many of the corpora it takes to include all that the phases up to this one draw."""
        names, phases = self.corpus_names, self.phases[: number + 1] or [TrainingPhase()]
        return max(at + 1 for at, x in enumerate(names) for p in phases if p.weight_of(x) != 0)

    def in_phase(self, number: int, batching: Batching) -> Self:
        """The split as if this were its only phase. A corpus that it does not draw has weight 0.

        Corpora that only later phases draw are left out, so that one can be added to a running job.
        """
        phase, corpora = self.phases[number], self.corpora[: self.drawn_until(number)]
        changes: dict[str, Any] = {"phases": (), "batching": batching.changed(phase.batching)}
        if phase.has_own_mix:
            weights = map(phase.weight_of, self.corpus_names) if len(corpora) > 1 else [None]
            pairs = zip(corpora, weights, strict=False)
            corpora = tuple(corpus.model_copy(update={"weight": own}) for corpus, own in pairs)
            changes["temperature"] = phase.temperature
        corpora = tuple(corpus.without_transforms(phase.transforms) for corpus in corpora)
        changes |= {"corpora": corpora, "transforms": (*self.transforms, *phase.transforms)}
        return self.model_copy(update=changes | {"weight_by": phase.weight_by or self.weight_by})

    @property
    def all_transforms(self) -> list[TransformPlugin]:
        owners: tuple[Any, ...] = (*self.corpora, self, *self.phases)
        return [each for owner in owners for each in owner.transforms]

    @property
    def all_constants(self) -> list[dict[str, str]]:
        """Those of each corpus, whose own come before the split's; without any, the split's."""
        return [self.constants | corpus.constants for corpus in self.corpora] or [self.constants]

    def for_other_data(self) -> Self:
        """This split without its corpora, for data that belongs to none of them."""
        own = self.corpora[0].transforms if self.corpora else ()
        if any(corpus.transforms != own for corpus in self.corpora):
            raise ConfigError(
                "The corpora of this split have different transforms, so it is unclear which "
                "apply to other data. Give them all the same, under the split's `transforms`."
            )
        changes = {"corpora": (), "temperature": None, "transforms": (*own, *self.transforms)}
        changes |= {"phases": (), "holdout": None}
        constants = agreed(self.all_constants) | self.constants
        return self.model_copy(update={**changes, "constants": constants})


def agreed(constants: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """The constants to which all of these give one value."""
    return dict(set.intersection(*({*each.items()} for each in constants))) if constants else {}


class Data(Section):
    """The three splits. Give those that you need."""

    train: Split | None = None
    """The data to train on. It is shuffled, and examples that are empty, too long or rejected by a
    filter are dropped.
    """
    eval: Split | None = None
    """The data to score a model on. Every example is read once, and none is dropped."""
    infer: Split | None = None
    """The data to predict for. It is read as `eval` is, but is never packed."""

    @pydantic.model_validator(mode="after")
    def _only_training_leaves_out(self) -> Self:
        for name, split in (("eval", self.eval), ("infer", self.infer)):
            if split and split.phases:
                raise BadSetting([name, "phases"], "only training has phases. Remove them.")
            if split and split.is_resampled:
                raise BadSetting(
                    [name], f"{name} reads every example once. Remove its weights or temperature."
                )
            for number, corpus in enumerate(split.corpora if split else ()):
                if corpus.on_error == "skip":
                    raise BadSetting(
                        [name, "corpora", number, "on_error"],
                        f"{name} drops nothing. Remove its `on_error: skip`.",
                    )
        return self

    @pydantic.model_validator(mode="after")
    def _holdout_is_of_training(self) -> Self:
        for name, split in (("train", self.train), ("infer", self.infer)):
            if split and split.holdout:
                raise BadSetting([name, "holdout"], "holdout is a key of data.eval. Move it there.")
        if self.eval and self.eval.holdout:
            if self.eval.corpora:
                raise BadSetting(["eval", "holdout"], "found both a holdout and files. Keep one.")
            if not (self.train and self.train.corpora):
                raise BadSetting(["eval", "holdout"], "a holdout needs data.train. Add it.")
        return self
