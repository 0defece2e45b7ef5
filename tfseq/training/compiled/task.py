"""A compiled Keras model as a `Task`. It is written in `keras.ops`, and so runs on JAX too."""

from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from tfseq.adapters.keras_loss import unreduced
from tfseq.config import Config, Mode
from tfseq.errors import ConfigError, Error
from tfseq.training.compiled.batches import ROWS, SHARES
from tfseq.training.compiled.metrics import SummedMetrics
from tfseq.training.task import Task

_STEPS_OF_KERAS = ("train_step", "test_step", "compute_loss")


def strategy_of(model: keras.Model) -> tf.distribute.Strategy:
    """The one in whose scope the model was built."""
    return getattr(model, "distribute_strategy", None) or tf.distribute.get_strategy()


def check_compiled(model: Any) -> None:
    """Raises for a model whose loss cannot be taken apart into that of each token or example."""
    if keras.backend.backend() not in ("tensorflow", "jax"):
        raise ConfigError(
            f"Keras runs on {keras.backend.backend()}, but tfseq.fit needs tensorflow or jax. Set "
            "KERAS_BACKEND, or feed a loop of your own with input_fn.numpy()."
        )
    if not (isinstance(model, keras.Model) and model.compiled and model.loss):
        raise ConfigError(
            f"model is {model!r:.80}, which is no Keras model with a loss. Call "
            "model.compile(optimizer, loss) first."
        )
    for name in _STEPS_OF_KERAS:
        if getattr(type(model), name) is not getattr(keras.Model, name):
            raise ConfigError(
                f"The model {model.name} has its own {name}, which could not be spread over "
                "devices and steps. Remove it, or write its loss in a tfseq.Task."
            )


