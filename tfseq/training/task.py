"""`tfseq.Task`: all that the trainer, the export and the commands know of a model."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any, ClassVar

import keras
import tensorflow as tf

from tfseq.config import Config, Mode
from tfseq.config.training import ModelPlugin
from tfseq.errors import Error, PluginError
from tfseq.pipeline.arriving import ArrivingLines
from tfseq.pipeline.export_requests import Request
from tfseq.pipeline.input_fn import InputFn
from tfseq.pipeline.serving import Preprocessor
from tfseq.tables.keys import keys_of
from tfseq.training import inference, other_data, penalties
from tfseq.training.inference import Batch, Scores, Sums


class Task:
    """The base class for a model of your own that tfseq trains, scores and exports.

    Write `build_model` and `loss`. The other methods are optional.

    Attributes:
      config: The whole config.
      encoders: An entry for each text or ids feature, as in `encoders["source"].tokenizer`.
      options: The keys beside `type` in the config's `model`. `defaults` fills in the rest.
      model: What `build_model` returned.
    """

    defaults: ClassVar[Mapping[str, Any] | None] = None
    """Your options, with their default values. If you set this, any other option is an error."""
    inputs: ClassVar[tuple[str, ...] | None] = None
    """The features that `outputs` reads. By default, the factors and all features with tokens, but
    not a translation's target.
    """
    evaluates_unpacked: ClassVar[bool] = False
    """Whether `evaluate` needs a row for each example, even if the config packs them."""
    free_options: ClassVar[tuple[str, ...]] = ()
    """The options that change no weight's meaning, and so may differ after training."""
    model: Any

    def __init__(self, config: Config, mode: Mode = "infer", precision: str = "float32") -> None:
        self.config, self.encoders, self.precision = config, config.encoders(mode), precision
        self.options = {**(self.defaults or {}), **config.model.options}
        self.clip_norm = config.training.clip_norm
        # Those that the functions for an export use, which it must track.
        self.preprocessors: list[Preprocessor] = []
        self.graphs: dict[Any, Callable] = {}

    def build_model(self) -> keras.Layer:
        """Returns your Keras model. It must hold every weight that is to be trained."""
        raise self.fault(
            "has no build_model. Add `def build_model(self)`, returning a Keras model."
        )

    def loss(self, batch: Batch, training: bool) -> Sums:
        """Returns `(total, count)`: the batch's summed loss, and how many things it is summed over.

        An update's loss is the sum of its batches' totals, divided by the sum of their counts.
        """
        raise self.fault("has no loss. Add `def loss(self, batch, training)`, returning two sums.")

    def metrics(self, batch: Batch) -> dict[str, Sums]:
        """Returns `(total, count)` for each score, by its name.

        A score is the sum of the totals of all evaluated batches, divided by that of the counts.
        """
        return {}

    def outputs(self, batch: Batch) -> dict[str, Any]:
        """Returns what `predict` writes and the export returns.

        That is a dict of tensors, each with an entry for each row of the batch.
        """
        raise self.fault(
            "has no outputs to predict or export. Add `def outputs(self, batch)`, returning a "
            "dict of tensors."
        )

    def build_optimizer(self) -> keras.Optimizer | None:
        """Returns a Keras optimizer to use in place of Adam. By default it returns None."""
        return None

    def learning_rate(self, updates: int) -> float | None:
        """Returns the learning rate after this many updates.

        With None, the rate is that of your own optimizer or, without one, that of the config.
        """
        return None

    def evaluate(self, input_fn: InputFn) -> Scores:
        """Returns the loss and the metrics on the data of `input_fn`.

        Extend it for a score that is not one sum divided by another, such as F1.
        """
        return inference.mean_scores(self, input_fn)

    def predict(self, input_fn: InputFn) -> Iterator[Any]:
        """Yields each example's outputs, in input order. `tfseq predict` writes each as a line."""
        return inference.outputs_in_order(self, input_fn)

    # The rest serves tfseq. The reference tasks replace some of it.

    # Whether the model brings its own optimizer and loss, as for `fit`.
    is_compiled = False
    # How many sums `training_sums` gives after the loss and its count.
    figure_count = 2

    def training_sums(self, batch: Batch) -> tuple[Any, Any]:
        """What to differentiate, and a vector of the loss, its count, and the batch's tokens."""
        with penalties.collected(self.model) as added:
            total, count = inference.checked_loss(self, batch, training=True)
        # Regularizers belong to the mean, so each step has its share of them.
        shares = [tf.reduce_sum(tf.cast(each, tf.float32)) * count for each in added]
        return sum(shares, total), tf.stack([total, count, *self._token_counts(batch)])

    def _token_counts(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """For the progress line: the real tokens of one feature, and those with its padding."""
        sequences = (keys_of(name) for name in ("target", *self.encoders))
        own = next((each for each in sequences if each.length in batch), None)
        real, padded = (own.length, own.ids) if own else ("attention_mask", "attention_mask")
        # Frames have no ids.
        if padded not in batch:
            shape = tf.shape(batch[padded.removesuffix("_ids")])[:-1]
            return tf.cast(tf.reduce_sum(batch[real]), tf.float32), tf.cast(
                tf.reduce_prod(shape), tf.float32
            )
        padded_tokens = tf.cast(tf.size(batch[padded]), tf.float32)
        return tf.reduce_sum(tf.cast(batch[real], tf.float32)), padded_tokens

    def score_names(self, input_fn: InputFn) -> list[str] | None:
        """What `evaluate` will give, if that can be known. Raises if it could not score this."""
        return inference.score_names(self, input_fn) if self.inherits("evaluate") else None

    def architecture(self) -> dict[str, int | str | bool]:
        """What gives the weights their meaning, beside their shapes and the tokenizers."""
        named = {name: each.names for name, each in self.config.features.items() if each.names}
        return {f"features.{name}.names": str(list(names)) for name, names in named.items()}

    def corpus_at(self, path: str, mode: Mode, reference: str | None = None) -> dict[str, Any]:
        """The settings of a corpus that reads a command's --input and --reference."""
        return other_data.corpus_at(
            self.config, list(inference.input_columns(self)), path, mode, reference
        )

    def arriving_lines(self, pipe: IO[bytes]) -> ArrivingLines | None:
        """The batches of a pipe, if each of its lines is all that a prediction needs."""
        if not self.inherits("predict") or any(x.is_jinja for x in self.config.features.values()):
            return None
        request = Request(self.config, inference.input_features(self))
        is_plain = request.is_one_text and "files" in self.corpus_at("-", "infer")
        return ArrivingLines(self.config, request, pipe) if is_plain else None

    def serving_function(self) -> tf.types.experimental.PolymorphicFunction:
        """From raw columns to a dict of outputs, with an input signature."""
        return inference.serving_function(self)

    def inherits(self, method: str) -> bool:
        return getattr(type(self), method) is getattr(Task, method)

    def fault(self, message: str) -> Error:
        return PluginError(f"The model {type(self).__module__}:{type(self).__qualname__} {message}")

    def blamed(self) -> contextlib.AbstractContextManager:
        return blaming(self.config)


def blaming(config: Config) -> contextlib.AbstractContextManager:
    """Reports what goes wrong in a user's task under its name."""
    plugin = config.model
    return plugin.blamed() if isinstance(plugin, ModelPlugin) else contextlib.nullcontext()
