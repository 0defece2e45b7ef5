"""The settings of a model, its training and its decoding."""

from typing import Annotated, Any, Literal, Self

import pydantic

from tfseq.errors import suggest
from tfseq.support.plugin_options import checked_options
from tfseq.support.plugins import Plugin
from tfseq.support.settings import BadSetting, Count, Natural, Path, Section

NO_LIMIT = 2**31 - 1
Fraction = Annotated[float, pydantic.Field(ge=0, lt=1)]


class Model(Section):
    """The sizes of a reference model."""

    # In the encoder, and as many again in a decoder.
    layers: Count = 3
    width: Count = 256
    feed_forward: Count = 1024
    heads: Count = 4
    dropout: Fraction = 0.1

    @pydantic.model_validator(mode="after")
    def _heads_divide_the_width(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError(
                f"width is {self.width}, which {self.heads} heads cannot share. "
                f"Make it a multiple of {2 * self.heads}."
            )
        return self

    @property
    def options(self) -> dict[str, Any]:
        return self.model_dump()

    @property
    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


class ModelPlugin(Plugin):
    """A subclass of `tfseq.Task`. Its options are not parameters, but become its `options`."""

    kind = "model"

    @property
    def options(self) -> dict[str, Any]:
        return self._options

    @property
    def given(self) -> dict[str, Any]:
        """The options as written, which can be told without importing the class."""
        return self._given

    def _checked_options(self) -> dict[str, Any]:
        owner, known = f"the model {self.name}", getattr(self.target, "defaults", None)
        for key in self._given:
            if known is not None and key not in known:
                advice = suggest(str(key), known) if known else "It has none."
                raise BadSetting([key], f"{owner} has no option {key!r}. {advice}")
        return checked_options(owner, lambda **_: None, 0, self._given, self._folder)


def _parse_model(given: Any, info: pydantic.ValidationInfo) -> Model | ModelPlugin:
    if isinstance(given, Model) or isinstance(given, dict) and "type" not in given:
        return Model.model_validate(given)
    return ModelPlugin.parse(given, info)


def _dump_model(model: Model | ModelPlugin, info: pydantic.SerializationInfo) -> dict[str, Any]:
    if isinstance(model, ModelPlugin):
        return model.dump(info)
    return model.model_dump(exclude_defaults=info.exclude_defaults)


AnyModel = Annotated[
    Model | ModelPlugin,
    pydantic.PlainValidator(_parse_model),
    pydantic.PlainSerializer(_dump_model),
]


class Training(Section):
    # A model's folder, one of its checkpoints or a Keras file. A run that resumes ignores it.
    init_from: Path | None = None
    # The run ends at whichever limit comes first. They count over restarts.
    updates: Count = 10_000
    epochs: Count | None = None
    max_minutes: pydantic.PositiveFloat | None = None
    # The peak, reached at the end of the warm-up.
    learning_rate: pydantic.PositiveFloat = 0.001
    warmup_updates: Natural = 1000
    schedule: Literal["inverse_sqrt", "constant"] = "inverse_sqrt"
    # The last share of the run, over which the rate falls linearly to zero.
    cooldown: Annotated[float, pydantic.Field(ge=0, le=1)] = 0.0
    label_smoothing: Fraction = 0.1
    adam_beta1: Fraction = 0.9
    adam_beta2: Fraction = 0.98
    adam_epsilon: pydantic.PositiveFloat = 1e-8
    weight_decay: pydantic.NonNegativeFloat = 0.0
    clip_norm: pydantic.PositiveFloat | None = 1.0
    log_every: Count = 50
    checkpoint_every: Count = 500
    keep_checkpoints: Count = 5
    # The last update is always evaluated.
    eval_every: Count | None = None
    best_metric: Annotated[str, pydantic.Field(min_length=1)] | None = None
    best_is: Literal["highest", "lowest"] | None = None
    min_improvement: pydantic.NonNegativeFloat = 0.0
    # The run stops after this many evaluations in a row that are not the best.
    patience: Count | None = None

    @property
    def lowest_is_best(self) -> bool:
        by_name = str(self.best_metric).endswith(("loss", "perplexity", "error"))
        return self.best_is == "lowest" if self.best_is else by_name

    @pydantic.model_validator(mode="before")
    @classmethod
    def _epochs_lift_the_default_limit(cls, given: Any) -> Any:
        has_epochs = isinstance(given, dict) and given.get("epochs")
        return {"updates": NO_LIMIT, **given} if has_epochs else given

    @pydantic.model_serializer(mode="wrap")
    def _with_its_limit(self, dump: pydantic.SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Beside `epochs`, leaving out the default of `updates` would lift it."""
        return dump(self) | ({"updates": self.updates} if self.epochs else {})

    @pydantic.model_validator(mode="after")
    def _the_best_can_be_told(self) -> Self:
        for key in ("patience", "best_is", "min_improvement"):
            if getattr(self, key) and not self.best_metric:
                raise BadSetting([key], f"{key} needs best_metric. Add it, such as `loss`.")
        if self.patience and not self.eval_every:
            raise BadSetting(["patience"], "patience counts evaluations. Set eval_every too.")
        return self


class Decoding(Section):
    beam_size: Count = 4
    # A hypothesis scores its log probability over its length to this power.
    length_penalty: pydantic.NonNegativeFloat = 1.0
    # A translation has at most this many ids per source id, and ten more.
    max_length_ratio: pydantic.PositiveFloat = 2.0
    bleu_tokenize: Literal["13a", "none", "intl", "char", "zh"] = "13a"
