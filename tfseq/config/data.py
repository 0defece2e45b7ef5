"""The splits: their corpora, how those are mixed, and their transforms."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self, get_args

import pydantic

from tfseq.batching.settings import Batching
from tfseq.corpus import Corpus
from tfseq.errors import ConfigError, suggest
from tfseq.support.settings import BadSetting, Paths, Section, require_known
from tfseq.transforms.settings import TransformPlugin

Mode = Literal["train", "eval", "infer"]
MODES: tuple[Mode, ...] = get_args(Mode)


def checked_mode(mode: str) -> Mode:
    for known in MODES:
        if mode == known:
            return known
    raise ConfigError(f"mode is {mode!r}. {suggest(str(mode), MODES)}")


# Text of a template that differs from corpus to corpus, by its field's name.
_Constants = dict[str, Annotated[str, pydantic.Field(coerce_numbers_to_str=True)]]


class SplitCorpus(Corpus):
    name: Annotated[str, pydantic.Field(min_length=1, coerce_numbers_to_str=True)] | None = None
    constants: _Constants = {}
    weight: pydantic.PositiveFloat | None = None
    # For BLEU and chrF: files with a further correct translation of each example.
    extra_references: Paths | None = None
    transforms: tuple[TransformPlugin, ...] = ()


class Split(Section):
    """One corpus, whose keys stand directly in the split, or several under `corpora`.

    A split with only transforms or constants serves the export and `tfseq.batches`.
    """

    corpora: tuple[SplitCorpus, ...] = pydantic.Field((), min_length=1)
    transforms: tuple[TransformPlugin, ...] = ()
    constants: _Constants = {}
    temperature: pydantic.PositiveFloat | None = None
    batching: Batching | None = None

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _lone_corpus(
        cls, given: object, validate: pydantic.ModelWrapValidatorHandler[Self]
    ) -> Self:
        stands_alone = isinstance(given, dict) and any(map(given.get, ("transforms", "constants")))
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

    @pydantic.model_validator(mode="after")
    def _names_differ(self) -> Self:
        # A corpus without a name goes by its number.
        names = [corpus.name or str(number) for number, corpus in enumerate(self.corpora)]
        for number, name in enumerate(names):
            if name in names[:number]:
                raise BadSetting(
                    ["corpora", number, "name"], f"two corpora are named {name!r}. Rename one."
                )
        return self

    @property
    def is_resampled(self) -> bool:
        """Whether an epoch draws the corpora in other shares than their sizes."""
        return len(self.corpora) > 1 and bool(self.temperature or self.corpora[0].weight)

    @property
    def all_transforms(self) -> list[TransformPlugin]:
        return [*(each for corpus in self.corpora for each in corpus.transforms), *self.transforms]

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
        return self.model_copy(update={**changes, "constants": agreed(self.all_constants)})


def agreed(constants: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """The constants to which all of these give one value."""
    return dict(set.intersection(*({*each.items()} for each in constants))) if constants else {}


class Data(Section):
    train: Split | None = None
    eval: Split | None = None
    infer: Split | None = None

    @pydantic.model_validator(mode="after")
    def _only_training_leaves_out(self) -> Self:
        for name, split in (("eval", self.eval), ("infer", self.infer)):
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
