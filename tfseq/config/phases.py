"""The phases of a training run, each with a mix, a budget and transforms of its own."""

from typing import Annotated, Any, Literal, Self

import pydantic

from tfseq.support.settings import BadSetting, Names, Section
from tfseq.transforms.settings import TransformPlugin

WeightBy = Literal["examples", "tokens"]
CorpusName = Annotated[str, pydantic.Field(min_length=1, coerce_numbers_to_str=True)]
_Amount = Annotated[int, pydantic.Field(gt=0, lt=2**60)]
_Names = Annotated[tuple[CorpusName, ...], *Names.__metadata__, pydantic.Field(min_length=1)]


class Until(Section):
    """When a phase ends. Give one of these keys. Amounts count from the phase's own start."""

    examples: _Amount | None = None
    """After so many examples have been drawn, those that filters drop included."""
    tokens: _Amount | None = None
    """After about so many tokens, of all features together and without padding."""
    passes: dict[CorpusName, pydantic.PositiveFloat] | None = pydantic.Field(
        default=None, min_length=1, max_length=1
    )
    """After so many passes over one corpus, as in `{news: 2}`."""
    position: tuple[pydantic.NonNegativeInt, ...] | None = pydantic.Field(
        default=None, min_length=5, max_length=5
    )
    """After the pool of this position. That is how a phase is added to a running job."""

    @pydantic.model_validator(mode="after")
    def _one_end(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("give one of examples, tokens, passes and position.")
        return self


class TrainingPhase(Section):
    """A part of a training run. Each corpus goes on where the phase before left it.

    Without `weights`, `corpora` and `temperature`, it has the mix of the split itself.
    """

    weights: dict[CorpusName, pydantic.NonNegativeFloat] | None = None
    """The weight of each corpus that this phase draws, by its name or else its number."""
    corpora: _Names | None = None
    """In place of `weights`: the corpora that this phase draws, simply joined."""
    temperature: pydantic.PositiveFloat | None = None
    """As in the split. With `weights`, each share is multiplied by its weight."""
    weight_by: WeightBy | None = None
    """Replaces that of the split."""
    batching: dict[str, Any] = {}
    """Keys of `batching` that differ in this phase, such as `max_tokens`. The others stay."""
    transforms: tuple[TransformPlugin, ...] = ()
    """Further filters and changes. They run after those of the split. One that a corpus has too
    runs once, here.
    """
    until: Until | None = None
    """Its end. The last phase has none."""

    @pydantic.model_validator(mode="after")
    def _one_way_to_choose(self) -> Self:
        if self.weights is not None and self.corpora:
            raise BadSetting(["corpora"], "weights name the corpora already. Keep one of the two.")
        if self.weights is not None and not any(self.weights.values()):
            raise BadSetting(["weights"], "no corpus has a weight above 0. Give one a weight.")
        return self

    @property
    def has_own_mix(self) -> bool:
        return bool(self.weights or self.corpora or self.temperature)

    def weight_of(self, name: str) -> float | None:
        """0 for a corpus that it does not draw, and None for one that it draws by its size."""
        if self.weights:
            return self.weights.get(name, 0.0)
        return 0.0 if self.corpora and name not in self.corpora else None
