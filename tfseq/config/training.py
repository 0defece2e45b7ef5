"""The settings of a model, its training and its decoding."""

from typing import Annotated, Any, Literal, Self

import pydantic

from tfseq.config.data import BleuTokenizer
from tfseq.errors import suggest
from tfseq.support.plugin_options import checked_options
from tfseq.support.plugins import Plugin
from tfseq.support.settings import BadSetting, Count, Natural, Path, Section

NO_LIMIT = 2**31 - 1
Fraction = Annotated[float, pydantic.Field(ge=0, lt=1)]


class Model(Section):
    """The sizes of the built-in Transformer, for `task: translation` or `task: qa`."""

    layers: Count = 3
    """The number of layers in the encoder. A translator's decoder has as many again."""
    width: Count = 256
    """The size of the embeddings and of each layer's output. It must be a multiple of twice
    `heads`.
    """
    feed_forward: Count = 1024
    """The inner size of each feed-forward block."""
    heads: Count = 4
    """The number of attention heads."""
    dropout: Fraction = 0.1
    """The dropout rate of the embeddings and of each sublayer's output. It is rounded to a multiple
    of 1/256.
    """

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
    """For a model of your own, write `type: "module:Name"`, naming a subclass of `tfseq.Task`.

    The keys beside `type` are then yours to choose, and the task finds them in `self.options`.
    """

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
    """How a model is trained.

    A run ends when it reaches `updates`, `epochs` or `max_minutes`, whichever comes first. All
    three go on counting after a restart.
    """

    init_from: Path | None = None
    """Trained weights to start from: a model's folder, one of its checkpoints, or a `.weights.h5`
    or `.keras` file. It is ignored once the run has a checkpoint of its own.
    """
    updates: Count = 10_000
    """Stop after this many updates. The default does not apply if you set `epochs`."""
    epochs: Count | None = None
    """Stop after this many passes over the training data."""
    max_minutes: pydantic.PositiveFloat | None = None
    """Stop after this many minutes of training."""
    learning_rate: pydantic.PositiveFloat = 0.001
    """The highest learning rate, which is reached at the end of the warm-up."""
    warmup_updates: Natural = 1000
    """The number of first updates over which the learning rate rises linearly."""
    schedule: Literal["inverse_sqrt", "constant"] = "inverse_sqrt"
    """The learning rate after the warm-up. `inverse_sqrt` lowers it with the square root of the
    update's number, and `constant` keeps it.
    """
    cooldown: Annotated[float, pydantic.Field(ge=0, le=1)] = 0.0
    """The last share of the run, such as 0.2, over which the learning rate also falls linearly to
    zero.
    """
    label_smoothing: Fraction = 0.1
    """The share of the probability that the loss spreads over all outputs. Only the built-in models
    apply it.
    """
    adam_beta1: Fraction = 0.9
    """Adam's decay rate for the mean of the gradients."""
    adam_beta2: Fraction = 0.98
    """Adam's decay rate for the mean of the squared gradients."""
    adam_epsilon: pydantic.PositiveFloat = 1e-8
    """The small number that Adam adds to its divisor."""
    weight_decay: pydantic.NonNegativeFloat = 0.0
    """Weight decay as in AdamW. It applies to matrices, and not to vectors such as biases."""
    clip_norm: pydantic.PositiveFloat | None = 1.0
    """An update's gradient is scaled down if its norm is above this. `null` turns that off."""
    log_every: Count = 50
    """The number of updates between progress lines."""
    checkpoint_every: Count = 500
    """The number of updates between checkpoints. The last update is always saved."""
    keep_checkpoints: Count = 5
    """How many of the newest checkpoints to keep. With `best_metric`, the best one is kept too."""
    eval_every: Count | None = None
    """The number of updates between evaluations on `data.eval`. The last update is always
    evaluated.
    """
    best_metric: Annotated[str, pydantic.Field(min_length=1)] | None = None
    """The score that decides which checkpoint is the best, such as `loss` or `bleu`."""
    best_is: Literal["highest", "lowest"] | None = None
    """Which value of `best_metric` is the best. By default it is the lowest if the name ends in
    `loss`, `perplexity` or `error`, and otherwise the highest.
    """
    min_improvement: pydantic.NonNegativeFloat = 0.0
    """A score is a new best only if it beats the old one by more than this."""
    patience: Count | None = None
    """Stop after this many evaluations in a row without a new best. It needs `best_metric` and
    `eval_every`.
    """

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
    """How the built-in translator searches for a translation, and how that is scored."""

    beam_size: Count = 4
    """How many candidates the beam search keeps for each sentence. 1 is greedy search."""
    length_penalty: pydantic.NonNegativeFloat = 1.0
    """A candidate's score is its log probability divided by its length to this power. A higher
    value favours longer translations.
    """
    max_length_ratio: pydantic.PositiveFloat = 2.0
    """A translation may have this many ids for each id of its source, plus 10, but never more than
    the target's `max_length`.
    """
    bleu_tokenize: BleuTokenizer = "auto"
    """How sacreBLEU splits text into words for BLEU. `auto` looks at each set's references: it is
    `zh` for Chinese, `char` for other scripts without spaces, and else `13a`. Use `none` for text
    that is already tokenized.
    """