class CompiledTask(Task):
    """Its sums are: the loss, its count, its penalties, each target's pair, and the metrics.

    Call `build` before anything else.
    """

    is_compiled = True

    def __init__(self, config: Config, mode: Mode, model: keras.Model) -> None:
        super().__init__(config, mode)
        self.model, self.clip_norm = model, None
        self.is_built = False

    def build(self, batch: dict[str, Any], targets: Sequence[str]) -> None:
        """Calls the model on a device's batch, so that it and its metrics have their variables."""
        self._targets = list(targets)
        self._losses = list(map(keras.losses.get, self._for_targets(self.model.loss, "losses")))
        given = self.model._compile_loss._user_loss_weights
        self._loss_weights = self._for_targets(1.0 if given is None else given, "loss weights")
        x, y, weights = keras.tree.map_structure(ops.convert_to_tensor, batch[ROWS])
        if self.config.batching_for("train").finds_cap:
            # The whole batch may not fit.
            x, y, weights = keras.tree.map_structure(lambda each: each[:1], (x, y, weights))
        with strategy_of(self.model).scope():
            outputs = self.model(x, training=False)
        parts, in_order = (
            self._by_token(y, outputs, weights),
            [*map(id, self._predictions(outputs))],
        )
        places = [in_order.index(id(each)) for each in keras.tree.flatten(outputs)]
        self._metrics = SummedMetrics(self.model, outputs, parts, places)
        self.figure_count = 1 + 2 * len(targets) + self._metrics.size
        self.is_built = True

    def build_optimizer(self) -> keras.Optimizer:
        if self.model.optimizer is None:
            raise self.fault("has no optimizer. Give one to model.compile.")
        optimizer, strategy = self.model.optimizer, strategy_of(self.model)
        if getattr(optimizer, "_distribution_strategy", strategy) is not strategy:
            if optimizer.built:
                raise self.fault("has an optimizer from outside its strategy. Compile it in scope.")
            # It was compiled outside the scope, where its variables would be on one device only.
            with strategy.scope():
                self.model.optimizer = type(optimizer).from_config(optimizer.get_config())
        return self.model.optimizer

    def fault(self, message: str) -> Error:
        return ConfigError(f"The model {self.model.name} {message}")

    def training_sums(self, batch: dict[str, Any]) -> tuple[Any, Any]:
        return self.sums(batch, training=True)

    def sums(self, batch: dict[str, Any], training: bool) -> tuple[Any, Any]:
        """What to differentiate, and the sums of a batch."""
        x, y, weights = batch[ROWS]
        outputs = self.model(x, training=training)
        parts, pairs = self._by_token(y, outputs, weights), []
        predictions = self._predictions(outputs)
        for target, loss, prediction in zip(self._targets, self._losses, predictions, strict=True):
            pairs.append(self._summed(loss, y[target], prediction, weights[target], target))
        count = pairs[0][1]
        # All is divided by the first target's count, so the others' shares make up for that.
        total = sum(
            weight * batch[SHARES][number] * own
            for number, (weight, (own, _)) in enumerate(zip(self._loss_weights, pairs, strict=True))
        )
        penalty = count * sum(ops.sum(ops.cast(each, "float32")) for each in self.model.losses)
        total += penalty
        scalars = ops.stack([total, count, penalty, *(each for pair in pairs for each in pair)])
        return total, ops.concatenate([scalars, self._metrics.states(parts)])

    def logs(self, sums: np.ndarray) -> dict[str, Any]:
        """The means that the sums of some batches come to, under Keras's names."""
        count, penalty, end = sums[1], sums[2], 3 + 2 * len(self._targets)
        means = [float(total / max(own, 1)) for total, own in sums[3:end].reshape(-1, 2)]
        logs = {"loss": float(np.dot(self._loss_weights, means) + penalty / max(count, 1))}
        if len(self._targets) > 1:
            logs |= {f"{name}_loss": mean for name, mean in zip(self._targets, means, strict=True)}
        return dict(sorted((logs | self._metrics.results(sums[end:])).items()))

    def _summed(self, loss: Any, y: Any, prediction: Any, weights: Any, target: str) -> list[Any]:
        """The weighted sum of a loss, and the number of tokens or examples that count."""
        losses = unreduced(loss, *_aligned(y, prediction, weights))
        if losses.ndim != weights.ndim:
            raise self.fault(
                f"has a loss of shape {losses.shape} for {target}, whose weights have the shape "
                f"{weights.shape}. Use a loss with a value for each token or example, and take no "
                "mean in it."
            )
        if (ignored := getattr(loss, "ignore_class", None)) is not None:
            weights = ops.where(ops.equal(y, ignored), 0.0, weights)
        counts = ops.not_equal(weights, 0)
        return [
            ops.sum(ops.where(counts, losses, 0.0) * weights),
            ops.sum(ops.cast(counts, "float32")),
        ]

    def _by_token(self, y: Any, outputs: Any, weights: Any) -> list[tuple[Any, Any, Any]]:
        """For each target: its values, the predictions and the weights, with a row for each."""
        parts = []
        for target, prediction in zip(self._targets, self._predictions(outputs), strict=True):
            own = weights[target]
            if prediction.ndim < own.ndim:
                raise self.fault(
                    f"gives the shape {prediction.shape} for {target}, which has the shape "
                    f"{own.shape}. Give a prediction for each, or name another `target`."
                )
            aligned = (*_aligned(y[target], prediction, own), own)
            flat = (ops.reshape(each, (-1, *ops.shape(each)[own.ndim :])) for each in aligned)
            parts.append(tuple(flat))
        return parts

    def _predictions(self, outputs: Any) -> list[Any]:
        if isinstance(outputs, dict) and outputs.keys() == {*self._targets}:
            return [outputs[each] for each in self._targets]
        found, names = keras.tree.flatten(outputs), getattr(self.model, "output_names", None) or ()
        if {*names} == {*self._targets} and not isinstance(outputs, dict):
            return [found[names.index(each)] for each in self._targets]
        if len(found) != len(self._targets) or (len(found) > 1 and isinstance(outputs, dict)):
            raise self.fault(
                f"has {len(found)} outputs for the targets {', '.join(self._targets)}. Give "
                "`target` a key for each output, in order, or name the outputs after them."
            )
        return found

    def _for_targets(self, given: Any, what: str) -> list[Any]:
        if isinstance(given, dict) and given.keys() == {*self._targets}:
            return [given[each] for each in self._targets]
        if not isinstance(given, dict | list | tuple):
            return [given] * len(self._targets)
        names = getattr(self.model, "output_names", None) or ()
        if isinstance(given, dict):
            given = [given[name] for name in (names if {*names} == given.keys() else given)]
        elif {*names} == {*self._targets} and len(given) == len(names):
            given = [given[names.index(each)] for each in self._targets]
        if len(given) != len(self._targets):
            raise self.fault(
                f"has {len(given)} {what} for the targets {', '.join(self._targets)}. Give "
                "`target` a key for each."
            )
        return list(given)


def _aligned(y: Any, prediction: Any, weights: Any) -> Iterable[Any]:
    """Keras's losses and metrics reduce a last axis, so a lone number for each needs one."""
    prediction = ops.cast(prediction, "float32")
    if prediction.ndim == weights.ndim:
        prediction = ops.expand_dims(prediction, -1)
    if y.ndim == weights.ndim and prediction.shape[-1] == 1:
        y = ops.expand_dims(y, -1)
    return ops.cast(y, "float32"), prediction
